//! A run's report as a person reads it, or as JSON.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::ExitCode;

use harness_engine::{EffectRecord, Report, Status};
use harness_model::effect::{CloseReason, Effect};
use harness_model::text;
use harness_model::usage::Usage;

/// Prints a report and gives the exit status that goes with it. A closed pipe is no failure.
pub(crate) fn print(report: &Report, json: bool) -> ExitCode {
    if json {
        print_json(report);
    } else if report.run_dir.is_some() {
        say(&render(report));
    }
    if let (Status::Failed, Some(reason)) = (report.status, &report.reason) {
        // A diagnostic brings its own heading.
        let heading = if reason.starts_with("error[") { "" } else { "error: " };
        complain(&format!("{heading}{reason}"));
    }
    ExitCode::from(report.exit_status())
}

/// Prints lines in which no terminal or CI log finds a command.
pub(crate) fn say(lines: &str) {
    writeln!(std::io::stdout(), "{}", text::log_block(lines).trim_end()).ok();
}

pub(crate) fn complain(lines: &str) {
    writeln!(std::io::stderr(), "{}", text::log_block(lines).trim_end()).ok();
}

/// One line of JSON in which no CI log finds a command.
pub(crate) fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string(value).unwrap_or_default();
    writeln!(std::io::stdout(), "{}", json.replace("##[", "##\\u005b")).ok();
}

pub(crate) fn render(report: &Report) -> String {
    let (agent, target) =
        (report.agent.as_deref().unwrap_or_default(), report.target.as_deref().unwrap_or_default());
    let reason = report.reason.as_deref().unwrap_or_default();
    let verdict = match report.status {
        Status::Done => format!("done ({reason})"),
        Status::Planned => format!("planned ({reason}); nothing was written"),
        Status::NoChange => format!("no change ({reason})"),
        Status::Skipped => format!("skipped: {reason}"),
        Status::Failed => "failed".to_owned(),
    };
    let mut out = format!("\n{agent} on {target}: {verdict}\n");
    for (index, record) in report.effects.iter().enumerate() {
        let _ = writeln!(out, "  {}. {}", index + 1, headline(record));
        for line in body(&record.step.effect).lines().filter(|_| report.status == Status::Planned) {
            let _ = writeln!(out, "     | {line}");
        }
    }
    if let Some(sandbox) = &report.sandbox {
        let _ = writeln!(out, "Sandbox: {}", sandbox.enforcement.backend);
        out += &harness_engine::jail::summary(&sandbox.refusals);
    }
    if let Some(model) = &report.model {
        let _ = writeln!(out, "Model: {model}; {}", spent(&report.usage));
    }
    let _ = writeln!(out, "Time: {:.2} s", report.timings.total_ms as f64 / 1e3);
    if let Some(dir) = &report.run_dir {
        let label = if report.status == Status::Planned {
            "To write it: harness apply"
        } else {
            "Run directory:"
        };
        let _ = writeln!(out, "{label} {}", dir.display());
    }
    out
}

pub(crate) fn spent(usage: &Usage) -> String {
    let Usage { turns, input_tokens, output_tokens, cost_usd, .. } = usage;
    format!("{turns} turns, {input_tokens} tokens in, {output_tokens} out, ${cost_usd:.4}")
}

pub(crate) fn headline(EffectRecord { step, url, .. }: &EffectRecord) -> String {
    let on = &step.on;
    let short = |sha: &str| text::truncate(sha, 10).to_owned();
    let what = match &step.effect {
        Effect::Comment { sticky: None, .. } => format!("comment on {on}"),
        Effect::Comment { .. } => format!("post or update our comment on {on}"),
        Effect::AddLabels { labels } => format!("add {} to {on}", labels.join(", ")),
        Effect::RemoveLabels { labels } => format!("remove {} from {on}", labels.join(", ")),
        Effect::DefineLabel { label } => format!("define the label {} in {on}", label.name),
        Effect::CreateIssue { title, .. } => format!("create an issue in {on}: {title}"),
        Effect::Close { reason: CloseReason::Completed, .. } => format!("close {on} as completed"),
        Effect::Close { reason: CloseReason::NotPlanned, .. } => {
            format!("close {on} as not planned")
        }
        Effect::Close { reason: CloseReason::Duplicate(of), .. } => {
            format!("close {on} as a duplicate of {of}")
        }
        Effect::Push { branch, head, .. } => format!("push {} to {branch} in {on}", short(head)),
        Effect::OpenPr(pull) => {
            format!("open a pull request from {} to {}: {}", pull.head, pull.base, pull.title)
        }
        Effect::Review(review) => {
            format!(
                "review {on} at {}: {:?}, {} inline",
                short(&review.head),
                review.verdict,
                review.comments.len()
            )
        }
        Effect::Assign { users } => format!("assign {} to {on}", users.join(", ")),
        Effect::RequestReviewers { users } => format!("ask {} to review {on}", users.join(", ")),
        Effect::Noop { reason } => format!("do nothing: {reason}"),
        other => {
            let mut fields = serde_json::json!(other);
            if let Some(fields) = fields.as_object_mut() {
                fields.retain(|name, _| !["kind", "body"].contains(&name.as_str()));
            }
            format!("{} on {on}: {fields}", other.kind().to_string().replace('_', " "))
        }
    };
    url.as_ref().map_or(what.clone(), |url| format!("{what} ({url})"))
}

fn body(effect: &Effect) -> String {
    match effect {
        Effect::Comment { body, .. }
        | Effect::CreateIssue { body, .. }
        | Effect::Reply { body, .. } => body.clone(),
        Effect::OpenPr(pull) => pull.body.clone(),
        Effect::UpdateIssue(edit) | Effect::UpdatePr(edit) => edit.body.clone().unwrap_or_default(),
        Effect::Review(review) => (review.comments.iter())
            .fold(review.body.clone(), |all, comment| {
                format!("{all}\n{}: {}", comment.path, comment.body)
            }),
        _ => String::new(),
    }
}
