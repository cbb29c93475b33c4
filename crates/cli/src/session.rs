//! What every command that reaches a forge shares: the host, signals and the async runtime.

use std::path::PathBuf;
use std::sync::Arc;

use harness_compat::CONVERTERS;
use harness_engine::Host;
use harness_model::{Env, Error};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::Terminal;

/// Runs `work` to its end. The first SIGTERM or SIGINT asks it to stop and keep what it has; a
/// second ends the process.
pub(crate) fn with_host<T>(
    env: Env,
    local_forge: Option<PathBuf>,
    work: impl AsyncFnOnce(&Arc<Host>) -> Result<T, Error>,
) -> Result<T, Error> {
    let current_dir = std::env::current_dir()
        .map_err(|error| Error::Usage(format!("no current directory: {error}")))?;
    let terminal = Terminal::new(&env);
    let host = Host::new(env, current_dir, local_forge, CONVERTERS, terminal)?;
    let session = async {
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::failed)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::failed)?;
        let mut signalled =
            async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let twice = async {
            signalled().await;
            host.stop();
            signalled().await;
        };
        let result = tokio::select! {
            result = work(&host) => result,
            () = twice => Err(Error::failed("stopped by a signal")),
        };
        tokio::join!(host.forges.sign_out(), host.export_traces());
        result
    };
    harness_runtime::block_on(session).map_err(Error::failed)?
}
