//! The step executor.
