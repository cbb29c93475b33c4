//! What a suite's `eval.yaml` may say.

use std::collections::BTreeMap;

use harness_config::Diagnostics;
use harness_config::yaml::{Entries, Located, Node, OneOrMany};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::expect::{Expect, NATIVE};
use crate::results::{NO_LEAK, Threshold, WHOLE_CASES};
use crate::template::template_fault;

/// fullsend's own scripts, whose work the local forge does.
const REPLACED: [&str; 4] =
    ["setup-fixture.sh", "capture-fixture.sh", "teardown-fixture.sh", "run-fullsend.sh"];

/// `eval.yaml`. The fields that start with `_` are there for suites that were written for fullsend.
#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct SuiteFile {
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "description")]
    _description: String,
    #[serde(rename = "outputs")]
    #[schemars(with = "Option<serde_json::Value>")]
    _outputs: IgnoredAny,
    pub skill: Option<String>,
    pub execution: Execution,
    hooks: BTreeMap<String, Vec<Located<serde_json::Value>>>,
    runner: Option<Runner>,
    pub models: Models,
    pub dataset: Dataset,
    pub judges: Vec<Located<Judge>>,
    pub thresholds: Entries<Threshold>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Execution {
    /// Seconds for each run.
    pub timeout: Option<u64>,
    pub parallelism: Option<usize>,
    pub max_budget_usd: Option<f64>,
    #[serde(rename = "mode")]
    _mode: String,
    #[serde(rename = "env")]
    #[schemars(with = "Option<serde_json::Value>")]
    _env: IgnoredAny,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Runner {
    command: Located<OneOrMany<String>>,
    #[serde(default, rename = "type")]
    _kind: String,
    #[serde(default, rename = "env")]
    #[schemars(with = "Option<serde_json::Value>")]
    _env: IgnoredAny,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Models {
    pub judge: Option<String>,
    #[serde(rename = "skill")]
    _skill: String,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Dataset {
    pub path: Option<String>,
    #[serde(rename = "schema")]
    _schema: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct Judge {
    pub name: String,
    #[serde(default, rename = "description")]
    _description: String,
    pub prompt: Option<Located<String>>,
    pub check: Option<String>,
    pub score_range: Option<(f64, f64)>,
}

impl SuiteFile {
    /// The part of a case's annotations that the native judges read.
    pub(crate) fn expectations(
        &self,
        mut node: Node,
        problems: &mut Diagnostics,
    ) -> Option<Expect> {
        // In fullsend's suites annotations are free-form, and only the suite's judges read them.
        if self.runner.is_some() || !self.hooks.is_empty() {
            return node.salvage(&mut Diagnostics::default());
        }
        let texts =
            self.judges.iter().flat_map(|judge| judge.check.iter().chain(judge.prompt.as_deref()));
        let words: Vec<&str> =
            texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
        let keys: Vec<String> = node.entries().iter().map(|(key, _)| key.value.clone()).collect();
        for key in keys.iter().map(String::as_str).filter(|key| !NATIVE.contains(key)) {
            if key.ends_with("_expectations") || words.contains(&key) {
                node.remove(key);
            }
        }
        node.salvage(problems)
    }

    pub(crate) fn check(&self, problems: &mut Diagnostics) {
        let hooks =
            self.hooks.values().flatten().map(|hook| (hook["command"].as_str(), &hook.place));
        let runner = (self.runner.iter()).map(|Runner { command, .. }| {
            (command.value.0.first().map(String::as_str), &command.place)
        });
        for (command, place) in hooks.chain(runner) {
            if !command
                .and_then(|it| it.trim().rsplit('/').next())
                .is_some_and(|it| REPLACED.contains(&it))
            {
                let problem = place.error("host-script", "a suite runs no script on the host");
                problems
                    .push(problem.help("set the scene in input.yaml, and check it with a judge"));
            }
        }
        let mut names = vec![WHOLE_CASES, NO_LEAK];
        for judge in &self.judges {
            if judge.prompt.is_some() == judge.check.is_some()
                || names.contains(&judge.name.as_str())
            {
                let problem =
                    judge.error("judge", format!("the judge `{}` cannot be used", judge.name));
                problems.push(
                    problem.help("give it a name of its own, and one of `prompt` and `check`"),
                );
            }
            problems.extend(judge.prompt.as_ref().and_then(template_fault));
            names.push(&judge.name);
        }
        names.extend(NATIVE);
        for (name, floor) in &self.thresholds.0 {
            let scores = self.judges.iter().any(|it| it.name == name.value && it.prompt.is_some());
            let rates = [floor.min_pass_rate, floor.max_error_rate];
            if !names.contains(&name.as_str()) {
                let problem =
                    name.error("unknown-key", format!("no judge is named `{}`", name.value));
                problems.push(problem.suggest(name, &names));
            } else if rates.iter().flatten().any(|rate| !(0.0..=1.0).contains(rate))
                || floor.min_mean.map_or(floor.min_pass_rate.is_none(), |_| !scores)
            {
                let help = "give `min_pass_rate` from 0 to 1 or, for a model judge, `min_mean`";
                problems
                    .push(name.error("invalid-value", "this threshold cannot be used").help(help));
            }
        }
    }
}
