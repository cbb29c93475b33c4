//! The package hosts that this machine and repository already use.
