//! The only way out of a sandbox: rules, credentials, metering and the audit log.

pub mod client;
pub mod gateway;
pub mod proxy;
mod service;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use service::{Body, BoxError, Service, text_response};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
