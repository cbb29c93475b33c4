//! From a retrospective to new issues and a summary.

use harness_model::effect::Effect;
use harness_model::job::AllowTargets;
use harness_model::marker::Namespace;
use harness_model::plan::{Creation, Creations, Plan};
use harness_model::{Item, Project, labels, text};
use serde::Deserialize;

/// So that the lists after it survive when the comment is cut to what the forge takes.
const SUMMARY_BYTES: usize = 40_000;

#[derive(Deserialize)]
pub(super) struct RetroResult {
    summary: String,
    proposals: Vec<Proposal>,
}

#[derive(Deserialize)]
struct Proposal {
    target_repo: String,
    title: String,
    what_happened: String,
    what_could_go_better: String,
    proposed_change: String,
    validation_criteria: String,
}

impl RetroResult {
    /// Each proposal's repository, on the origin's forge. One bad name refuses them all.
    pub(super) fn targets(&self, origin: &Project) -> Result<Vec<Project>, String> {
        let target = |(index, proposal): (usize, &Proposal)| {
            Project::new(origin.forge(), &proposal.target_repo)
                .map_err(|error| format!("/proposals/{index}/target_repo: {error}"))
        };
        self.proposals.iter().enumerate().map(target).collect()
    }
}

impl Proposal {
    /// More evidence for a known issue belongs in that issue, not in a new one.
    fn is_evidence(&self) -> bool {
        let title = self.title.trim().to_lowercase();
        let cites = |lead| {
            title
                .strip_prefix(lead)
                .is_some_and(|rest: &str| rest.trim_start().starts_with(['#', '!']))
        };
        cites("evidence for")
            || cites("evidence of")
            || title.starts_with("evidence:")
            || title.starts_with("additional evidence")
    }

    fn sections(&self) -> String {
        let sections = [
            ("What happened", &self.what_happened),
            ("What could go better", &self.what_could_go_better),
            ("Proposed change", &self.proposed_change),
            ("Validation criteria", &self.validation_criteria),
        ];
        sections
            .map(|(title, body)| format!("## {title}\n\n{}\n\n", text::contained(body)))
            .concat()
    }
}

pub(super) struct Observed {
    pub origin: Item,
    pub origin_url: String,
    pub targets: Vec<Project>,
    pub allow_targets: AllowTargets,
    pub may_start_triage: bool,
}

pub(super) fn plan(result: &RetroResult, state: &Observed, created: &Creations) -> Plan {
    let mut plan = Plan::new("nothing");
    let [mut filed, mut notes, mut skipped] = [const { String::new() }; 3];
    for (index, (proposal, target)) in result.proposals.iter().zip(&state.targets).enumerate() {
        let (title, place) = (text::inline(&proposal.title), text::code(target.path()));
        if proposal.is_evidence() {
            let first = proposal.what_happened.trim().lines().next().unwrap_or_default();
            notes += &format!("- {title} ({place}): {}\n", text::inline(first));
        } else if !state.allow_targets.permits(&state.origin.project, target) {
            plan.warn(format!(
                "filed nothing in {target}, which is not in create_issues.allow_targets"
            ));
            skipped += &format!(
                "<details>\n<summary>To file by hand in {target}</summary>\n\n**{title}**\n\n{}</details>\n\n",
                proposal.sections()
            );
        } else {
            if Namespace::ALL.iter().any(|namespace| target.name() == format!(".{namespace}")) {
                plan.warn(format!("{target} holds configuration, and seldom owns a problem"));
            }
            let key = format!("proposal-{}", index + 1);
            filed += &match created.get(&key) {
                Some(Creation::Made { url, .. }) => format!("- {title}: {url}\n"),
                _ => format!("- {title} ({place})\n"),
            };
            let body = format!(
                "{}---\n\nProposed by the retro agent, from {}",
                proposal.sections(),
                state.origin_url
            );
            let labels = state.may_start_triage.then(|| labels::READY_FOR_TRIAGE.to_owned());
            let (title, labels) = (proposal.title.clone(), labels.into_iter().collect());
            plan.push(key, target, Effect::CreateIssue { title, body, labels });
            "proposed".clone_into(&mut plan.outcome);
        }
    }
    let mut body = text::shorten(&text::contained(&result.summary), SUMMARY_BYTES);
    for (heading, list) in
        [("Filed proposals", filed), ("Evidence notes", notes), ("Skipped proposals", skipped)]
    {
        if !list.is_empty() {
            body += &format!("\n\n### {heading}\n\n{}", list.trim_end());
        }
    }
    plan.push("summary", &state.origin, Effect::comment(body)).may_be_denied = true;
    plan
}
