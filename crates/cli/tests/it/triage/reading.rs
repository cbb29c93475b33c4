//! What the agent is given, and what it can ask for.

use harness_testkit::github::MAINTAINER;
use harness_testkit::models::{Api, FakeModel, Turn};
use harness_testkit::traffic::Fault;

use super::*;

#[test]
fn the_built_in_agent_triages_with_any_token_on_either_wire() {
    for (auth, api) in
        [(Auth::Job, Api::Anthropic), (Auth::Personal, Api::OpenAi), (Auth::App, Api::Anthropic)]
    {
        let mut scene = Scene::signed_in(Forge::GitHub, auth);
        scene.repo.commit(
            "main",
            "Add code",
            &[("export.rs", "rows[0]"), ("AGENTS.md", "Prefer small fixes.")],
        );
        let turns = [
            Turn::bash("cat export.rs"),
            Turn::result(verdict("merge")),
            Turn::result(sufficient("bug")),
        ];
        let model = FakeModel::new(api, turns);
        model.connect(&mut scene.world);
        let output = scene.run(&[]).ok().says("bash cat export.rs");
        assert_eq!(scene.issue.labels(), ["bug", "ready-to-code"]);
        assert_eq!(scene.issue.comments()[0].author, auth.login());
        assert_eq!(
            (&output.json()["usage"]["turns"], &output.json()["usage"]["input_tokens"]),
            (&json!(3), &json!(300))
        );
        let [first, second, third] =
            model.bodies().iter().map(Value::to_string).collect::<Vec<_>>().try_into().unwrap();
        assert!(first.contains("Exporting [] panics.") && first.contains("Prefer small fixes."));
        assert!(first.len() <= 16_000, "the first request has {} bytes", first.len());
        assert!(second.contains("rows[0]") && third.contains("must be one of"));
        assert!(model.complaints().is_empty(), "{:?}", model.complaints());
    }
}

on_each_forge!(the_context_holds_every_page_of_the_thread_and_the_candidates);
fn the_context_holds_every_page_of_the_thread_and_the_candidates(forge: Forge) {
    let scene = Scene::on(forge);
    for number in 1..=250 {
        scene.issue.comment(REPORTER, &format!("Remark {number}."));
    }
    scene.repo.open_issue(MAINTAINER, "Export is slow", "");
    scene.repo.commit("topic", "Work", &[("a", "a")]);
    scene.repo.open_pull(MAINTAINER, "topic", "Guard the exporter", "Fixes #1");
    scene
        .inside(
            "grep -c Remark \"$HARNESS_CONTEXT_DIR/comments.md\"; cat \"$HARNESS_TASK_FILE\"",
            &["--prompt", "RuntimeConfig the docs."],
        )
        .ok();
    let printed = scene.printed();
    assert!(printed.starts_with("250\n"), "{printed}");
    for part in
        ["#2 [open] Export is slow", "/3 [would close it]", "area/api", "RuntimeConfig the docs."]
    {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
}

on_each_forge!(a_failed_search_does_not_stop_triage);
fn a_failed_search_does_not_stop_triage(forge: Forge) {
    let scene = Scene::on(forge);
    scene.github.traffic().inject(|call| {
        (call.is_for(&["/search/issues"]) || call.request.query.contains_key("search"))
            .then(|| Fault::status(422))
    });
    scene.inside("cat \"$HARNESS_CONTEXT_DIR/similar-issues.md\"", &[]).ok();
    assert!(scene.printed().contains("Unknown"));
}

on_each_forge!(the_read_command_reaches_the_project_and_its_allowlist_only);
fn the_read_command_reaches_the_project_and_its_allowlist_only(forge: Forge) {
    let scene = Scene::signed_in(forge, Auth::Personal);
    scene.configure(
        "config.yaml",
        "create_issues: {allow_targets: {repos: [acme/listed, acme/private]}}",
    );
    scene
        .repo
        .open_issue(MAINTAINER, "Importer hangs", "On large files.")
        .comment(REPORTER, "Same here.");
    for name in ["listed", "unlisted", "private"] {
        let repo = scene.github.add_repo(&format!("acme/{name}"));
        repo.open_issue(MAINTAINER, "Importer", &format!("Text of {name}."));
        repo.with(|repo| {
            repo.visibility = if name == "private" { name } else { "public" }.to_owned()
        });
    }
    let unlisted = format!("{}/acme/unlisted/issues/1", scene.github.url());
    let shell = format!(
        "harness read search importer; harness read issue 2; harness read issue {unlisted}; \
         harness read search 'repo:acme/unlisted'; \
         for name in listed unlisted private; do harness read issue 1 --project acme/$name; done"
    );
    scene.inside(&shell, &[]).ok();
    let printed = scene.printed();
    for part in [
        "#2 [open] Importer hangs",
        "Same here.",
        "Text of listed.",
        "allow_targets",
        "more private",
    ] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
    assert!(
        !printed.contains("Text of unlisted") && !printed.contains("Text of private"),
        "{printed}"
    );
}
