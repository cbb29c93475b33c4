//! Each kind of bad input gets its exit status and a clear error, and no label changes.

use harness_testkit::github::MAINTAINER;

use super::*;

#[test]
fn a_bad_target_is_refused_before_any_request() {
    let scene = Scene::on(Forge::GitHub);
    let repo = scene.repo.url();
    for (target, complaint) in [
        ("12".to_owned(), "is not a URL"),
        (format!("{repo}/issues/007"), "leading zero"),
        (format!("{repo}/wiki/1"), "not that of an issue"),
        (format!("{repo}/../widgets/issues/1"), "`..`"),
        ("https://example.invalid/a/b/issues/1".to_owned(), "not a configured server"),
    ] {
        let output =
            scene.world.run(&["run", "triage", &target, "--json"]).exits(2).says(complaint);
        assert_eq!(output.json()["status"], "failed");
    }
    assert!(scene.github.traffic().exchanges().is_empty());
}

on_each_forge!(a_pull_request_is_not_triaged);
fn a_pull_request_is_not_triaged(forge: Forge) {
    let scene = Scene::on(forge);
    scene.repo.commit("topic", "Work", &[("a", "a")]);
    let pull = scene.repo.open_pull(MAINTAINER, "topic", "Work", "");
    for url in [pull.url(), pull.url().replace("/pull/", "/issues/")] {
        scene
            .world
            .run(&["run", "triage", &url, "--command", "true"])
            .exits(2)
            .says("works on an issue");
    }
    assert_eq!(scene.github.traffic().writes(), [""; 0]);
}

#[test]
fn what_is_missing_is_named() {
    let mut scene = Scene::on(Forge::GitHub);
    scene.run(&[]).exits(2).says("ANTHROPIC_API_KEY");
    scene.world.run(&["run", "triaje", &scene.issue.url()]).exits(2).says("triage");
    let absent = format!("{}/issues/99", scene.repo.url());
    scene.world.run(&["run", "triage", &absent, "--command", "true"]).exits(1).says("issues/99");
    scene.world.set("TRIAGE_AUTO_CODE", "maybe");
    scene.triage(&sufficient("bug")).exits(2).says("TRIAGE_AUTO_CODE is \"maybe\"");
    scene.world.unset("TRIAGE_AUTO_CODE").set("GITHUB_TOKEN", "not-the-right-token");
    scene
        .triage(&sufficient("bug"))
        .exits(1)
        .says("GITHUB_TOKEN")
        .never_says("not-the-right-token");
    scene.world.unset("GITHUB_TOKEN");
    scene.triage(&sufficient("bug")).exits(2).says("GITHUB_TOKEN");
    assert_eq!(scene.github.traffic().writes(), [""; 0]);
}

on_each_forge!(a_result_that_is_no_plain_json_file_fails_with_one_comment);
fn a_result_that_is_no_plain_json_file_fails_with_one_comment(forge: Forge) {
    let file = "\"$HARNESS_OUTPUT_DIR/agent-result.json\"";
    for (shell, complaint) in [
        ("true".to_owned(), "is missing"),
        (format!("echo '{{' > {file}"), "is not valid JSON"),
        (format!("head -c 2000000 /dev/zero > {file}"), "larger than 1 MiB"),
        (format!("ln -s /etc/passwd {file}"), "not a regular file"),
        (format!("mkfifo {file}"), "not a regular file"),
        (format!("mkdir {file}"), "not a regular file"),
    ] {
        let mut scene = Scene::on(forge);
        scene.world.set("GITHUB_REPOSITORY", "acme/widgets").set("GITHUB_RUN_ID", "77");
        scene.issue.label(MAINTAINER, "triaged");
        scene.run(&["--command", &shell]).exits(1).says(complaint);
        assert_eq!(scene.issue.labels(), ["triaged"]);
        let comment = scene.only_comment();
        assert!(
            [complaint, "/fs-triage", "/actions/runs/77"].iter().all(|part| comment.contains(part)),
            "{comment}"
        );
    }
}

on_each_forge!(a_second_attempt_is_told_what_was_wrong);
fn a_second_attempt_is_told_what_was_wrong(forge: Forge) {
    let scene = Scene::on(forge);
    let (bad, good) = (submit(&verdict("merge")), submit(&verdict("question")));
    let shell = format!(
        "if grep -q 'action: must be one of' \"$HARNESS_TASK_FILE\"; then {good}; else {bad}; fi"
    );
    scene.run(&["--command", &shell]).ok().says("trying again");
    assert_eq!(scene.issue.labels(), ["question"]);
}

on_each_forge!(an_agent_that_fails_gets_no_plan_but_its_result_is_kept);
fn an_agent_that_fails_gets_no_plan_but_its_result_is_kept(forge: Forge) {
    let scene = Scene::on(forge);
    let shell = format!("{}; exit 3", submit(&verdict("question")));
    scene.run(&["--command", &shell, "--out", "run"]).exits(1).says("status 3");
    scene.world.run(&["apply", "run"]).exits(1).says("status 3");
    assert!(scene.issue.labels().is_empty());
    assert_eq!(scene.comments().len(), 1);
    assert!(scene.world.read("run/rejected-result.txt").contains("Verdict: question."));
}

on_each_forge!(an_earlier_run_directory_is_never_overwritten);
fn an_earlier_run_directory_is_never_overwritten(forge: Forge) {
    let scene = Scene::on(forge);
    scene.triage_with(&verdict("question"), &["--out", "run"]).ok();
    scene.triage_with(&insufficient(), &["--out", "run"]).exits(2).says("holds an earlier run");
    assert!(scene.world.read("run/agent-result.json").contains("question"));
}

on_each_forge!(a_bad_command_line_is_bad_usage_and_still_gives_json);
fn a_bad_command_line_is_bad_usage_and_still_gives_json(forge: Forge) {
    let scene = Scene::on(forge);
    for (flags, complaint) in [
        (["--runtime", "nonesuch"], "invalid value 'nonesuch'"),
        (["--max-turns", "0"], "--max-turns"),
        (["--repo", "nowhere"], "nowhere is not a git checkout"),
    ] {
        let report = scene.run(&flags).exits(2).json();
        assert!(report["reason"].as_str().unwrap().contains(complaint), "{report}");
    }
    scene.world.run(&["run", "triaje", &scene.issue.url()]).exits(2).never_says("error: error");
}
