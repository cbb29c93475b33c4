//! Which forges are configured, and their clients.
