//! `harness new`: files to start from.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use harness_compat::CONVERTERS;
use harness_config::{Config, SchemaOf};
use harness_model::{Env, Error};

use crate::summary::say;
use harness_compat::fluxy::credentials;

const AGENT: [(&str, &str); 3] = [
    (".harness/harness/NAME.yaml", include_str!("agent/harness.yaml")),
    (".harness/agents/NAME.md", include_str!("agent/prompt.md")),
    ("eval/NAME/cases/vague-report/input.yaml", include_str!("agent/input.yaml")),
];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a harness file, a prompt and an eval case
    Agent { name: String },
    /// Write JSON Schemas of the configuration files, for an editor
    Schemas {
        #[arg(default_value = ".harness/editor")]
        dir: PathBuf,
    },
    /// Write a blank ~/.fluxy/credentials.yaml that only you can read
    FluxyCredentials,
}

impl Command {
    pub(crate) fn run(self, env: &Env) -> ExitCode {
        let made = match self {
            Self::Agent { name } => agent(&name),
            Self::Schemas { dir } => schemas(&dir),
            Self::FluxyCredentials => credentials::path(env)
                .ok_or_else(|| Error::usage("HOME is not set"))
                .and_then(|path| create(&path, credentials::BLANK, 0o600)),
        };
        made.map_or_else(|error| crate::summary::fail(&error, false), |()| ExitCode::SUCCESS)
    }
}

fn agent(name: &str) -> Result<(), Error> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if name.len() > 64 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(plain) {
        return Err(Error::usage(
            "a name is up to 64 letters, digits, `_` and `-`, and begins with a letter or digit",
        ));
    }
    let root = crate::repository::repository_root()?;
    let config = Config::from_checkout(&root, CONVERTERS)?;
    let files = AGENT.map(|(path, text)| (path.replace("NAME", name), text.replace("NAME", name)));
    let taken = config.agent_names().iter().any(|agent| agent.eq_ignore_ascii_case(name))
        || config.file(&format!("agents/{name}.md")).is_some()
        || config.flows()?.by_hand(name).is_some()
        || files.iter().any(|(path, _)| root.join(path).exists());
    if taken {
        let message =
            format!("an agent, flow, prompt or case is named {name}; choose another name");
        return Err(Error::Usage(message));
    }
    files.iter().try_for_each(|(path, text)| create(&root.join(path), text, 0o666))?;
    say(&format!(
        "\nFrom the top of the repository:\n  harness eval {name} --scripted\n  \
         harness run {name} ISSUE_URL --config .harness --dry-run"
    ));
    Ok(())
}

fn schemas(dir: &Path) -> Result<(), Error> {
    let ours = SchemaOf::ALL.map(|of| (of.name(), of.schema()));
    for (name, schema) in ours.into_iter().chain(harness_eval::schemas()) {
        let (name, text) = (format!("{name}.schema.json"), format!("{schema:#}\n"));
        harness_record::run_dir::write_files(dir, [(name.as_str(), text.as_bytes())])?;
        say(&format!("Wrote {}", dir.join(name).display()));
    }
    Ok(())
}

/// Never replaces a file.
fn create(path: &Path, text: &str, mode: u32) -> Result<(), Error> {
    let open = || std::fs::File::options().write(true).create_new(true).mode(mode).open(path);
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| open()?.write_all(text.as_bytes()))
        .map_err(|error| Error::Usage(format!("cannot create {}: {error}", path.display())))?;
    say(&format!("Wrote {}", path.display()));
    Ok(())
}
