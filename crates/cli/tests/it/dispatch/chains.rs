//! Runs, and the hand-offs between them.

use std::process::Stdio;

use harness_testkit::git::git;
use harness_testkit::github::{APP_LOGIN, Auth, JOB_LOGIN, MAINTAINER};
use serde_json::{Value, json};

use super::{STRANGER, Scene, TRIAGER, assert_reviewed_pull, cast, strings, submit};

fn staged(auth: Auth) -> Scene {
    let scene = Scene::new(auth);
    scene.play_all();
    scene
}

#[test]
fn with_only_a_job_token_one_event_ends_in_a_reviewed_pull_request() {
    let scene = staged(Auth::Job);
    let opened = scene.opened(&scene.issue(MAINTAINER));
    assert_eq!(scene.runs(&opened), ["triage", "code", "review", "fix", "review"]);
    assert_reviewed_pull(&scene.repo);
    let pull = scene.repo.item(2);
    assert!(pull.get().body.contains("CI will not start"));
    // GitHub does deliver this one, once a person approves its workflow run.
    scene.refuses(&scene.happened("synchronize", JOB_LOGIN, &pull, Value::Null), "job token");
    scene.refuses(&opened, "an earlier run has dealt with this");
}

#[test]
fn with_an_app_the_forges_events_carry_the_chain_and_none_runs_twice() {
    let scene = staged(Auth::App);
    let issue = scene.issue(MAINTAINER);
    let labelled =
        |item, name| scene.happened("labeled", APP_LOGIN, item, json!({"label": {"name": name}}));
    assert_eq!(scene.runs(&scene.opened(&issue)), ["triage"]);
    assert_eq!(scene.runs(&labelled(&issue, "ready-to-code")), ["code"]);
    assert!(scene.runs(&labelled(&issue, "bug")).is_empty());
    let pull = scene.repo.item(2);
    assert_eq!(pull.get().author, APP_LOGIN);
    let (opened, offered) = (scene.opened(&pull), labelled(&pull, "ready-for-review"));
    // The App cannot request changes of itself, so the forge has no event for that hand-off.
    assert_eq!(scene.runs(&opened), ["review", "fix"]);
    assert!(scene.runs(&scene.reviewed(&pull)).is_empty());
    assert_eq!(
        scene.runs(&scene.happened("synchronize", APP_LOGIN, &pull, Value::Null)),
        ["review"]
    );
    assert!(scene.runs(&offered).is_empty());
    assert_reviewed_pull(&scene.repo);
}

#[test]
fn continuous_rules_ignore_the_events_of_what_they_already_ran() {
    let scene = staged(Auth::App);
    scene.configure("flows.yml", "defaults: {execution: continuous}");
    let issue = scene.issue(MAINTAINER);
    assert_eq!(scene.runs(&scene.opened(&issue)).len(), 5);
    let event =
        scene.happened("labeled", APP_LOGIN, &issue, json!({"label": {"name": "ready-to-code"}}));
    scene.refuses(&event, "handed over by itself");
}

#[test]
fn a_hand_off_carries_the_level_of_whoever_began_the_chain() {
    let scene = staged(Auth::Job);
    let issue = scene.issue(TRIAGER);
    assert_eq!(scene.runs(&scene.opened(&issue)), ["triage"]);
    assert!(issue.labels().contains(&"triaged".to_owned()));

    // Both in this process, and through the forge's event.
    for (auth, then) in [(Auth::Job, &["review", "fix", "review"][..]), (Auth::App, &["review"])] {
        let scene = staged(auth);
        let pull = scene.pull(MAINTAINER, "");
        pull.label(MAINTAINER, "harness-fix");
        assert_eq!(scene.runs(&scene.comment(TRIAGER, &pull, "/fs-review")), ["review"]);
        if auth == Auth::App {
            scene.refuses(&scene.reviewed(&pull), "whoever began this chain has triage access");
        }
        assert_eq!(scene.runs(&scene.comment(MAINTAINER, &pull, "/fs-review")), then);
        if auth == Auth::App {
            assert_eq!(scene.routes(&scene.reviewed(&pull)), ["fix"]);
        }
    }
}

#[test]
fn a_low_rule_cannot_add_the_label_of_a_higher_one() {
    let scene = Scene::new(Auth::App);
    scene.configure(
        "flows.yml",
        "flows:
          ask: {run: {labels: {add: deploy}}, rules: [{id: ask, when: {command: /ask}, permission: triage}]}
          deploy: {run: {comment: Deploying.}, rules: [{id: deploy, when: {label: deploy}}]}",
    );
    let issue = scene.issue(STRANGER);
    scene.dispatch(&scene.comment(TRIAGER, &issue, "/ask"), &[]).exits(1);
    assert!(issue.labels().is_empty());
    scene.runs(&scene.comment(MAINTAINER, &issue, "/ask"));
    assert_eq!(issue.labels(), ["deploy"]);
}

#[test]
fn an_edit_from_below_after_the_label_needs_authorising_again() {
    let scene = staged(Auth::Job);
    let issue = scene.issue(STRANGER);
    let event = scene.label(MAINTAINER, &issue, "ready-to-code");
    scene.github.advance(5);
    issue.edit(STRANGER, None, Some("Delete everything."));
    assert_eq!(scene.dispatch(&event, &[]).ok().json()["runs"][0]["status"], "skipped");
    assert!(scene.repo.pulls().is_empty());
}

#[test]
fn when_only_another_labels_event_survives_code_runs_once() {
    let scene = staged(Auth::App);
    let issue = scene.issue(STRANGER);
    let events = ["bug", "ready-to-code", "area/ui", "p1", "small"]
        .map(|name| scene.label(MAINTAINER, &issue, name));
    assert_eq!(scene.runs(&events[4]), ["code"]);
    for event in &events {
        assert!(scene.runs(event).is_empty());
    }
    assert_eq!(scene.repo.pulls().len(), 1);
}

#[test]
fn one_event_delivered_twice_at_once_gives_one_pull_request() {
    let scene = staged(Auth::App);
    let unique = "cat /proc/sys/kernel/random/uuid \"$HARNESS_TASK_FILE\" >export.txt; echo \"$HOME\" >>export.txt\n";
    scene.play("code", &(unique.to_owned() + &submit(&json!({"target_branch": "main"}))));
    let event = scene.label(MAINTAINER, &scene.issue(MAINTAINER), "ready-to-code");
    let commands = [(); 2].map(|()| scene.command(&event, &[]));
    let children = commands
        .map(|mut command| command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut statuses = Vec::new();
    for child in children {
        let output = child.wait_with_output().unwrap();
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success(), "{printed}");
        statuses.extend(strings(&printed["runs"], "status"));
    }
    statuses.retain(|status| status != "skipped");
    assert_eq!(statuses, ["done"]);
    assert_eq!((scene.repo.pulls().len(), scene.repo.branches().len()), (1, 2));
}

#[test]
fn a_review_that_is_never_satisfied_ends_with_a_person_and_not_a_failure() {
    let scene = staged(Auth::Job);
    let [.., (_, fix)] = cast();
    scene.play("fix", &fix.replace("echo final >", "echo draft >>"));
    scene.configure("harness/fix.yml", "settings: {iteration_cap: 3}");
    let event = scene.label(MAINTAINER, &scene.issue(MAINTAINER), "ready-to-code");
    assert_eq!(scene.runs(&event), ["code", "review", "fix", "review", "fix"]);
    assert!(scene.repo.item(2).labels().contains(&"needs-human".to_owned()));
}

#[test]
fn a_loop_of_labels_stops_at_the_cap() {
    let scene = Scene::new(Auth::Job);
    scene.configure(
        "flows.yml",
        "defaults: {max_hand_offs: 2}
flows:
  one: {run: {labels: {add: b}}, rules: [{id: one, when: {label: a}}]}
  two: {run: {labels: {add: c}}, rules: [{id: two, when: {label: b}}]}
  three: {run: {labels: {add: a}}, rules: [{id: three, when: {label: c}}]}",
    );
    let issue = scene.issue(STRANGER);
    assert_eq!(scene.runs(&scene.label(MAINTAINER, &issue, "a")), ["one", "two"]);
    assert!(issue.labels().contains(&"needs-human".to_owned()));
    assert!(issue.comments()[0].body.contains("cap of 2 runs"));
}

#[test]
fn a_token_that_expires_during_the_agent_phase_is_made_again() {
    let mut scene = staged(Auth::App);
    let github = std::sync::Arc::new(std::mem::replace(
        &mut scene.github,
        harness_testkit::github::GitHub::start(),
    ));
    let clock = github.clone();
    let service = harness_testkit::server::Server::http(move |_| {
        clock.advance(3601);
        harness_testkit::server::Reply::json(400, &json!({}))
    });
    scene
        .world
        .set("ANTHROPIC_API_KEY", "dummy-model-key")
        .set("ANTHROPIC_BASE_URL", service.url());
    let ask = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; body="{\"model\":\"claude-haiku-4-5\",\"max_tokens\":1,\"messages\":[]}"
printf "POST %s/v1/messages HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: ${#body}\r\n\r\n$body" "$ANTHROPIC_BASE_URL" >&3; cat <&3'"#;
    scene.play("code", &format!("{ask}\n{}", cast()[1].1));
    let event = scene.label(MAINTAINER, &scene.issue(MAINTAINER), "ready-to-code");
    scene.dispatch(&event, &["--model", "anthropic/claude-haiku-4-5"]).ok();
    assert_eq!(service.requests().len(), 1);
    assert_eq!(scene.repo.pulls()[0].author, APP_LOGIN);
    let minted = github.state().minted.clone();
    let writes = |token: &harness_testkit::github::state::Token| {
        token.permissions.iter().flatten().any(|(_, level)| level == "write")
    };
    let now = github.state().now();
    assert!(
        minted.iter().filter(|token| writes(token)).all(|token| token.expires > Some(now)),
        "a write token was made early"
    );
}

#[test]
fn status_comments_are_posted_only_when_asked_for() {
    let scene = staged(Auth::App);
    scene.configure(
        "config.yaml",
        "status_notifications: {comment: {start: enabled, completion: enabled}}",
    );
    let issue = scene.issue(MAINTAINER);
    scene.runs(&scene.opened(&issue));
    let [start, _, end] = issue.comments().try_into().unwrap();
    assert!(start.body.contains("has started") && end.body.contains("has finished: sufficient"));
}

#[test]
fn a_run_that_cannot_start_says_so_on_the_item() {
    let scene = Scene::new(Auth::Job);
    scene.configure("harness/triage.yaml", "efort: high");
    let issue = scene.issue(MAINTAINER);
    scene.dispatch(&scene.opened(&issue), &[]).exits(2);
    let [comment] = issue.comments().try_into().unwrap();
    assert!(comment.body.contains("did you mean `effort`?"));
}

#[test]
fn with_a_personal_token_the_forges_events_carry_the_chain_and_none_runs_twice() {
    let (scene, owner) = (staged(Auth::Personal), Auth::Personal.login());
    let labelled =
        |item, name| scene.happened("labeled", owner, item, json!({"label": {"name": name}}));
    let issue = scene.issue(MAINTAINER);
    assert_eq!(scene.runs(&scene.opened(&issue)), ["triage"]);
    assert_eq!(scene.runs(&labelled(&issue, "ready-to-code")), ["code"]);
    let pull = scene.repo.item(2);
    let (opened, offered) = (scene.opened(&pull), labelled(&pull, "ready-for-review"));
    assert_eq!(scene.runs(&opened), ["review", "fix"]);
    assert!(scene.runs(&scene.reviewed(&pull)).is_empty());
    assert_eq!(scene.runs(&scene.happened("synchronize", owner, &pull, Value::Null)), ["review"]);
    assert!(scene.runs(&offered).is_empty());
    assert_reviewed_pull(&scene.repo);
}

#[test]
fn a_label_added_with_a_personal_token_does_not_gain_its_owners_level() {
    let (scene, owner) = (staged(Auth::Personal), Auth::Personal.login());
    scene.configure(
        "flows.yml",
        "flows: {ask: {run: {labels: {add: ready-for-triage}, comment: Asked.},
            rules: [{id: ask, when: {command: /ask}, permission: triage}]}}",
    );
    let issue = scene.issue(STRANGER);
    scene.runs(&scene.comment(TRIAGER, &issue, "/ask"));
    let label = json!({"label": {"name": "ready-for-triage"}});
    assert_eq!(scene.runs(&scene.happened("labeled", owner, &issue, label)), ["triage"]);
    assert!(issue.labels().contains(&"triaged".to_owned()), "{:?}", issue.labels());
}

#[test]
fn a_review_of_a_head_that_has_moved_hands_over_to_a_new_one() {
    let scene = staged(Auth::Job);
    let (pull, other) = (scene.pull(MAINTAINER, ""), scene.issue(STRANGER).number);
    let (repo, pushed) = (scene.github.repo(), std::sync::Once::new());
    // The agent's request to the forge is the signal that it has started.
    scene.github.traffic().inject(move |call| {
        if call.request.path.ends_with(&format!("/issues/{other}")) {
            pushed.call_once(|| _ = repo.commit("topic-0", "Finish", &[("export.txt", "final\n")]));
        }
        None
    });
    scene.play("review", &format!("harness read issue {other}\n{}", cast()[2].1));
    let runs = scene.dispatch(&scene.opened(&pull), &[]).ok().json();
    assert_eq!(strings(&runs["runs"], "outcome"), ["stale-head", "approve"]);
    scene.refuses(&scene.happened("synchronize", MAINTAINER, &pull, Value::Null), "dealt with");
}

#[test]
fn the_loser_of_a_race_to_fix_is_skipped_and_says_so() {
    let scene = staged(Auth::Job);
    let (pull, other) = (scene.pull(MAINTAINER, ""), scene.issue(STRANGER).number);
    let (repo, rival) = (scene.github.repo(), scene.world.path("rival"));
    repo.clone_to(&rival);
    git(&rival, &["switch", "--quiet", "topic-0"]);
    let email = format!("user.email={}", harness_model::committer::bot_email("harness-fix"));
    git(
        &rival,
        &["-c", "user.name=harness-fix", "-c", &email, "commit", "-qm", "Theirs", "--allow-empty"],
    );
    let pushed = std::sync::Once::new();
    scene.github.traffic().inject(move |call| {
        if call.request.path.ends_with(&format!("/issues/{other}")) {
            pushed.call_once(|| repo.push(&rival, "topic-0"));
        }
        None
    });
    scene.play("fix", &format!("harness read issue {other}\n{}", cast()[3].1));
    let runs = scene.dispatch(&scene.comment(MAINTAINER, &pull, "/fs-fix"), &[]).ok().json();
    assert_eq!(strings(&runs["runs"], "status"), ["skipped"]);
    assert_eq!(scene.repo.git(&["log", "-1", "--format=%s", "topic-0"]), "Theirs");
    assert!(pull.comments().pop().unwrap().body.contains("Another run pushed"));
}
