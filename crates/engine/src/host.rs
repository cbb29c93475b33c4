//! What every run in this process shares.

use std::path::PathBuf;
use std::sync::Arc;

use harness_config::Converters;
use harness_egress::client::Outbound;
use harness_forge::{Forges, Writers};
use harness_model::Env;
use harness_model::activity::Activity;
use harness_model::mask::Masker;
use harness_model::usage::Usage;
use tokio::sync::watch;

use crate::record::trace::Finished;
use crate::{EffectRecord, Error};

pub struct Host {
    pub env: Env,
    pub current_dir: PathBuf,
    /// For the other products' formats that a configuration may be in.
    pub converters: Converters,
    pub outbound: Outbound,
    pub forges: Forges,
    pub(crate) writers: Writers,
    /// Knows every credential that this process holds.
    pub masker: Arc<Masker>,
    pub(crate) finished: Finished,
    watcher: Arc<dyn Watcher>,
    stop: watch::Sender<bool>,
}

/// Is told what runs are doing. The text is already masked, but may come from a sandbox.
pub trait Watcher: Send + Sync {
    fn progress(&self, agent: &str, progress: Progress<'_>);
}

impl Watcher for () {
    fn progress(&self, _agent: &str, _progress: Progress<'_>) {}
}

#[derive(Clone, Copy)]
pub enum Progress<'a> {
    Phase(Phase, &'a str),
    Activity(&'a Activity, Usage),
    Wrote(&'a EffectRecord),
    Warning(&'a str),
    Ended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Pre,
    Agent,
    Post,
}

impl Host {
    pub fn new(
        mut env: Env,
        current_dir: PathBuf,
        local_forge: Option<PathBuf>,
        converters: Converters,
        watcher: impl Watcher + 'static,
    ) -> Result<Arc<Self>, Error> {
        if let Some(folder) = &local_forge {
            // For the commands that a user's scripts call.
            env.set("HARNESS_LOCAL_FORGE", current_dir.join(folder).to_string_lossy());
        }
        let outbound = Outbound::new(&env);
        let client = outbound.clone();
        let writers = Writers::new(&env, move || client.http(), local_forge)?;
        let forges = Forges::clone(&writers);
        let masker = Arc::new(Masker::new(forges.secrets()));
        let learner = masker.clone();
        forges.on_new_secret(move |secret| learner.add(secret));
        let (watcher, stop) = (Arc::new(watcher), watch::Sender::new(false));
        let (told, secrets) = (watcher.clone(), masker.clone());
        forges
            .on_warning(move |text| told.progress("forge", Progress::Warning(&secrets.mask(text))));
        Ok(Arc::new(Self {
            env,
            current_dir,
            converters,
            outbound,
            forges,
            writers,
            masker,
            finished: Finished::default(),
            watcher,
            stop,
        }))
    }

    pub fn progress(&self, agent: &str, progress: Progress<'_>) {
        self.watcher.progress(agent, progress);
    }

    /// Asks every run to end at its next safe point, keeping its work.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    pub async fn stopping(&self) {
        self.stop.subscribe().wait_for(|stop| *stop).await.ok();
    }

    /// The page of the CI job that we run in.
    pub fn ci_link(&self) -> Option<String> {
        let get = |name| self.env.get(name);
        get("CI_JOB_URL").map(str::to_owned).or_else(|| {
            let server =
                get("GITHUB_SERVER_URL").unwrap_or("https://github.com").trim_end_matches('/');
            Some(format!(
                "{server}/{}/actions/runs/{}",
                get("GITHUB_REPOSITORY")?,
                get("GITHUB_RUN_ID")?
            ))
        })
    }
}
