//! Tests of prioritize.
