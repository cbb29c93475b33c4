use std::os::unix::fs::PermissionsExt;

use super::rig::{BRANCH, CHANGE, Rig, assert_has, token, token_in_shell};

fn with_checks(checks: &[&str]) -> Rig {
    let rig = Rig::new();
    rig.configure("code", &format!("settings:\n  checks: {}\n", serde_json::json!(checks)));
    rig
}

#[test]
fn a_failing_check_leaves_one_comment_with_cause_next_step_and_link_and_keeps_the_patch() {
    let mut rig =
        with_checks(&["true", &format!("seq 100; echo std::string {}; exit 3", token_in_shell())]);
    rig.world.set("GITHUB_REPOSITORY", "acme/widgets").set("GITHUB_RUN_ID", "7");
    let comment = rig.blocked(CHANGE, "pre-commit-blocked");
    assert_has(&comment, &["\n73\n", "std::string", "status 3", "**Next:**", "/actions/runs/7"]);
    assert!(!comment.contains("\n72\n") && !comment.contains(&token()), "{comment}");
    assert!(rig.last_run().join("changes/change.patch").exists());
}

#[test]
fn checks_run_on_the_commits_in_a_sandbox_with_no_credential_or_model() {
    let mut rig = Rig::new();
    let outside = rig.world.write("outside.txt", "private");
    rig.world.set("ANTHROPIC_API_KEY", "a-dummy-model-key");
    let check = format!(
        "grep -q fixed lib.txt && ! test -e ignored && ! cat {} && ! env | grep -E 'TOKEN|API_KEY|_BASE_URL'",
        outside.display()
    );
    rig.configure("code", &format!("settings:\n  checks: [{check:?}]\n"));
    rig.code(&format!("{CHANGE}; echo ignored >>.git/info/exclude; touch ignored")).ok();
    assert_has(&rig.only_pull().body, &["- [x] `grep -q fixed"]);
}

#[test]
fn a_check_that_rewrites_the_change_gets_one_more_run_and_the_same_ids_each_time() {
    let rig = with_checks(&["grep -q tidy lib.txt || { echo tidy >>lib.txt; exit 1; }"]);
    let run = rig.plan(CHANGE);
    let planned =
        rig.world.run(&["apply", "--json", "--dry-run", run.to_str().unwrap()]).ok().json();
    rig.apply(&run).ok();
    rig.apply(&run).ok();
    assert_eq!(planned["effects"][0]["head"], rig.repo.branches()[BRANCH]);
    assert_eq!(rig.subjects(BRANCH), ["fix: stop the crash"]);
    assert_eq!(rig.repo.git(&["show", &format!("{BRANCH}:lib.txt")]), "fixed\ntidy");
}

#[test]
fn any_other_rewriting_blocks_the_push() {
    let once = |edit: &str| format!("test -e ~/ran || {{ touch ~/ran; {edit}; exit 1; }}");
    for (check, category) in [
        ("echo more >>lib.txt; exit 1".to_owned(), "pre-commit-blocked"),
        (format!("echo more >>lib.txt; {}", once("true")), "pre-commit-blocked"),
        (once("echo tidy >>README.md"), "pre-commit-blocked"),
        (once("echo broken >lib.txt"), "pre-commit-blocked"),
        (once(&format!("echo {} >>lib.txt", token_in_shell())), "secret-scan"),
    ] {
        with_checks(&[&check]).blocked(CHANGE, category);
    }
}

#[test]
fn hooks_use_the_bases_configuration_on_the_changed_files() {
    let mut rig = Rig::new();
    rig.repo.commit("main", "Add hooks", &[(".pre-commit-config.yaml", "strict\n")]);
    let tools = rig.world.root().join("tools");
    let runner = tools.join("bin/pre-commit");
    harness_testkit::git::write(
        &runner,
        "#!/bin/sh\nconfig=$(cat \"$3\"); shift 3; echo \"$config: $*\"; exit ${STATUS:-1}\n",
    );
    std::fs::set_permissions(&runner, PermissionsExt::from_mode(0o755)).unwrap();
    rig.world.set("PATH", format!("{}/bin:/usr/bin:/bin", tools.display()));
    let script = format!("put .pre-commit-config.yaml lax Relax; {CHANGE}");
    assert_has(
        &rig.blocked(&script, "pre-commit-blocked"),
        &["strict: --files .pre-commit-config.yaml lib.txt"],
    );

    harness_testkit::git::write(&runner, "#!/no/such/interpreter\n");
    rig.code(&script).ok().says("pre-commit is not installed");
    assert_has(&rig.only_pull().body, &["- [ ] The hooks did not run"]);
}

#[test]
fn set_up_runs_before_the_agent_and_is_not_part_of_its_work() {
    let rig = Rig::new();
    rig.configure(
        "code",
        "settings:\n  setup: ['mkdir deps; echo a,b | tee deps/x ~/cache >>README.md']\n",
    );
    rig.code(&format!("grep -q a,b deps/x; grep -q a,b ~/cache; {CHANGE}")).ok();
    assert_eq!(rig.touched(BRANCH), ["lib.txt"]);

    let rig = Rig::new();
    rig.configure("code", "settings:\n  setup: 'echo no compiler; false'\n");
    assert_has(&rig.blocked(CHANGE, "setup-error"), &["no compiler"]);
}
