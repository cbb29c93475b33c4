//! Conformance: actions.
