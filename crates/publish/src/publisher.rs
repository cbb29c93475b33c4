//! The holder of the credentials that write.

use std::path::PathBuf;
use std::sync::Arc;

use harness_egress::client::Outbound;
use harness_forge::{ForgeError, Forges, Permissions, PushRemote, Writers};
use harness_model::job::Job;
use harness_model::mask::Masker;

use harness_model::tracker::Permission;
use harness_model::{Env, Error, Project, Secret};

pub struct Publisher {
    pub(crate) writers: Writers,
    pub(crate) masker: Arc<Masker>,
    pub(crate) env: Env,
    pub(crate) outbound: Outbound,
}

impl Publisher {
    pub fn new(
        env: &Env,
        outbound: &Outbound,
        local_forge: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let client = outbound.clone();
        let writers = Writers::new(env, move || client.http(), local_forge)?;
        let masker = Arc::new(Masker::new(writers.secrets()));
        let learner = masker.clone();
        writers.on_new_secret(move |secret| learner.add(secret));
        Ok(Self { writers, masker, env: env.clone(), outbound: outbound.clone() })
    }

    /// The same forges, to read.
    pub fn forges(&self) -> Forges {
        Forges::clone(&self.writers)
    }

    /// Knows every credential that this process holds.
    pub fn masker(&self) -> Arc<Masker> {
        self.masker.clone()
    }

    /// Has another masker know our credentials too.
    pub fn teach(&self, masker: &Masker) {
        self.writers.secrets().into_iter().for_each(|secret| masker.add(secret));
    }

    /// For a user's own scripts, which may push whatever they like.
    pub async fn lend_remote(
        &self,
        job: &Job,
        code: &Project,
    ) -> Result<Option<PushRemote>, Error> {
        match may_lend(job) {
            true => Ok(Some(self.writers.push_remote(code, &[]).await?)),
            false => Ok(None),
        }
    }

    /// For a user's own scripts. `None` too where the forge mints no tokens.
    pub async fn lend_token(
        &self,
        job: &Job,
        code: &Project,
        permissions: Permissions,
    ) -> Result<Option<Secret>, Error> {
        match may_lend(job) {
            true => Ok(self.writers.mint_token(code, permissions).await?),
            false => Ok(None),
        }
    }

    /// What polls of a project remember, and its revision.
    pub async fn load_ledger(
        &self,
        project: &Project,
    ) -> Result<Option<(String, String)>, ForgeError> {
        self.writers.load_ledger(project).await
    }

    /// False, with nothing stored, if the ledger is no longer at the revision `over`.
    pub async fn store_ledger(
        &self,
        project: &Project,
        text: &str,
        over: Option<&str>,
    ) -> Result<bool, ForgeError> {
        self.writers.store_ledger(project, text, over).await
    }
}

/// What an App writes starts rules as if someone with write access had done it.
fn may_lend(job: &Job) -> bool {
    job.trigger.authority >= Permission::Write
}
