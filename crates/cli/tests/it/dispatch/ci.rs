//! `harness init`, and the workflows that it writes, run job by job.

use harness_testkit::github::{APP_LOGIN, Auth, JOB_LOGIN, MAINTAINER};
use harness_testkit::traffic::Fault;
use serde_json::{Value, json};

use super::runner::{self, Job};
use super::{Event, STRANGER, Scene, assert_reviewed_pull, cast, played, user};
use crate::code::rig::{files_holding, token, token_in_shell};

fn initialised(flags: &[&str]) -> Scene {
    let scene = Scene::new(Auth::Job);
    for (agent, script) in cast() {
        scene.repo.commit(
            "main",
            "Configure",
            &[(&format!(".harness/harness/{agent}.yaml"), &played(&script))],
        );
    }
    scene.repo.with(|repo| repo.workflows.insert("harness.yml".into()));
    scene.world.run(&[&["init"], flags].concat()).ok();
    scene
}

fn names(jobs: &[Job]) -> Vec<&str> {
    jobs.iter().map(|job| job.name.as_str()).collect()
}

fn artifacts(scene: &Scene) -> String {
    let listing = scene
        .world
        .program("find")
        .arg(scene.world.root().join("artifacts"))
        .args(["-type", "f", "-printf", "%f\n"])
        .output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    Vec::from_iter(listing.lines().collect::<std::collections::BTreeSet<_>>()).join(" ")
}

/// The first match that the route stage writes to `output`.
fn routed(scene: &Scene, event: &Event) -> Value {
    scene.world.write("output", "");
    scene.dispatch(event, &["--stage", "route"]).ok();
    let output = scene.world.read("output");
    serde_json::from_str::<Value>(output.trim_start_matches("matches=")).unwrap()[0].take()
}

fn started_by_hand(scene: &Scene, sender: &str, inputs: &Value) -> Event {
    (
        "workflow_dispatch",
        json!({"repository": scene.repo.json(), "sender": user(sender), "inputs": inputs}),
    )
}

#[test]
fn init_says_what_is_left_and_replaces_nothing_unasked() {
    let world = crate::world();
    world
        .run(&["init"])
        .ok()
        .says("ANTHROPIC_API_KEY")
        .says("create and approve pull")
        .says("CI will not start")
        .says("--action");
    world.run(&["init"]).ok();
    world.run(&["init", "--split", "--action", "acme/harness@v1"]).exits(2).says("--force");
    world
        .run(&["init", "--split", "--action", "acme/harness@v1", "--force"])
        .ok()
        .never_says("no public address");

    world.write(".harness/flows.yml", "flows: {weekly: {run: {agent: retro}, rules: [{id: weekly, when: {schedule: 0 9 * * 1}}]}}");
    world.run(&["validate"]).ok().says("harness init --force");
    world.run(&["init", "--force"]).ok();
    world.run(&["validate"]).ok().never_says("warning");
    let workflow = runner::yaml(&world.path(".github/workflows/harness.yml"));
    assert_eq!(workflow["on"]["schedule"], json!([{"cron": "0 9 * * 1"}]));
    assert_eq!(workflow["jobs"]["apply"]["steps"][0]["uses"], "acme/harness@v1");
    assert_eq!(
        (&workflow["permissions"], workflow["on"].get("pull_request_target")),
        (&json!({}), None)
    );
}

#[test]
fn the_shipped_reusable_workflow_is_the_generated_one() {
    let (world, path) = (crate::world(), ".github/workflows/reusable.yml");
    world.run(&["init", "--reusable"]).ok();
    let shipped = std::fs::read_to_string(runner::project_root().join(path)).unwrap();
    assert_eq!(shipped, world.read(path), "delete it, and run `harness init --reusable`");
}

#[test]
fn the_workflow_takes_an_issue_to_a_reviewed_pull_request() {
    let scene = initialised(&[]);
    let jobs = runner::run(&scene, &scene.opened(&scene.issue(MAINTAINER)), &json!({}));
    assert_eq!(names(&jobs), ["route", "triage #1"]);
    assert_reviewed_pull(&scene.repo);
    assert_eq!(jobs[1].summary.matches("| done |").count(), 5, "{}", jobs[1].summary);
    assert_eq!(artifacts(&scene), "applied receipts.jsonl run.json");
}

#[test]
fn no_public_artifact_or_log_holds_the_analysis_of_a_security_issue() {
    let flow = "flows: {look: {run: [{agent: triage}, {comment: Seen.}], rules: [{id: look, when: {command: /look}}]}}";
    for command in ["/fs-triage", "/look"] {
        let mut scene = Scene::new(Auth::Job);
        let output = scene.world.path("output");
        scene.world.set("GITHUB_OUTPUT", output).set("GITHUB_ACTIONS", "true");
        scene.configure("flows.yml", flow);
        let mut result = crate::triage::sufficient("security");
        result["reasoning"] = "rows[0] again".into();
        scene.play("triage", &format!("echo 'It is rows[0]'\n{}", super::submit(&result)));
        let holding = |dir, text| files_holding(&scene.world.path(dir), text);
        let dispatch = |event: &Event, flags: &[&str], from, to| {
            let flags = [flags, &["--out", from, "--artifact", to]].concat();
            let ended = scene.dispatch(event, &flags).never_says("rows[0]");
            assert!(!holding(to, "triage").is_empty() && holding(to, "rows[0]").is_empty());
            ended
        };
        let only_run = |dir| {
            let mut runs = std::fs::read_dir(scene.world.path(dir)).unwrap();
            runs.next().unwrap().unwrap().path().to_str().unwrap().to_owned()
        };

        // In one job. What is kept cannot be applied again, but can be undone.
        let issue = scene.issue(MAINTAINER);
        dispatch(&scene.comment(MAINTAINER, &issue, command), &[], "runs", "whole").ok();
        assert!(!holding("runs", "rows[0]").is_empty());
        assert_eq!(holding("whole", "clarity_scores"), [""; 0]);
        let again = scene.world.run(&["apply", &only_run("whole"), "--config", "config", "--json"]);
        assert_eq!(again.ok().json()["status"], "no-change");
        assert_eq!(issue.labels(), ["triaged"]);
        scene.world.run(&["undo", &only_run("whole")]).ok();
        assert!(issue.labels().is_empty());

        // Split, with an apply job that fails, succeeds, and is run once more.
        let issue = scene.issue(MAINTAINER);
        let event = scene.comment(MAINTAINER, &issue, command);
        let found = routed(&scene, &event).to_string();
        let stage = |name| ["--stage", name, "--match", &found];
        dispatch(&event, &stage("agent"), "runs", "planned").ok();
        scene.github.traffic().inject(|call| call.write.map(|_| Fault::status(403)));
        dispatch(&event, &stage("apply"), "planned", "failed").exits(1);
        scene.github.traffic().reset();
        dispatch(&event, &stage("apply"), "failed", "done").ok();
        assert_eq!(issue.labels(), ["triaged"]);
        assert_eq!(holding("done", "clarity_scores"), [""; 0]);
        let comments = issue.comments().len();
        dispatch(&event, &stage("apply"), "done", "again").ok();
        assert_eq!(issue.comments().len(), comments);
    }
}

#[test]
fn a_private_repository_keeps_the_whole_run_directory() {
    let scene = initialised(&[]);
    scene.repo.with(|repo| repo.visibility = "private".into());
    let inputs = json!({"run": "review", "target": scene.pull(STRANGER, "").url()});
    assert_eq!(
        names(&runner::run(&scene, &started_by_hand(&scene, MAINTAINER, &inputs), &json!({}))),
        ["route", "review #1"]
    );
    assert!(artifacts(&scene).contains("transcript.jsonl"));
}

#[test]
fn the_filter_passes_commands_and_keeps_the_rest_out_of_every_queue() {
    let scene = initialised(&[]);
    let pull = scene.pull(MAINTAINER, "");
    let run = |event: Event| runner::run(&scene, &event, &json!({}));
    assert!(run(scene.comment(MAINTAINER, &pull, "Thanks.")).is_empty());
    assert!(run(scene.comment(JOB_LOGIN, &pull, "/fs-fix")).is_empty());
    for inert in ["/fs-fixture", "> /fs-fix"] {
        let [route] = &run(scene.comment(MAINTAINER, &pull, inert))[..] else {
            panic!("{inert} ran")
        };
        assert_eq!(route.group, "");
    }
    let jobs = run(scene.comment(MAINTAINER, &pull, "/FS-FIX\r\nrename x"));
    assert_eq!((&*jobs[1].name, &*jobs[1].group), ("fix #1", "harness-fix-acme/widgets#1"));

    pull.with_pull(|pull| pull.head_repo = Some("stranger/widgets".into()));
    assert!(run(scene.opened(&pull)).is_empty());
    assert_eq!(names(&run(scene.comment(MAINTAINER, &pull, "/fs-review"))), ["route", "review #1"]);
}

#[test]
fn split_jobs_keep_the_write_token_from_the_agent_and_still_hand_over() {
    let scene = initialised(&["--split"]);
    let mut events = vec![scene.opened(&scene.issue(MAINTAINER))];
    let mut ran = Vec::new();
    while let Some(event) = events.pop() {
        let [_, agent, apply] = &runner::run(&scene, &event, &json!({}))[..] else {
            panic!("no three jobs")
        };
        assert!(agent.variables.iter().all(|name| !name.starts_with("HARNESS_APP_")));
        assert!(apply.variables.iter().all(|name| !name.ends_with("API_KEY")));
        ran.push(agent.name.clone());
        let started = scene.repo.with(|repo| std::mem::take(&mut repo.dispatches));
        events.extend(
            started.iter().map(|(_, body)| started_by_hand(&scene, JOB_LOGIN, &body["inputs"])),
        );
    }
    assert_eq!(ran, ["triage #1", "code #1", "review #2", "fix #2", "review #2"]);
    assert_reviewed_pull(&scene.repo);
    let workflow = runner::yaml(&scene.world.path(".github/workflows/harness.yml"));
    assert!(
        workflow["jobs"]["agent"]["permissions"]
            .as_object()
            .unwrap()
            .values()
            .all(|level| level == "read")
    );
    assert_eq!(artifacts(&scene), "applied receipts.jsonl run.json");
    let analysed = scene.repo.item(1).comments().iter().any(|it| it.body.contains("No check."));
    assert!(analysed, "a bug's analysis reaches the apply job");
}

#[test]
fn with_an_app_the_push_and_the_pull_request_are_the_apps() {
    let scene = initialised(&["--split"]);
    let secrets: Value = scene.github.env(Auth::App).into_iter().collect();
    runner::run(
        &scene,
        &scene.label(MAINTAINER, &scene.issue(MAINTAINER), "ready-to-code"),
        &secrets,
    );
    let [pull] = scene.repo.pulls().try_into().unwrap();
    assert!(pull.author == APP_LOGIN && !pull.body.contains("CI will not start"));
    let exchanges = scene.github.traffic().exchanges();
    assert!(
        exchanges.iter().filter(|exchange| exchange.line().contains("git-receive-pack")).count()
            > 0
    );
    assert!(scene.github.state().minted.iter().any(|token| {
        token.permissions.as_ref().unwrap().get("contents").is_some_and(|level| level == "write")
    }));
    assert!(scene.repo.with(|repo| repo.dispatches.is_empty()));
}

#[test]
fn the_apply_job_refuses_a_directory_that_claims_more_than_was_dispatched() {
    let mut scene = Scene::new(Auth::Job);
    scene.play_all();
    let issue = scene.issue(super::TRIAGER);
    let (event, output) = (scene.opened(&issue), scene.world.path("output"));
    scene.world.set("GITHUB_OUTPUT", output);
    let found = routed(&scene, &event);
    let stage = |name| {
        scene.dispatch(&event, &["--stage", name, "--match", &found.to_string(), "--out", "runs"])
    };
    stage("agent").ok();
    assert!(scene.github.traffic().writes().is_empty());
    let record = format!("runs/triage-{}/run.json", found["job"]["run"].as_str().unwrap());
    scene.world.write(
        &record,
        scene.world.read(&record).replace(r#""authority": "triage""#, r#""authority": "write""#),
    );
    stage("apply").exits(1).says("not that of the dispatched");
    assert!(issue.labels().is_empty());
}

#[test]
fn a_schedule_fans_out_as_one_job_for_each_issue() {
    let scene = initialised(&[]);
    let flows = "flows: {nudge: {run: {comment: 'Any news?'}, rules: [{id: nudge, when: {schedule: 0 9 * * 1}, each: {label: stale, lacks_labels: [hold]}}]}}";
    scene.repo.commit("main", "Configure", &[(".harness/flows.yml", flows)]);
    scene.world.write(".harness/flows.yml", flows);
    scene.world.run(&["init", "--force"]).ok();
    let issues = [(); 4].map(|()| scene.issue(STRANGER));
    issues[..3].iter().for_each(|issue| _ = issue.label(MAINTAINER, "stale"));
    issues[1].label(MAINTAINER, "hold");
    let jobs = runner::run(&scene, &("schedule", json!({"schedule": "0 9 * * 1"})), &json!({}));
    assert_eq!(names(&jobs), ["route", "nudge #3", "nudge #1"]);
    assert_eq!(issues.map(|issue| issue.comments().len()), [1, 0, 1, 0]);
}

#[test]
fn a_refused_command_is_answered_but_a_strangers_is_not() {
    for flags in [&[][..], &["--split"]] {
        let scene = initialised(flags);
        let pull = scene.pull(STRANGER, "");
        pull.with_pull(|pull| pull.head_repo = Some("stranger/widgets".into()));
        let run = |who| runner::run(&scene, &scene.comment(who, &pull, "/fs-fix"), &json!({}));
        assert_eq!(names(&run(STRANGER)), ["route"]);
        let jobs = run(MAINTAINER);
        assert_eq!(jobs[1].name, "fix #1 (refused)");
        assert_ne!(jobs[1].group, "harness-fix-acme/widgets#1");
        let [_, _, answer] = pull.comments().try_into().unwrap();
        assert!(answer.body.contains("did not start: the pull request may come from a fork"));
    }
}

#[test]
fn dependabots_events_have_no_secrets_and_start_no_job() {
    let scene = initialised(&[]);
    assert!(
        runner::run(&scene, &scene.opened(&scene.pull("dependabot[bot]", "")), &json!({}))
            .is_empty()
    );
}

#[test]
fn the_base_comes_from_the_route_job_and_a_directory_with_another_is_refused() {
    for (command, record) in [("/fs-code", "run.json"), ("/ship", "flow.json")] {
        let mut scene = Scene::new(Auth::Job);
        scene.play_all();
        scene.configure(
            "flows.yml",
            "flows: {ship: {run: [{agent: code}, {open_pr: true}], rules: [{id: ship, when: {command: /ship}}]}}",
        );
        scene.repo.with(|repo| repo.workflows.insert("harness.yml".into()));
        let older = scene.repo.branches()["main"].clone();
        scene.repo.commit("main", "Tighten the hooks", &[("hooks.txt", "strict")]);
        let base = scene.repo.branches()["main"].clone();
        let event = scene.comment(MAINTAINER, &scene.issue(MAINTAINER), command);
        let output = scene.world.path("output");
        scene.world.set("GITHUB_OUTPUT", output);
        let found = routed(&scene, &event);
        let given = found.to_string();
        let stage =
            |name| scene.dispatch(&event, &["--stage", name, "--match", &given, "--out", "runs"]);
        scene.repo.commit("main", "Meanwhile", &[("later.txt", "x")]);
        let dir = stage("agent").ok().json()["runs"][0]["run_dir"].as_str().unwrap().to_owned();

        let record = format!("{dir}/{record}");
        let honest = scene.world.read(&record);
        scene.world.write(&record, honest.replace(&base, &older));
        stage("apply").exits(1).says("not that of the dispatched");
        scene.world.write(&record, honest);
        stage("apply").ok();
        let [pull] = scene.repo.pulls().try_into().unwrap();
        assert_eq!(scene.repo.git(&["merge-base", "main", &pull.pull.unwrap().head]), base);
    }
}

#[test]
fn no_artifact_holds_withheld_commits_or_on_a_public_repository_the_notes() {
    let holding = |scene: &Scene, dir, text: &str| files_holding(&scene.world.path(dir), text);
    let flags = ["--out", "runs", "--artifact", "kept"];
    for visibility in ["public", "private"] {
        let scene = Scene::new(Auth::Job);
        scene.repo.with(|repo| repo.visibility = visibility.into());
        let result = super::submit(&json!({"target_branch": "main"}));
        scene.play("code", &format!("echo {} >key\n{result}", token_in_shell()));
        let event = scene.comment(MAINTAINER, &scene.issue(MAINTAINER), "/fs-code");
        scene.dispatch(&event, &flags).exits(1).says("secret-scan");
        for text in [&token(), "# v2 git bundle"] {
            assert!(!holding(&scene, "runs", text).is_empty());
            assert_eq!(holding(&scene, "kept", text), [""; 0]);
        }
    }

    let mut scene = Scene::new(Auth::Job);
    scene.configure("config.yaml", "may_publish_from: [notes]");
    scene.world.write("notes/sync.md", "We met.");
    scene.world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
    let dropped = json!({"title": "Layoffs", "summary": "s", "body": "b", "confidence": 0.9, "public_safe": false, "public_safe_category": "hr"});
    let stats = json!({"notes_processed": 1, "topics_extracted": 1, "existing_matched": 0, "new_proposed": 1, "omitted": 0});
    scene.play(
        "scribe",
        &super::submit(&json!({"topics": [], "new_issues": [dropped], "stats": stats})),
    );
    scene.dispatch(&started_by_hand(&scene, MAINTAINER, &json!({"run": "scribe"})), &flags).ok();
    assert!(!holding(&scene, "runs", "Layoffs").is_empty());
    scene.repo.with(|repo| repo.visibility = "private".into());
    scene.dispatch(&started_by_hand(&scene, MAINTAINER, &json!({"run": "scribe"})), &flags).ok();
    assert!(!scene.world.path("kept").exists());
}

#[test]
fn a_public_artifact_holds_no_commit_of_a_round_that_failed() {
    let scene = Scene::new(Auth::Job);
    scene.repo.with(|repo| repo.visibility = "public".into());
    let work =
        "echo x >>work; git add work; git commit -qsm Work; test ! -e stray || exit 1; touch stray";
    scene.play("code", &format!("{work}\n{}", super::submit(&json!({"target_branch": "main"}))));
    let event = scene.comment(MAINTAINER, &scene.issue(MAINTAINER), "/fs-code");
    scene.dispatch(&event, &["--out", "runs", "--artifact", "kept"]).exits(1).says("signed-off-by");
    let bundles = |dir| files_holding(&scene.world.path(dir), "# v2 git bundle");
    assert!(bundles("runs").iter().any(|path| path.contains("/failed-round/changes/")));
    let kept = bundles("kept");
    assert!(kept.len() == 1 && !kept[0].contains("round"), "{kept:?}");
}

#[test]
fn the_apply_job_too_keeps_a_low_run_from_adding_the_label_of_a_higher_rule() {
    let mut scene = Scene::new(Auth::Job);
    let label = "deploy[prod]";
    let effects = json!({"effects": [{"kind": "add_labels", "labels": [label]}]});
    let agent = json!({"agent": "agents/triage.md", "runtime": "command", "command": super::submit(&effects), "grant": {"add_labels": {"allowed": [label]}}});
    scene.configure("harness/ask.yaml", agent.to_string());
    scene.configure(
        "flows.yml",
        "flows:
          asking: {run: {agent: ask}, rules: [{id: ask, when: {command: /ask}, permission: triage}]}
          deploy: {run: {comment: Deploying.}, rules: [{id: deploy, when: {label: 'deploy[prod]'}}]}",
    );
    scene.repo.add_labels(&[label]);
    scene.repo.with(|repo| repo.workflows.insert("harness.yml".into()));
    let output = scene.world.path("output");
    scene.world.set("GITHUB_OUTPUT", output);
    for (who, status, labels) in [(super::TRIAGER, 1, &[][..]), (MAINTAINER, 0, &[label])] {
        let issue = scene.issue(STRANGER);
        let event = scene.comment(who, &issue, "/ask");
        let given = routed(&scene, &event).to_string();
        for stage in ["agent", "apply"] {
            scene
                .dispatch(&event, &["--stage", stage, "--match", &given, "--out", "runs"])
                .exits(status);
        }
        assert_eq!(issue.labels(), labels);
    }
}
