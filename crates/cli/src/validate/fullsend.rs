//! The `fullsend` command, as far as users' scripts call it.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use harness_compat::fullsend::commands::Helper;
use harness_compat::fullsend::fetch_skill;
use harness_engine::Host;
use harness_model::run::Mode;
use harness_model::{Env, Error, ForgeKind, Project};
use harness_record::Report;

use crate::session::with_host;
use crate::summary::{complain_of, print_json, say};

const MAX_RESULT_BYTES: u64 = 1 << 20;
const HEAD_MOVED: u8 = 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Post a comment, or update the one that has the marker
    PostComment(Comment),
    /// Post a review from a review agent's result
    PostReview {
        #[command(flatten)]
        item: ItemFlags,
        /// A file, or - for standard input
        #[arg(long, default_value = "-")]
        result: PathBuf,
        #[arg(long)]
        head_sha: Option<String>,
    },
    #[command(subcommand)]
    Issues(Issues),
    /// From inside a sandbox: fetch a skill by its hashed address, and print its folder
    FetchSkill { url: String },
}

#[derive(clap::Subcommand)]
pub(crate) enum Issues {
    /// Print an issue and its comments as JSON
    Get(ItemFlags),
    PostComment(Comment),
}

#[derive(clap::Args)]
pub(crate) struct Comment {
    #[command(flatten)]
    item: ItemFlags,
    #[arg(long, allow_hyphen_values = true)]
    marker: String,
    /// A file, or - for standard input
    #[arg(long, default_value = "-")]
    result: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct ItemFlags {
    #[arg(long, alias = "project")]
    repo: String,
    #[arg(long, alias = "pr")]
    number: u64,
    #[arg(long, alias = "tracker")]
    forge: Option<String>,
    #[arg(long)]
    token: Option<String>,
    #[arg(long, alias = "jira-url")]
    base_url: Option<String>,
    #[arg(long)]
    jira_email: Option<String>,
    #[arg(long = "fullsend-dir", hide = true)]
    _fullsend_dir: Option<PathBuf>,
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub(crate) fn run(self, env: Env) -> ExitCode {
        let done = match self {
            Self::FetchSkill { url } => {
                fetch_skill(&env, &url).map(|path| say(&path)).map(|()| true)
            }
            Self::Issues(Issues::Get(item)) => item.with(env, false, async |helper| {
                helper.get().await.map(|issue| print_json(&issue)).map(|_| true)
            }),
            Self::PostComment(comment) | Self::Issues(Issues::PostComment(comment)) => {
                comment.item.with(env, false, async |helper| {
                    helper.comment(&comment.marker, &read(&comment.result)?).await.map(|()| true)
                })
            }
            Self::PostReview { item, result, head_sha } => {
                item.with(env, true, async |helper| helper.review(&read(&result)?, head_sha).await)
            }
        };
        match done {
            Ok(true) => ExitCode::SUCCESS,
            Ok(false) => {
                complain_of("the pull request's head has moved, so the review was not posted");
                ExitCode::from(HEAD_MOVED)
            }
            Err(error) => {
                complain_of(&error.to_string());
                ExitCode::from(Report::from_error(&error).exit_status())
            }
        }
    }
}

impl ItemFlags {
    fn with(
        self,
        mut env: Env,
        is_pull: bool,
        work: impl AsyncFnOnce(Helper<'_>) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        // A script that is tried on a local forge must not reach the one that it names.
        let own = env.get("HARNESS_FORGE").map(str::to_owned);
        let named = own.clone().filter(|own| own == "local").or(self.forge);
        let named = named.or(own.filter(|own| own != "jira" || !self.repo.contains('/')));
        let (forge, token, server) = match named.as_deref().unwrap_or("github") {
            "github" => (ForgeKind::GitHub, "GITHUB_TOKEN", "GITHUB_API_URL"),
            "gitlab" => (ForgeKind::GitLab, "GITLAB_TOKEN", "CI_SERVER_URL"),
            "jira" => (ForgeKind::Jira, "JIRA_TOKEN", "JIRA_BASE_URL"),
            "local" => (ForgeKind::Local, "", ""),
            other => return Err(Error::Usage(format!("{other} is not github, gitlab or jira"))),
        };
        for (name, value) in
            [(token, self.token), (server, self.base_url), ("JIRA_USER_EMAIL", self.jira_email)]
        {
            value
                .into_iter()
                .filter(|value| !value.is_empty())
                .for_each(|value| env.set(name, value));
        }
        let project = Project::new(forge, self.repo.trim()).map_err(Error::usage)?;
        let item = if is_pull { project.pull(self.number) } else { project.issue(self.number) };
        let mode = Mode::dry_run_if(self.dry_run);
        with_host(env, None, async |host: &Arc<Host>| work(Helper { host, item, mode }).await)
    }
}

fn read(path: &std::path::Path) -> Result<String, Error> {
    let unread = |error| Error::Usage(format!("cannot read {}: {error}", path.display()));
    let input: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(unread)?),
    };
    let text = std::io::read_to_string(input.take(MAX_RESULT_BYTES + 1)).map_err(unread)?;
    if text.len() as u64 > MAX_RESULT_BYTES {
        return Err(Error::Usage(format!("{} is larger than the limit of 1 MiB", path.display())));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
