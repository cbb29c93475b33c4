//! The scribe agent.

mod notes;

use harness_testkit::{Forge, Output, on_each_forge};
use serde_json::{Value, json};

use crate::stage::{Stage, assert_holds, only_comment};

const NOTES_URL: &str = "https://docs.example/d/1";

/// A private repository with three open issues, and one file of notes.
fn stage(forge: Forge) -> Stage {
    let mut stage = Stage::on(forge);
    stage.repo.with(|repo| repo.visibility = "private".into());
    for _ in 0..3 {
        stage.issue();
    }
    stage.world.write("notes/sync-2026-03-04.md", "We agreed to guard the exporter.");
    stage.world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
    stage
}

pub(crate) fn topic(issue: u64, text: &str) -> Value {
    let summary =
        format!("**Meeting update — 2026-03-04**\n\n{text}\n\n[Meeting notes]({NOTES_URL})");
    json!({"topic": "Exports", "summary": summary, "confidence": 0.6, "public_safe": true, "existing_issue": issue})
}

pub(crate) fn new_issue(title: &str) -> Value {
    json!({"title": title, "summary": "s", "body": "## Problem", "confidence": 0.9, "public_safe": true})
}

pub(crate) fn result(topics: &[Value], new_issues: &[Value]) -> Value {
    let stats = json!({"notes_processed": 1, "topics_extracted": 1, "existing_matched": 1, "new_proposed": 1, "omitted": 0});
    json!({"topics": topics, "new_issues": new_issues, "stats": stats})
}

fn scribe(stage: &Stage, topics: &[Value], new_issues: &[Value]) -> Output {
    stage.run("scribe", &stage.repo.url(), &result(topics, new_issues), &[])
}

on_each_forge!(bad_settings_are_named);
fn bad_settings_are_named(forge: Forge) {
    let mut stage = stage(forge);
    stage.world.set("SCRIBE_MIN_CONFIDENCE", "1.5").set("SCRIBE_MODE", "some");
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_MIN_CONFIDENCE").says("SCRIBE_MODE");
}

on_each_forge!(notes_reach_a_public_repository_only_by_agreement);
fn notes_reach_a_public_repository_only_by_agreement(forge: Forge) {
    let stage = stage(forge);
    stage.repo.with(|repo| repo.visibility = "public".into());
    scribe(&stage, &[topic(1, "Agreed.")], &[]).exits(2).says("may_publish_from");
    stage.world.write("trusted/config.yaml", "may_publish_from: [notes]\n");
    stage
        .run(
            "scribe",
            &stage.repo.url(),
            &result(&[topic(1, "Agreed.")], &[]),
            &["--config", "trusted"],
        )
        .ok();
    only_comment(&stage.repo.item(1));
}

on_each_forge!(a_run_with_no_notes_is_skipped_and_says_so_in_its_outcome);
fn a_run_with_no_notes_is_skipped_and_says_so_in_its_outcome(forge: Forge) {
    let stage = stage(forge);
    stage.world.write("notes/sync-2026-03-04.md", "");
    let report = scribe(&stage, &[], &[]).ok().json();
    assert_eq!([&report["status"], &report["outcome"]], ["skipped"; 2]);
}

on_each_forge!(notes_stay_out_of_the_log);
fn notes_stay_out_of_the_log(forge: Forge) {
    let mut stage = stage(forge);
    let (url, result) = (stage.repo.url(), result(&[], &[]));
    let line = format!(
        "cat \"$HARNESS_CONTEXT_DIR\"/notes/*; echo '{result}' >\"$HARNESS_OUTPUT_DIR/agent-result.json\""
    );
    let run = ["run", "scribe", &url, "--command", &line, "--out", "run"];
    stage.world.run(&run).ok().never_says("guard the exporter");
    assert_holds(&stage.world.read("run/transcript.jsonl"), &["guard the exporter"], &[]);

    stage.repo.with(|repo| repo.visibility = "public".into());
    stage.world.set("SCRIBE_DRY_RUN", "true");
    scribe(&stage, &[], &[]).ok();
    stage.world.set("CI_JOB_URL", format!("{url}/-/jobs/1"));
    scribe(&stage, &[], &[]).exits(2).says("may_publish_from");
}
