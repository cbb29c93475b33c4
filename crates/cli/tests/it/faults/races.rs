//! Orders of events that a seeded schedule meets too rarely.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness_testkit::World;
use harness_testkit::github::state::Pull;
use harness_testkit::github::{Auth, GitHub, MAINTAINER};
use harness_testkit::server::Reply;
use harness_testkit::traffic::Fault;
use serde_json::json;

use crate::code::rig::{CHANGE, Rig};
use crate::dispatch::Scene;
use crate::stage::{AUTHOR, Stage, only_comment};

/// A review with a finding on a line and one on a file, which takes a draft.
fn planned_review() -> (World, Arc<GitHub>) {
    let (mut world, github) = (crate::world(), GitHub::start());
    github.connect(&mut world, Auth::Personal);
    let head = github.repo().commit("topic", "Work", &[("a.txt", "one\n")]);
    let pull = github.repo().open_pull(AUTHOR, "topic", "Work", "");
    let finding = |line| json!({"severity": "high", "category": format!("kind-{line}"), "file": "a.txt", "line": line, "description": "Trouble."});
    let result = json!({
        "action": "request-changes", "pr_number": 1, "repo": "acme/widgets", "head_sha": head,
        "body": "Why.", "findings": [finding(1), finding(20)],
    });
    world.write("result.json", result.to_string());
    let flags = ["--result", "result.json", "--dry-run", "--out", "run"];
    world.run(&[&["run", "review", &pull.url()], &flags[..]].concat()).ok();
    (world, Arc::new(github))
}

#[test]
fn a_rival_that_takes_or_submits_the_draft_costs_no_inline_comment() {
    type Move = fn(&mut Pull, &Pull);
    let submits: Move = |pull, _| pull.reviews[0].state = "CHANGES_REQUESTED";
    let drafts_anew: Move = |pull, draft| *pull = draft.clone();
    let removes: Move = |pull, _| (pull.reviews, pull.threads) = Default::default();
    // The rival has a draft. It moves before the nth request, and submits while we wait.
    for (request, nth, moves) in [
        ("GET reviews", 2, submits),
        ("DELETE ", 1, submits),
        ("POST reviews", 2, drafts_anew),
        ("POST events", 1, removes),
    ] {
        let (world, github) = planned_review();
        let (item, traffic) = (github.repo().item(1), github.traffic());
        traffic.inject(|call| call.is_for(&["/events"]).then(|| Fault::status(403)));
        world.run(&["apply", "run"]).exits(1);
        let (draft, rival) = (item.pull(), github.clone());
        assert_eq!((draft.reviews[0].state, draft.threads.len()), ("PENDING", 2));

        let (method, ending) = request.split_once(' ').unwrap();
        let counted = Arc::new(AtomicUsize::new(0));
        let seen = counted.clone();
        traffic.inject(move |call| {
            let fits = call.request.method == method && call.is_for(&[ending]);
            let before = seen.fetch_add(usize::from(fits), Ordering::Relaxed);
            if fits && before + 1 == nth {
                rival.repo().item(1).with_pull(|pull| moves(pull, &draft));
            } else if before >= nth && call.request.method == "GET" && call.is_for(&["/reviews"]) {
                let is_rivals =
                    |pull: &Pull| pull.reviews.iter().any(|it| it.id == draft.reviews[0].id);
                rival
                    .repo()
                    .item(1)
                    .with_pull(|pull| is_rivals(pull).then(|| submits(pull, &draft)));
            }
            None
        });
        world.run(&["apply", "run"]).ok();
        traffic.reset();
        assert!(counted.load(Ordering::Relaxed) >= nth, "{request}");
        let Pull { reviews, threads, .. } = item.pull();
        let [review] = reviews.try_into().unwrap();
        assert_eq!((review.state, threads.len()), ("CHANGES_REQUESTED", 2), "{request}");
        assert!(!review.body.contains("could not be placed"), "{request}");
    }
}

#[test]
fn applying_a_review_again_deletes_nothing_that_the_tokens_owner_wrote() {
    let (world, github) = planned_review();
    let pull = github.repo().item(1);
    // Outdated threads have no line, so any two of one file are in the same place.
    for _ in 0..2 {
        pull.thread(Auth::Personal.login(), "a.txt", 1, "Typo.");
    }
    pull.with_pull(|pull| pull.threads.iter_mut().for_each(|thread| thread.line = None));
    world.run(&["apply", "run"]).ok();
    world.run(&["apply", "run"]).ok();
    assert_eq!(pull.pull().threads.len(), 4);
}

#[test]
fn applying_a_review_again_removes_an_inline_comment_that_was_stored_twice() {
    let (world, github) = planned_review();
    let pull = github.repo().item(1);
    world.run(&["apply", "run"]).ok();
    let placed = pull.pull().threads;
    let (first, said) = (&placed[0], &placed[0].comments[0].body);
    pull.thread(Auth::Personal.login(), &first.path, first.line.unwrap(), said);
    world.run(&["apply", "run"]).ok();
    assert_eq!(pull.pull().threads.len(), placed.len());
}

#[test]
fn only_the_first_claim_starts_a_workflow() {
    let (mut world, github) = (crate::world(), GitHub::start());
    github.connect(&mut world, Auth::Personal);
    let stage = Stage { repo: github.repo(), world, github };
    stage.define("grant: {start_workflow: {allowed: [ci.yml]}}");
    stage.repo.with(|repo| repo.workflows.insert("ci.yml".into()));
    let (issue, us) = (stage.issue(), Auth::Personal.login());
    let result = json!({"effects": [{"kind": "start_workflow", "name": "ci.yml"}]});
    stage.run("helper", &issue.url(), &result, &["--out", "run"]).ok();
    let claim = only_comment(&issue);
    let apply = || {
        stage.world.run(&["apply", "run"]).ok();
        assert_eq!((issue.comments().len(), stage.repo.with(|it| it.dispatches.len())), (1, 1));
    };
    // A rival that was killed has left a second claim.
    issue.comment(us, &claim);
    apply();
    // A rival claims between our look and our own claim.
    issue.with(|it| it.comments.clear());
    let repo = stage.github.repo();
    stage.github.traffic().inject(move |call| {
        if call.request.method == "POST" && call.is_for(&["/comments"]) {
            repo.item(1).comment(us, &claim);
        }
        None
    });
    apply();
}

#[test]
fn every_request_of_git_is_tried_again() {
    let faults: [fn() -> Fault; 3] =
        [|| Fault::status(503), || Fault::Answer(Reply::lost()), || Fault::retry_after(0)];
    for fault in faults {
        let (rig, failed) = (Rig::new(), std::sync::Mutex::new(Vec::new()));
        rig.github.traffic().inject(move |call| {
            let (request, mut failed) = (call.request, failed.lock().unwrap());
            let name = format!("{}?{}", request.path, request.raw_query);
            (name.contains(".git/") && !failed.contains(&name)).then(|| {
                failed.push(name);
                fault()
            })
        });
        rig.code(CHANGE).ok();
        rig.only_pull();
        let refused = rig.github.traffic().exchanges().into_iter().filter(|it| it.status.is_none());
        assert_eq!(refused.count(), 4, "a fetch and a push have two requests each");
    }
}

#[test]
fn an_outage_of_the_permission_lookup_fails_the_job() {
    let scene = Scene::new(Auth::Personal);
    let event = scene.comment(MAINTAINER, &scene.issue(AUTHOR), "/fs-triage");
    let outage = || Fault::Answer(Reply::new(503, "").header("retry-after", 0));
    scene.github.traffic().inject(move |call| call.is_for(&["/permission"]).then(outage));
    scene.dispatch(&event, &[]).exits(1).says("503");
    assert_eq!(scene.github.traffic().writes(), [""; 0]);
}
