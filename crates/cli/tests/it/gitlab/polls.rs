//! No event is lost and none repeated, whatever becomes of a poll or its jobs.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness_testkit::github::MAINTAINER;
use harness_testkit::traffic::Fault;

use super::*;

const NOTHING: [&str; 0] = [];

fn commanded() -> (Lab, ItemHandle) {
    let lab = Lab::new();
    let issue = lab.issue();
    issue.comment(MAINTAINER, "/fs-triage");
    (lab, issue)
}

fn change_ledger(lab: &Lab, change: impl FnOnce(&mut Value)) {
    let text = lab.repo.git(&["show", "harness-poll:harness-poll.json"]);
    let mut ledger = serde_json::from_str(&text).unwrap();
    change(&mut ledger);
    lab.repo.commit("harness-poll", "Edit", &[("harness-poll.json", &ledger.to_string())]);
}

fn expire_claims(lab: &Lab) {
    change_ledger(lab, |ledger| {
        let claims = ledger["claims"].as_array_mut().unwrap().iter_mut();
        claims.for_each(|claim| claim["due"] = "2020-01-01T00:00:00Z".into());
    });
}

fn runs(output: Output) -> usize {
    output.ok().json()["runs"].as_array().unwrap().len()
}

#[test]
fn a_poll_runs_what_it_finds_once() {
    let (lab, issue) = commanded();
    lab.poll(&["--dry-run"]).ok().says("matched triage #1");
    assert_eq!(lab.gitlab.traffic().writes(), NOTHING);
    assert_eq!(runs(lab.poll(&[])), 1);
    assert_eq!((issue.labels(), issue.comments()[0].reactions.len()), (vec!["question".into()], 1));
    expire_claims(&lab);
    assert_eq!(runs(lab.poll(&[])), 0);
}

#[test]
fn a_quiet_project_costs_no_write() {
    let lab = Lab::new();
    lab.gitlab.advance(-7200);
    lab.issue().comment(MAINTAINER, "/fs-triage");
    assert_eq!(lab.claimed(), NOTHING, "the first poll looks back one hour");
    lab.gitlab.traffic().reset();
    assert_eq!(lab.claimed(), NOTHING);
    let exchanges = lab.gitlab.traffic().exchanges();
    assert!(exchanges.iter().all(|it| !it.write && !it.line().contains("/issues/")));
}

#[test]
fn of_two_overlapping_polls_one_takes_each_event() {
    let (lab, issue) = commanded();
    // First with no ledger, then with one.
    for _ in 0..2 {
        let (both, writes) = (Barrier::new(2), AtomicUsize::new(0));
        lab.gitlab.traffic().inject(move |call| {
            if call.write.is_some() && writes.fetch_add(1, Ordering::Relaxed) < 2 {
                both.wait();
            }
            None
        });
        let claimed = std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(|| lab.claimed())).map(|poll| poll.join().unwrap())
        });
        assert_eq!(claimed.concat(), ["triage.issue.1"]);
        issue.comment(MAINTAINER, "/fs-triage");
    }
}

#[test]
fn a_poll_that_fails_at_any_request_loses_nothing() {
    let (lab, _) = commanded();
    lab.claimed();
    let lines = lab.gitlab.traffic().exchanges().into_iter().map(|it| it.line());
    for line in lines.collect::<std::collections::BTreeSet<_>>() {
        let (lab, _) = commanded();
        let failing = line.clone();
        lab.gitlab.traffic().inject(move |call| {
            (format!("{} {}", call.request.method, call.request.path) == failing)
                .then(|| Fault::status(403))
        });
        let first =
            lab.poll(&["--pipeline", "jobs.yml"]).json()["matches"].as_array().unwrap().len();
        lab.gitlab.traffic().reset();
        assert_eq!(first + lab.claimed().len(), 1, "{line}");
    }
}

#[test]
fn an_item_that_cannot_be_read_holds_up_no_other_and_is_not_forgotten() {
    let lab = Lab::new();
    lab.gitlab.advance(-1800);
    for _ in 0..2 {
        lab.issue().comment(MAINTAINER, "/fs-triage");
    }
    lab.gitlab
        .traffic()
        .inject(|it| it.request.path.contains("issues/1/").then(|| Fault::status(403)));
    assert_eq!(lab.claimed(), ["triage.issue.2"]);
    lab.poll(&[]).exits(1).says("left for a later poll");
    lab.gitlab.traffic().reset();
    assert_eq!(lab.claimed(), ["triage.issue.1"]);
    assert!(lab.gitlab.traffic().exchanges().iter().all(|it| !it.line().contains("issues/2")));
    assert_eq!(lab.claimed(), NOTHING);
}

#[test]
fn a_job_that_never_starts_is_offered_again_and_only_one_runs() {
    let (lab, issue) = commanded();
    let [ticket] = lab.fan_out().try_into().unwrap();
    assert_eq!(lab.fan_out(), NOTHING);
    expire_claims(&lab);
    assert_eq!(lab.fan_out(), [&*ticket]);
    assert_eq!(runs(lab.poll(&["--ticket", &ticket])), 1);
    assert_eq!(runs(lab.poll(&["--ticket", &ticket])), 0);
    assert_eq!(issue.comments().len(), 2);
}

#[test]
fn a_run_is_offered_three_times() {
    let (lab, _) = commanded();
    for _ in 0..3 {
        assert_eq!(lab.fan_out().len(), 1);
        expire_claims(&lab);
    }
    lab.poll(&[]).ok().says("gave up on triage.issue.1").says(r#""runs":[]"#);
}

#[test]
fn a_ticket_authorises_nothing() {
    let (lab, issue) = commanded();
    let [ticket] = lab.fan_out().try_into().unwrap();
    lab.repo.grant(MAINTAINER, "read");
    assert_eq!(runs(lab.poll(&["--ticket", &ticket])), 0);
    assert_eq!(issue.comments().len(), 1);
    change_ledger(&lab, |ledger| {
        let ticket = "triage.issue.1.a.b; echo";
        ledger["claims"] = json!([{"ticket": ticket, "offers": 0, "due": "2020-01-01T00:00:00Z"}]);
    });
    lab.poll(&[]).exits(2).says("harness-poll");
}

#[test]
fn the_first_format_of_ledger_still_reads() {
    let (lab, _) = commanded();
    let ledger = r#"{"version": 1, "since": "2999-01-01T00:00:00Z", "held_since": null, "seen": {},
        "claims": [{"ticket": "code.issue.1.ab.cd", "offers": 1, "due": "2020-01-01T00:00:00Z"}]}"#;
    lab.repo.commit("harness-poll", "Edit", &[("harness-poll.json", ledger)]);
    assert_eq!(lab.fan_out(), ["code.issue.1.ab.cd"]);
}
