//! Conformance: runners.
