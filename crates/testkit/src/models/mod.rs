//! Scripted model servers.
