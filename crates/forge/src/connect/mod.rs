//! Which forges are configured, and their clients.

mod memory;
mod writers;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use harness_model::pull::GitRemote;
use harness_model::target::Servers;
use harness_model::{Env, ForgeKind, Project, Secret};

use self::memory::{Memory, Remembering};
pub use self::writers::Writers;
use crate::github::GitHub;
use crate::gitlab::GitLab;
use crate::jira::Jira;
use crate::local::LocalForge;
use crate::transport::{Network, address};
use crate::write::{CodeWrite, ForgeWrite};
use crate::{CodeRead, ForgeError, ForgeRead, Readers, Result};

/// A tracker as `apply` sees it: every read is fresh.
pub trait Client: ForgeRead + ForgeWrite {}

impl<T: ForgeRead + ForgeWrite> Client for T {}

#[async_trait]
pub trait CodeClient: CodeRead + CodeWrite {
    /// As `git_remote`, with a credential that may push commits that touch `paths`.
    async fn push_remote(&self, project: &Project, paths: &[String]) -> Result<GitRemote>;
    /// A token for a user's scripts in one of fullsend's roles, if this client can mint one.
    async fn script_token(&self, _: &Project, _role: Option<&str>) -> Result<Option<Secret>> {
        Ok(None)
    }
    /// Revokes the tokens that this client minted.
    async fn sign_out(&self) {}
}

struct Connection {
    tracker: Remembering<dyn Client>,
    code: Option<Remembering<dyn CodeClient>>,
}

impl Connection {
    fn without_code(client: impl Client + 'static, memory: &Arc<Memory>) -> Self {
        Self {
            tracker: Remembering { client: Arc::new(client), memory: memory.clone() },
            code: None,
        }
    }

    fn with_code(client: impl Client + CodeClient + 'static, memory: &Arc<Memory>) -> Self {
        let client = Arc::new(client);
        Self {
            tracker: Remembering { client: client.clone(), memory: memory.clone() },
            code: Some(Remembering { client, memory: memory.clone() }),
        }
    }
}

/// Every forge that the environment configures. Reads are remembered until [`Forges::forget`].
#[derive(Clone)]
pub struct Forges {
    servers: Servers,
    /// A forge that is set up badly troubles only those who use it.
    connections: Arc<BTreeMap<ForgeKind, Result<Connection>>>,
    memory: Arc<Memory>,
    keyring: Arc<Keyring>,
    pub(crate) network: Arc<Network>,
}

impl Forges {
    /// Makes no request, and calls `http` only when one is due. Its client must not follow
    /// redirects. `local` wins over `HARNESS_LOCAL_FORGE`.
    pub fn new<E: ToString>(
        env: &Env,
        http: impl Fn() -> Result<reqwest::Client, E> + Send + Sync + 'static,
        local: Option<PathBuf>,
    ) -> Result<Self> {
        let mut servers = Vec::new();
        for (forge, variable, default) in [
            (ForgeKind::GitHub, "GITHUB_SERVER_URL", Some("https://github.com")),
            (ForgeKind::GitLab, "CI_SERVER_URL", Some("https://gitlab.com")),
            (ForgeKind::Jira, "JIRA_BASE_URL", None),
        ] {
            if let Some(text) = env.get(variable).or(default) {
                servers.push((forge, address(variable, text)?));
            }
        }
        let network = Network::new(env, http)?;
        let (memory, keyring) = (Arc::<Memory>::default(), Arc::<Keyring>::default());
        let gitlab = GitLab::new(env, &servers[1].1, network.clone(), &keyring);
        let jira = Jira::new(env, servers.get(2).map(|(_, url)| url), network.clone(), &keyring);
        let github = GitHub::new(env, &servers[0].1, network.clone(), keyring.clone());
        let local = match local.or_else(|| env.get("HARNESS_LOCAL_FORGE").map(PathBuf::from)) {
            Some(folder) => LocalForge::open(&folder),
            None => Err(ForgeError::Setup(
                "no local forge is named; pass --local-forge DIR or set HARNESS_LOCAL_FORGE".into(),
            )),
        };
        let connections = Arc::new(BTreeMap::from([
            (ForgeKind::GitHub, github.map(|client| Connection::with_code(client, &memory))),
            (ForgeKind::GitLab, gitlab.map(|client| Connection::with_code(client, &memory))),
            (ForgeKind::Jira, jira.map(|client| Connection::without_code(client, &memory))),
            (ForgeKind::Local, local.map(|client| Connection::with_code(client, &memory))),
        ]));
        Ok(Self { servers: Servers::new(servers), connections, memory, keyring, network })
    }

    /// Revokes the tokens that were minted. With none, it makes no request.
    pub async fn sign_out(&self) {
        for code in self.connections.values().flatten().filter_map(|it| it.code.as_ref()) {
            code.client.sign_out().await;
        }
    }

    /// Makes later reads fresh, but for identities and projects.
    pub fn forget(&self) {
        self.memory.forget();
    }

    /// Tells the listener that [`Self::on_warning`] named.
    pub fn warn(&self, warning: &str) {
        self.network.listener.get().inspect(|listener| listener(warning));
    }

    /// The credentials in use so far.
    pub fn secrets(&self) -> Vec<Secret> {
        lock(&self.keyring.secrets).clone()
    }

    /// Names the one listener that hears of each credential made from now on, before its first use.
    pub fn on_new_secret(&self, listener: impl Fn(Secret) + Send + Sync + 'static) {
        self.keyring.listener.get_or_init(|| Box::new(listener));
    }

    /// Names the one listener that hears of waits, and of lesser writes that were refused.
    pub fn on_warning(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.network.listener.get_or_init(|| Box::new(listener));
    }

    pub(crate) fn client(&self, project: &Project) -> Result<&dyn Client> {
        Ok(&*self.connection(project)?.tracker.client)
    }

    pub(crate) fn code_client(&self, project: &Project) -> Result<&dyn CodeClient> {
        Ok(&*self.code_connection(project)?.client)
    }

    fn connection(&self, project: &Project) -> Result<&Connection> {
        let forge = project.forge();
        let unsupported = || ForgeError::Unsupported(format!("{forge} is not supported"));
        self.connections.get(&forge).ok_or_else(unsupported)?.as_ref().map_err(Clone::clone)
    }

    fn code_connection(&self, project: &Project) -> Result<&Remembering<dyn CodeClient>> {
        self.connection(project)?.code.as_ref().ok_or_else(|| {
            ForgeError::Unsupported(format!(
                "{project} is on {}, which holds no code",
                project.forge()
            ))
        })
    }
}

impl Readers for Forges {
    fn servers(&self) -> &Servers {
        &self.servers
    }

    fn tracker(&self, project: &Project) -> Result<&dyn ForgeRead> {
        Ok(&self.connection(project)?.tracker)
    }

    fn code(&self, project: &Project) -> Result<&dyn CodeRead> {
        Ok(self.code_connection(project)?)
    }
}

/// Every credential that a client holds or makes, so that each can be masked.
#[derive(Default)]
pub(crate) struct Keyring {
    secrets: Mutex<Vec<Secret>>,
    listener: OnceLock<Box<dyn Fn(Secret) + Send + Sync>>,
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

/// Nothing that this crate locks is ever left half changed, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
