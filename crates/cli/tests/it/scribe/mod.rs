//! Tests of scribe.
