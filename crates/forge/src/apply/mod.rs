//! Carrying out approved steps, each exactly once.
