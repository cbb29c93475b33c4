//! The eight outcomes and their edge cases.

use harness_testkit::github::{MAINTAINER, REPO};
use harness_testkit::traffic::Fault;

use super::*;

#[test]
fn a_clear_bug_is_labelled_then_explained_then_promoted() {
    let scene = Scene::new();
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

#[test]
fn only_some_clear_issues_go_on_to_the_code_agent() {
    let mut workflows = sufficient("bug");
    workflows["triage_summary"]["requires_workflow_changes"] = true.into();
    let categories = "TRIAGE_AUTO_CODE_CATEGORIES";
    for (result, variable, labels) in [
        (workflows, None, &["bug", "triaged"][..]),
        (sufficient("bug"), Some(("TRIAGE_AUTO_CODE", "OFF")), &["bug", "triaged"]),
        (sufficient("bug"), Some((categories, "")), &["bug", "triaged"]),
        (sufficient("documentation"), Some((categories, "bug")), &["documentation", "triaged"]),
        (sufficient("performance"), Some((categories, " Bug , PERFORMANCE")), &["ready-to-code"]),
        (sufficient("security"), Some((categories, "security,feature")), &["triaged"]),
        (sufficient("feature"), Some((categories, "security,feature")), &["feature", "triaged"]),
    ] {
        let mut scene = Scene::new();
        if let Some((name, value)) = variable {
            scene.world.set(name, value);
        }
        scene.triage(&result).ok();
        assert_eq!(scene.issue.labels(), labels, "{variable:?}");
    }
}

#[test]
fn a_security_analysis_is_not_published() {
    let scene = Scene::new();
    scene.triage(&sufficient("security")).ok();
    assert!(!scene.only_comment().contains("rows[0]"));
}

#[test]
fn a_new_verdict_replaces_the_labels_of_the_old() {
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
        let scene = Scene::new();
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
    let scene = Scene::new();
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

#[test]
fn prerequisites_beside_an_open_pull_request_are_ignored() {
    let scene = Scene::new();
    let fields = json!({
        "pull_requests": [{"url": "https://github.com/acme/widgets/pull/7"}],
        "prerequisites": {"existing": [], "create": [{"repo": REPO, "title": "First", "body": "Do this."}]},
    });
    scene.triage(&merged(verdict("in-progress"), fields)).ok().says("ignored `prerequisites`");
    assert_eq!(scene.repo.issues().len(), 1);
    assert!(scene.only_comment().starts_with("<!-- harness:triage-in-progress -->"));
}

#[test]
fn a_split_files_what_it_may_and_drafts_the_rest() {
    let scene = Scene::new();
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

#[test]
fn a_split_reaches_the_repositories_that_are_allowed() {
    let scene = Scene::signed_in(Auth::Personal);
    let other = scene.github.add_repo("acme/other");
    scene.configure("config.yaml", "create_issues: {allow_targets: {orgs: [acme]}}");
    scene.triage(&split([REPO, "acme/other"])).ok();
    assert_eq!(other.issues().len(), 1);
}

fn refuse_new_issues(scene: &Scene) {
    scene.github.traffic().inject(|call| {
        (call.request.method == "POST" && call.request.path.ends_with("/issues"))
            .then(|| Fault::status(403))
    });
}

#[test]
fn a_split_that_files_nothing_leaves_the_issue_open() {
    let scene = Scene::new();
    scene.issue.label(MAINTAINER, "blocked");
    refuse_new_issues(&scene);
    scene.triage(&split([REPO, REPO])).exits(1).says("no part of the split could be filed");
    assert!(scene.issue.get().open);
    assert_eq!(scene.issue.labels(), ["blocked"]);
}

#[test]
fn a_prerequisite_that_cannot_be_filed_is_drafted_and_still_blocks() {
    let scene = Scene::new();
    refuse_new_issues(&scene);
    let needed =
        json!({"existing": [], "create": [{"repo": REPO, "title": "First", "body": "Do this."}]});
    scene
        .triage(&merged(verdict("prerequisites"), json!({"prerequisites": needed})))
        .ok()
        .says("warning");
    assert_eq!(scene.issue.labels(), ["blocked"]);
    assert!(scene.only_comment().contains("Do this."));
}

#[test]
fn refused_labels_leave_no_note() {
    let scene = Scene::new();
    scene.issue.label(MAINTAINER, "ready-for-merge");
    let asked = [
        ("add", "Ready-For-Review"),
        ("remove", "ready-for-merge"),
        ("add", "harness-fix"),
        ("add", "unknown"),
        ("add", "a,b\n::error::x"),
        ("add", "enhancement"),
    ];
    scene.triage(&labelling(sufficient("security"), &asked)).ok().never_says("\n::error::");
    assert_eq!(scene.issue.labels(), ["ready-for-merge", "triaged"]);
    assert!(!scene.only_comment().contains("Labels"));
}

#[test]
fn only_our_own_sticky_comment_is_updated() {
    let scene = Scene::new();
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

#[test]
fn the_same_verdict_again_writes_nothing() {
    for result in [sufficient("bug"), insufficient(), split([REPO, REPO])] {
        let scene = Scene::new();
        scene.triage(&result).ok();
        scene.github.traffic().reset();
        assert_eq!(scene.triage(&result).ok().json()["status"], "no-change");
        assert_eq!(scene.github.traffic().writes(), [""; 0]);
    }
}

#[test]
fn the_longest_comment_fits_however_often_it_is_updated() {
    let scene = Scene::new();
    for letter in ["é", "𝄞", "ü", "ñ"] {
        scene.triage(&merged(sufficient("bug"), json!({"comment": letter.repeat(16_384)}))).ok();
        assert!(scene.only_comment().len() <= 65_000 && scene.only_comment().contains(letter));
    }
}
