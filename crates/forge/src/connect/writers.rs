//! The write side of every configured forge.

use std::ops::Deref;
use std::path::PathBuf;

use harness_model::{Env, Project, Secret};

use super::{Client, CodeClient, Forges};
use crate::common::lock;
use crate::{Permissions, PushRemote, Result};

/// Gives readers, and cannot be had from them.
pub struct Writers(Forges);

impl Deref for Writers {
    type Target = Forges;

    fn deref(&self) -> &Forges {
        &self.0
    }
}

impl Writers {
    /// As [`Forges::new`].
    pub fn new<E: ToString>(
        env: &Env,
        http: impl Fn() -> Result<reqwest::Client, E> + Send + Sync + 'static,
        local: Option<PathBuf>,
    ) -> Result<Self> {
        Forges::new(env, http, local).map(Self)
    }

    /// The credentials in use so far.
    pub fn secrets(&self) -> Vec<Secret> {
        lock(&self.0.keyring.secrets).clone()
    }

    /// Names the one listener that hears of each credential made from now on, before its first use.
    pub fn on_new_secret(&self, listener: impl Fn(Secret) + Send + Sync + 'static) {
        self.0.keyring.listener.get_or_init(|| Box::new(listener));
    }

    pub fn client(&self, project: &Project) -> Result<&dyn Client> {
        self.0.client(project)
    }

    pub fn code_client(&self, project: &Project) -> Result<&dyn CodeClient> {
        self.0.code_client(project)
    }

    /// A token for this project alone, revoked by [`Forges::sign_out`]. `None` unless the forge
    /// lets us mint one, as GitHub lets an App.
    pub async fn mint_token(
        &self,
        project: &Project,
        permissions: Permissions,
    ) -> Result<Option<Secret>> {
        self.code_client(project)?.mint_token(project, permissions).await
    }

    /// With a credential that may push commits that touch `paths`.
    pub async fn push_remote(&self, project: &Project, paths: &[String]) -> Result<PushRemote> {
        self.code_client(project)?.push_remote(project, paths).await
    }

    /// What polls of a project remember, and its revision. No agent's text is ever in it.
    pub async fn load_ledger(&self, project: &Project) -> Result<Option<(String, String)>> {
        self.client(project)?.load_ledger(project).await
    }

    /// False, with nothing stored, if the ledger is no longer at the revision `over`.
    pub async fn store_ledger(
        &self,
        project: &Project,
        text: &str,
        over: Option<&str>,
    ) -> Result<bool> {
        self.client(project)?.store_ledger(project, text, over).await
    }
}
