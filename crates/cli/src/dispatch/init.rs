//! `harness init`: the workflow file, and what is left to do.

use harness_config::Config;
use harness_model::Error;

use crate::repository::repository_root;
use crate::summary::say;
use crate::workflow::{self, Shape};

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The forge that hosts the repository
    #[arg(long, default_value = "github", value_parser = ["github", "gitlab"])]
    forge: String,
    /// Run agents in a job that cannot write, and make their writes in another
    #[arg(long)]
    split: bool,
    /// Where the workflow finds this program's action
    #[arg(long, value_name = "OWNER/REPO@REF", value_parser = action)]
    action: Option<String>,
    /// Write a workflow for other workflows to call, to .github/workflows/reusable.yml
    #[arg(long, conflicts_with = "split")]
    reusable: bool,
    /// Replace a workflow that is already there
    #[arg(long)]
    force: bool,
}

fn action(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/@".contains(&byte));
    let pinned = text
        .split_once('@')
        .is_some_and(|(repo, version)| repo.contains('/') && !version.is_empty());
    (plain && pinned)
        .then(|| text.to_owned())
        .ok_or("expected OWNER/REPO@REF, with a tag or a commit")
}

impl Init {
    pub(super) fn run(self, env: harness_model::Env) -> Result<(), Error> {
        let root = repository_root()?;
        if self.forge == "gitlab" {
            if self.split || self.reusable || self.action.is_some() {
                return Err(Error::usage("--split, --reusable and --action are for GitHub"));
            }
            return super::gitlab::init(&root, self.force);
        }
        let name = if self.reusable { ".github/workflows/reusable.yml" } else { workflow::PATH };
        let path = root.join(name);
        let earlier = std::fs::read_to_string(&path).unwrap_or_default();
        // Writing it again must not take away the split, or point it at another action.
        let shape = match (self.reusable, self.split || earlier.contains("stage: apply")) {
            (true, _) => Shape::Reusable,
            (_, true) => Shape::Split,
            _ => Shape::Plain,
        };
        let ours = earlier.lines().filter(|_| earlier.contains(workflow::HEADING));
        let used = ours.filter_map(|line| action(line.trim().strip_prefix("uses: ")?).ok()).next();
        let action = self.action.or(used).unwrap_or_else(workflow::default_action);

        let config = crate::validate::open(&root, false, env)?;
        let text = workflow::write(&config.flows()?, &Config::stock().flows()?, &action, shape);
        if path.exists() && earlier != text && !self.force {
            return Err(Error::Usage(format!(
                "{name} is already there; pass --force to replace it"
            )));
        }
        harness_record::run_dir::write_files(&root, [(name, text.as_bytes())])?;
        say(&format!("Wrote {name}.\n\n{}", left_to_do(&action)));
        Ok(())
    }
}

fn left_to_do(action: &str) -> String {
    let unpublished = match action.starts_with("NOT_YET_PUBLISHED/") {
        true => {
            "This program has no public address yet, so the workflow cannot find its action. Push its\n\
                 sources to GitHub, then run `harness init --force --action OWNER/REPO@REF`. Unless REF is a\n\
                 released tag, start the workflow by hand once: runs for issues cannot cache its build.\n\n"
        }
        false => "",
    };
    format!(
        "{unpublished}Left to do:
  1. Commit the workflow to the default branch.
  2. Add a model key as a secret: gh secret set ANTHROPIC_API_KEY (or OPENAI_API_KEY).

For the code agent to open pull requests, turn on \"Allow GitHub Actions to create and approve pull
requests\" under Settings > Actions > General.

With only the job's token, CI will not start by itself on the agents' pull requests. To have it
start, install a GitHub App, and set the variable HARNESS_APP_ID and the secret
HARNESS_APP_PRIVATE_KEY. A fork's pull request is reviewed when a maintainer comments /fs-review."
    )
}
