//! The only way out of a sandbox: rules, credentials, metering and the audit log.

pub mod client;
pub mod gateway;
pub mod proxy;
mod service;

pub use service::{Body, BoxError, Service, text_response};
