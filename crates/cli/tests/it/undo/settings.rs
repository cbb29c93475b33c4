//! Descriptions, milestones, reactions and the like.

use harness_testkit::github::state::Pull;
use harness_testkit::jira::{DEPLOYMENTS, Deployment, Jira};

use super::*;
use crate::code::rig::done;
use crate::stage::AUTHOR;
use crate::triage::submit;

fn kinds(output: Output) -> Vec<String> {
    let effects = output.ok().json()["effects"].take();
    effects.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap().to_owned()).collect()
}

fn milestone(title: &str) -> Value {
    json!({"kind": "set_milestone", "title": title})
}

#[test]
fn sets_an_issues_milestone_reaction_and_link_back_newest_run_first() {
    on_both(|stage, issue| {
        stage.repo.with(|repo| repo.milestones = vec!["v1".into(), "v2".into()]);
        stage.issue();
        act(stage, issue, "first", &json!([milestone("v1")]));
        stage.github.advance(5);
        let link = json!({"kind": "link_issues", "to": 2, "relation": "blocked_by"});
        let effects = json!([milestone("v2"), {"kind": "react", "reaction": "eyes"}, link]);
        act(stage, issue, "second", &effects);
        // The forge's clock is 5 seconds ahead, and now so is that of the receipts.
        shift(stage, "second", 5);
        undo(stage, "first").ok().says("has changed it since");
        stage.github.advance(5);
        assert_eq!(
            kinds(undo(stage, "second")),
            ["unlink", "remove_reaction", "restore_milestone"]
        );
        let now = issue.get();
        assert_eq!(
            (now.milestone, now.reactions.len(), now.blocked_by.len()),
            (Some("v1".into()), 0, 0)
        );
        stage
            .world
            .run(&["undo", "second"])
            .ok()
            .says("nothing to take back")
            .never_says("Not done");
        undo(stage, "first").ok();
        assert_eq!(issue.get().milestone, None);
    });
}

fn shift(stage: &Stage, dir: &str, seconds: u64) {
    let file = format!("{dir}/receipts.jsonl");
    let later = |line: &str| {
        let mut receipt: Value = serde_json::from_str(line).unwrap();
        let at: jiff::Timestamp = receipt["at"].as_str().unwrap().parse().unwrap();
        receipt["at"] = (at + std::time::Duration::from_secs(seconds)).to_string().into();
        format!("{receipt}\n")
    };
    stage.world.write(&file, stage.world.read(&file).lines().map(later).collect::<String>());
}

#[test]
fn restores_a_description_from_the_forges_own_record_unless_a_person_has_edited_it() {
    for (gitlab, edited, says, body) in [
        (false, false, "restore_description", "Exporting an empty list panics."),
        (false, true, "has changed it since", "Mine."),
        (true, false, "change it by hand", "New."),
    ] {
        let (stage, issue) = staged(gitlab);
        act(&stage, &issue, "run", &json!([{"kind": "update_issue", "body": "New."}]));
        issue.edit(MAINTAINER, None, edited.then_some("Mine."));
        undo(&stage, "run").ok().says(says);
        undo(&stage, "run").ok().says("no-change");
        assert_eq!(issue.get().body, body);
    }
}

#[test]
fn reopens_a_thread_and_lets_a_reviewer_go_but_only_its_own() {
    on_both(|stage, _| {
        let pull = stage.pull(AUTHOR, &[("a.txt", "one\n")]);
        let threads = ["Why?", "How?"].map(|text| pull.thread(MAINTAINER, "a.txt", 1, text));
        let resolve = |id| json!({"kind": "resolve_thread", "thread": stage.repo.thread_name(id)});
        let effects = json!([
            resolve(threads[0]), resolve(threads[1]), {"kind": "request_reviewers", "users": [MAINTAINER]},
            {"kind": "set_status", "name": "look", "state": "success", "description": "Fine."},
            {"kind": "comment", "body": "Done."},
        ]);
        act(stage, &pull, "run", &effects);
        pull.with_pull(|pull| pull.threads[1].resolver.as_mut().unwrap().0 = MAINTAINER.into());
        undo(stage, "run").ok().says("does not show that this run").says("what it replaced");
        let now = pull.pull();
        assert_eq!((now.threads[0].resolved, now.threads[1].resolved), (false, true));
        assert_eq!(now.requested_reviewers, NOTHING);
    });
}

#[test]
fn turns_auto_merge_off_even_on_a_pull_request_that_it_leaves() {
    for gitlab in [false, true] {
        let (mut stage, issue) = staged(gitlab);
        stage.world.set("CODE_AUTO_MERGE", "true");
        let repo = stage.github.repo();
        stage.github.traffic().inject(move |_| {
            let block = |pull: &mut Pull| pull.merge_state = "BLOCKED";
            repo.with(|repo| {
                repo.issues.iter_mut().filter_map(|it| it.pull.as_mut()).for_each(block)
            });
            None
        });
        let script = format!(
            "date >new.txt; git add new.txt; git commit -qm 'fix: it'; {}",
            submit(&done())
        );
        stage.world.run(&["run", "code", &issue.url(), "--command", &script, "--out", "run"]).ok();
        let pull = stage.repo.item(2);
        assert!(pull.pull().auto_merge.is_some());
        pull.comment(MAINTAINER, "Looking.");
        undo(&stage, "run").ok().says("cancel_auto_merge");
        assert_eq!((pull.get().open, pull.pull().auto_merge), (true, None));
    }
}

#[test]
fn on_jira_gives_the_issue_back_to_its_earlier_assignee() {
    for deployment in DEPLOYMENTS {
        let (mut world, jira) = (crate::world(), Jira::start(deployment));
        jira.connect(&mut world);
        world.write("config/harness/helper.yaml", format!("agent: agents/helper.md\n{GRANT}"));
        world.write("config/agents/helper.md", "Help.");
        let [key, _] =
            ["One", "Two"].map(|title| jira.open_issue("reporter", title, "It *panics*."));
        jira.state().versions = vec!["v1".into(), "v2".into()];
        jira.state().issue(&key).assignee = Some("tess".into());
        jira.state().issue(&key).versions = vec!["v1".into()];
        let before = jira.issue(&key);
        let effects = json!([
            {"kind": "assign", "users": ["vera"]}, milestone("v2"), {"kind": "update_issue", "body": "New."},
            {"kind": "link_issues", "to": 2, "relation": "blocks"}, {"kind": "transition", "name": "Close"},
        ]);
        world.write("result.json", json!({"effects": effects}).to_string());
        let flags = ["--result", "result.json", "--config", "config", "--out", "run"];
        world.run(&[&["run", "helper", &jira.issue_url(&key)], &flags[..]].concat()).ok();
        assert_eq!((jira.issue(&key).status(), jira.state().links.len()), ("Closed", 1));

        world.run(&["undo", "run"]).ok();
        let now = jira.issue(&key);
        assert_eq!(
            (now.status(), &now.assignee, &now.versions),
            ("To Do", &before.assignee, &before.versions)
        );
        assert!(jira.state().links.is_empty());
        assert_eq!(now.description == before.description, deployment == Deployment::DataCenter);
        world.run(&["undo", "run"]).ok().says("nothing to take back");
    }
}

#[test]
fn on_the_local_forge_removes_a_reaction_and_lists_the_rest() {
    let (world, issue) = (crate::world(), "forge/acme/widgets/issues/1.md");
    world.write(issue, "# Export crashes\n");
    world.write("config/harness/helper.yaml", format!("agent: agents/helper.md\n{GRANT}"));
    world.write("config/agents/helper.md", "Help.");
    let effects = json!([{"kind": "react", "reaction": "eyes"}, milestone("v1"), {"kind": "comment", "body": "Hi."}]);
    world.write("result.json", json!({"effects": effects}).to_string());
    world
        .run(&[
            "run",
            "helper",
            issue,
            "--result",
            "result.json",
            "--config",
            "config",
            "--out",
            "run",
        ])
        .ok();
    world.run(&["undo", "run", "--local-forge", "forge"]).ok().says("- restore the milestone");
    crate::stage::assert_holds(&world.read(issue), &["v1"], &["eyes"]);
}
