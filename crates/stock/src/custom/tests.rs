use harness_model::grant::Grant;
use harness_model::guard::Guard;
use harness_model::job::{Job, Scope, Trigger};
use harness_model::mask::Masker;
use harness_model::plan::{Creations, Subject};
use harness_model::{ForgeKind, Project, Target};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CustomResult, plan};

fn allowances() -> Vec<(&'static str, Value)> {
    vec![
        ("comment", json!({"max": 2})),
        ("add_labels", json!({"allowed": ["area/*", "ready-*"], "max": 2})),
        ("remove_labels", json!({"denied": ["area/ui"], "any_item": true})),
        ("create_issue", json!({"allowed": ["area/ui"]})),
        ("assign", json!({"allowed": ["ann"]})),
        ("close", json!({"allowed": ["completed"]})),
        ("start_workflow", json!({"allowed": ["ci.yml"]})),
    ]
}

/// Any effect, whether or not a schema would let it by.
fn effect() -> impl Strategy<Value = Value> {
    let kinds = select(vec![
        "comment",
        "add_labels",
        "remove_labels",
        "create_issue",
        "assign",
        "close",
        "start_workflow",
        "update_issue",
        "set_milestone",
        "noop",
    ]);
    let on = select(vec![json!(null), json!(null), json!(null), json!(1), json!(2), json!("new")]);
    let names = select(vec!["area/ui", "AREA/db", "ready-to-code", "other", "ann", "ci.yml"]);
    let repo = select(vec![json!(null), json!("acme/app"), json!("acme/secret")]);
    (kinds, on, names, repo, select(vec!["completed", "not_planned"])).prop_map(
        |(kind, on, name, repo, reason)| {
            json!({
                "kind": kind, "on": on, "id": "new", "repo": repo, "title": name, "body": "text",
                "labels": [name], "users": [name], "name": name, "reason": reason,
            })
        },
    )
}

/// The grant's meaning, written out apart from the guard.
fn is_within(step: &Value) -> bool {
    let all = |field: &str, test: fn(&str) -> bool| {
        step[field].as_array().unwrap().iter().all(|name| test(name.as_str().unwrap()))
    };
    match step["kind"].as_str().unwrap() {
        "add_labels" => all("labels", |name| name.to_lowercase().starts_with("area/")),
        "remove_labels" => all("labels", |name| name != "area/ui" && name != "ready-to-code"),
        "create_issue" => all("labels", |name| name == "area/ui"),
        "assign" => all("users", |name| name == "ann"),
        "close" => step["reason"] == "completed",
        "start_workflow" => step["name"] == "ci.yml" && step["branch"] == "main",
        kind => kind == "comment" || kind == "noop",
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn no_result_yields_an_approved_effect_outside_its_grant(
        granted in subsequence(allowances(), 3..=7),
        effects in prop::collection::vec(effect(), 1..4),
    ) {
        let project = Project::new(ForgeKind::GitHub, "acme/app").unwrap();
        let job = Job {
            run: "r".into(),
            agent: "a".into(),
            target: Target::Item(project.issue(1)),
            trigger: Trigger::by_hand(None),
            started_at: jiff::Timestamp::UNIX_EPOCH,
            pins: Default::default(),
        };
        let (namespace, allow_targets, bots, may_publish_from) = Default::default();
        let scope = Scope { code: Some(project.clone()), namespace, allow_targets, bots, may_publish_from };
        let written: Value = granted.into_iter().collect();
        let grant = Grant::deserialize(&written).unwrap();
        let mut state = plan::Observed::new(job.clone(), scope.code.clone());
        state.default_branch = Some("main".into());

        let result = CustomResult::deserialize(json!({"effects": effects})).unwrap();
        let guard = Guard { grant: &grant, job: &job, scope: &scope, masker: &Masker::default(), stock: false };
        let approved = plan::plan(&result, &state, &Creations::new()).ok().and_then(|plan| guard.approve(plan).ok());
        let steps = approved.as_ref().map_or(&[][..], |approved| approved.steps());
        prop_assert!(steps.is_empty() || steps.len() == effects.len());
        for step in steps {
            let kind = step.effect.kind().to_string();
            let count = steps.iter().filter(|other| other.effect.kind() == step.effect.kind()).count();
            let cap = match kind.as_str() { "comment" | "add_labels" => 2, "remove_labels" | "assign" => 3, _ => 1 };
            prop_assert!((kind == "noop" || written.get(&kind).is_some()) && count <= cap);
            prop_assert!(is_within(&json!(step.effect)), "{step:?}");
            prop_assert!(match &step.on {
                Subject::Item(item) => item.project == project && (item.number == 1 || kind == "remove_labels"),
                Subject::Project(other) => *other == project,
                Subject::Created(_) => written.get("create_issue").is_some(),
            }, "{step:?}");
        }
    }
}
