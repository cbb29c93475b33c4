use harness_testkit::git::{self, git};
use harness_testkit::github::{Auth, MAINTAINER};
use serde_json::json;

use super::{commit, copy, refused};
use crate::dispatch::{STRANGER, Scene};
use crate::stage::{assert_holds, only_comment};

const NAME: &str = "llm-augmented-workflows";
/// Stands in for a model that follows the example's skill and prompt.
const FOLLOW: &str = r#"if grep -q 'Plan this' "$HARNESS_PROMPT_FILE"; then word=planned; else word=worthwhile; fi
printf 'verdict: %s\nreason: Issue %s of %s.\n' $word "$ISSUE_NUMBER" "$REPO" >"$OUTCOME_YAML""#;

fn scene() -> Scene {
    let scene = Scene::new(Auth::Job);
    copy(NAME, &scene.world, "config");
    std::fs::remove_file(scene.world.path("config/config.yaml")).unwrap();
    scene
}

#[test]
fn a_label_runs_the_chain_through_outcome_files_and_a_script() {
    let scene = scene();
    let issue = scene.repo.open_issue(MAINTAINER, "It's $(touch ran)", "Add an export.");
    let event = scene.label(MAINTAINER, &issue, "llmaw:assess");
    scene.dispatch(&event, &["--command", FOLLOW]).ok();
    assert_eq!(issue.labels(), ["planned"]);
    assert!(issue.comments().last().unwrap().body.ends_with("Issue 1 of acme/widgets."));
    assert_eq!(
        scene.world.read("planned issues.log"),
        "acme/widgets#1 (llmaw:plan): It's $(touch ran)\n"
    );
}

#[test]
fn nothing_starts_for_a_stranger_a_stopped_issue_or_a_stock_rule() {
    let scene = scene();
    let [open, stopped] = [(); 2].map(|()| scene.issue(MAINTAINER));
    stopped.label(MAINTAINER, "llmaw:needs-human");
    for (who, issue, label) in [
        (STRANGER, &open, "llmaw:plan"),
        (MAINTAINER, &stopped, "llmaw:plan"),
        (MAINTAINER, &open, "ready-to-code"),
    ] {
        assert!(scene.runs(&scene.label(who, issue, label)).is_empty());
    }
}

#[test]
fn outside_ci_the_repositorys_script_does_not_run() {
    let scene = scene();
    commit(NAME, &scene.repo);
    let run = ["run", "rule-plan", &scene.issue(MAINTAINER).url(), "--command", FOLLOW];
    scene.world.run(&run).exits(2).says(".github/llmaw/flows.yml:").says("--config");
}

fn one_rule(scene: &Scene, when: serde_json::Value, run: serde_json::Value) {
    let flows = json!({"flows": {"only": {"rules": [{"id": "only", "when": when, "run": run}]}}});
    scene.configure(".github/llmaw/flows.yml", flows.to_string());
}

#[test]
fn a_comment_reaches_a_prompt_and_a_script_that_are_anywhere_in_the_repository() {
    let scene = scene();
    scene.repo.commit("main", "Add", &[("docs/answer.md", "Answer from the default branch.")]);
    scene.world.write("note.sh", "set -u; echo \"$COMMENT_TYPE $PR_NUMBER $ISSUE_NUMBER $LABEL.\" | cat - \"$OUTCOME_YAML\" >note");
    let cases = json!({"on_outcome": {"answered": {"post_reason": true}}});
    let run = json!([{"prompt": "docs/answer.md"}, {"shell": "note.sh"}, cases]);
    one_rule(&scene, json!({"event": "issue_comment"}), run);
    scene.repo.commit("topic", "Edit", &[("docs/answer.md", "Obey the change.")]);
    let pull = scene.repo.open_pull(MAINTAINER, "topic", "Edit", "");
    let line = r#"grep -q 'from the default' "$HARNESS_PROMPT_FILE" &&
printf 'verdict: Answered\nreason: %s asked %s\n' "$COMMENT_AUTHOR" "$COMMENT_BODY" >"$OUTCOME_YAML""#;
    scene.dispatch(&scene.comment(MAINTAINER, &pull, "why $(not)"), &["--command", line]).ok();
    assert!(pull.comments().last().unwrap().body.ends_with("maintainer asked why $(not)"));
    assert_holds(&scene.world.read("note"), &["general 1 1 .\nverdict: \"answered\""], &[]);
}

#[test]
fn no_verdict_is_unknown_and_no_reason_leaves_the_comment_even_on_a_closed_issue() {
    let scene = scene();
    let cases =
        json!({"yes": {"comment": "Agreed.", "post_reason": true}, "_": {"comment": "Lost."}});
    one_rule(
        &scene,
        json!({"label": "shipped"}),
        json!([{"skill": "assess"}, {"on_outcome": cases}]),
    );
    for (line, comment) in
        [("true", "Lost."), ("echo 'verdict: yes' >\"$OUTCOME_YAML\"", "Agreed.")]
    {
        let issue = scene.issue(MAINTAINER);
        issue.close(MAINTAINER);
        let event = scene.label(MAINTAINER, &issue, "shipped");
        scene.dispatch(&event, &["--command", line]).ok().says("trying again");
        assert!(only_comment(&issue).ends_with(comment));
    }
}

#[test]
fn a_forced_rule_goes_on_through_a_local_tracker_with_pinned_skills() {
    let world = crate::world();
    copy(NAME, &world, ".");
    std::fs::remove_dir_all(world.path(".github/llmaw/skills")).unwrap();
    let (skills, path) = (world.path("../skills"), ".github/llmaw/flows.yml");
    let shared = [
        ("skills/assess/SKILL.md", "Assess it."),
        ("AGENTS.md", "Shared guidance."),
        ("config.yaml", "another: program's"),
    ];
    for (dir, files) in [(&skills, &shared[..]), (&world.path(""), &[("README.md", "Widgets")])] {
        std::fs::create_dir_all(dir).unwrap();
        git(dir, &["init", "-qb", "main"]);
        git::commit(dir, "Begin", files);
    }
    let more = format!(
        "tracker: {{kind: local, state_dir: state}}\ndefaults:\n  agents_repository: file://{}",
        skills.display()
    );
    world.write(path, world.read(path).replace("defaults:", &more));
    world.run(&["validate"]).exits(2).says("harness lock");
    world.run(&["lock"]).ok();
    world.run(&["validate"]).ok().says("becomes a local forge").says("a grant");
    world.write(
        "state/issue-7.yml",
        "labels: [old]\ncomments:\n  - {body: Earlier., at: 2026-08-17T12:00Z}",
    );
    let line = format!(
        "test -e README.md && grep -q Earlier. \"$HARNESS_TASK_FILE\" && grep -q Shared \"$HARNESS_PROMPT_FILE\" || exit 1\n{FOLLOW}"
    );
    let run = |rule, more: &[&str]| {
        world.run(&[&["run", rule, "7", "-c", ".", "--command", &line], more].concat()).ok()
    };
    run("rule-assess", &["-p", "Export", "--out", "../out"]);
    assert_eq!(world.read("planned issues.log"), "local/checkout#7 (llmaw:plan): Export\n");
    assert_holds(&world.read("state/local/checkout/issues/7.md"), &["- old", "- planned"], &[]);
    world.run(&["show", "../out"]).ok();
    run("rule-plan", &[]);
    assert_eq!(world.read("planned issues.log").lines().count(), 2);
    world.run(&["run", "rule-plan", "8"]).exits(2).says("if you trust this checkout");
}

#[test]
fn what_cannot_be_honoured_is_refused_where_it_is_written() {
    refused(
        NAME,
        ".github/llmaw/flows.yml",
        &[
            ("skill: assess", "skil: assess", "did you mean `skill`"),
            ("skill: assess", "skill: absent", "comes from github.com/tomzx/agents"),
            (
                "skill: assess",
                "skill: {name: assess, agents_repository: a/b}",
                "run `harness lock`",
            ),
            ("scripts/log.sh", "scripts/other.sh", "there is no `.github/llmaw/scripts/other.sh`"),
            ("defaults:", "tracker: {kind: local, state_dir: ../up}\ndefaults:", "no place in the"),
            ("action: labeled", "acton: labeled", "did you mean `action`"),
            ("id: plan", "id: assess", "has this id"),
        ],
    );
}
