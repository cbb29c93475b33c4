//! Prioritize and scribe, and the agents that Jira cannot serve.

use super::*;
use crate::prioritize::scores;
use crate::scribe::{new_issue, result, topic};

#[test]
fn rescoring_updates_the_one_comment_and_needs_no_board() {
    for mut desk in Desk::each() {
        desk.world.set("PROJECT_NUMBER", "7");
        for effort in [1.0, 0.7] {
            desk.run("prioritize", ISSUE, &scores(json!(effort)), &[]).ok();
        }
        let comment = desk.only_comment();
        assert!(comment.find("score: 3.43").unwrap() < comment.find("score: 2.4").unwrap());
        assert_holds(&comment, &["Most a|b users", "Vec<T>"], &["|---"]);
        assert_eq!((desk.jira.traffic().writes().len(), desk.labels().len()), (2, 0));
        desk.run("prioritize", ISSUE, &scores(json!(0)), &[]).exits(1).says("no valid result");
    }
}

#[test]
fn scribe_previews_and_then_records_a_meeting_once() {
    for mut desk in Desk::each() {
        desk.world.write("notes/sync-2026-03-04.md", "We agreed to guard the exporter.");
        desk.world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "true");
        let unsure = merged(new_issue("Hush"), json!({"confidence": 0.1}));
        let first =
            result(&[topic(1, "Agreed."), topic(9, "Hush.")], &[new_issue("Add a cache"), unsure]);
        desk.run("scribe", "PROJ", &first, &[]).ok();
        assert_eq!(desk.jira.traffic().writes(), NOTHING);

        desk.world.set("SCRIBE_DRY_RUN", "false");
        desk.jira.state().index_lags = true;
        desk.run("scribe", "PROJ", &first, &[]).ok().says("2 rejected").never_says("Hush");
        assert_holds(&desk.only_comment(), &["Meeting update", "Agreed."], &[]);
        assert_eq!(desk.jira.issue("PROJ-2").labels, ["meeting-notes"]);

        desk.jira.traffic().reset();
        let again = result(&[topic(1, "Other words.")], &[new_issue("Add a Cache.")]);
        desk.run("scribe", "PROJ", &again, &[]).ok().says("2 skipped");
        assert_eq!(desk.jira.traffic().writes(), NOTHING);
    }
}

#[test]
fn an_agent_for_pull_requests_is_refused_before_it_starts() {
    let mut desk = Desk::new(Deployment::Cloud);
    for agent in ["review", "fix"] {
        desk.run(agent, ISSUE, &json!({}), &["--dry-run"]).exits(2);
    }
    let retro = crate::retro::retro(&[]);
    desk.run("retro", ISSUE, &retro, &[]).exits(2).says("works on a repository's issue");
    let _github = desk.with_code();
    desk.run("retro", ISSUE, &retro, &[]).exits(2).says("works on a repository's issue");
    assert_eq!(desk.jira.traffic().writes(), NOTHING);
}
