//! Agents made of a prompt and a grant.

mod forges;

use harness_testkit::github::{ItemHandle, MAINTAINER};
use harness_testkit::models::{Api, FakeModel, Turn};
use harness_testkit::{Forge, Output, on_each_forge};
use serde_json::{Value, json};

use crate::stage::{AUTHOR, SHOW_CONTEXT, Stage, assert_holds, only_comment};

const COMMIT: &str = "echo tidy > tidy.txt && git add . && git commit -qm Tidy";

impl Stage {
    /// Adds the agent `helper`, with these further lines in its harness file.
    pub(crate) fn define(&self, lines: &str) {
        let harness = format!("agent: agents/helper.md\n{lines}\n");
        self.configure(&[("harness/helper.yaml", &harness), ("agents/helper.md", "Be helpful.")]);
    }

    fn ask(&self, item: &ItemHandle, effects: Value) -> Output {
        self.run("helper", &item.url(), &json!({"effects": effects}), &[])
    }
}

on_each_forge!(two_files_are_a_whole_agent);
fn two_files_are_a_whole_agent(forge: Forge) {
    let mut stage = Stage::on(forge);
    stage.define("grant:\n  comment: {max: 1}\n  add_labels: {allowed: [area/*]}");
    let effects = json!([{"kind": "comment", "body": "Hello."}, {"kind": "add_labels", "labels": ["area/ui"]}]);
    let turns =
        [json!({"effects": [{"kind": "close"}]}), json!({"effects": effects})].map(Turn::result);
    let model = FakeModel::new(Api::Anthropic, turns);
    model.connect(&mut stage.world);
    let issue = stage.issue();
    stage.world.run(&["run", "helper", &issue.url()]).ok();
    assert!(only_comment(&issue).ends_with("Hello."));
    assert_eq!(issue.labels(), ["area/ui"]);
    let first = model.bodies()[0].to_string();
    assert_holds(
        &first,
        &["Be helpful.", "empty list panics", "area/*", "add_labels"],
        &["open_pr"],
    );
    assert_eq!(model.complaints(), [""; 0]);
}

on_each_forge!(a_plan_beyond_its_grant_is_refused_whole);
fn a_plan_beyond_its_grant_is_refused_whole(forge: Forge) {
    let stage = Stage::on(forge);
    stage.define(
        "grant: {comment: {}, add_labels: {allowed: ['area/*', 'ready-*']}, create_issue: {}}",
    );
    let issue = stage.issue();
    stage.issue();
    for (effect, why) in [
        (json!({"kind": "comment", "body": "Twice."}), "grant.comment.max"),
        (json!({"kind": "add_labels", "labels": ["urgent"]}), "grant.add_labels.allowed"),
        (json!({"kind": "add_labels", "labels": ["ready-to-code"]}), "must name it"),
        (json!({"kind": "add_labels", "labels": ["area/ui"], "on": 2}), "no valid result"),
        (
            json!({"kind": "add_labels", "labels": ["area/ui"], "on": "ghost"}),
            "no earlier create_issue",
        ),
        (
            json!({"kind": "create_issue", "title": "t", "body": "b", "repo": "acme/hr"}),
            "allow_targets",
        ),
        (json!({"kind": "close"}), "no valid result"),
    ] {
        stage
            .ask(&issue, json!([{"kind": "comment", "body": "Innocent."}, effect]))
            .exits(1)
            .says(why);
    }
    assert!(issue.comments().iter().all(|comment| comment.body.contains("run failed")));
    assert!(issue.labels().is_empty() && issue.get().open && stage.repo.issues().len() == 2);
}

#[test]
fn every_effect_on_an_issue_is_applied_once_and_can_name_a_new_one() {
    let stage = Stage::new();
    stage.define(
        "settings: {board_number: 7}\ngrant: {create_issue: {}, comment: {max: 2}, link_issues: {}, react: {}, \
         remove_labels: {}, update_issue: {}, assign: {}, set_milestone: {}, set_fields: {}, close: {}, \
         start_workflow: {allowed: [ci.yml]}}",
    );
    stage.repo.with(|repo| {
        repo.milestones.push("v2".into());
        repo.workflows.insert("ci.yml".into());
    });
    stage.github.add_board("acme", 7, &["Size"]);
    let issue = stage.issue();
    issue.label(MAINTAINER, "old").put_on_board(7, &[]);
    let effects = json!({"effects": [
        {"kind": "create_issue", "id": "part", "title": "A part", "body": "Of it."},
        {"kind": "link_issues", "to": "part", "relation": "parent_of"},
        {"kind": "comment", "on": "part", "body": "Welcome."},
        {"kind": "react", "reaction": "eyes"},
        {"kind": "remove_labels", "labels": ["old"]},
        {"kind": "update_issue", "title": "Export panics"},
        {"kind": "assign", "users": [MAINTAINER]},
        {"kind": "set_milestone", "title": "v2"},
        {"kind": "set_fields", "values": {"Size": 3}},
        {"kind": "start_workflow", "name": "ci.yml", "inputs": {"level": "full"}},
        {"kind": "comment", "body": "Moved to {{part}}.", "sticky": true},
        {"kind": "close", "duplicate_of": "part"},
    ]});
    stage.run("helper", &issue.url(), &effects, &["--out", "run"]).ok();
    let (seen, part) = (issue.get(), stage.newest_issue());
    assert_eq!(
        (seen.title.as_str(), seen.milestone.as_deref(), seen.open),
        ("Export panics", Some("v2"), false)
    );
    assert_eq!((seen.sub_issues, seen.duplicate_of), (vec![part.id], Some(part.id)));
    assert_eq!(
        (seen.assignees, seen.labels.len(), seen.reactions.len()),
        (vec![MAINTAINER.to_owned()], 0, 1)
    );
    assert_eq!(issue.fields(7)["Size"].as_f64(), Some(3.0));
    assert!(seen.comments.last().unwrap().body.ends_with("Moved to #2."));
    assert!(part.comments[0].body.ends_with("Welcome."));

    stage.github.traffic().reset();
    stage.world.run(&["apply", "run"]).ok();
    assert_eq!(stage.github.traffic().writes(), [""; 0]);
    assert_eq!(stage.repo.with(|repo| repo.dispatches.len()), 1);
}

#[test]
fn every_effect_on_a_pull_request_is_applied() {
    let stage = Stage::new();
    stage.define(
        "grant: {review: {}, reply: {}, resolve_thread: {}, request_reviewers: {}, update_pr: {}, \
         set_status: {allowed: [lint]}}",
    );
    let pull = stage.pull(AUTHOR, &[("a.rs", "one\ntwo\n")]);
    let thread = pull.thread(MAINTAINER, "a.rs", 1, "Why?").to_string();
    stage.ask(&pull, json!([{"kind": "resolve_thread", "thread": "1"}])).exits(1).says("no thread");
    stage.ask(&pull, json!([{"kind": "review", "verdict": "approve", "body": "Fine."}])).exits(1);
    let remarks = json!([{"path": "a.rs", "line": 2, "body": "Here."}, {"path": "b.rs", "line": 1, "body": "Elsewhere."}]);
    let effects = json!([
        {"kind": "review", "verdict": "comment", "body": "Notes.", "comments": remarks},
        {"kind": "reply", "thread": thread, "body": "Because."},
        {"kind": "resolve_thread", "thread": thread},
        {"kind": "request_reviewers", "users": [MAINTAINER]},
        {"kind": "update_pr", "title": "Better"},
        {"kind": "set_status", "name": "lint", "state": "success", "description": "Clean"},
    ]);
    stage.ask(&pull, effects).ok();
    let seen = pull.pull();
    assert!(seen.reviews.iter().any(|review| review.body.contains("Elsewhere.")));
    assert!(
        seen.threads[0].resolved
            && seen.threads[0].comments.len() == 2
            && seen.threads[1].line == Some(2)
    );
    assert_eq!(
        (seen.requested_reviewers, pull.get().title),
        (vec![MAINTAINER.to_owned()], "Better".to_owned())
    );
    assert_eq!(stage.repo.with(|repo| repo.statuses.len()), 1);
}

on_each_forge!(commits_open_a_pull_request_and_can_be_pushed_to_one);
fn commits_open_a_pull_request_and_can_be_pushed_to_one(forge: Forge) {
    let stage = Stage::on(forge);
    stage.define("policy: policies/write.yaml\ngrant: {push: {}, open_pr: {}}");
    let open = json!({"effects": [{"kind": "open_pr", "title": "Tidy", "body": "Closes #9", "closes": true}]});
    stage.inside("helper", &stage.issue().url(), COMMIT, &open);
    let pull = stage.repo.item(2);
    assert_eq!(pull.pull().head, "agent/1-helper");
    assert_holds(&pull.get().body, &["Closes #1"], &["Closes #9"]);

    let more = COMMIT.replace("tidy.txt", "more.txt");
    stage.inside("helper", &pull.url(), &more, &json!({"effects": [{"kind": "push"}]}));
    assert_eq!(stage.repo.git(&["show", "agent/1-helper:more.txt"]), "tidy");

    stage.inside("helper", &stage.repo.url(), COMMIT, &open);
    assert!(stage.repo.item(3).pull().head.ends_with("-helper"));
}

on_each_forge!(a_project_is_a_target_too);
fn a_project_is_a_target_too(forge: Forge) {
    let stage = Stage::on(forge);
    stage.define("grant: {comment: {any_item: true}}");
    let issue = stage.issue();
    let result = json!({"effects": [{"kind": "comment", "on": 1, "body": "Still there?"}]});
    let shown = stage.inside("helper", &stage.repo.url(), SHOW_CONTEXT, &result);
    assert_holds(&shown, &["#1 [open] Export crashes"], &[]);
    assert!(only_comment(&issue).ends_with("Still there?"));
}

on_each_forge!(a_grant_that_cannot_work_is_a_configuration_error);
fn a_grant_that_cannot_work_is_a_configuration_error(forge: Forge) {
    let stage = Stage::on(forge);
    stage.define("grant: {open_pr: {}, set_status: {}, auto_merge: {}}");
    stage
        .ask(&stage.issue(), json!([]))
        .exits(2)
        .says("add `push: {}`")
        .says("needs `allowed`")
        .says("stock agents alone");
}

#[test]
fn a_limit_that_would_limit_nothing_is_refused_at_its_line_with_every_other_fault() {
    let world = crate::world();
    world.write(".harness/a.md", "---\rmodle: x\r---\rHelp.");
    world.write(".harness/flow.yml", "");
    world.write(".harness/harness/b.YAML", "");
    world.write(".harness/harness/c.yaml", "agent:\u{a0}a.md");
    world.write(".harness/harness/d.yaml", "agent: d.md\nbudget:\n  max_turns:\u{a0}3");
    world.write(".harness/d.md", "");
    world.write(
        ".harness/harness/a.yaml",
        "agent: a.md\nsettings: {reprot: x}\ngrant:\n  update_issue: {denied: ['*']}\n  \
         review: {denied: [request-changes]}\n  close: {protected_paths: [x]}\n  set_status: {}\n  \
         add_labels: {allowed: ['[wip']}\n",
    );
    let said = world.run(&["validate"]).exits(2).stderr;
    let expected = [
        "a.md:2:1",
        "flow.yml is not read",
        "did you mean `harness/b.yaml`",
        "YAML: this line has a no-break space",
        "^ this line has a no-break space",
        "d: its prompt is empty",
        "a.yaml:2:20\n   2 | settings",
        "no names to allow or deny\n  --> .harness/harness/a.yaml:4:",
        "did you mean `request_changes`",
        "move `protected_paths`",
        "needs `allowed`\n  --> .harness/harness/a.yaml:7:",
    ];
    assert_holds(&said, &expected, &["[wip"]);
}

#[test]
fn explain_names_each_file_of_a_folder_and_its_layer() {
    let world = crate::world();
    world.write(".harness/agents/review/ours.md", "Think of operators.");
    let explained = world.run(&["explain", "review"]).ok();
    explained.says("file .harness/agents/review/ours.md").says("file (stock)/agents/review/");
}

on_each_forge!(a_configuration_too_large_for_the_api_is_fetched_with_git);
fn a_configuration_too_large_for_the_api_is_fetched_with_git(forge: Forge) {
    let stage = Stage::on(forge);
    stage.define("grant: {comment: {}}");
    let names = Vec::from_iter((0..501).map(|number| format!("notes/{number}.md")));
    stage.configure(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "A note."))));
    let issue = stage.issue();
    stage.ask(&issue, json!([{"kind": "comment", "body": "Found."}])).ok();
    assert!(only_comment(&issue).ends_with("Found."));
}
