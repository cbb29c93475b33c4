use harness_testkit::github::{Auth, MAINTAINER};
use harness_testkit::{Output, World};

use super::{commit, copy, refused};
use crate::dispatch::{STRANGER, Scene};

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

fn force_assess(world: &World) -> Output {
    world.write("forge/acme/widgets/issues/1.md", "# Export\n\nPlease.\n");
    let source = world.path("forge/acme/widgets/repo.git");
    std::fs::create_dir_all(world.path("source")).unwrap();
    harness_testkit::git::git(&world.path("source"), &["init", "-qb", "main"]);
    harness_testkit::git::commit(&world.path("source"), "Begin", &[("README.md", "Widgets")]);
    harness_testkit::git::git(
        &world.path(""),
        &["clone", "-q", "--bare", "source", source.to_str().unwrap()],
    );
    let issue = "forge/acme/widgets/issues/1.md";
    world.run(&["run", "rule-assess", issue, "--config", "set-up", "--command", FOLLOW])
}

#[test]
fn a_forced_rule_runs_on_a_local_tracker_with_a_pinned_skills_repository() {
    let world = crate::world();
    copy(NAME, &world, "set-up");
    let (skills, path) = (world.path("skills"), "set-up/.github/llmaw/flows.yml");
    std::fs::create_dir(&skills).unwrap();
    std::fs::remove_dir_all(world.path("set-up/.github/llmaw/skills")).unwrap();
    harness_testkit::git::git(&skills, &["init", "-qb", "main"]);
    harness_testkit::git::commit(&skills, "Add", &[("skills/assess/SKILL.md", "Assess it.")]);
    let more = format!(
        "tracker: {{kind: local}}\ndefaults:\n  agents_repository: file://{}",
        skills.display()
    );
    world.write(path, world.read(path).replace("defaults:", &more));
    world.run(&["validate", "set-up"]).exits(2).says("harness lock");
    world.run(&["lock", "set-up"]).ok();
    world.run(&["validate", "set-up"]).ok().says("`state_dir` are not read").says("a grant");
    force_assess(&world).ok();
    assert!(world.read("forge/acme/widgets/issues/1.md").contains("llmaw:plan"));
}

#[test]
fn what_cannot_be_honoured_is_refused_where_it_is_written() {
    refused(
        NAME,
        ".github/llmaw/flows.yml",
        &[
            ("skill: assess", "skil: assess", "did you mean `skill`"),
            ("skill: assess", "skill: absent", "no default skills repository"),
            ("skill: assess", "skill: {name: assess, agents_repository: a/b}", "is not supported"),
            (".github/llmaw/scripts/log.sh", "scripts/other.sh", "move it below"),
            ("action: labeled", "acton: labeled", "did you mean `action`"),
            ("id: plan", "id: assess", "has this id"),
        ],
    );
}
