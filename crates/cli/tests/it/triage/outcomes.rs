//! The outcomes as GitHub and GitLab show them. `trackers` has the cases that hold on Jira too.

use harness_testkit::github::{MAINTAINER, REPO};

use super::*;

on_each_forge!(a_clear_bug_is_labelled_then_explained_then_promoted);
fn a_clear_bug_is_labelled_then_explained_then_promoted(forge: Forge) {
    let scene = Scene::on(forge);
    let report = scene.triage(&labelling(sufficient("bug"), &[("add", "AREA/api")])).ok().json();
    let added: Vec<_> = scene.issue.get().events.into_iter().map(|event| event.detail).collect();
    assert_eq!(added, ["bug", "area/api", "ready-to-code"]);
    let kinds: Vec<_> = report["effects"].as_array().unwrap().iter().map(|e| &e["kind"]).collect();
    assert_eq!(kinds, ["add_labels", "comment", "add_labels"]);
    assert_eq!(report["status"], "done");
    let comment = scene.only_comment();
    assert!(comment.starts_with("<!-- harness:triage-agent -->\n"), "{comment}");
    for part in
        ["Verdict: sufficient.", "rows[0] is read", "**Labels:** It is in the API.", "`/fs-code`"]
    {
        assert!(comment.contains(part), "{part} is not in {comment}");
    }
    assert!(!comment.contains("Private reasoning"));
    let created = scene.repo.with(|repo| repo.labels.last().unwrap().color.to_uppercase());
    assert_eq!(created, "0E8A16");
}

on_each_forge!(a_new_verdict_replaces_the_labels_of_the_old);
fn a_new_verdict_replaces_the_labels_of_the_old(forge: Forge) {
    let pull = json!({"pull_requests": [{"url": "https://github.com/acme/widgets/pull/7"}]});
    let blocker = json!({"prerequisites": {"existing": [{"url": "https://github.com/a/b/issues/3"}], "create": []}});
    for (result, label, text, open) in [
        (insufficient(), "needs-info", "Verdict: insufficient.", true),
        (verdict("question"), "question", "Verdict: question.", true),
        (verdict("not-planned"), "not-planned", "Verdict: not-planned.", false),
        (
            merged(verdict("in-progress"), pull),
            "pr-open",
            "**Addressed by**\n\n- https://github.com/acme/widgets/pull/7",
            true,
        ),
        (
            merged(verdict("prerequisites"), blocker),
            "blocked",
            "**Blocked by**\n\n- https://github.com/a/b/issues/3",
            true,
        ),
    ] {
        let scene = Scene::on(forge);
        for old in ["area/api", "triaged", "ready-to-code", "blocked", "pr-open", "needs-info"] {
            scene.issue.label(MAINTAINER, old);
        }
        scene.triage(&result).ok();
        assert_eq!(scene.issue.labels(), ["area/api", label]);
        assert!(scene.only_comment().contains(text), "{}", scene.only_comment());
        let reason = (!open && !scene.repo.is_gitlab()).then(|| "not_planned".to_owned());
        assert_eq!((scene.issue.get().open, scene.issue.get().state_reason), (open, reason));
    }
}

#[test]
fn a_duplicate_is_closed_against_an_issue_that_exists() {
    let scene = Scene::on(Forge::GitHub);
    let original = scene.repo.open_issue(MAINTAINER, "Export panics", "");
    let duplicate_of =
        |of: Value| scene.triage(&merged(verdict("duplicate"), json!({"duplicate_of": of})));
    duplicate_of(scene.issue.number.into()).exits(1).says("the issue itself");
    duplicate_of(99.into()).exits(1).says("does not exist");
    duplicate_of("PROJ-2".into()).exits(1).says("an issue on GitHub");
    assert!(scene.issue.get().open && scene.issue.labels().is_empty());

    duplicate_of(original.number.into()).ok();
    let closed = scene.issue.get();
    assert_eq!((closed.open, closed.state_reason.as_deref()), (false, Some("duplicate")));
    assert_eq!(closed.labels, ["duplicate"]);
    assert!(scene.comments().last().unwrap().contains("Duplicate of #2"));
}

on_each_forge!(a_split_files_what_it_may_and_drafts_the_rest);
fn a_split_files_what_it_may_and_drafts_the_rest(forge: Forge) {
    let scene = Scene::on(forge);
    let other = scene.github.add_repo("acme/other");
    scene.triage(&split([REPO, "acme/other"])).ok();
    assert!(other.issues().is_empty());
    assert_eq!(scene.repo.item(2).get().title, "Part 1");
    let comment = scene.only_comment();
    assert!(
        comment.contains(&format!("**Split into**\n\n- {}", scene.repo.item(2).url())),
        "{comment}"
    );
    assert!(comment.contains("Draft to file by hand") && comment.contains("Body 2."), "{comment}");
    let reason = (!scene.repo.is_gitlab()).then(|| "completed".to_owned());
    assert_eq!((scene.issue.get().open, scene.issue.get().state_reason), (false, reason));
}

on_each_forge!(a_split_reaches_the_repositories_that_are_allowed);
fn a_split_reaches_the_repositories_that_are_allowed(forge: Forge) {
    let scene = Scene::signed_in(forge, Auth::Personal);
    let other = scene.github.add_repo("acme/other");
    scene.configure("config.yaml", "create_issues: {allow_targets: {orgs: [acme]}}");
    scene.triage(&split([REPO, "acme/other"])).ok();
    assert_eq!(other.issues().len(), 1);
}

on_each_forge!(only_our_own_sticky_comment_is_updated);
fn only_our_own_sticky_comment_is_updated(forge: Forge) {
    let scene = Scene::on(forge);
    let forged = "<!-- harness:triage-agent -->\nMine.";
    scene.issue.comment(REPORTER, forged);
    scene.triage(&sufficient("bug")).ok();
    scene.triage(&merged(sufficient("bug"), json!({"comment": "Second look."}))).ok();
    let [theirs, ours] = scene.comments().try_into().unwrap();
    assert_eq!(theirs, forged);
    let order = ["Second look.", "Previous run", "Verdict: sufficient."]
        .map(|part| ours.find(part).unwrap());
    assert!(order.is_sorted(), "{ours}");
}
