//! The program behind a connection, and whether a rule lists it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_model::network::Glob;

/// From a connection's peer and local addresses to its owner, or `None` if that is not in the
/// sandbox. It may block.
pub type CallerLookup = Arc<dyn Fn(SocketAddr, SocketAddr) -> Option<Caller> + Send + Sync>;

#[derive(Debug, Clone)]
pub struct Caller {
    /// The real path of the executable.
    pub program: PathBuf,
    /// False if the sandbox could have written the file, or several programs share the socket.
    pub trusted: bool,
}

impl Caller {
    pub(super) fn is_among(&self, binaries: &[Glob]) -> bool {
        binaries.is_empty() || self.trusted && binaries.iter().any(|glob| self.meets(glob))
    }

    fn meets(&self, glob: &Glob) -> bool {
        is_named_by(glob, &self.program) || self.git().is_some_and(|git| is_named_by(glob, &git))
    }

    /// The `git` that this program is a transport helper of.
    fn git(&self) -> Option<PathBuf> {
        let helper = self.program.file_name()?.to_str()?.starts_with("git-remote-");
        let folder = self.program.parent().filter(|folder| folder.ends_with("git-core"))?;
        helper.then_some(folder.parent()?.parent()?.join("bin/git"))
    }
}

/// A rule may name a program by a link, as `python3` is to `python3.12`. Only links beside the
/// program or in the system's folders count, since the sandbox cannot have made those.
fn is_named_by(glob: &Glob, program: &Path) -> bool {
    let matches = |path: &Path| path.to_str().is_some_and(|path| glob.matches(path));
    let name = glob.as_str().rsplit('/').next().unwrap_or_default();
    let folders = ["/usr/bin", "/bin", "/usr/local/bin"].map(Path::new);
    let mut links = folders.into_iter().chain(program.parent()).map(|folder| folder.join(name));
    matches(program)
        || links.any(|link| matches(&link) && link.canonicalize().is_ok_and(|real| real == program))
}
