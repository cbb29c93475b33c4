use std::fs;

use harness_testkit::git::git;
use harness_testkit::{Forge, on_each_forge};

use harness_testkit::github::Auth;
use serde_json::Value;

use super::rig::{
    BRANCH, CHANGE, Rig, assert_has, files_holding, last_comment, token, token_in_shell,
};

on_each_forge!(commits_arrive_with_their_files_words_and_dates);
fn commits_arrive_with_their_files_words_and_dates(forge: Forge) {
    let rig = Rig::on(forge);
    let script = r#"printf '\000\377\r\n' >'é "b".bin'; echo x >run.sh; chmod +x run.sh; ln -s lib.txt link
        git add -A; git commit -qm 'Add things' --author='A <a@example.com>' --date=2020-01-01T00:00:00+0530
        git mv README.md READ.md; git commit -qm 'Say that Signed-off-by: is unwelcome. Fixes #42, and fixes UTF-8'
        git rev-parse HEAD >made; git add made; git commit -qm Record"#;
    rig.code(script).ok();

    // The kept bundle is an ordinary one.
    let (checkout, bundle) = (rig.check_out(), rig.last_run().join("changes/commits.bundle"));
    git(&checkout, &["fetch", "--quiet", bundle.to_str().unwrap()]);
    assert_eq!(
        git(&checkout, &["rev-parse", "FETCH_HEAD^"]),
        git(&checkout, &["show", "FETCH_HEAD:made"])
    );
    let shown = "--format=%T %ai %ci %s";
    assert_eq!(
        git(&checkout, &["log", shown, "FETCH_HEAD"]),
        rig.repo.git(&["log", shown, BRANCH])
    );
}

on_each_forge!(scratch_folders_leave_every_commit);
fn scratch_folders_leave_every_commit(forge: Forge) {
    let rig = Rig::on(forge);
    rig.repo.commit("main", "Track one", &[(".agentready/kept", "theirs\n")]);
    let script = format!(
        "put a/.harness-workspace/notes {} Notes; echo mine >.agentready/kept; git add -f .agentready; {CHANGE}
         git rm -qr a; put more.txt x More",
        token_in_shell()
    );
    rig.code(&script).ok();
    assert_eq!(rig.subjects(BRANCH), ["fix: stop the crash", "More"]);
    assert_eq!(rig.touched(BRANCH), ["lib.txt", "more.txt"]);
}

on_each_forge!(a_secret_anywhere_in_any_commit_blocks_the_push_and_is_set_apart);
fn a_secret_anywhere_in_any_commit_blocks_the_push_and_is_set_apart(forge: Forge) {
    let (rig, secret) = (Rig::on(forge), token_in_shell());
    for script in [
        format!("put key.txt {secret} Add; git rm -q key.txt; {CHANGE}"),
        format!(
            "put .gitattributes '* binary' Hide; printf '\\000 %s' {secret} >key.txt; git add key.txt; git commit -qm Add"
        ),
        format!("put key.txt x 'Use '{secret}"),
        format!("put {secret} x Add"),
        format!(
            "git switch -qc side; put a x A; git switch -q -; put b x B; git merge -q --no-commit side; put key.txt {secret} Merge"
        ),
    ] {
        let comment = rig.blocked(&script, "secret-scan");
        assert!(!comment.contains("key.txt") && !comment.contains("```"), "{comment}");
        let run = rig.last_run();
        assert!(
            run.join("withheld/commits.bundle").exists()
                && !run.join("changes/commits.bundle").exists()
        );
        assert!(files_holding(&run, &token()).iter().all(|file| file.starts_with("./withheld/")));
    }
}

on_each_forge!(a_fixture_that_the_repository_already_holds_blocks_nothing);
fn a_fixture_that_the_repository_already_holds_blocks_nothing(forge: Forge) {
    let rig = Rig::on(forge);
    rig.repo.commit("main", "Add a fixture", &[("fixture.txt", &format!("{}\n", token()))]);
    rig.blocked(
        &format!("echo {}2 | tr K J >>fixture.txt", token_in_shell().trim_end_matches('1')),
        "secret-scan",
    );
    rig.code("git mv fixture.txt moved.txt; git commit -qm Move; echo more >>moved.txt").ok();
}

on_each_forge!(a_message_cannot_sign_off_or_close_another_issue);
fn a_message_cannot_sign_off_or_close_another_issue(forge: Forge) {
    let rig = Rig::on(forge);
    rig.blocked(
        &format!("put a x 'A\n\nSigned-off-by: A <a@example.com>'; {CHANGE}"),
        "signed-off-by",
    );
    rig.blocked("put a x 'A\n\nAlso `fixes #7`.'", "closes-other-issue");
    rig.blocked("put a x 'Closes acme/other#42'", "closes-other-issue");
    assert_has(&fs::read_to_string(rig.last_run().join("changes/change.patch")).unwrap(), &["+x"]);
}

on_each_forge!(ci_definitions_and_configuration_cannot_be_changed_unless_granted);
fn ci_definitions_and_configuration_cannot_be_changed_unless_granted(forge: Forge) {
    let rig = Rig::on(forge);
    rig.repo.commit("main", "Old CI", &[(".github/workflows/ci.yml", "old\n")]);
    rig.repo.commit("main", "New CI", &[(".github/workflows/ci.yml", "new\n")]);
    for script in [
        "put .github/workflows/x.yml x Add; git rm -q .github/workflows/x.yml; put a x A",
        "git mv .github/workflows/ci.yml ci.yml",
        "put .harness/config.yaml x Add",
        "ln -s docs .harness",
        // A merge that takes one parent's file touches nothing by itself.
        "git reset -q --hard $(git commit-tree -p HEAD -p HEAD~ -m Merge 'HEAD~^{tree}')",
    ] {
        let comment = rig.blocked(script, "protected-path");
        assert!(comment.contains("deliberately") && !comment.contains("grant"), "{comment}");
    }
    rig.configure("code", "grant:\n  push: {protected_paths: [.github/workflows/*]}\n");
    rig.code("put .github/workflows/x.yml x Add").ok();
}

#[test]
fn the_forges_refusal_of_a_workflow_is_explained() {
    let mut rig = Rig::new();
    rig.github.connect(&mut rig.world, Auth::Job);
    rig.configure("code", "grant:\n  push: {protected_paths: [.github/workflows/*]}\n");
    assert_has(
        &rig.blocked("put .github/workflows/x.yml x Add", "push-workflow-permission"),
        &["deliberately"],
    );
}

on_each_forge!(commits_must_be_sound_small_and_on_the_recorded_base);
fn commits_must_be_sound_small_and_on_the_recorded_base(forge: Forge) {
    let rig = Rig::on(forge);
    let commit_tree =
        "git update-ref HEAD $(git commit-tree -p HEAD -m Odd $tree); git read-tree HEAD || true";
    for (script, says) in [
        ("git commit -q --amend -m Rewritten; put a x A".to_owned(), "recorded base"),
        ("git switch -q --orphan fresh; put a x A".to_owned(), "recorded base"),
        (
            "head -c 53000000 /dev/zero >big.bin; git add big.bin; git commit -qm Add".to_owned(),
            "big.bin passes the limit",
        ),
        (
            format!(
                "tree=$(printf '100644 blob %s\\t.GIT\\n' $(git rev-parse HEAD:lib.txt) | git mktree); {commit_tree}"
            ),
            "hasDotgit",
        ),
        ("rm -rf .git".to_owned(), "unreadable"),
    ] {
        assert_has(&rig.blocked(&script, "invalid-commits"), &[says]);
    }
}

on_each_forge!(apply_believes_nothing_in_the_run_directory);
fn apply_believes_nothing_in_the_run_directory(forge: Forge) {
    let rig = Rig::on(forge);
    let (run, checkout) = (rig.plan(CHANGE), tempfile::tempdir().unwrap());
    rig.repo.clone_to(checkout.path());
    let base = rig.repo.branches()["main"].clone();
    let leak = harness_testkit::git::commit(checkout.path(), "Leak", &[("key.txt", &token())]);
    let head = harness_testkit::git::commit(checkout.path(), "Cover", &[("key.txt", "")]);
    let pack = "printf 'HEAD\\n^HEAD~2\\n' | git pack-objects -q --revs --stdout";
    let pack = rig
        .world
        .program("sh")
        .args(["-c", pack])
        .current_dir(checkout.path())
        .output()
        .unwrap()
        .stdout;
    fs::write(run.join("changes/commits.bundle"), [b"# v2 git bundle\n\n", &pack[..]].concat())
        .unwrap();
    let record = run.join("changes/changes.json");
    let mut forged: Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    forged["head"] = head.into();
    fs::write(&record, forged.to_string()).unwrap();
    rig.apply(&run).exits(1).says("secret-scan");

    // Nor does it help to claim that the leak was the starting point.
    for file in files_holding(&run, &base).iter().filter(|file| file.ends_with(".json")) {
        fs::write(
            run.join(file),
            fs::read_to_string(run.join(file)).unwrap().replace(&base, &leak),
        )
        .unwrap();
    }
    rig.apply(&run).exits(1).says("invalid-commits");
    forged["head"] = "--all".into();
    fs::write(&record, forged.to_string()).unwrap();
    rig.apply(&run).exits(1).says("not a commit id");
    assert!(rig.agent_branches().is_empty() && !last_comment(&rig.issue).contains(&token()));
}
