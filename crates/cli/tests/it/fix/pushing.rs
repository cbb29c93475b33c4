use harness_testkit::github::MAINTAINER;
use harness_testkit::traffic::Fault;
use harness_testkit::{Forge, on_each_forge};
use serde_json::json;

use super::{FIX, Reviewed, answer};
use crate::code::rig::{assert_has, last_comment, token};

on_each_forge!(a_fix_is_pushed_and_each_finding_answered_once);
fn a_fix_is_pushed_and_each_finding_answered_once(forge: Forge) {
    let case = Reviewed::on(forge);
    let thread =
        case.rig.repo.thread_name(case.pull.thread(MAINTAINER, "feature.txt", 1, "Rename this"));
    let mut result = answer();
    result["tests_passed"] = false.into();
    result["strategy_change"] = "Started over.".into();
    result["decision_points"] = json!([{"description": "Guard early", "rationale": "Cheaper", "alternatives": ["Guard late"]}]);
    let disagreement = json!({"type": "disagree", "finding": "The name", "reason": "It is public.", "thread": thread});
    result["actions"].as_array_mut().unwrap().push(disagreement);
    case.rig.github.traffic().on_write(1, Fault::LoseReply);
    case.fix_with("put lib.txt better 'Handle it. Fixes #42'", &result, &[]).ok();

    assert_eq!(
        case.rig.repo.git(&["log", "--format=%an", "main..feature"]),
        format!("{}\nTester", case.pull.comments()[0].author)
    );
    let parts = [
        "iteration 1 (human",
        "1. **Empty input**",
        "1. **The name**",
        "do not pass",
        "Started over",
        "Guard late",
        "/fs-fix-stop",
    ];
    assert_has(&last_comment(&case.pull), &parts);
    assert_has(&case.pull.pull().threads[0].comments[1].body, &["It is public."]);

    case.rig.repo.commit("feature", "Later", &[("later.txt", "x")]);
    case.rig.github.traffic().reset();
    case.rig.apply(&case.rig.last_run()).ok();
    assert_eq!(case.rig.github.traffic().writes(), [""; 0]);
}

on_each_forge!(disagreeing_with_everything_pushes_nothing_and_succeeds);
fn disagreeing_with_everything_pushes_nothing_and_succeeds(forge: Forge) {
    let case = Reviewed::on(forge);
    let mut result = answer();
    let long = json!({"type": "disagree", "finding": "x", "reason": "é".repeat(1024)});
    result["actions"] = vec![long; 40].into();
    case.fix_with("true", &result, &[]).ok();
    assert_eq!(case.rig.subjects("feature").len(), 1);
    let comment = last_comment(&case.pull);
    assert!(comment.len() < 62_500);
    assert_has(&comment, &["Disagreed", "Nothing was pushed", "/fs-fix-stop"]);
}

on_each_forge!(work_on_another_branch_is_not_pushed_but_detached_work_is);
fn work_on_another_branch_is_not_pushed_but_detached_work_is(forge: Forge) {
    let case = Reviewed::on(forge);
    for elsewhere in ["-c other", "-c other origin/main", "main"] {
        case.blocked(|| case.fix(&format!("git switch -q {elsewhere}; {FIX}")), "branch-mismatch");
    }
    case.fix("git switch -q --detach; echo better >lib.txt").ok();
    assert_eq!(case.rig.subjects("feature").len(), 2);
}

on_each_forge!(nothing_is_pushed_when_the_head_cannot_be_looked_up);
fn nothing_is_pushed_when_the_head_cannot_be_looked_up(forge: Forge) {
    let case = Reviewed::on(forge);
    case.fix_with(FIX, &answer(), &["--dry-run"]).ok();
    case.rig.github.traffic().inject(|call| {
        call.is_for(&["/pulls/43", "/merge_requests/43"]).then(|| Fault::status(404))
    });
    let (apply, branches) = (|| case.rig.apply(&case.rig.last_run()), case.rig.repo.branches());
    if case.rig.repo.is_gitlab() {
        // There the same route is read before any comment, so none can be left.
        apply().exits(1);
        assert_eq!(case.rig.repo.branches(), branches);
    } else {
        case.blocked(apply, "branch-mismatch");
    }
}

on_each_forge!(a_concurrent_push_is_never_overwritten);
fn a_concurrent_push_is_never_overwritten(forge: Forge) {
    let case = Reviewed::on(forge);
    case.fix_with(FIX, &answer(), &["--dry-run"]).ok();
    case.rig.repo.commit("feature", "Theirs", &[("theirs.txt", "x")]);
    case.blocked(|| case.rig.apply(&case.rig.last_run()), "push-rejected");
}

on_each_forge!(a_rebase_answers_only_for_the_agents_own_commits);
fn a_rebase_answers_only_for_the_agents_own_commits(forge: Forge) {
    let case = Reviewed::on(forge);
    let repo = &case.rig.repo;
    repo.commit(
        "feature",
        "Add CI, and fix #7",
        &[(".github/workflows/ci.yml", "x"), ("fixture.txt", &token())],
    );
    repo.commit("main", "Upstream", &[("upstream.txt", "x"), (".github/workflows/up.yml", "x")]);
    case.blocked(
        || case.fix(&format!("git reset -q --hard origin/main; {FIX}")),
        "branch-collision",
    );
    case.blocked(
        || case.fix("git rebase -q origin/main; put a x 'A\n\nSigned-off-by: Me'"),
        "signed-off-by",
    );
    let smuggled = "git rebase -q origin/main; echo y >.github/workflows/ci.yml; git commit -qa --amend --no-edit";
    case.blocked(|| case.fix(smuggled), "protected-path");

    case.fix(&format!("git rebase -q origin/main; {FIX}")).ok();
    case.rig.apply(&case.rig.last_run()).ok();
    assert_eq!(
        case.rig.subjects("feature"),
        ["Add a feature", "Add CI, and fix #7", "Handle the empty case"]
    );
    assert_eq!(repo.git(&["merge-base", "main", "feature"]), repo.branches()["main"]);
}

on_each_forge!(merging_the_base_brings_in_its_workflows_freely);
fn merging_the_base_brings_in_its_workflows_freely(forge: Forge) {
    let case = Reviewed::on(forge);
    case.rig.repo.commit("main", "Upstream", &[(".github/workflows/up.yml", "x")]);
    case.fix("git merge -q --no-edit origin/main").ok();
    assert_eq!(case.rig.subjects("feature").len(), 2);
}

on_each_forge!(a_secret_in_the_result_stops_the_push);
fn a_secret_in_the_result_stops_the_push(forge: Forge) {
    let case = Reviewed::on(forge);
    let mut result = answer();
    result["actions"][0]["description"] = format!("Used\n{}", token()).into();
    case.blocked(|| case.fix_with(FIX, &result, &[]), "secret-scan");
}

on_each_forge!(a_summary_that_cannot_be_posted_only_warns);
fn a_summary_that_cannot_be_posted_only_warns(forge: Forge) {
    let case = Reviewed::on(forge);
    let posting = |call: &harness_testkit::traffic::Call| {
        call.write.is_some() && call.is_for(&["/comments", "/notes"])
    };
    case.rig.github.traffic().inject(move |call| posting(call).then(|| Fault::status(403)));
    case.fix(FIX).ok();
    assert_eq!((case.rig.subjects("feature").len(), case.pull.comments().len()), (2, 0));
}
