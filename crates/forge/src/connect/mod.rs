//! Which forges are configured, and their clients.

mod memory;
mod writers;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use harness_model::{Env, ForgeKind, Project};

use self::memory::{Memory, Remembering};
pub use self::writers::Writers;

use crate::forge::{Clients, Setup};
use crate::keyring::Keyring;
use crate::transport::Network;
pub use crate::write::{Client, CodeClient};
use crate::{CodeRead, ForgeError, ForgeRead, Readers, Result, Servers, registry};

struct Connection {
    tracker: Remembering<dyn Client>,
    code: Option<Remembering<dyn CodeClient>>,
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
        let (servers, network) = (Servers::from_env(env)?, Network::new(env, http)?);
        let (memory, keyring) = (Arc::<Memory>::default(), Arc::<Keyring>::default());
        let remember = |Clients { tracker, code }| Connection {
            tracker: Remembering { client: tracker, memory: memory.clone() },
            code: code.map(|client| Remembering { client, memory: memory.clone() }),
        };
        let connections = registry::all().map(|(kind, forge)| {
            let (server, folder) = (servers.url(kind), local.as_deref());
            let setup = Setup { kind, env, server, folder, network: &network, keyring: &keyring };
            (kind, forge.connect(&setup).map(remember))
        });
        let connections = Arc::new(connections.collect());
        Ok(Self { servers, connections, memory, keyring, network })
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
