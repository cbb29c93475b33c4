//! A command in a sandbox, with the proxy as its only way out.
