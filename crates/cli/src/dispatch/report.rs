//! What a dispatch did: for the terminal, for scripts, and for GitHub Actions.

use std::io::Write as _;

use harness_engine::route::{Match, Routed};
use harness_model::run::Status;
use harness_model::{Env, Error, text};
use harness_record::Report;
use serde_json::{Value, json};

use crate::summary::{self, complain_of, say};

/// GitHub discards a step summary above 1 MiB.
const MAX_SUMMARY_BYTES: usize = 900_000;

pub(super) fn as_json(routed: &Routed, reports: &[Report]) -> Value {
    let entry = |Match { job, url, .. }: &Match| json!({"run": job.agent, "target": url, "instruction": job.trigger.instruction});
    let matches: Vec<Value> = routed.matches.iter().map(entry).collect();
    json!({"matches": matches, "reason": routed.reason(), "rules": routed.rulings, "runs": reports})
}

pub(super) fn print(routed: &Routed, reports: &[Report], explain: bool) {
    let width = routed.rulings.iter().map(|ruling| ruling.rule.len()).max().unwrap_or_default();
    for ruling in routed.rulings.iter().filter(|_| explain) {
        say(&format!(
            "{:width$}  {}",
            ruling.rule,
            text::log_line(ruling.why.as_deref().unwrap_or("MATCHES"))
        ));
    }
    say(&format!("Dispatch: {}", text::log_line(&routed.reason())));
    reports.iter().for_each(|report| say(&summary::render(report, "")));
}

pub(super) fn print_failures(reports: &[Report]) {
    let failed = reports.iter().filter(|report| report.status == Status::Failed);
    failed.flat_map(|report| &report.reason).for_each(|reason| complain_of(reason));
}

pub(super) fn step_summary(routed: &Routed, reports: &[Report]) -> String {
    let mut page = format!("**harness:** {}\n", text::inline(&routed.reason()));
    if !reports.is_empty() {
        page +=
            "\n| Run | Target | Status | Reason | Writes | Spent |\n|---|---|---|---|---|---|\n";
    }
    for report in reports {
        let cell = |value: &Option<String>| {
            text::inline(text::truncate(value.as_deref().unwrap_or_default(), 500))
        };
        page += &format!(
            "| {} | {} | {} | {} | {} | {} |\n",
            cell(&report.agent),
            report.target.as_deref().unwrap_or_default(),
            text::word(report.status),
            cell(&report.reason),
            report.effects.len(),
            summary::spent(&report.usage),
        );
    }
    text::truncate(&page, MAX_SUMMARY_BYTES).to_owned()
}

/// Adds a line to the file that a CI variable names, if it is set.
pub(super) fn append(env: &Env, variable: &str, line: &str) -> Result<(), Error> {
    let Some(path) = env.get(variable) else { return Ok(()) };
    let file = std::fs::File::options().append(true).create(true).open(path);
    file.and_then(|mut file| writeln!(file, "{line}"))
        .map_err(|error| Error::failed(format!("cannot write to {variable}, {path}: {error}")))
}
