//! One command, from its start to its last process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use harness_egress::proxy::{Caller, CallerLookup, Defaults, Proxy};
use harness_model::policy::LIMITS_VARIABLE;
use harness_sandbox::{Callers, Door, Error, Keeper, Share, Spec, Started, is_writable};
use tokio::net::unix::pipe::Receiver;
use tokio::task::JoinSet;

use super::output::Output;
use super::programs::Allowed;
use super::{
    Backend, Ending, Enforcement, Finished, Io, Jail, JailError, Limit, failed, megabytes,
    programs, questions,
};

const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Variables in which the configuration may have options of its own, which ours follow.
pub const OPTION_LISTS: [&str; 2] = ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS"];

impl Jail {
    /// Nothing that the command started is left when this returns, or when it is dropped.
    pub async fn run(
        &self,
        command: &[impl AsRef<OsStr>],
        timeout: Option<Duration>,
        io: Io<'_>,
    ) -> Result<Finished, JailError> {
        self.run_until(command, timeout, io, std::future::pending()).await
    }

    /// As `run`, and also ends the command when `cancel` completes.
    pub async fn run_until(
        &self,
        command: &[impl AsRef<OsStr>],
        timeout: Option<Duration>,
        io: Io<'_>,
        cancel: impl Future<Output = ()>,
    ) -> Result<Finished, JailError> {
        if let Some(resident) = self.take_resident() {
            return self.run_beside(resident, (command, false), timeout, io, cancel).await;
        }
        let limit = megabytes(self.policy.limits.output_mb);
        let (mut output, stdio) = Output::open(io, limit).map_err(failed("open pipes"))?;
        let open = self.open(command, stdio).await?;
        let (ended, ending) =
            open.supervise(has_news(&open.keeper), &mut output, timeout, cancel).await;
        ended?;
        open.finish(ending, &mut output).await
    }

    /// Builds a sandbox around `command`, with its proxy.
    pub(super) async fn open(
        &self,
        command: &[impl AsRef<OsStr>],
        stdio: [OwnedFd; 3],
    ) -> Result<Open, JailError> {
        let mut spec = self.bare_spec(Backend::Namespaces, &self.layout);
        let callers = Arc::new(OnceLock::new());
        let proxy = Proxy::new(
            self.policy.network.clone(),
            self.defaults(),
            self.outbound.clone(),
            self.services.clone(),
            self.audit_log.as_deref(),
            caller_lookup(Arc::clone(&callers), spec.shares.clone()),
        )?;
        // A new folder each time, so that nothing from an earlier command is written through.
        let settings = tempfile::tempdir_in(&self.scratch.support)
            .map_err(failed("make a temporary folder"))?;
        let for_proxy = proxy.sandbox_env(self.address, settings.path(), self.home());
        // The JVM does not read TMPDIR.
        let java = format!(r#""-Djava.io.tmpdir={}""#, self.tmp().display());
        // The proxy's come last, so that a placeholder replaces any real value of that name.
        let mut env = self.env.clone();
        for (name, value) in for_proxy.into_iter().chain([("JAVA_TOOL_OPTIONS".into(), java)]) {
            let is_list = OPTION_LISTS.contains(&name.as_str());
            match env.get_mut(OsStr::new(&name)).filter(|_| is_list) {
                Some(options) => options.push(format!(" {value}")),
                None => drop(env.insert(name.into(), value.into())),
            }
        }
        spec.aliases = self.aliases(&spec.shares, env.get(OsStr::new("SSL_CERT_FILE")));
        spec.env = env.into_iter().collect();
        spec.command = command.iter().map(|word| word.as_ref().into()).collect();
        Allowed { programs: spec.programs, applets: spec.applets } =
            self.allowed_programs(&spec.shares)?;
        let (doors, on_host) = self.doors(&proxy).map_err(failed("listen on 127.0.0.1"))?;
        spec.doors = doors;

        let meanwhile = || {
            let chores =
                std::mem::take(&mut *self.chores.lock().unwrap_or_else(PoisonError::into_inner));
            chores.into_iter().try_for_each(|chore| chore())?;
            let written = proxy.write_files(settings.path(), self.home());
            written.map_err(failed("write the proxy's settings"))
        };
        let (keeper, started) = self.start(&spec, settings.path(), stdio, meanwhile).await?;
        callers.get_or_init(|| started.callers);
        let listeners = if started.listeners.is_empty() { on_host } else { started.listeners };
        let _serving = serve(&proxy, &spec.doors, listeners).map_err(failed("start the proxy"))?;
        Ok(Open { keeper, proxy, enforcement: started.enforcement, _serving, _settings: settings })
    }

    fn aliases(
        &self,
        shares: &[Share],
        certificates: Option<&OsString>,
    ) -> Vec<(PathBuf, PathBuf)> {
        let is_free = |name: &Path| {
            !is_writable(shares, name) && !shares.iter().any(|share| share.at.starts_with(name))
        };
        let free = self.aliases.iter().filter(|(name, _)| is_free(name));
        free.filter_map(|(name, target)| {
            Some((name.clone(), target.clone().or(certificates.map(PathBuf::from))?))
        })
        .collect()
    }

    fn defaults(&self) -> Arc<Defaults> {
        Arc::clone(self.defaults.get_or_init(|| {
            let (host, read_only) = (self.fixed_host.clone(), self.policy.read_only.clone());
            let ask = questions::asker(host, read_only, self.backend.get().copied());
            Arc::new(Defaults::new(&self.policy.network, ask))
        }))
    }

    fn allowed_programs(&self, shares: &[Share]) -> Result<Allowed, JailError> {
        let Some(listed) = &self.policy.binaries else { return Ok(Allowed::default()) };
        let search_path =
            self.env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        programs::resolve(listed, &self.programs, &search_path.collect::<Vec<_>>(), shares)
    }

    /// The proxy's own port, then each loopback port that the policy names.
    fn doors(&self, proxy: &Proxy) -> io::Result<(Vec<Door>, Vec<TcpListener>)> {
        let port = self.address.port();
        let mut doors = vec![Door { inside: port, host: port }];
        let mut listeners = vec![self.listener.try_clone()?];
        for inside in proxy.loopback_ports() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            doors.push(Door { inside, host: listener.local_addr()?.port() });
            listeners.push(listener);
        }
        Ok((doors, listeners))
    }

    /// A backend is chosen by building it: a version or a setting proves nothing. The command
    /// waits for `meanwhile`, which is done while the kernel builds the first.
    async fn start(
        &self,
        spec: &Spec,
        settings: &Path,
        stdio: [OwnedFd; 3],
        meanwhile: impl FnOnce() -> Result<(), JailError>,
    ) -> Result<(Keeper, Started), JailError> {
        let (mut failures, mut meanwhile) = (Vec::new(), Some(meanwhile));
        for backend in self.candidates() {
            let mut spec = Spec { backend, ..spec.clone() };
            spec.env.push((LIMITS_VARIABLE.into(), self.limits_in_words(backend).into()));
            spec.preload(settings, &self.scratch.root)
                .map_err(failed("write the sandbox's library"))?;
            let keeper = self.keeper()?.build(&spec, &stdio)?;
            meanwhile.take().map_or(Ok(()), |work| work())?;
            keeper.release();
            has_news(&keeper).await?;
            match keeper.started() {
                Ok(started) => {
                    self.backend.get_or_init(|| backend);
                    return Ok((keeper, started));
                }
                Err(Error::Setup(cause)) => failures.push((backend, cause)),
                Err(error @ Error::Command(_)) => return Err(error.into()),
            }
        }
        Err(JailError::Unavailable(failures))
    }
}

pub(super) async fn has_news(keeper: &Keeper) -> Result<(), JailError> {
    let news = keeper.news()?;
    // Only its readiness is asked, so it need be no pipe, and may block.
    let waited = async { Receiver::from_owned_fd_unchecked(news)?.readable().await };
    waited.await.map_err(failed("wait for the sandbox"))
}

/// A sandbox that is running. Dropping it ends every process in it.
pub(super) struct Open {
    pub(super) keeper: Keeper,
    proxy: Proxy,
    enforcement: Enforcement,
    _serving: JoinSet<()>,
    _settings: tempfile::TempDir,
}

impl Open {
    /// Waits for `ended`, and stops the sandbox if there is cause to.
    pub(super) async fn supervise<T>(
        &self,
        ended: impl Future<Output = T>,
        output: &mut Output<'_>,
        timeout: Option<Duration>,
        cancel: impl Future<Output = ()>,
    ) -> (T, Ending) {
        let deadline = tokio::time::sleep(timeout.unwrap_or(Duration::MAX));
        tokio::pin!(ended, deadline, cancel);
        let (mut ending, mut open) = (Ending::Exited, true);
        loop {
            tokio::select! {
                result = &mut ended => return (result, ending),
                () = &mut deadline, if ending == Ending::Exited => ending = Ending::TimedOut,
                () = &mut cancel, if ending == Ending::Exited => ending = Ending::Cancelled,
                more = output.advance(), if open => open = more,
            }
            if ending != Ending::Exited || output.flooded {
                self.keeper.stop();
            }
        }
    }

    /// Once the sandbox is empty.
    pub(super) async fn finish(
        &self,
        ending: Ending,
        output: &mut Output<'_>,
    ) -> Result<Finished, JailError> {
        let exit = self.keeper.exit()?;
        if ending == Ending::Exited {
            while output.advance().await {}
        } else {
            // Whoever reads our output may have stalled, and must not hold up the end.
            let _ =
                tokio::time::timeout(LAST_OUTPUT, async { while output.advance().await {} }).await;
        }
        let limit = exit.limit.or(output.flooded.then_some(Limit::Output));
        Ok(self.finished(exit.status, limit.map_or(ending, Ending::Limit)))
    }

    pub(super) fn finished(&self, status: i32, ending: Ending) -> Finished {
        let (enforcement, refusals) = (self.enforcement, self.proxy.take_refusals());
        Finished { status, ending, enforcement, refusals, started_server: false }
    }
}

/// The proxy stops when the result is dropped.
fn serve(proxy: &Proxy, doors: &[Door], listeners: Vec<TcpListener>) -> io::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    for (index, (door, listener)) in doors.iter().zip(listeners).enumerate() {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let (proxy, port) = (proxy.clone(), door.inside);
        tasks.spawn(async move {
            match index {
                0 => proxy.serve(listener).await,
                _ => proxy.serve_loopback(listener, port).await,
            };
        });
    }
    Ok(tasks)
}

fn caller_lookup(callers: Arc<OnceLock<Callers>>, shares: Vec<Share>) -> CallerLookup {
    Arc::new(move |client, server| {
        let programs = callers.get()?.programs(client, server);
        let program = programs.first()?.clone();
        // Anything outside the read-only shares is the sandbox's own making, such as a memfd.
        let installed = shares.iter().any(|share| program.starts_with(&share.at))
            && !is_writable(&shares, &program);
        Some(Caller { program, trusted: installed && programs.len() == 1 })
    })
}
