//! Every credential that a client holds or makes, so that each can be masked.

use std::sync::{Mutex, OnceLock};

use harness_model::Secret;

use crate::common::lock;

#[derive(Default)]
pub(crate) struct Keyring {
    pub(crate) secrets: Mutex<Vec<Secret>>,
    pub(crate) listener: OnceLock<Box<dyn Fn(Secret) + Send + Sync>>,
}

impl Keyring {
    pub(crate) fn keep(&self, value: &str) -> Secret {
        let secret = Secret::new(value);
        let mut secrets = lock(&self.secrets);
        if !secrets.contains(&secret) {
            secrets.push(secret.clone());
            self.listener.get().inspect(|listener| listener(secret.clone()));
        }
        secret
    }
}
