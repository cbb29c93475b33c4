//! `--dry-run`, `harness apply`, and each write happening once.

use std::sync::mpsc;

use harness_testkit::github::{MAINTAINER, REPO};
use harness_testkit::traffic::Fault;

use super::*;

/// A scene with stale labels and a planned run in `run`.
fn planned(forge: Forge, result: &Value) -> Scene {
    let scene = Scene::on(forge);
    scene.issue.label(MAINTAINER, "needs-info");
    scene.triage_with(result, &["--dry-run", "--out", "run"]).ok();
    assert_eq!(scene.github.traffic().writes(), [""; 0]);
    scene
}

/// Everything that a person could see, apart from the hidden markers and the server's address.
fn visible(scene: &Scene) -> String {
    let text =
        |body: &str| body.lines().filter(|line| !line.starts_with("<!--")).collect::<String>();
    let issues = scene.repo.issues().into_iter().map(|issue| {
        let comments: Vec<_> = issue.comments.iter().map(|comment| text(&comment.body)).collect();
        let events: Vec<_> = issue.events.iter().map(|event| (event.kind, &event.detail)).collect();
        format!(
            "{} {} {} {:?} {comments:?} {events:?}\n",
            issue.title,
            text(&issue.body),
            issue.open,
            issue.labels
        )
    });
    issues.collect::<String>().replace(&scene.github.url(), "")
}

/// Breaks each write in turn, and expects what an undisturbed apply leaves.
fn survives(forge: Forge, breaking: impl Fn(&Scene, usize)) {
    for result in
        [labelling(sufficient("bug"), &[("add", "area/api")]), split([REPO, REPO]), insufficient()]
    {
        let undisturbed = planned(forge, &result);
        undisturbed.world.run(&["apply", "run"]).ok();
        for write in 1..=undisturbed.github.traffic().writes().len() {
            let scene = planned(forge, &result);
            breaking(&scene, write);
            // Only the two files that apply needs, as on another machine.
            for name in ["run.json", "agent-result.json"] {
                scene
                    .world
                    .write(&format!("copy/{name}"), scene.world.read(&format!("run/{name}")));
            }
            scene.world.run(&["apply", "copy"]).ok();
            assert_eq!(visible(&scene), visible(&undisturbed), "after write {write}");
            scene.github.traffic().reset();
            scene.world.run(&["apply", "run"]).ok();
            assert_eq!(scene.github.traffic().writes(), [""; 0]);
        }
    }
}

on_each_forge!(a_kill_after_any_write_repeats_none);
fn a_kill_after_any_write_repeats_none(forge: Forge) {
    survives(forge, |scene, write| {
        let (stored, was_stored) = mpsc::channel();
        let (killed, was_killed) = mpsc::channel::<()>();
        let hold = move || {
            stored.send(()).unwrap();
            was_killed.recv().ok();
        };
        scene.github.traffic().on_write(write, Fault::Then(Box::new(hold)));
        let mut apply = scene
            .world
            .command(&["apply", "run"])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        was_stored.recv().unwrap();
        apply.kill().unwrap();
        apply.wait().unwrap();
        drop(killed);
    });
}

on_each_forge!(a_lost_reply_to_any_write_repeats_none);
fn a_lost_reply_to_any_write_repeats_none(forge: Forge) {
    survives(forge, |scene, write| {
        scene.github.traffic().on_write(write, Fault::LoseReply);
        scene.world.run(&["apply", "run"]).ok();
    });
}

#[test]
fn a_refused_write_is_finished_by_the_next_apply_which_retracts_the_failure() {
    let scene = planned(Forge::GitHub, &verdict("not-planned"));
    scene.github.traffic().once(|call| call.request.method == "PATCH", Fault::status(403));
    scene.world.run(&["apply", "run"]).exits(1);
    assert_eq!(scene.comments().len(), 2);
    scene.world.run(&["apply", "run"]).ok();
    assert!(!scene.issue.get().open && scene.only_comment().contains("Verdict"));
}

on_each_forge!(racing_applies_leave_one_of_each);
fn racing_applies_leave_one_of_each(forge: Forge) {
    for result in [sufficient("bug"), insufficient(), split([REPO, REPO])] {
        let scene = planned(forge, &result);
        scene.github.traffic().set_latency(std::time::Duration::from_millis(15));
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| scene.world.run(&["apply", "run"]).ok());
            }
        });
        scene.only_comment();
        let open: Vec<_> =
            scene.repo.issues().into_iter().skip(1).filter(|i| i.open).map(|i| i.title).collect();
        assert!(open.is_empty() || open == ["Part 1", "Part 2"], "{open:?}");
    }
}

on_each_forge!(two_parts_with_one_title_are_both_filed);
fn two_parts_with_one_title_are_both_filed(forge: Forge) {
    let part = |body: &str| json!({"title": "Fix the export", "body": body});
    let parts = json!({"sub_issues": [part("For CSV."), part("For JSON.")]});
    let scene = planned(forge, &merged(verdict("split"), parts));
    for _ in 0..2 {
        scene.world.run(&["apply", "run"]).ok();
        let open: Vec<_> = scene.repo.issues().into_iter().map(|issue| issue.open).collect();
        assert_eq!(open, [false, true, true]);
    }
}

on_each_forge!(a_later_apply_respects_what_a_person_has_changed);
fn a_later_apply_respects_what_a_person_has_changed(forge: Forge) {
    let scene = planned(forge, &verdict("question"));
    scene.world.run(&["apply", "run"]).ok();
    scene.issue.unlabel(MAINTAINER, "question");
    assert_eq!(scene.world.run(&["apply", "run", "--json"]).ok().json()["status"], "no-change");
    assert!(scene.issue.labels().is_empty());
}

on_each_forge!(a_later_apply_neither_closes_nor_promotes_a_second_time);
fn a_later_apply_neither_closes_nor_promotes_a_second_time(forge: Forge) {
    let (closed, promoted) =
        (planned(forge, &verdict("not-planned")), planned(forge, &sufficient("bug")));
    for scene in [&closed, &promoted] {
        scene.world.run(&["apply", "run"]).ok();
    }
    closed.issue.reopen(MAINTAINER);
    promoted.issue.unlabel(MAINTAINER, "ready-to-code");
    for scene in [&closed, &promoted] {
        scene.github.traffic().reset();
        scene.world.run(&["apply", "run"]).ok();
        assert_eq!(scene.github.traffic().writes(), [""; 0]);
    }
}

on_each_forge!(a_rate_limit_is_waited_out_when_short_and_saved_for_later_when_long);
fn a_rate_limit_is_waited_out_when_short_and_saved_for_later_when_long(forge: Forge) {
    let scene = planned(forge, &insufficient());
    scene.github.traffic().on_write(1, Fault::retry_after(1));
    scene.world.run(&["apply", "run"]).ok().says("warning: the rate limit is reached; waiting");
    scene.only_comment();

    let scene = planned(forge, &verdict("question"));
    scene.github.traffic().on_write(1, Fault::retry_after(3000));
    scene.world.run(&["apply", "run"]).exits(1).says("run `harness apply`");
    scene.world.run(&["apply", "run"]).ok();
    assert_eq!((scene.issue.labels(), scene.comments().len()), (vec!["question".to_owned()], 1));
}

on_each_forge!(a_dry_run_shows_the_plan_as_a_person_reads_it);
fn a_dry_run_shows_the_plan_as_a_person_reads_it(forge: Forge) {
    let scene = Scene::on(forge);
    scene.world.write("result.json", verdict("not-planned").to_string());
    let output = scene
        .world
        .run(&["run", "triage", &scene.issue.url(), "--result", "result.json", "--dry-run"])
        .ok();
    let plan = "  1. add not-planned to acme/widgets#1\n  2. comment on acme/widgets#1\n     | Verdict: not-planned.\n  3. close acme/widgets#1 as not planned\n";
    output.says(plan).says("nothing was written").says("harness apply");

    scene.world.write("my config/config.yaml", "model: sonnet");
    let run = ["run", "triage", &scene.issue.url(), "--result", "result.json", "--dry-run"];
    let output = scene.world.run(&[&run[..], &["--config", "my config", "--out", "run"]].concat());
    output.ok().says("run --config 'my config'");
}

on_each_forge!(apply_believes_nothing_in_the_directory);
fn apply_believes_nothing_in_the_directory(forge: Forge) {
    let scene = planned(forge, &verdict("question"));
    let record = scene.world.read("run/run.json");
    scene.world.write(
        "run/agent-result.json",
        merged(verdict("question"), json!({"effects": []})).to_string(),
    );
    scene.world.run(&["apply", "run", "--dry-run"]).exits(1).says("unknown key effects");
    for (from, to, complaint) in [
        ("\"version\": 1", "\"version\": 2", "upgrade"),
        ("\"stage\"", "\"server\": \"http://127.0.0.1:1\", \"stage\"", "unknown field `server`"),
        ("acme/widgets", "acme/../widgets", "is not a project"),
        ("\"triage\"", "\"../triage\"", "triage"),
    ] {
        scene.world.write("run/run.json", record.replace(from, to));
        scene.world.run(&["apply", "run"]).exits(2).says(complaint);
    }
    scene.world.run(&["apply", "nowhere"]).exits(2).says("run.json");
    assert_eq!(scene.github.traffic().writes(), [""; 0]);
}

#[test]
fn the_first_format_of_run_directory_still_applies() {
    let scene = Scene::on(Forge::GitHub);
    let record = r#"{"version": 1, "stage": "finished", "job": {"run": "0123456789abcdef", "agent": "triage",
        "target": {"item": {"project": {"forge": "github", "path": "acme/widgets"}, "kind": "issue", "number": 1}},
        "trigger": {"cause": "by_hand", "actor": null, "authority": "write", "authorised_at": null, "instruction": null},
        "started_at": "2027-01-02T08:00:00Z", "pins": {"base": null, "head": null, "branch": null}}}"#;
    scene.world.write("run/run.json", record);
    scene.world.write("run/agent-result.json", verdict("question").to_string());
    scene.world.run(&["apply", "run"]).ok();
    assert!(scene.only_comment().contains("run=0123456789abcdef"));
}
