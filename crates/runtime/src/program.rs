//! Finding programs on the host.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness_model::Env;
use harness_model::agent::RuntimeKind;

use crate::PrepareError;

/// How an agent program is distributed.
pub(crate) struct Package {
    pub(crate) program: &'static str,
    pub(crate) npm: &'static str,
    /// The native binary that npm's launcher would start, below `node_modules`.
    /// `{node}` and `{rust}` stand for those two's names of the processor.
    pub(crate) native: Option<&'static str>,
}

/// An installed program, and what the sandbox must show for it to run.
pub(crate) struct Installed {
    /// The program, or the interpreter of `script`.
    pub(crate) program: PathBuf,
    pub(crate) script: Option<PathBuf>,
    pub(crate) read_only: Vec<PathBuf>,
}

impl Package {
    pub(crate) fn locate(&self, kind: RuntimeKind, host: &Env) -> Result<Installed, PrepareError> {
        let find = |name: &str, remedy: String| {
            let found = on_path(name, host).and_then(|path| path.canonicalize().ok());
            found.ok_or_else(|| PrepareError::NotInstalled {
                kind,
                program: name.to_owned(),
                remedy,
            })
        };
        let found = find(self.program, format!("run `npm install -g {}`", self.npm))?;
        let (program, mut script) = (self.native_behind(&found).unwrap_or(found), None);
        // npm puts a package's dependencies anywhere below the outermost `node_modules`.
        let modules = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        let mut read_only = vec![modules.unwrap_or(&program).to_owned()];
        let program = match first_line(&program).strip_prefix("#!/usr/bin/env ") {
            Some(name) if !name.contains([' ', '/']) => {
                let interpreter = find(name, "install it".into())?;
                read_only.extend(with_libraries(&interpreter));
                script = Some(program);
                interpreter
            }
            _ => program,
        };
        Ok(Installed { program, script, read_only })
    }

    /// Going straight to the native binary needs no Node, and works where install scripts are off.
    fn native_behind(&self, launcher: &Path) -> Option<PathBuf> {
        let is_npm = launcher.ancestors().any(|folder| folder.ends_with(self.npm));
        if !is_npm || first_line(launcher).starts_with("\x7fELF") {
            return None;
        }
        let rust = std::env::consts::ARCH;
        let node = if rust == "aarch64" { "arm64" } else { "x64" };
        let path = self.native?.replace("{node}", node).replace("{rust}", rust);
        launcher
            .ancestors()
            .find_map(|folder| folder.join("node_modules").join(&path).canonicalize().ok())
    }
}

/// An interpreter, with what one installed under a prefix of its own loads from there.
fn with_libraries(interpreter: &Path) -> Vec<PathBuf> {
    let prefix =
        interpreter.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let beside =
        prefix.into_iter().flat_map(|prefix| ["lib", "ssl/openssl.cnf"].map(|p| prefix.join(p)));
    beside.filter(|path| path.exists()).chain([interpreter.to_owned()]).collect()
}

/// Empty if the file cannot be read: starting it will then say why.
fn first_line(path: &Path) -> String {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(128).read_to_end(&mut start));
    String::from_utf8_lossy(&start).lines().next().unwrap_or_default().trim_end().to_owned()
}

/// Relative entries of `PATH` are passed over: they would find a file in the current checkout.
fn on_path(name: &str, host: &Env) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(host.get("PATH")?).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(runs)
}

/// The shell of an agent's commands. The system's own is one that every policy shows.
pub(crate) fn shell(host: &Env) -> PathBuf {
    let system = Some(Path::new("/bin/bash")).filter(|bash| bash.exists()).map(Path::to_owned);
    system.or_else(|| on_path("bash", host)).unwrap_or_else(|| "/bin/sh".into())
}
