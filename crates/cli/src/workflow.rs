//! The GitHub Actions workflow, written from the repository's rules.

use std::collections::BTreeSet;

use harness_model::ItemKind;
use harness_model::event::NAMES;
use harness_model::flow::{Flows, When};

/// Where this project is published. GitHub gives no account this name, so until the address is
/// set, nobody can put an action there.
const ADDRESS: &str = "NOT_YET_PUBLISHED/harness";

pub(crate) const PATH: &str = ".github/workflows/harness.yml";
pub(crate) const HEADING: &str = "Written by `harness init`.";

const READ: &str = "{contents: read, issues: read, pull-requests: read, checks: read, statuses: read, actions: read}";
const WRITE: &str = "{contents: write, issues: write, pull-requests: write, checks: read, statuses: read, actions: read}";
const APP: &str = "
          HARNESS_APP_ID: ${{ vars.HARNESS_APP_ID }}
          HARNESS_APP_PRIVATE_KEY: ${{ secrets.HARNESS_APP_PRIVATE_KEY }}";
const SIGNING: &str = "
          HARNESS_SIGNING_KEY: ${{ secrets.HARNESS_SIGNING_KEY }}";
const MODELS: &str = "
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}";
const LOGIN: &str = "
          HARNESS_APPLY_LOGIN: ${{ matrix.match.identity }}";
const ONE_AT_A_TIME: &str = "
    concurrency:
      group: ${{ matrix.match.group }}
      cancel-in-progress: ${{ matrix.match.supersedes }}";
const INPUTS: &str = "  workflow_dispatch:
    inputs:
      run: {description: An agent or a flow}
      target: {description: The URL of an issue or pull request}
      prompt: {description: An instruction}
";
const HAND_OFF_INPUT: &str =
    "      hand_off: {description: Left empty; the apply job fills it in}\n";
const CALLED: &str = "  workflow_call:
    secrets:
      ANTHROPIC_API_KEY: {required: false}
      OPENAI_API_KEY: {required: false}
      HARNESS_APP_PRIVATE_KEY: {required: false}
      HARNESS_SIGNING_KEY: {required: false}
";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Plain,
    /// The agent's job holds no token that can write.
    Split,
    /// For other workflows to call.
    Reusable,
}

pub(crate) fn default_action() -> String {
    format!("{ADDRESS}@v{}", env!("CARGO_PKG_VERSION"))
}

/// `stock` holds the stock rules, whose schedules are left for the user to turn on.
pub(crate) fn write(flows: &Flows, stock: &Flows, action: &str, shape: Shape) -> String {
    let events = events(flows, stock);
    let (name, on, comments) = match shape {
        Shape::Plain => ("harness", events + INPUTS, comment_filter(flows)),
        Shape::Split => ("harness", events + INPUTS + HAND_OFF_INPUT, comment_filter(flows)),
        Shape::Reusable => ("reusable", CALLED.into(), "true".into()),
    };
    let matched = |job: &str, needs, permissions: &str, queue, stage: &str, env: &str| {
        format!(
            "
  {job}:
    name: ${{{{ matrix.match.title }}}}{suffix}
    needs: {needs}
    if: ${{{{ !cancelled() && needs.route.result == 'success' && needs.route.outputs.matches != '[]' }}}}
    strategy:
      fail-fast: false
      matrix:
        match: ${{{{ fromJSON(needs.route.outputs.matches) }}}}{queue}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    permissions: {permissions}
    steps:
      - uses: {action}
        with:{stage}
          match: ${{{{ toJSON(matrix.match) }}}}
        env:{env}
",
            suffix = if job == "apply" { " (apply)" } else { "" },
        )
    };
    let stage = |name| format!("\n          stage: {name}");
    let jobs = if shape == Shape::Split {
        // Starting this workflow again is how a job token hands over to the next agent.
        let write = WRITE.replace("actions: read", "actions: write");
        matched("agent", "route", READ, ONE_AT_A_TIME, &stage("agent"), &[MODELS, LOGIN].concat())
            + &matched(
                "apply",
                "[route, agent]",
                &write,
                "",
                &stage("apply"),
                &[APP, SIGNING].concat(),
            )
    } else {
        matched("run", "route", WRITE, ONE_AT_A_TIME, "", &[MODELS, APP, SIGNING].concat())
    };
    format!(
        "# {HEADING} {routing}
name: {name}
on:
{on}permissions: {{}}
jobs:
  route:
    # Saves a runner's start. A fork's events and Dependabot's carry no secrets: a command starts that review.
    if: >-
      (!github.event.comment || (github.event.comment.user.type != 'Bot' && ({comments})))
      && github.event.sender.login != 'dependabot[bot]'
      && (!github.event.pull_request || github.event_name == 'pull_request_target'
      || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions: {{contents: read, issues: read, pull-requests: read}}
    outputs:
      matches: ${{{{ steps.route.outputs.matches }}}}
    steps:
      - id: route
        uses: {action}
        with:
          stage: route
        env:{APP}
{jobs}",
        routing = fingerprint(flows),
    )
}

/// Changes when the rules come to need other events than the workflow passes on.
pub(crate) fn fingerprint(flows: &Flows) -> String {
    let routing = events(flows, &Flows::default()) + &comment_filter(flows);
    format!("Routing {}.", &harness_engine::route::digest(&[&routing])[..8])
}

fn events(flows: &Flows, stock: &Flows) -> String {
    let mut text = String::new();
    for (event, actions) in NAMES {
        let wanted = |action: &&str| flows.rules().any(|rule| may_match(&rule.when, event, action));
        let types: Vec<&str> = actions.iter().copied().filter(wanted).collect();
        if !types.is_empty() {
            text += &format!("  {event}:\n    types: [{}]\n", types.join(", "));
        }
    }
    let is_stock = |id: &str| stock.rules().any(|rule| rule.id == id);
    let schedules = flows.rules().filter_map(|rule| Some((&rule.id, rule.when.schedule.as_ref()?)));
    let (off, on): (Vec<_>, Vec<_>) = schedules.partition(|(id, _)| is_stock(id));
    if !(off.is_empty() && on.is_empty()) {
        text += if on.is_empty() { "  # schedule:\n" } else { "  schedule:\n" };
    }
    for cron in on.iter().map(|(_, cron)| cron).collect::<BTreeSet<_>>() {
        text += &format!("    - cron: \"{cron}\"\n");
    }
    text.extend(off.iter().map(|(id, cron)| format!("  #   - cron: \"{cron}\" # {id}\n")));
    text
}

fn may_match(when: &When, event: &str, action: &str) -> bool {
    let listed = |list: &[String], word| list.is_empty() || list.iter().any(|entry| entry == word);
    let labels = action == "labeled" || (action == "unlabeled" && !when.actions.is_empty());
    let kind = if event == "issues" { ItemKind::Issue } else { ItemKind::Pull };
    listed(&when.events, event)
        && listed(&when.actions, action)
        && when.schedule.is_none()
        && (when.label.is_none() || labels)
        && (when.review.is_none() || event == "pull_request_review")
        && (when.command.is_none()
            || event == "issue_comment"
            || (action == "created" && !when.events.is_empty()))
        && (event == "issue_comment" || when.on.is_none_or(|on| on == kind))
}

/// An expression that is true of every comment that a rule could match. `contains` ignores case
/// and position, so it never turns away a command that the router would take.
fn comment_filter(flows: &Flows) -> String {
    let comments = ["issue_comment", "pull_request_review_comment"];
    let rules =
        flows.rules().filter(|rule| comments.iter().any(|e| may_match(&rule.when, e, "created")));
    let tests: Option<BTreeSet<String>> = rules
        .map(|rule| match (&rule.when.command, rule.when.has_labels.first()) {
            (Some(command), _) => {
                let stem = command.split_inclusive('-').next().unwrap_or(command);
                Some(format!("contains(github.event.comment.body, '{stem}')"))
            }
            (None, Some(label))
                if rule.when.events == ["issue_comment"] && !label.contains(char::is_control) =>
            {
                Some(format!(
                    "contains(github.event.issue.labels.*.name, '{}')",
                    label.replace('\'', "''")
                ))
            }
            _ => None,
        })
        .collect();
    match tests.filter(|tests| !tests.is_empty()) {
        Some(tests) => Vec::from_iter(tests).join("\n      || "),
        None => "true".into(),
    }
}
