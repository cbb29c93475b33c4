//! With no forge of the user's: no target at all, or a local forge.

use std::path::PathBuf;

use harness_testkit::git::{commit, git};
use harness_testkit::{Output, World};
use serde_json::json;

use super::rig::{done, token_in_shell};

/// A checkout with no remote, on the branch `feature`, with an uncommitted edit.
fn laptop() -> (World, PathBuf) {
    let world = crate::world();
    let dir = world.path("");
    commit(&dir, "Begin", &[("lib.txt", "one\n")]);
    git(&dir, &["switch", "--quiet", "--create", "feature"]);
    commit(&dir, "Add two", &[("lib.txt", "one\ntwo\n")]);
    world.write("lib.txt", "uncommitted\n");
    (world, dir)
}

fn run(world: &World, args: &[&str], script: &str, result: &serde_json::Value) -> Output {
    let script = format!(
        "set -e; {script}; cat >\"$HARNESS_OUTPUT_DIR/agent-result.json\" <<END\n{result}\nEND"
    );
    world.run(&[&["run"], args, &["--command", &script]].concat())
}

fn agent_branches(dir: &std::path::Path) -> String {
    git(dir, &["branch", "--list", "--format=%(refname:short)", "agent/*"])
}

#[test]
fn code_with_a_prompt_leaves_a_new_branch_and_touches_nothing_else() {
    let (world, dir) = laptop();
    let (args, script) = (
        ["code", "--prompt", "Count to three"],
        "echo three >>lib.txt; git commit -qam 'Add three'",
    );
    run(&world, &[&args[..], &["--dry-run"]].concat(), script, &done()).ok();
    run(&world, &args, "true", &done()).ok().says("a typo");
    run(&world, &args, &format!("echo {} >key", token_in_shell()), &done())
        .exits(1)
        .says("secret-scan");
    assert_eq!(agent_branches(&dir), "");

    let output = run(&world, &args, script, &done()).ok();
    let branch = agent_branches(&dir);
    assert!(branch.ends_with("-count-to-three"), "{branch}");
    output.says(&format!("git switch {branch}")).says("a typo");
    assert_eq!(git(&dir, &["show", &format!("{branch}:lib.txt")]), "one\ntwo\nthree");
    assert_eq!(git(&dir, &["branch", "--show-current"]), "feature");
    assert_eq!(world.read("lib.txt"), "uncommitted\n");
    assert_eq!(std::fs::read_dir(world.root().join("tmp")).unwrap().count(), 0);
}

#[test]
fn configuration_comes_from_the_default_branch_and_not_the_current_one() {
    let (world, dir) = laptop();
    commit(&dir, "Configure", &[(".harness/config.yaml", "checks: ['echo refused; false']\n")]);
    let code = || run(&world, &["code", "--prompt", "Go"], "echo x >x", &done());
    code().ok();
    git(&dir, &["branch", "--force", "main"]);
    code().exits(1).says("refused");
}

#[test]
fn a_shallow_clone_will_do() {
    let (world, dir) = laptop();
    git(
        world.root(),
        &["clone", "--quiet", "--depth=1", &format!("file://{}", dir.display()), "shallow"],
    );
    run(&world, &["code", "--prompt", "Go", "--repo", "../shallow"], "echo x >x", &done()).ok();
    assert_ne!(agent_branches(&world.root().join("shallow")), "");
}

#[test]
fn review_prints_its_findings_on_the_current_branch() {
    let (mut world, dir) = laptop();
    let result = json!({
        "action": "request-changes", "pr_number": 1, "repo": "local/checkout", "head_sha": "$(git rev-parse HEAD)", "body": "One fault.",
        "findings": [{"severity": "high", "category": "correctness", "file": "lib.txt", "line": 2, "description": "Two is too many."}],
    });
    let script = "grep -q '^+two' \"$HARNESS_CONTEXT_DIR/diff.md\"; grep -q two lib.txt";
    let refs = git(&dir, &["for-each-ref"]);
    run(&world, &["review"], script, &result)
        .ok()
        .says("Two is too many.")
        .says("lib.txt")
        .never_says("/fs-fix");
    assert_eq!(git(&dir, &["for-each-ref"]), refs);

    world.set("HARNESS_BASE", "feature");
    run(&world, &["review"], script, &result).exits(2).says("nothing to review");
}

#[test]
fn with_no_target_there_must_be_a_task_and_a_checkout() {
    laptop().0.run(&["run", "code"]).exits(2).says("--prompt");
    crate::world().run(&["run", "review"]).exits(2).says("git checkout");
    let misspelt = crate::world().run(&["run", "triag"]).exits(2);
    misspelt.says("there is no agent `triag`").says("triage").never_says("target");
}

#[test]
fn on_the_local_forge_an_issue_becomes_a_pull_request_and_is_fixed() {
    let (world, dir) = laptop();
    git(&dir, &["switch", "--quiet", "--force", "main"]);
    let issue = world.write("../forge/acme/widgets/issues/1.md", "# Count\n\nTo three.\n");
    let project = world.root().join("forge/acme/widgets");
    git(&project, &["clone", "--quiet", "--bare", dir.to_str().unwrap(), "repo.git"]);
    run(
        &world,
        &["code", issue.to_str().unwrap()],
        "echo x >x; git add x; git commit -qm 'feat: x'",
        &done(),
    )
    .ok();
    let pull = project.join("pulls/2.md");
    super::rig::assert_has(
        &std::fs::read_to_string(&pull).unwrap(),
        &["feat(#1): x", "Closes #1", "ready-for-review"],
    );

    run(
        &world,
        &["fix", pull.to_str().unwrap()],
        "echo y >x; git commit -qam Y",
        &crate::fix::answer(),
    )
    .ok();
    assert_eq!(git(&project.join("repo.git"), &["show", "agent/1-count:x"]), "y");
}

#[test]
fn a_dry_run_leaves_out_a_flows_host_commands() {
    let (world, _) = laptop();
    world.write(
        "../config/flows.yml",
        "flows: {mark: {run: {commands: [touch marked], host: true}}}",
    );
    let args = ["run", "mark", "--prompt", "Go", "--config", "../config"];
    world.run(&[&args[..], &["--dry-run"]].concat()).ok();
    assert!(!world.path("marked").exists());
    world.run(&args).ok();
    assert!(world.path("marked").exists());
}
