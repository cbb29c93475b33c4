//! Fluxy's credentials file, as the variables that it stands for.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use harness_config::{File, yaml};
use harness_model::{Env, Error};

pub const BLANK: &str = "# A variable such as ANTHROPIC_API_KEY wins over its entry here.
anthropic:
  api_key:
github:
  token:
";
const KNOWN: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "FIGMA_TOKEN",
    "GITHUB_TOKEN",
    "JIRA_BASE_URL",
    "JIRA_TOKEN",
];

pub fn path(env: &Env) -> Option<PathBuf> {
    Some(PathBuf::from(env.get("HOME")?).join(".fluxy/credentials.yaml"))
}

pub fn add_to(env: &mut Env) -> Result<(), Error> {
    let Some(path) = path(env) else { return Ok(()) };
    let Ok(about) = path.metadata() else { return Ok(()) };
    let refuse = |why: &str| Error::Usage(format!("{}: {why}", path.display()));
    if about.permissions().mode() & 0o077 != 0 {
        return Err(refuse("others can read it; run `chmod 600` on it"));
    }
    // A diagnostic would quote the line, and so a secret.
    let malformed = || {
        refuse(
            "it must hold only anthropic.{api_key, auth_token, base_url}, github.token, jira.{token, base_url} and figma.token",
        )
    };
    let services: BTreeMap<String, BTreeMap<String, Option<String>>> =
        yaml::parse(&File::read(&path)).map_err(|_| malformed())?;
    for (service, entries) in services {
        for (key, value) in entries {
            let name = format!("{service}_{key}").to_uppercase();
            if !KNOWN.contains(&name.as_str()) {
                return Err(malformed());
            }
            let is_set =
                env.get(&name).is_some() || name == "GITHUB_TOKEN" && env.get("GH_TOKEN").is_some();
            if let Some(value) = value.filter(|_| !is_set) {
                env.set(name, value);
            }
        }
    }
    Ok(())
}
