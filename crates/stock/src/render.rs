//! Forge data as the text that a model reads.
