//! Conformance: toolchains.
