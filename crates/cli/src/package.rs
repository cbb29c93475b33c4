//! What comes with the binary, however it was installed: the demo, completions and the manual.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use harness_model::Env;
use include_dir::{Dir, include_dir};

use crate::Cli;
use crate::summary::complain_of;

static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../examples/demo");

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Take an example issue to a reviewed pull request in a temporary folder; needs no account
    ///
    /// With a model's key set, that model does the work, at your cost. With none, the model is
    /// scripted.
    Demo,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { dir: PathBuf },
}

impl Command {
    pub(crate) fn run(self, env: &Env) -> ExitCode {
        let (what, done) = match self {
            Self::Demo => ("start the demo".to_owned(), demo(env)),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "harness", &mut script);
                ("print the completions".to_owned(), io::stdout().write_all(&script))
            }
            Self::Manual { dir } => (
                format!("write to {}", dir.display()),
                clap_mangen::generate_to(Cli::command(), dir),
            ),
        };
        let Err(error) = done else { return ExitCode::SUCCESS };
        complain_of(&format!("cannot {what}: {error}"));
        ExitCode::FAILURE
    }
}

/// The files are kept, since the demo points its reader to them.
fn demo(env: &Env) -> io::Result<()> {
    let root = harness_record::run_dir::temp_root(env);
    let dir = harness_record::run_dir::private_temp_dir(&root, "harness-demo-files.");
    let dir = dir.map_err(io::Error::other)?.keep();
    DEMO.extract(&dir)?;
    let mut shell = std::process::Command::new("sh");
    Err(shell.arg(dir.join("run.sh")).arg(std::env::current_exe()?).exec())
}
