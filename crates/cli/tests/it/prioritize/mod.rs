//! The prioritize agent.

use harness_testkit::traffic::Fault;
use harness_testkit::{Forge, on_each_forge};
use serde_json::{Value, json};

use crate::stage::{SHOW_CONTEXT, Stage, assert_holds, merged, only_comment};

const FIELDS: [&str; 5] =
    ["RICE Reach", "RICE Impact", "RICE Confidence", "RICE Effort", "RICE Score"];

pub(crate) fn scores(effort: Value) -> Value {
    let why = json!({"reach": "<b>Most</b> a|b\nusers", "impact": "`a<b>` Vec<T>", "confidence": "c", "effort": "e"});
    json!({"reach": 1.5, "impact": 2, "confidence": 0.8, "effort": effort, "reasoning": why})
}

on_each_forge!(reasons_stay_inside_their_cells);
fn reasons_stay_inside_their_cells(forge: Forge) {
    let stage = Stage::on(forge);
    let issue = stage.issue();
    stage.run("prioritize", &issue.url(), &scores(json!(1)), &[]).ok();
    assert_holds(
        &only_comment(&issue),
        &["score: 2.4**", "| Most a\\|b users |", "`a<b>` Vec&lt;T>"],
        &[],
    );
}

on_each_forge!(the_agent_reads_the_issue);
fn the_agent_reads_the_issue(forge: Forge) {
    let stage = Stage::on(forge);
    let issue = stage.issue();
    let result = merged(
        scores(json!(1)),
        json!({"reasoning": {"reach": "r", "impact": "i", "confidence": "c", "effort": "e"}}),
    );
    assert_holds(
        &stage.inside("prioritize", &issue.url(), SHOW_CONTEXT, &result),
        &["empty list panics"],
        &[],
    );
}

#[test]
fn a_board_gets_all_five_fields_or_nothing() {
    let mut stage = Stage::new();
    stage.github.add_board("acme", 1, &FIELDS);
    stage.github.add_board("acme", 2, &FIELDS[..4]);
    let issue = stage.issue();
    issue.put_on_board(2, &[]);
    for board in ["2", "1"] {
        stage.world.set("ORG", "acme").set("PROJECT_NUMBER", board);
        stage.run("prioritize", &issue.url(), &scores(json!(1)), &[]).exits(1);
    }
    assert!(
        issue.fields(2).is_empty()
            && issue.comments().iter().all(|comment| !comment.body.contains("RICE score"))
    );

    issue.put_on_board(1, &[]);
    stage.github.traffic().on_write(1, Fault::retry_after(0));
    stage.run("prioritize", &issue.url(), &scores(json!(1)), &[]).ok();
    assert_eq!(
        FIELDS.map(|name| issue.fields(1)[name].as_f64().unwrap()),
        [1.5, 2.0, 0.8, 1.0, 2.4]
    );
}
