//! `harness poll jira`.

use harness_testkit::traffic::Fault;

use super::*;

fn poll_with(desk: &Desk, agent: &str, flags: &[&str]) -> Output {
    desk.harness(&[&["poll", "jira", "--project", "PROJ", "--command", agent], flags].concat())
}

/// The agents that ran, where triage gives `result` and code makes a commit.
#[track_caller]
fn poll(desk: &Desk, result: &Value) -> Vec<String> {
    let agent = format!(
        "if grep -q ^Triage \"$HARNESS_TASK_FILE\"; then {}; else {}; fi",
        submit(result),
        fixing()
    );
    let runs = poll_with(desk, &agent, &[]).ok().json()["runs"].take();
    runs.as_array().unwrap().iter().map(|run| run["agent"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_command_runs_once_and_only_for_someone_with_the_role() {
    for desk in Desk::each() {
        let question = verdict("question");
        desk.jira.grant("tess", "Triagers");
        desk.jira.grant("vera", "Viewers");
        desk.jira.comment(ISSUE, "stranger", "/fs-triage");
        desk.jira.comment(ISSUE, "vera", "/fs-triage");
        desk.jira.comment(ISSUE, "tess", "/fs-code");
        let typed = desk.jira.state().typed("/fs-triage");
        let quote = json!({"type": "blockquote", "content": typed["content"]});
        let quoted = match desk.jira.state().deployment {
            Deployment::Cloud => json!({"type": "doc", "content": [quote]}),
            Deployment::DataCenter => json!("{quote}/fs-triage{quote}"),
        };
        desk.jira.state().comment(ISSUE, "tess", quoted, Default::default());
        // Whoever edits a comment last is its author.
        desk.jira.comment(ISSUE, "tess", "/fs-triage");
        desk.jira.state().issue(ISSUE).comments[4].editor = "vera".into();
        assert_eq!(poll(&desk, &question), NOTHING);

        desk.jira.comment(ISSUE, "tess", "/FS-Triage look at the exporter");
        let planned = poll_with(&desk, "false", &["--dry-run"]).ok().json();
        assert_eq!(planned["matches"][0]["instruction"], "look at the exporter");
        assert_eq!(poll(&desk, &question), ["triage"]);
        assert_eq!(poll(&desk, &question), NOTHING);
        assert_holds(&desk.only_comment(), &["Verdict: question."], &[]);
    }
}

#[test]
fn a_developers_issue_goes_through_triage_to_a_pull_request() {
    for mut desk in Desk::each() {
        let github = desk.with_code();
        desk.jira.grant("reporter", "Developers");
        let polls = [(); 3].map(|()| poll(&desk, &sufficient("bug")));
        assert_eq!(polls.concat(), ["triage", "code"]);
        assert_eq!(github.repo().pulls().len(), 1);
    }
}

#[test]
fn authority_does_not_grow_through_the_tokens_own_role() {
    let desk = Desk::new(Deployment::Cloud);
    desk.jira.grant("reporter", "Triagers");
    assert_eq!(poll(&desk, &sufficient("bug")), ["triage"]);
    assert_eq!(desk.labels(), ["bug", "triaged"]);
    desk.label(ISSUE, "reporter", "ready-to-code");
    desk.label(ISSUE, "reporter", "ready-for-triage");
    assert_eq!(poll(&desk, &split(["PROJ", "PROJ"])), ["triage"]);
    assert_eq!(poll(&desk, &sufficient("bug")), NOTHING, "the parts are no administrator's issues");
}

#[test]
fn the_reporters_answer_starts_triage_again() {
    let desk = Desk::new(Deployment::DataCenter);
    desk.triage(&insufficient()).ok();
    desk.jira.comment(ISSUE, "stranger", "Me too.");
    assert_eq!(poll(&desk, &sufficient("bug")), NOTHING);
    desk.jira.comment(ISSUE, "reporter", "It is version 2.");
    assert_eq!(poll(&desk, &sufficient("bug")), ["triage"]);
    assert_eq!(desk.labels(), ["bug", "triaged"]);
}

#[test]
fn a_failed_role_lookup_denies_and_leaves_the_event_for_later() {
    let desk = Desk::new(Deployment::Cloud);
    desk.jira.grant("reporter", "Developers");
    desk.jira
        .traffic()
        .inject(|call| call.request.path.ends_with("/role").then(|| Fault::status(403)));
    poll_with(&desk, "false", &[]).exits(1).says("left for a later poll");
    assert!(desk.jira.bot_comments(ISSUE).is_empty());
    desk.jira.traffic().reset();
    assert_eq!(poll(&desk, &verdict("question")), ["triage"]);
}

#[test]
fn overlapping_polls_leave_one_answer() {
    let desk = Desk::new(Deployment::Cloud);
    desk.jira.grant("reporter", "Developers");
    desk.jira.traffic().set_latency(std::time::Duration::from_millis(5));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| poll(&desk, &verdict("question")));
        }
    });
    desk.only_comment();
    assert_eq!(poll(&desk, &verdict("question")), NOTHING);
}

#[test]
fn the_ci_repository_configures_a_poll_and_keeps_its_runs_only_if_private() {
    for visibility in ["private", "public"] {
        let mut desk = Desk::new(Deployment::Cloud);
        let github = desk.with_code();
        github.repo().with(|repo| repo.visibility = visibility.into());
        let settings = "settings: {auto_code: off}\n";
        github.repo().commit("main", "Configure", &[(".harness/harness/triage.yaml", settings)]);
        desk.world.set("GITHUB_ACTIONS", "true").set("GITHUB_REPOSITORY", REPO);
        desk.jira.grant("reporter", "Developers");
        let agent = submit(&sufficient("bug"));
        if visibility == "public" {
            let url = format!("{}/browse/PROJ-1", desk.jira.url());
            desk.world
                .run(&["run", "triage", &url, "--command", &agent])
                .exits(2)
                .says("may_publish_from");
            let agreed = [(".harness/config.yaml", "may_publish_from: [PROJ]\n")];
            github.repo().commit("main", "Agree", &agreed);
        }
        desk.world
            .run(&["poll", "jira", "--project", "PROJ", "--command", &agent, "--artifact", "kept"])
            .ok();
        assert_eq!(desk.labels(), ["bug", "triaged"]);
        assert_eq!(desk.world.path("kept").exists(), visibility == "private");
    }
}
