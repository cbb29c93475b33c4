//! Thresholds, repeats, shards and baselines.

use harness_testkit::World;
use harness_testkit::models::{Api, FakeModel, Gate, Turn};
use serde_json::{Value, json};

use super::{add, answer, question, scripted, submit};

/// Cases `c0`, `c1` and so on, of which the first `failing` expect another outcome.
fn suite(count: usize, failing: usize) -> World {
    let world = crate::world();
    for n in 0..count {
        let outcome = if n < failing { "not-planned" } else { "question" };
        add(&world, "triage", &format!("c{n}"), &question(json!({"outcome": outcome})));
    }
    world
}

fn refusal() -> Value {
    json!({"action": "not-planned", "reasoning": "No.", "comment": "No."})
}

#[test]
fn shards_cover_each_case_once_and_thresholds_judge_their_sum() {
    let world = suite(4, 1);
    for (floor, status) in [("0.75", 0), ("0.8", 1)] {
        world.write(
            "eval/triage/eval.yaml",
            format!("thresholds: {{outcome: {{min_pass_rate: {floor}}}}}"),
        );
        for (shard, status) in [(1, 1), (2, 0), (3, 0)] {
            let output = scripted(&world, &["--shard", &format!("{shard}/3")]).exits(status);
            world.write(&format!("{shard}.json"), output.stdout);
        }
        let merged = world
            .run(&["eval", "merge", "3.json", "1.json", "2.json", "--json", "--junit", "a.xml"])
            .exits(status)
            .json();
        let names: Vec<_> =
            merged["cases"].as_array().unwrap().iter().map(|case| &case["name"]).collect();
        assert_eq!(names, ["c0", "c1", "c2", "c3"]);
        assert_eq!(world.read("a.xml").contains("threshold outcome"), status == 1);
    }
    world.run(&["eval", "merge", "1.json", "3.json"]).exits(2).says("shard 2/3 is missing");
    world
        .run(&["eval", "merge", "1.json", "2.json", "3.json", "2.json"])
        .exits(2)
        .says("give each shard once");
    world.write("later.json", "{\"version\": 2}");
    world.run(&["eval", "merge", "later.json"]).exits(2).says("later.json: format 2 is not known");
}

#[test]
fn repeats_run_side_by_side_on_fresh_forges_and_give_an_interval() {
    let (mut world, gate) = (suite(1, 0), Gate::default());
    let turns = [answer(), refusal(), answer(), answer()].map(|it| Turn::result(it).held(&gate));
    let model = FakeModel::new(Api::Anthropic, turns);
    model.connect(&mut world);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            gate.wait_for(4);
            gate.open();
        });
        world
            .run(&["eval", "--repeat", "4", "--out", "out"])
            .exits(1)
            .says("3/4 75% (30-95)")
            .never_says("measures no model");
    });
    assert!(world.read("out/report.html").contains("3/4 75% (30-95)"));
    assert!(model.bodies().iter().all(|body| !body.to_string().contains("Use the --all flag.")));
}

#[test]
fn a_baseline_tells_a_change_from_noise() {
    let world = suite(6, 0);
    scripted(&world, &["--command", &submit(&refusal()), "--out", "before"]).exits(1);
    let all = scripted(&world, &["--baseline", "before", "--out", "after"]).ok().json();
    let change = &all["comparison"]["pass_rate"];
    assert_eq!([&change["verdict"], &change["p"]], [&json!("better"), &json!(2.0 / 64.0)]);
    assert_eq!(all["comparison"]["cases"][0]["pass_rate"]["verdict"], "noise");
    world
        .run(&["eval", "merge", "before", "--baseline", "after"])
        .exits(1)
        .says("100% → 0%")
        .says("pass rate worse (p = 0.031); cost same");
    let few =
        world.run(&["eval", "--scripted", "--case", "c1", "--case", "c2", "--baseline", "before"]);
    few.ok().says("pass rate could be noise (p = 0.50)").says("left out: 4");
    scripted(&world, &["--baseline", "absent.json"])
        .exits(2)
        .says("absent.json")
        .never_says("[1/6]");
}

#[test]
fn a_signal_keeps_the_trials_that_had_finished() {
    let (mut world, gate) = (suite(3, 0), Gate::default());
    let model = FakeModel::new(
        Api::Anthropic,
        [Turn::result(answer()), Turn::result(answer()).held(&gate)],
    );
    model.connect(&mut world);
    let mut command = world.command(&["eval", "--jobs", "1", "--out", "out"]);
    let child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    gate.wait_for(1);
    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(child.id().try_into().unwrap()),
        nix::sys::signal::SIGTERM,
    )
    .unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(1));
    gate.open();
    world
        .run(&["eval", "merge", "out"])
        .exits(1)
        .says("1 passed, 0 failed, 2 not run")
        .says("stopped by a signal");
}

#[test]
fn a_run_that_failed_meets_no_threshold() {
    let world = crate::world();
    add(&world, "triage", "asks", &question(json!({"labels": {"forbidden": ["bug"]}})));
    let thresholds = "thresholds: {labels: {min_pass_rate: 1}, tests: {min_pass_rate: 1}}";
    world.write("eval/triage/eval.yaml", thresholds);
    world.run(&["eval", "--scripted"]).ok().says("tests: -; judged nothing");
    world.run(&["eval", "--command", "exit 3"]).exits(1).says("labels: 0/1");
}

#[test]
fn chance_and_drift_over_many_cases_are_noise() {
    let world = crate::world();
    // For each case, how many of five trials passed and how long each took.
    let save = |file: &str, cases: Vec<(usize, u64)>| {
        let case = |(n, (passes, ms)): (usize, (usize, u64))| {
            let trial = |round| json!({"passed": round < passes, "judgements": [], "transcript": [], "run": {"timings": {"total_ms": ms}}});
            json!({"agent": "triage", "name": n.to_string(), "description": "", "passed": false, "trials": Vec::from_iter((0..5).map(trial))})
        };
        let results = json!({
            "version": 1, "passed": false, "measures_model": true, "setup": {"scripted": false, "repeat": 5},
            "thresholds": {}, "cases": Vec::from_iter(cases.into_iter().enumerate().map(case)),
        });
        world.write(file, results.to_string());
    };
    let verdicts = |before, after| {
        save("before.json", before);
        save("after.json", after);
        let merged =
            world.run(&["eval", "merge", "after.json", "--baseline", "before.json", "--json"]);
        let found = &merged.json()["comparison"];
        [&found["cases"][0]["pass_rate"], &found["seconds"]].map(|it| it["verdict"].clone())
    };
    let with = |first, rest| [vec![first], vec![rest; 19]].concat();
    assert_eq!(verdicts(with((4, 100), (3, 100)), with((0, 103), (3, 103))), ["noise", "noise"]);
    assert_eq!(verdicts(with((4, 100), (5, 100)), with((0, 150), (5, 150))), ["worse", "worse"]);
    assert_eq!(verdicts(with((0, 100), (0, 100)), with((5, 9000), (5, 50))), ["better", "mixed"]);
}
