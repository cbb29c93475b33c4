//! The variables that fullsend's dispatcher would have set for a job, and their expansion.

use std::path::Path;

use futures_util::try_join;
use harness_forge::Readers;
use harness_model::committer::bot_email;
use harness_model::hooks::{Hooks, is_secret};
use harness_model::job::{Job, Trigger};
use harness_model::marker::REVIEW_SLOT;
use harness_model::sticky::current_text;
use harness_model::{Env, Error, ForgeKind, Item, Project, Secret};

use harness_engine::Task;
use harness_record::{run_dir, trace};

/// With these, a script could have tokens of its own issued.
const NEVER_PASSED: [&str; 4] = [
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "FULLSEND_GCP_OIDC_URL",
    "FULLSEND_GCP_OIDC_AUTH_FILE",
];
/// Tells the commands that a script calls whose authority the run has.
pub(crate) const TRIGGER: &str = "HARNESS_TRIGGER";

/// The names that fullsend's files know the forge's token by.
pub(crate) fn with_tokens(host: &Env, code: Option<&Project>) -> Env {
    let mut env: Env = host.iter().filter(|(name, _)| !NEVER_PASSED.contains(name)).collect();
    let github = host.get("GH_TOKEN").or(host.get("GITHUB_TOKEN"));
    let on_gitlab = code.is_some_and(|code| code.forge() == ForgeKind::GitLab);
    let any = if on_gitlab { host.get("GITLAB_TOKEN") } else { github };
    let source = Some("pat");
    for (name, value) in [
        ("GH_TOKEN", github),
        ("PUSH_TOKEN", any),
        ("REVIEW_TOKEN", any),
        ("PUSH_TOKEN_SOURCE", source),
    ] {
        env.set(name, host.get(name).or(value).unwrap_or_default());
    }
    env
}

/// The variables whose names say that they are secret.
pub(super) fn secrets(env: &Env) -> impl Iterator<Item = &str> {
    env.iter().map(|(name, _)| name).filter(|name| is_secret(name))
}

/// Replaces `${NAME}` and `$NAME`. The error is the name in braces that `value` does not know.
pub(super) fn substitute(
    mut text: &str,
    mut value: impl FnMut(&str) -> Option<String>,
) -> Result<String, String> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut done = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        done += before;
        let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let bare = rest.split_at(rest.find(|c| !in_name(c)).unwrap_or(rest.len()));
        let (name, after) = braced.unwrap_or(bare);
        if name.is_empty() || !name.chars().all(in_name) {
            done.push('$');
            text = rest;
            continue;
        }
        done += &value(name).or(braced.is_none().then(String::new)).ok_or(name)?;
        text = after;
    }
    Ok(done + text)
}

pub(super) fn expand(task: &Task<'_>, written: &str, variables: &Env) -> Result<String, Error> {
    substitute(written, |name| variables.exact(name).map(str::to_owned)).map_err(|name| {
        let agent = &task.def.name;
        Error::Usage(format!("{agent} reads {name}, which is not set; set it, if only to nothing"))
    })
}

/// With what the role needs, if a script is to run that may write.
pub(super) async fn app_token(
    task: &Task<'_>,
    job: &Job,
    hooks: &Hooks,
) -> Result<Option<Secret>, Error> {
    let Some(code) = task.ctx.scope.code.as_ref().filter(|it| it.forge() == ForgeKind::GitHub)
    else {
        return Ok(None);
    };
    let writes = task.mode.runs_scripts() && (hooks.pre.is_some() || hooks.post.is_some());
    let role = if hooks.role.is_empty() && task.commits() { "coder" } else { &hooks.role };
    task.host()
        .publisher
        .lend_token(job, code, super::roles::permissions_of(writes.then_some(role)))
        .await
}

pub(super) async fn of_job(
    task: &Task<'_>,
    job: &Job,
    hooks: &Hooks,
    dir: &Path,
    minted: Option<&Secret>,
) -> Result<Env, Error> {
    let forges = &task.host().forges;
    let (project, item) = (job.target.project(), job.target.item());
    let url = forges.servers().target_url(&job.target);
    let number = item.map(|item| item.number.to_string()).unwrap_or_default();
    let pull = job.target.pull();
    let if_pull = |text: &str| pull.map(|_| text.to_owned()).unwrap_or_default();
    let forge = harness_model::text::word(project.forge());
    let key = item.filter(|_| project.forge() == ForgeKind::Jira).map(Item::to_string);
    let code = task.ctx.scope.code.as_ref();
    let mut branch = None;
    if let Some(code) = code {
        branch = forges.tracker(code)?.project(code).await?.default_branch;
    }
    let instruction = job.trigger.instruction.clone();
    let actor = job.trigger.actor.as_ref().map(|actor| actor.login.clone());

    let mut env = task.host().env.clone();
    if let Some(token) = minted {
        env.set("GH_TOKEN", token.expose());
        if env.get("PUSH_TOKEN").is_none() {
            env.set("PUSH_TOKEN_SOURCE", "github-app");
        }
    }
    let mut env = with_tokens(&env, code);
    let trigger = Trigger { instruction: None, ..job.trigger.clone() };
    for name in ["TARGET_REPO_DIR", "CODE_ALLOWED_TARGET_BRANCHES", "PRIOR_REVIEW_PROVENANCE"] {
        env.set(name, task.host().env.exact(name).unwrap_or_default());
    }
    for (names, value) in [
        ("REPO_FULL_NAME", code.unwrap_or(project).path().to_owned()),
        ("ISSUE_URL GITHUB_ISSUE_URL GITLAB_ISSUE_URL JIRA_ISSUE_URL", url.clone()),
        ("ORIGINATING_URL FULLSEND_WORK_ITEM_URL HARNESS_TARGET_URL", url.clone()),
        ("PR_URL GITHUB_PR_URL GITLAB_MR_URL", if_pull(&url)),
        ("PR_NUMBER MR_NUMBER", if_pull(&number)),
        ("FULLSEND_WORK_ITEM_KEY", key.unwrap_or_else(|| number.clone())),
        ("ISSUE_NUMBER", number),
        ("FULLSEND_FORGE FULLSEND_WORK_ITEM_SOURCE HARNESS_FORGE", forge),
        ("TARGET_BRANCH", branch.unwrap_or_default()),
        ("COMMENT_BODY RETRO_COMMENT", instruction.clone().unwrap_or_default()),
        ("HUMAN_INSTRUCTION", instruction.unwrap_or_else(|| "none".to_owned())),
        ("TRIGGER_SOURCE", actor.unwrap_or_else(|| "human".to_owned())),
        ("GIT_BOT_EMAIL", bot_email(&task.author())),
        ("FULLSEND_ROLE", hooks.role.clone()),
        ("FULLSEND_SLUG", hooks.slug.clone()),
        ("FULLSEND_TRACE_ID", job.run.clone()),
        ("TRACEPARENT", trace::context_of(job, &task.host().env)),
        (TRIGGER, serde_json::json!(trigger).to_string()),
        ("FULLSEND_DIR", dir.join("config").display().to_string()),
    ] {
        names.split(' ').for_each(|name| env.set(name, value.as_str()));
    }
    if let Some(pull) = pull {
        pull_variables(task, job, pull, dir, &mut env).await?;
    }
    Ok(env)
}

async fn pull_variables(
    task: &Task<'_>,
    job: &Job,
    item: &Item,
    dir: &Path,
    env: &mut Env,
) -> Result<(), Error> {
    let forges = &task.host().forges;
    let (tracker, code) = (forges.tracker(&item.project)?, forges.code(&item.project)?);
    let (pull, authors, comments, us) = try_join!(
        code.pull(item),
        code.commit_authors(item),
        tracker.comments(item),
        tracker.identity()
    )?;
    let review = us.sticky(&comments, REVIEW_SLOT);
    let text = review.as_ref().map_or("", |(_, comment)| current_text(&comment.body));
    run_dir::write_files(dir, [("review.txt", text.as_bytes())])?;
    for name in ["PRIOR_REVIEW_FILE", "REVIEW_BODY_FILE"] {
        env.set(name, dir.join("review.txt").display().to_string());
    }
    let reviewed = review.and_then(|(mut marker, _)| marker.facts.remove("head"));
    env.set("PRIOR_REVIEW_SHA", reviewed.unwrap_or_default());
    let rounds = authors.iter().filter(|author| **author == task.author()).count();
    env.set("FIX_ITERATION", (rounds + 1).to_string());
    env.set("PRE_AGENT_HEAD", job.pins.head.clone().unwrap_or(pull.head_sha));
    env.set("TARGET_BRANCH", pull.base_branch);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_never_substituted_again() {
        harness_testkit::fuzz(2000, &["a ${B}/$C_1 $$ ${} ${é} $", "${A${B}}$D{"], |text| {
            let with = |value: &str| super::substitute(text, |_| Some(value.to_owned())).unwrap();
            let mark = "\u{e000}\u{e001}";
            assert_eq!(with("${B}"), with(mark).replace(mark, "${B}"));
        });
    }
}
