//! Triage of a clear bug, with a scripted model that answers at once.

use std::path::Path;
use std::time::Duration;

use harness_testkit::World;
use harness_testkit::github::{Auth, GitHub};
use harness_testkit::models::{Api, FakeModel, Turn};
use serde_json::json;

use crate::timing::{Goal, median, millis, report, timed};

struct Sample {
    time: Duration,
    writes: usize,
    requests: usize,
    round_trips: usize,
    first_request: usize,
}

pub(crate) fn run(binary: &Path) {
    for (case, comments, checkout) in [("in a checkout", 2, true), ("with no checkout", 2, false)] {
        let time = median(15, || sample(binary, comments, checkout, Duration::ZERO).time);
        report(&format!("Triage {case}: the whole run"), millis(time), "ms", Goal::AtMost(150.0));
        let slow = sample(binary, comments, checkout, Duration::from_millis(100));
        report("  when a request takes 100 ms", millis(slow.time), "ms", Goal::None);
        report("  writes", slow.writes as f64, "", Goal::AtMost(5.0));
        report("  round trips in a row", slow.round_trips as f64, "", Goal::AtMost(9.0));
        report("  requests", slow.requests as f64, "", Goal::None);
        report("  first model request", slow.first_request as f64 / 1e3, "KB", Goal::AtMost(16.0));
    }
    let time = median(5, || sample(binary, 2_000, true, Duration::ZERO).time);
    report("Triage of an issue with 2,000 comments", millis(time), "ms", Goal::None);
    let slow = sample(binary, 2_000, true, Duration::from_millis(100));
    report("  round trips in a row", slow.round_trips as f64, "", Goal::None);
}

/// The repository has none of our labels yet, which is the case with the most writes.
fn sample(binary: &Path, comments: usize, checkout: bool, latency: Duration) -> Sample {
    let (mut world, github) = (World::new(binary), GitHub::start());
    github.connect(&mut world, Auth::Job);
    let repo = github.repo();
    repo.commit(
        "main",
        "Add the exporter",
        &[("src/export.rs", "pub fn first(rows: &[u8]) -> u8 { rows[0] }\n")],
    );
    repo.add_labels(&["area/api", "area/ui", "good first issue"]);
    let issue = repo.open_issue(
        "reporter",
        "Export crashes on empty lists",
        &"Exporting an empty list panics. ".repeat(15),
    );
    for number in 0..comments {
        issue.comment("reporter", &format!("It also happens in version 1.{number}."));
    }
    if checkout {
        repo.clone_to(&world.path("checkout"));
        harness_testkit::git::git(
            &world.path("checkout"),
            &["remote", "set-url", "origin", &repo.url()],
        );
    }
    let model = FakeModel::new(Api::Anthropic, [Turn::result(clear_bug())]);
    model.connect(&mut world);
    github.traffic().reset();
    github.traffic().set_latency(latency);

    let mut command = world.command(&["run", "triage", &issue.url()]);
    command.current_dir(world.path(if checkout { "checkout" } else { "" }));
    let time = timed(|| harness_testkit::Output::of(&mut command).ok());
    assert_eq!(issue.labels(), ["bug", "ready-to-code"]);
    let traffic = github.traffic();
    Sample {
        time,
        writes: traffic.writes().len(),
        requests: traffic.exchanges().len(),
        round_trips: traffic.round_trips(),
        first_request: model.requests()[0].body.len(),
    }
}

pub(crate) fn clear_bug() -> serde_json::Value {
    json!({
        "action": "sufficient", "reasoning": "The index is unchecked.", "comment": "Confirmed in `first`.",
        "clarity_scores": {"symptom": 1, "cause": 1, "reproduction": 1, "impact": 1, "overall": 1},
        "triage_summary": {
            "title": "Export panics", "severity": "medium", "category": "bug", "problem": "It panics.",
            "root_cause_hypothesis": "`rows[0]` is unchecked.", "reproduction_steps": ["Export an empty list."],
            "impact": "No export.", "recommended_fix": "Return an option.", "proposed_test_case": "Export [].",
        },
    })
}
