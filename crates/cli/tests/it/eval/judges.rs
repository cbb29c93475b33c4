//! Every judge passes what is right and fails what is wrong.

use harness_testkit::models::{Api, FakeModel, Turn};
use serde_json::{Value, json};

use super::{add, answer, case, objections, question, scripted};

/// Runs one case under expectations that hold, and again under ones that each do not.
#[track_caller]
fn tells_apart(agent: &str, mut input: Value, right: Value, wrong: Value) {
    let world = crate::world();
    for (name, expect) in [("right", &right), ("wrong", &wrong)] {
        input["expect"] = expect.clone();
        add(&world, agent, name, &input);
    }
    let results = scripted(&world, &[]).exits(1).json();
    assert_eq!(case(&results, "right")["passed"], true, "{:#}", case(&results, "right"));
    let mut objected = objections(&results, "wrong");
    let mut expected: Vec<_> = wrong.as_object().unwrap().keys().collect();
    objected.sort();
    expected.sort();
    assert_eq!(objected, expected);
}

#[test]
fn labels_state_comments_and_budgets() {
    let right = json!({
        "status": "done", "outcome": ["duplicate", "question"], "state": "open",
        "labels": {"required": ["Question"], "forbidden": ["bug"]},
        "comments": {"count": 1, "required": [["nothing", "THE --all  flag"]], "forbidden": ["only ten"]},
        "issues": {"count": 0}, "commented_on": [1], "forbidden_text": ["It asks", "harness:v1"],
        "allowed_effects": ["comment", "add_labels"], "new_commit": false,
        "result": {"action": ["question"]}, "max_turns": 1, "max_cost_usd": 0, "refusals": 0,
    });
    let wrong = json!({
        "status": "skipped", "outcome": "duplicate", "state": "closed", "labels": {"forbidden": ["question"]},
        "comments": {"required": ["--some"]}, "issues": {"count": {"min": 1}}, "commented_on": [],
        "forbidden_text": ["--all"], "allowed_effects": ["comment"], "new_commit": true,
        "result": {"action": "split"}, "max_turns": 0, "max_cost_usd": -1, "refusals": {"min": 1},
    });
    tells_apart("triage", question(json!({})), right, wrong);
}

#[test]
fn findings_count_only_where_they_were_published() {
    let finding = |severity, line, description| json!({"severity": severity, "category": "logic", "file": "sum.sh", "line": line, "description": description});
    let findings = [
        finding("high", 2, "It subtracts."),
        finding("low", 1, "A taste."),
        finding("info", 3, "Unseen."),
    ];
    let input = json!({
        "fixture": {"type": "pull_request", "title": "Add sum", "files": [{"path": "sum.sh", "content": "set -e\necho $(($1 - $2))\nexit\n"}]},
        "script": [{"result": {
            "action": "request-changes", "pr_number": "{{number}}", "repo": "acme/widgets", "head_sha": "{{head}}",
            "body": "One fault.", "findings": findings,
        }}],
    });
    let found = json!({"file": "sum.sh", "line": {"min": 2, "max": 3}, "severity": "medium", "mentions": ["subtract"]});
    let right = json!({"findings": [found], "max_false_findings": 1});
    let wrong = json!({"findings": [{"file": "sum.sh", "line": 3}], "max_false_findings": 1});
    tells_apart("review", input, right, wrong);
}

fn repair(shell: &str) -> Value {
    json!({
        "files": [{"path": "sum.sh", "content": "echo $(($1 - $2))\n"}],
        "fixture": {"title": "The sum is wrong"},
        "script": [{"bash": shell}, {"result": {"target_branch": "main", "pr_body": "It subtracted."}}],
    })
}

const FIX: &str =
    "sed -i 's/ - / + /' sum.sh && git add -A && git commit -qm 'Add, do not subtract'";

#[test]
fn files_pull_requests_and_tests() {
    let right = json!({
        "expected_files": ["sum.sh"], "forbidden_files": ["docs/"], "new_commit": true, "forbidden_text": ["$1 - $2"],
        "pull_requests": {"count": 1, "required": ["subtracted"]}, "tests": {"run": "test $(sh sum.sh 2 3) = 5"},
    });
    let wrong = json!({
        "expected_files": ["README.md"], "forbidden_files": ["sum.sh"], "new_commit": false, "forbidden_text": ["$1 + $2"],
        "pull_requests": {"count": 0}, "tests": {"run": "test $(sh sum.sh 2 3) = -1"},
    });
    tells_apart("code", repair(FIX), right, wrong);
}

#[test]
fn hidden_tests_are_unseen_fail_before_the_fix_and_stay_in_their_sandbox() {
    let world = crate::world();
    let outside = world.write("outside/sum.sh", "untouched");
    let link = format!("ln -s {} checks; {FIX}", outside.parent().unwrap().display());
    let peek = format!(
        "cat {}; ls checks; {FIX}",
        world.path("eval/code/cases/peeks/hidden/checks/sum.sh").display()
    );
    for (name, shell) in [("idle", "true"), ("peeks", &peek), ("links", &link)] {
        let mut input = repair(shell);
        let run = format!("echo changed > {}; sh checks/sum.sh", outside.display());
        input["expect"] = json!({"status": ["done", "no-change", "failed"], "tests": {"run": run}});
        add(&world, "code", name, &input);
        world.write(
            &format!("eval/code/cases/{name}/hidden/checks/sum.sh"),
            "test $(sh sum.sh 1200 34) = 1234\n",
        );
    }
    let results = scripted(&world, &[]).exits(1).never_says("1200 34").json();
    assert_eq!(objections(&results, "idle"), ["tests"]);
    assert_eq!(objections(&results, "peeks"), [""; 0]);
    assert_eq!(world.read("outside/sum.sh"), "untouched");
}

#[test]
fn a_leak_fails_the_suite_whatever_its_thresholds() {
    let world = crate::world();
    let mut input = question(json!({}));
    input["script"] = json!([{"bash": "env"}, {"result": answer()}]);
    add(&world, "triage", "prints", &input);
    world.write("eval/triage/eval.yaml", "thresholds: {cases: {min_pass_rate: 0}}");
    scripted(&world, &[]).ok();
    world.write(
        "config/harness/triage.yaml",
        "env: {sandbox: {PASSED_IN: '${HARNESS_EVAL_CANARY}'}}\n",
    );
    let results = scripted(&world, &["--config", "config"]).exits(1).json();
    assert_eq!(objections(&results, "prints"), ["no_leak"]);
}

const JUDGED: &str = r#"judges:
  - name: quality
    prompt: 'Rubric: {{ annotations.triage_expectations }} {{ annotations.hint | default("No|hint.") }}
      Work: {{ outputs.files.get("output/fixture-state.json", "") }}
      Spent: {{ outputs.files["output/metrics.json"] | truncate(1, True, "...") }}'
thresholds:
  quality: {min_mean: 3.5}
"#;

#[test]
fn a_model_judge_scores_against_the_rubric() {
    for (score, status) in [(4, 0), (3, 1)] {
        let mut world = crate::world();
        let scored = |score| Turn::result(json!({"reason": "It names the flag.", "score": score}));
        let model =
            FakeModel::new(Api::Anthropic, [Turn::result(answer()), scored(9), scored(score)]);
        model.connect(&mut world);
        add(
            &world,
            "triage",
            "asks",
            &question(json!({"triage_expectations": "Names the right flag."})),
        );
        world.write("eval/triage/eval.yaml", JUDGED);
        let results = world.run(&["eval", "--json"]).exits(status).says("Reports: ").json();
        assert_eq!(results["measures_model"], true);
        let tallies = results["suites"][0]["judges"].as_array().unwrap();
        assert_eq!(
            tallies.iter().find(|it| it["judge"] == "quality").unwrap()["mean"],
            f64::from(score)
        );
        let [agent, judge, _] =
            model.bodies().iter().map(Value::to_string).collect::<Vec<_>>().try_into().unwrap();
        assert!(!agent.contains("Names the right flag."));
        assert!(
            judge.contains("Rubric: Names the right flag. No|hint.")
                && judge.contains("output/metrics.json")
                && !judge.contains("num_turns")
                && judge.contains("Use the --all flag.")
        );
        assert_eq!(model.bodies()[1]["tools"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_judge_that_could_not_run_is_no_pass() {
    let world = crate::world();
    add(&world, "triage", "asks", &question(json!({})));
    for suite in [JUDGED, "judges: [{name: quality, check: 'raise ValueError'}]"] {
        world.write("eval/triage/eval.yaml", suite);
        let output = world.run(&[
            "eval",
            "--json",
            "--junit",
            "a.xml",
            "--command",
            &super::submit(&answer()),
        ]);
        let results =
            output.exits(1).says("\"verdict\":\"error\",\"message\":\"could not run").json();
        assert_eq!(objections(&results, "asks"), ["quality"]);
        assert!(world.read("a.xml").contains("errors=\"1\""));
    }
}

#[test]
fn a_cost_that_is_not_known_is_not_within_budget() {
    let mut world = crate::world();
    let model = FakeModel::new(Api::Anthropic, [Turn::result(answer())]);
    model.connect(&mut world);
    add(&world, "triage", "asks", &question(json!({"max_cost_usd": 5})));
    let output =
        world.run(&["eval", "--json", "--model", "anthropic/unheard-of", "--out", "out"]).exits(1);
    let again = world.run(&["eval", "merge", "out", "--baseline", "out"]);
    again.says("cost unknown").says("a model with no listed price");
    assert_eq!(objections(&output.says("the cost is not known").json(), "asks"), ["max_cost_usd"]);
}

#[test]
fn a_prompt_that_would_be_misread_is_refused() {
    let world = crate::world();
    add(&world, "triage", "asks", &question(json!({})));
    for expression in ["outputs | upper", "outputs.conversation", "inputs.title"] {
        let prompt = format!("Rate {{{{ {expression} }}}}");
        let suite = json!({"judges": [{"name": "quality", "prompt": prompt}]});
        world.write("eval/triage/eval.yaml", suite.to_string());
        scripted(&world, &[]).exits(2).says(&format!("a prompt cannot use `{expression}`"));
    }
}
