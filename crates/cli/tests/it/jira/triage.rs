//! Triage's edge cases.

use harness_testkit::jira::adf;
use harness_testkit::server::Reply;
use harness_testkit::traffic::Fault;

use super::*;
use crate::stage::SHOW_CONTEXT;

fn duplicate(of: Value) -> Value {
    merged(verdict("duplicate"), json!({"duplicate_of": of}))
}

#[test]
fn a_clear_bug_gets_a_label_of_the_site_and_is_promoted_last() {
    for desk in Desk::each() {
        desk.jira.state().open("OPS", "ann", "Elsewhere", Value::Null).labels =
            vec!["area/api".into()];
        desk.label(ISSUE, "ann", "Needs-Info");
        desk.triage(&labelling(sufficient("bug"), &[("add", "area/api"), ("add", "unheard-of")]))
            .ok();
        assert_eq!(desk.labels(), ["bug", "area/api", "ready-to-code"]);
        assert_holds(
            &desk.only_comment(),
            &["rows[0] is read", "in the API"],
            &["<!--", "<details", "**"],
        );
        let last = desk.jira.traffic().exchanges().into_iter().rfind(|it| it.write).unwrap();
        assert_eq!(last.request.json(), json!({"update": {"labels": [{"add": "ready-to-code"}]}}));

        desk.triage(&insufficient()).ok();
        assert_eq!(desk.labels(), ["bug", "area/api", "needs-info"]);
    }
}

#[test]
fn a_sticky_comment_keeps_flat_history_and_ignores_a_look_alike() {
    for desk in Desk::each() {
        let forged = json!({"version": 1, "marker": "<!-- harness:triage-agent -->\n"});
        let typed = desk.jira.state().typed("Mine");
        desk.jira.state().comment(ISSUE, "mallory", typed, [("harness".into(), forged)].into());
        for text in ["First.", "Second.", "Third.", "Third."] {
            desk.triage(&merged(sufficient("feature"), json!({"comment": text}))).ok();
        }
        let comment = desk.only_comment();
        assert_eq!(comment.matches("Previous run").count(), 2, "{comment}");
        assert!(["Third.", "Second.", "First."].map(|it| comment.find(it).unwrap()).is_sorted());
        assert_eq!(adf::text(&desk.jira.issue(ISSUE).comments[0].body).trim(), "Mine");

        desk.jira.state().issue(ISSUE).comments[1].editor = "mallory".into();
        desk.triage(&sufficient("feature")).ok();
        assert_eq!(desk.jira.issue(ISSUE).comments.len(), 3);
    }
}

#[test]
fn a_duplicate_is_closed_by_its_transition_and_never_as_its_own() {
    for desk in Desk::each() {
        desk.jira.open_issue("ann", "The original", "");
        for own in [json!(1), json!(ISSUE), json!("PROJ-9")] {
            desk.triage(&duplicate(own)).exits(1).says("duplicate_of");
            assert_eq!(desk.jira.issue(ISSUE).status(), "To Do");
        }
        desk.triage(&duplicate(json!("PROJ-2"))).ok();
        let issue = desk.jira.issue(ISSUE);
        assert_eq!((issue.status(), issue.resolution.as_deref()), ("Closed", Some("Duplicate")));
        assert!(desk.jira.bot_comments(ISSUE).pop().unwrap().contains("Duplicate of PROJ-2"));
    }
}

#[test]
fn a_transition_is_checked_before_any_write() {
    for mut desk in Desk::each() {
        for (name, why) in [
            ("", "JIRA_SPLIT_TRANSITION"),
            ("close", "Resolve"),
            ("Reopen", "Resolve"),
            ("Sign off", "customfield"),
        ] {
            desk.world.set("JIRA_SPLIT_TRANSITION", name);
            assert_ne!(desk.triage(&split(["PROJ", "PROJ"])).says(why).status, Some(0));
        }
        // Only the failures are reported.
        assert!(desk.jira.traffic().writes().iter().all(|line| line.ends_with("/comment")));
        assert!(desk.jira.bot_comments(ISSUE).iter().all(|text| !text.contains("Verdict")));
    }
}

#[test]
fn a_split_files_what_is_allowed_and_shows_the_rest() {
    for mut desk in Desk::each() {
        desk.world.set("JIRA_CREATE_ISSUE_TYPE", "Epic");
        desk.triage(&split(["PROJ", "PROJ"])).exits(1).says("valid issue type");
        assert_eq!(desk.jira.issue(ISSUE).status(), "To Do");

        desk.world.set("JIRA_CREATE_ISSUE_TYPE", "Story");
        desk.triage(&split(["PROJ", "OPS"])).ok();
        let comment = desk.jira.bot_comments(ISSUE).pop().unwrap();
        assert_holds(
            &comment,
            &[&desk.jira.issue_url("PROJ-2"), "Draft to file by hand", "Body 2."],
            &[],
        );
        assert_eq!(
            (&*desk.jira.issue("PROJ-2").kind, desk.jira.issue(ISSUE).status()),
            ("Story", "Closed")
        );

        desk.configure("create_issues: {allow_targets: {jira_projects: [OPS]}}\n");
        desk.triage(&split(["PROJ", "OPS"])).ok();
        assert_eq!(desk.jira.issue("OPS-1").summary, "Part 2");
        assert_eq!(desk.jira.state().issues.len(), 3);
    }
}

#[test]
fn a_prerequisite_that_jira_answers_without_a_key_is_shown_as_a_draft() {
    let desk = Desk::new(Deployment::Cloud);
    desk.jira.traffic().inject(|call| {
        call.request.path.ends_with("/issue").then(|| Fault::Answer(Reply::json(201, &json!({}))))
    });
    let needed = json!({"existing": [], "create": [{"repo": "PROJ", "title": "First this", "body": "Why."}]});
    desk.triage(&merged(verdict("prerequisites"), json!({"prerequisites": needed}))).ok();
    assert_holds(&desk.only_comment(), &["Draft to file by hand", "First this"], &[]);
    assert_eq!(desk.labels(), ["blocked"]);
}

#[test]
fn an_empty_fence_a_table_a_nested_quote_and_bold_code_lose_no_word() {
    let text = "```\n```\n\n| alpha | beta |\n|---|---|\n| gamma | |\n\n> delta\n> > epsilon\n\n**`zeta`** [~admin]";
    for desk in Desk::each() {
        desk.triage(&merged(verdict("question"), json!({"comment": text}))).ok();
        let words = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta", "admin"];
        assert_holds(&desk.only_comment(), &words, &["`", "**", ">"]);
        assert!(
            !desk.jira.issue(ISSUE).comments[0].body.as_str().unwrap_or_default().contains("[~")
        );
    }
}

#[test]
fn the_agent_reads_the_issue_and_its_neighbours_and_holds_no_token() {
    for desk in Desk::each() {
        desk.jira.open_issue("ann", "Export is slow", "");
        desk.jira.comment(ISSUE, "ann", "Seen on 2.1 too.");
        desk.jira.comment(ISSUE, "ann", "For administrators.");
        desk.jira.state().issue(ISSUE).comments[1].restricted_to = Some("Administrators".into());
        desk.jira.state().open("OPS", "ann", "Elsewhere", Value::Null);
        let line = format!(
            "({SHOW_CONTEXT}; env; harness read issue PROJ-2; harness read issue OPS-1) 2>&1; {}",
            submit(&verdict("question"))
        );
        let url = desk.jira.issue_url(ISSUE);
        desk.harness(&["run", "triage", &url, "--command", &line, "--out", "run"]).ok();
        assert_holds(
            &desk.world.read("run/transcript.jsonl"),
            &["empty list panics", "Seen on 2.1", "Export is slow", "Unknown", "/browse/PROJ-2"],
            &["For administrators", "Elsewhere", harness_testkit::jira::TOKEN],
        );
    }
}
