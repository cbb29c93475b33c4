//! The pre phase: whether there is work to do, and what the agent is told.

use futures_util::future::{join3, try_join_all};
use harness_model::change::branch_prefix;
use harness_model::effect::Effect;
use harness_model::job::Pins;
use harness_model::plan::Plan;
use harness_model::pull::Pull;
use harness_model::tracker::{Identity, Issue, LinkedPull, Permission, State, Visibility};
use harness_model::{Item, ItemKind, labels, text};

use super::{Code, branch, failure};
use crate::{Checkout, Context, Error, Gathered, Run, authority, render};

const ISSUE_BYTES: usize = 24_000;
const COMMENTS_BYTES: usize = 16_000;

pub(super) async fn gather(agent: &Code, run: Run<'_>) -> Result<Gathered, Error> {
    let (item, tracker, (project, code)) =
        (run.item(ItemKind::Issue)?, run.tracker()?, run.code()?);
    let host = run.forges.tracker(project)?;
    let (issue, comments, (linked, us, info)) = join3(
        tracker.issue(item),
        tracker.comments(item),
        join3(tracker.linked_pulls(item), host.identity(), host.project(project)),
    )
    .await;
    let (issue, comments, us, info) = (issue?, comments?, us?, info?);
    if issue.item.kind != ItemKind::Issue {
        return Err(run.wrong_target(ItemKind::Issue));
    }
    if let Some(skip) = unauthorised(run, &issue).await? {
        return Ok(skip);
    }

    let (force, guidance) = instruction(run.job.trigger.instruction.as_deref().unwrap_or_default());
    let (ours, theirs) = open_pulls(run, &us, linked.unwrap_or_default(), info.visibility).await?;
    if !theirs.is_empty() && !force && !agent.force {
        return Ok(already_addressed(item, &theirs));
    }
    let mut name = branch::from_title(item, &issue.title);
    let own = |pull: &Pull| {
        pull.fork == Some(false)
            && pull.head_branch.starts_with(&branch_prefix(item))
            && branch::refers_to(pull, item, project)
    };
    let earlier = ours.into_iter().find(own);
    let mut pins = Pins::default();
    if let Some(pull) = &earlier {
        if !run.job.trigger.is_human() {
            let reason = format!("{} is already open for this issue", pull.issue.item);
            return Ok(Gathered::Skip { reason, plan: Plan::default() });
        }
        (name, pins.head) = (pull.head_branch.clone(), Some(pull.head_sha.clone()));
    }
    let default = info.default_branch.as_deref().unwrap_or("main");
    if let Some(failure) = failure::unsigned(code, project, [default, &name]).await? {
        return Ok(Gathered::Skip {
            reason: failure.to_string(),
            plan: agent.reporter.plan(run, &failure),
        });
    }

    let place = match &earlier {
        Some(pull) => format!(
            "You are on `{name}`, the branch of your open pull request {}. Add to it.",
            pull.issue.item
        ),
        None => format!(
            "You are on `{name}`, new from `{default}`. If `git branch -r --list 'origin/{}*'` shows an earlier attempt \
             by an agent, check it, and build on it if it is sound.",
            branch_prefix(item)
        ),
    };
    let targets = agent.allowed_targets.as_ref().map_or(default.to_owned(), |list| list.join(", "));
    let (about, thread) = (
        render::issue(&issue, run.forges.servers()),
        render::comments(&comments, &tracker.identity().await?),
    );
    let mut task =
        format!("# Issue\n\n{}", render::inline_or_file(&about, ISSUE_BYTES, "issue.md"));
    if !thread.is_empty() {
        task += &format!(
            "\n# Comments\n\n{}",
            render::inline_or_file(&thread, COMMENTS_BYTES, "comments.md")
        );
    }
    if !guidance.is_empty() {
        task += &format!("\n# From the maintainer who started this run\n\n{guidance}\n");
    }
    task += &format!(
        "\n# This run\n\n{place}\nAllowed for `target_branch`: {targets}\n{}",
        agent.briefing
    );
    let files = [("issue.md", about), ("comments.md", thread)]
        .map(|(name, text)| (name.to_owned(), text.into_bytes().into()));
    Ok(Gathered::Proceed(Context {
        task,
        files: files.into(),
        checkout: Checkout::Branch(name),
        pins,
    }))
}

/// Whether the first word is `--force`, and the rest.
fn instruction(text: &str) -> (bool, &str) {
    let first = text.split(['\n', '\r']).next().and_then(|line| line.split_whitespace().next());
    let rest = text.trim().strip_prefix("--force").filter(|_| first == Some("--force"));
    (rest.is_some(), rest.unwrap_or(text).trim())
}

async fn unauthorised(run: Run<'_>, issue: &Issue) -> Result<Option<Gathered>, Error> {
    let quiet = |reason: &str| {
        Ok(Some(Gathered::Skip { reason: reason.to_owned(), plan: Plan::default() }))
    };
    if issue.state != State::Open {
        return quiet("the issue is closed");
    }
    if run.job.trigger.authority < Permission::Write {
        return quiet("only someone with write access can start the code agent");
    }
    let Some(editor) = authority::edited_below(run, issue, Permission::Write).await? else {
        return Ok(None);
    };
    let reason =
        format!("{} edited the issue after this run was asked for", text::code(&editor.login));
    let mut plan = Plan::new("edited");
    let body = format!(
        "The code agent did not start: {reason}. A maintainer who has read the new text can comment `/fs-code`."
    );
    plan.push("edited", &issue.item, Effect::comment(body));
    Ok(Some(Gathered::Skip { reason, plan }))
}

/// The agents' open pull requests for the issue, and other people's that would close it.
async fn open_pulls(
    run: Run<'_>,
    us: &Identity,
    mut linked: Vec<LinkedPull>,
    visibility: Visibility,
) -> Result<(Vec<Pull>, Vec<LinkedPull>), Error> {
    let (project, code) = run.code()?;
    // Naming a more private pull request would reveal it.
    linked.retain(|pull| pull.state == State::Open && pull.visibility <= visibility);
    let listed = |pull: &LinkedPull| {
        run.scope.bots.iter().any(|bot| bot.eq_ignore_ascii_case(&pull.author.login))
    };
    let maybe_ours = linked.iter().filter(|pull| {
        pull.item.project.same_as(project) && (pull.author.same_as(&us.user) || listed(pull))
    });
    let mut ours = try_join_all(maybe_ours.map(|pull| code.pull(&pull.item))).await?;
    // The owner of a personal token opens pull requests of their own too.
    ours.retain(|Pull { issue, .. }| {
        us.user.bot
            || !issue.author.same_as(&us.user)
            || us.marker(&issue.author, &issue.body).is_some()
    });
    linked.retain(|pull| {
        pull.closes && !listed(pull) && !ours.iter().any(|own| own.issue.item.same_as(&pull.item))
    });
    Ok((ours, linked))
}

fn already_addressed(issue: &Item, pulls: &[LinkedPull]) -> Gathered {
    let entry = |pull: &LinkedPull| {
        format!(
            "- {} by {}\n",
            pull.item.reference_from(&issue.project),
            text::code(&pull.author.login)
        )
    };
    let list: String = pulls.iter().map(entry).collect();
    let body = format!(
        "The code agent did not start, because an open pull request would close this issue:\n\n{list}\nTo start it all the same, comment `/fs-code --force`."
    );
    let mut plan = Plan::new("pr-open");
    plan.push("pr-open", issue, Effect::AddLabels { labels: vec![labels::PR_OPEN.to_owned()] });
    plan.push("skipped", issue, Effect::comment(body));
    Gathered::Skip { reason: format!("{} would close the issue", pulls[0].item), plan }
}

#[cfg(test)]
mod tests {
    #[test]
    fn force_counts_only_as_the_first_word_of_the_first_line() {
        assert_eq!(super::instruction(" --force\r\nuse v2"), (true, "use v2"));
        for text in ["--forceful", "please --force", "\n--force", "go\n--force"] {
            assert_eq!(super::instruction(text), (false, text.trim()));
        }
    }
}
