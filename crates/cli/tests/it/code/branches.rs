use harness_testkit::{Forge, on_each_forge};
use serde_json::json;

use super::rig::{BRANCH, CHANGE, Rig, assert_has, last_comment};

on_each_forge!(the_agents_branch_is_renamed_after_the_trusted_number);
fn the_agents_branch_is_renamed_after_the_trusted_number(forge: Forge) {
    let rig = Rig::on(forge);
    rig.code(&format!("git switch -qc agent/99-My_Thing; {CHANGE}")).ok();
    assert_eq!(rig.agent_branches(), ["agent/42-99-my-thing"]);
}

on_each_forge!(no_work_is_lost_wherever_the_agent_left_it);
fn no_work_is_lost_wherever_the_agent_left_it(forge: Forge) {
    for script in [
        "echo fixed >lib.txt".to_owned(),
        format!("git switch -q main; {CHANGE}"),
        format!("git switch -q --detach; {CHANGE}"),
        format!("{CHANGE}; git switch -q main"),
        format!("{CHANGE}; touch .git/index.lock"),
    ] {
        let rig = Rig::on(forge);
        let main = rig.repo.branches()["main"].clone();
        rig.code(&script).ok();
        assert_eq!(rig.repo.git(&["show", &format!("{BRANCH}:lib.txt")]), "fixed", "{script}");
        assert_eq!(rig.repo.branches()["main"], main);
    }
}

on_each_forge!(leftovers_follow_the_commits_and_do_not_name_the_pull_request);
fn leftovers_follow_the_commits_and_do_not_name_the_pull_request(forge: Forge) {
    let rig = Rig::on(forge);
    rig.code(&format!(
        "put .gitignore target 'Ignore'; {CHANGE}; echo x >new.txt; echo x >target; rm README.md"
    ))
    .ok();
    assert_eq!(rig.touched(BRANCH), [".gitignore", "README.md", "lib.txt"]);
    assert_eq!(rig.only_pull().title, "Ignore");
}

on_each_forge!(the_target_branch_must_be_listed_or_is_corrected);
fn the_target_branch_must_be_listed_or_is_corrected(forge: Forge) {
    let mut rig = Rig::on(forge);
    rig.repo.commit("release-1", "Release", &[("version", "1")]);
    rig.repo.commit("main", "Move on", &[("next", "2")]);
    let aim = |rig: &Rig, script: &str, branch| {
        rig.code_with(script, &json!({"target_branch": branch}), &[])
    };
    let on_release = format!("git reset -q --hard origin/release-1; {CHANGE}");
    aim(&rig, &on_release, "release-1").exits(1).says("branch-validation");

    rig.world.set("CODE_ALLOWED_TARGET_BRANCHES", "main, release-1");
    aim(&rig, CHANGE, "release").exits(1).says("branch-validation");
    assert!(rig.agent_branches().is_empty());
    aim(&rig, &on_release, "release-1").ok();
    assert_eq!(rig.only_pull().pull.unwrap().base, "release-1");

    let rig = Rig::on(forge);
    aim(&rig, CHANGE, "develop").ok().says("not develop");
    assert_eq!(rig.only_pull().pull.unwrap().base, "main");
}

on_each_forge!(an_abandoned_branch_is_replaced_only_if_all_of_it_is_the_bots);
fn an_abandoned_branch_is_replaced_only_if_all_of_it_is_the_bots(forge: Forge) {
    let rig = Rig::on(forge);
    rig.bot_commit("harness-code", BRANCH, "old.txt");
    rig.code(CHANGE).ok();
    assert_eq!(rig.subjects(BRANCH), ["fix: stop the crash"]);

    let rig = Rig::on(forge);
    rig.bot_commit("harness-code", BRANCH, "old.txt");
    let theirs = rig.repo.commit(BRANCH, "A person's", &[("theirs.txt", "x")]);
    rig.code(CHANGE).ok();
    rig.apply(&rig.last_run()).ok();
    assert_eq!(rig.repo.branches()[BRANCH], theirs);
    assert_eq!(rig.only_pull().pull.unwrap().head, format!("{BRANCH}-2"));
}

on_each_forge!(earlier_work_can_be_finished_though_the_base_has_moved);
fn earlier_work_can_be_finished_though_the_base_has_moved(forge: Forge) {
    let rig = Rig::on(forge);
    rig.bot_commit("harness-code", BRANCH, "old.txt");
    rig.repo.commit("main", "Move on", &[("next", "2")]);
    rig.code(&format!("git reset -q --hard origin/{BRANCH}; {CHANGE}")).ok();
    assert_eq!(rig.subjects(BRANCH), ["Earlier work", "fix: stop the crash"]);
}

on_each_forge!(a_second_run_adds_to_the_open_pull_request_and_keeps_a_persons_commit);
fn a_second_run_adds_to_the_open_pull_request_and_keeps_a_persons_commit(forge: Forge) {
    let rig = Rig::on(forge);
    rig.code(CHANGE).ok();
    rig.repo.commit(BRANCH, "Theirs\n\nSigned-off-by: A <a@example.com>", &[("theirs.txt", "x")]);
    rig.blocked("git reset -q --hard origin/main; put more.txt x More", "branch-collision");
    rig.code("test -f theirs.txt; put more.txt x More").ok();
    assert_eq!(rig.subjects(BRANCH), ["fix: stop the crash", "Theirs", "More"]);
    rig.only_pull();
}

on_each_forge!(a_pull_request_about_something_else_keeps_its_branch);
fn a_pull_request_about_something_else_keeps_its_branch(forge: Forge) {
    let rig = Rig::on(forge);
    rig.bot_commit("harness-code", BRANCH, "old.txt");
    rig.repo.open_pull("alice", BRANCH, "Other", "Closes #420");
    rig.blocked(CHANGE, "branch-collision");
}

on_each_forge!(a_push_made_while_the_agent_worked_is_never_overwritten);
fn a_push_made_while_the_agent_worked_is_never_overwritten(forge: Forge) {
    let rig = Rig::on(forge);
    rig.code(CHANGE).ok();
    let run = rig.plan("put more.txt x More");
    let theirs = rig.repo.commit(BRANCH, "Theirs", &[("theirs.txt", "x")]);
    rig.apply(&run).exits(1);
    assert_eq!(rig.repo.branches()[BRANCH], theirs);
    assert_has(&last_comment(&rig.issue), &["`push-rejected`"]);
}
