//! Conformance: github.
