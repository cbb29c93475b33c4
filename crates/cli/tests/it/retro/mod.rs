//! Tests of retro.
