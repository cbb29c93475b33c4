//! The retro agent.

mod records;

use harness_testkit::github::{MAINTAINER, REPO};
use harness_testkit::traffic::Fault;
use harness_testkit::{Forge, on_each_forge};
use serde_json::{Value, json};

use crate::stage::{AUTHOR, SHOW_CONTEXT, Stage, assert_holds, only_comment};

pub(crate) fn retro(proposals: &[(&str, &str)]) -> Value {
    let proposal = |(repo, title): &(&str, &str)| {
        json!({
            "target_repo": repo, "title": title, "what_happened": "First line.\nSecond line.",
            "what_could_go_better": "Better.", "proposed_change": "Change.", "validation_criteria": "Proof.",
        })
    };
    json!({"summary": "It went well.", "proposals": proposals.iter().map(proposal).collect::<Vec<_>>()})
}

on_each_forge!(the_agent_gets_the_whole_story_and_may_propose_nothing);
fn the_agent_gets_the_whole_story_and_may_propose_nothing(forge: Forge) {
    let stage = Stage::on(forge);
    stage.issue().comment(MAINTAINER, "Seen it too.");
    let pull = stage.pull(AUTHOR, &[("a", "a")]);
    stage.repo.request_changes(&pull, MAINTAINER, "Add a test.");
    let job = stage.repo.add_check(&pull.pull().head_sha, "tests", Some("failure"), "it broke");
    pull.merge(MAINTAINER);
    let shown = stage.inside(
        "retro",
        &pull.url(),
        &format!("{SHOW_CONTEXT}; harness read log {job}"),
        &retro(&[]),
    );
    assert_holds(
        &shown,
        &["Seen it too.", "Add a test.", "Merged", &format!("job {job}"), "it broke"],
        &[],
    );
    let ours = pull.comments().into_iter().filter(|comment| comment.author != MAINTAINER);
    let [summary] = Vec::from_iter(ours).try_into().unwrap();
    assert!(summary.body.ends_with("It went well."));
    assert_holds(
        &stage.inside("retro", &pull.url(), SHOW_CONTEXT, &retro(&[])),
        &["earlier-run-of=\"retro\" run="],
        &[],
    );
}

on_each_forge!(only_allowed_targets_get_an_issue);
fn only_allowed_targets_get_an_issue(forge: Forge) {
    let stage = Stage::on(forge);
    let (issue, other) = (stage.issue(), stage.github.add_repo("acme/tools"));
    let result = retro(&[(REPO, "Cache more"), ("acme/tools", "Lint more")]);
    stage.run("retro", &issue.url(), &result, &[]).ok();
    let filed = stage.newest_issue();
    assert_holds(&filed.body, &["## What happened", "## Validation criteria", &issue.url()], &[]);
    assert!(filed.labels == ["ready-for-triage"] && other.issues().is_empty());
    let shown = ["Cache more", &stage.repo.item(2).url(), "Skipped proposals", "Lint more"];
    assert_holds(&only_comment(&issue), &shown, &["Evidence"]);

    stage
        .world
        .write("trusted/config.yaml", "create_issues:\n  allow_targets:\n    orgs: [acme]\n");
    stage.run("retro", &issue.url(), &result, &["--config", "trusted"]).ok();
    assert_eq!((stage.repo.issues().len(), other.issues().len()), (2, 1));
}

on_each_forge!(evidence_becomes_a_note);
fn evidence_becomes_a_note(forge: Forge) {
    let stage = Stage::on(forge);
    let issue = stage.issue();
    let run = |titles: [&str; 3]| {
        stage.run("retro", &issue.url(), &retro(&titles.map(|title| (REPO, title))), &[]).ok()
    };
    run(["EVIDENCE FOR #12: x", "Evidence of !7", "Additional evidence on caching"]);
    assert_holds(
        &only_comment(&issue),
        &["Evidence notes", "#12: x", "First line."],
        &["Second line.", "Filed"],
    );
    run(["Evidence for better caching", "More evidence for #12", "evidence: flaky"]);
    assert_eq!(stage.repo.issues().len(), 3);
}

on_each_forge!(one_bad_proposal_files_none);
fn one_bad_proposal_files_none(forge: Forge) {
    let stage = Stage::on(forge);
    let issue = stage.issue();
    for bad in [
        (REPO, ""),
        ("widgets", "C"),
        (if stage.repo.is_gitlab() { "a/-/c" } else { "a/b/c" }, "C"),
        ("a/..", "C"),
        ("https://github.com/a/b", "C"),
    ] {
        stage.run("retro", &issue.url(), &retro(&[(REPO, "A"), (REPO, "B"), bad]), &[]).exits(1);
    }
    assert_eq!(stage.repo.issues().len(), 1);
}

on_each_forge!(only_a_lack_of_permission_for_the_summary_is_forgiven);
fn only_a_lack_of_permission_for_the_summary_is_forgiven(forge: Forge) {
    let stage = Stage::on(forge);
    let issue = stage.issue();
    let comments = if stage.repo.is_gitlab() { "/notes" } else { "/comments" };
    for (path, status, exit) in
        [(comments, 401, 0), (comments, 403, 0), (comments, 422, 1), ("/issues", 403, 1)]
    {
        stage.github.traffic().inject(move |call| {
            (call.write.is_some() && call.request.path.ends_with(path))
                .then(|| Fault::status(status))
        });
        stage
            .run("retro", &issue.url(), &retro(&[(REPO, &format!("{path} {status}"))]), &[])
            .exits(exit);
    }
}
