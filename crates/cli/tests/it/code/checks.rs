use std::os::unix::fs::PermissionsExt;

use harness_testkit::server::{Reply, Server};
use harness_testkit::{Forge, on_each_forge};

use super::rig::{BRANCH, CHANGE, Rig, assert_has, token, token_in_shell};

fn with_checks(forge: Forge, checks: &[&str]) -> Rig {
    let rig = Rig::on(forge);
    rig.configure("code", &format!("settings:\n  checks: {}\n", serde_json::json!(checks)));
    rig
}

on_each_forge!(
    a_failing_check_leaves_one_comment_with_cause_next_step_and_link_and_keeps_the_patch
);
fn a_failing_check_leaves_one_comment_with_cause_next_step_and_link_and_keeps_the_patch(
    forge: Forge,
) {
    let mut rig = with_checks(
        forge,
        &["true", &format!("seq 100; echo std::string {}; exit 3", token_in_shell())],
    );
    rig.world.set("GITHUB_REPOSITORY", "acme/widgets").set("GITHUB_RUN_ID", "7");
    let comment = rig.blocked(CHANGE, "checks-failed");
    assert_has(&comment, &["\n73\n", "std::string", "status 3", "**Next:**", "/actions/runs/7"]);
    assert!(!comment.contains("\n72\n") && !comment.contains(&token()), "{comment}");
    assert!(rig.last_run().join("changes/change.patch").exists());
}

on_each_forge!(checks_run_on_the_commits_in_a_sandbox_with_no_credential_or_model);
fn checks_run_on_the_commits_in_a_sandbox_with_no_credential_or_model(forge: Forge) {
    let mut rig = Rig::on(forge);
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

on_each_forge!(a_check_that_rewrites_the_change_gets_one_more_run_and_the_same_ids_each_time);
fn a_check_that_rewrites_the_change_gets_one_more_run_and_the_same_ids_each_time(forge: Forge) {
    let rig = with_checks(forge, &["grep -q tidy lib.txt || { echo tidy >>lib.txt; exit 1; }"]);
    let run = rig.plan(CHANGE);
    let planned =
        rig.world.run(&["apply", "--json", "--dry-run", run.to_str().unwrap()]).ok().json();
    rig.apply(&run).ok();
    rig.apply(&run).ok();
    assert_eq!(planned["effects"][0]["head"], rig.repo.branches()[BRANCH]);
    assert_eq!(rig.subjects(BRANCH), ["fix: stop the crash"]);
    assert_eq!(rig.repo.git(&["show", &format!("{BRANCH}:lib.txt")]), "fixed\ntidy");
}

on_each_forge!(any_other_rewriting_blocks_the_push);
fn any_other_rewriting_blocks_the_push(forge: Forge) {
    let once = |edit: &str| format!("test -e ~/ran || {{ touch ~/ran; {edit}; exit 1; }}");
    for (check, category) in [
        ("echo more >>lib.txt; exit 1".to_owned(), "checks-failed"),
        (format!("echo more >>lib.txt; {}", once("true")), "checks-failed"),
        (once("echo tidy >>README.md"), "checks-failed"),
        (once("echo broken >lib.txt"), "checks-failed"),
        (once(&format!("echo {} >>lib.txt", token_in_shell())), "secret-scan"),
    ] {
        with_checks(forge, &[&check]).blocked(CHANGE, category);
    }
}

on_each_forge!(hooks_use_the_bases_configuration_on_the_changed_files);
fn hooks_use_the_bases_configuration_on_the_changed_files(forge: Forge) {
    let mut rig = Rig::on(forge);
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

on_each_forge!(set_up_runs_before_the_agent_and_is_not_part_of_its_work);
fn set_up_runs_before_the_agent_and_is_not_part_of_its_work(forge: Forge) {
    let rig = Rig::on(forge);
    rig.configure(
        "code",
        "settings:\n  setup: ['mkdir deps; echo a,b | tee deps/x ~/cache >>README.md']\n",
    );
    rig.code(&format!("grep -q a,b deps/x; grep -q a,b ~/cache; {CHANGE}")).ok();
    assert_eq!(rig.touched(BRANCH), ["lib.txt"]);

    let rig = Rig::on(forge);
    rig.configure("code", "settings:\n  setup: 'echo no compiler; false'\n");
    assert_has(&rig.blocked(CHANGE, "setup-error"), &["no compiler"]);
}

on_each_forge!(checks_reach_the_package_mirror_and_the_lock_files_hosts_in_a_separate_apply);
fn checks_reach_the_package_mirror_and_the_lock_files_hosts_in_a_separate_apply(forge: Forge) {
    let mirror = Server::http(|_| Reply::new(200, "served"));
    let connect = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}";
    // An inspected host is not dialled until a request follows the CONNECT, and none does.
    let script = format!(
        "set -e; token=$(sed -n 's/.*_authToken=//p' ~/.npmrc); test \"$token\" != canary-npm
         {connect}; printf 'GET {}/a HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' $token >&3; grep -q served <&3
         {connect}; printf 'CONNECT packages.test:443 HTTP/1.1\\r\\n\\r\\n' >&3; read -r _ status _ <&3; test $status = 200",
        mirror.url()
    );
    let rig = with_checks(forge, &["bash check.sh"]);
    let lock = r#"{"resolved": "https://packages.test/a.tgz"}"#;
    rig.repo.commit("main", "Lock", &[("check.sh", &script), ("package-lock.json", lock)]);
    let host = format!("127.0.0.1:{}", mirror.port());
    rig.world.write(
        "../home/.npmrc",
        format!("registry=http://{host}/\n//{host}/:_authToken=canary-npm\n"),
    );
    rig.apply(&rig.plan(CHANGE)).ok();
    assert_eq!(
        mirror.requests().last().unwrap().header("authorization"),
        Some("Bearer canary-npm")
    );
}

on_each_forge!(the_agent_can_run_the_secret_scan_before_it_commits);
fn the_agent_can_run_the_secret_scan_before_it_commits(forge: Forge) {
    let rig = Rig::on(forge);
    rig.repo.commit("main", "A fixture", &[("fixture.txt", &(token() + "\n"))]);
    let (found, secret) = ("if harness scan >~/said; then exit 1; fi; grep -q", token_in_shell());
    let script = format!(
        "echo more >>fixture.txt; harness scan; git checkout -q fixture.txt
         echo {secret} >new.txt; {found} new.txt ~/said; test -z \"$(git diff --cached)\"; rm new.txt
         put old.txt {secret} Add; put old.txt gone Undo; {found} old.txt ~/said
         git reset -q --hard origin/main; {CHANGE}; harness scan"
    );
    rig.code(&script).ok();
    assert_eq!(rig.touched(BRANCH), ["lib.txt"]);
}
