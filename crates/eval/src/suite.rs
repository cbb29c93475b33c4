//! A suite: one agent's cases, with the judges and thresholds that they share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_config::yaml::{Entries, Located, Node, OneOrMany};
use harness_config::{Diagnostic, Diagnostics, File};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::case::{Case, Reader};
use crate::judges::{self, Expect};
use crate::results::{Threshold, WHOLE_CASES};

const MAX_CASES: usize = 5_000;
/// fullsend's own scripts, whose work the local forge does.
const REPLACED: [&str; 4] =
    ["setup-fixture.sh", "capture-fixture.sh", "teardown-fixture.sh", "run-fullsend.sh"];

pub(crate) struct Suite {
    /// Its folder's name, which reports know it by.
    pub name: String,
    pub file: SuiteFile,
    pub cases: Vec<Arc<Case>>,
}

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
    skill: Option<String>,
    pub execution: Execution,
    hooks: BTreeMap<String, Vec<Located<serde_json::Value>>>,
    runner: Option<Runner>,
    pub models: Models,
    dataset: Dataset,
    pub judges: Vec<Located<Judge>>,
    thresholds: Entries<Threshold>,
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
struct Dataset {
    path: Option<String>,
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

impl Suite {
    pub(crate) fn agent(&self) -> &str {
        self.file.skill.as_deref().unwrap_or(&self.name)
    }

    pub(crate) fn thresholds(&self) -> BTreeMap<String, Threshold> {
        self.file.thresholds.0.iter().map(|(name, floor)| (name.value.clone(), *floor)).collect()
    }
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
        for key in keys.iter().map(String::as_str).filter(|key| !judges::NATIVE.contains(key)) {
            if key.ends_with("_expectations") || words.contains(&key) {
                node.remove(key);
            }
        }
        node.salvage(problems)
    }

    fn check(&self, problems: &mut Diagnostics) {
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
        let mut names = vec![WHOLE_CASES, judges::NO_LEAK];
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
            problems.extend(judge.prompt.as_ref().and_then(judges::template_fault));
            names.push(&judge.name);
        }
        names.extend(judges::NATIVE);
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

/// The suites that are named, or all of them, with every fault in any of their files.
pub(crate) fn load(root: &Path, named: &[String]) -> Result<Vec<Suite>, Diagnostics> {
    let name = |dir: &Path| dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_named = |dir: &Path, wanted: &str| name(dir).eq_ignore_ascii_case(wanted.trim());
    let mut reader = Reader { root: root.to_owned(), repos: Default::default() };
    let mut dirs = folders(root)?;
    dirs.retain(|dir| dir.join("cases").is_dir() || !matches!(reader.yaml(dir, "eval"), Ok(None)));
    let mut problems = Diagnostics::default();
    for wanted in named.iter().filter(|wanted| !dirs.iter().any(|dir| is_named(dir, wanted))) {
        let problem = format!("{} has no suite `{wanted}`", root.display());
        problems.push(
            Diagnostic::error("suite", problem).suggest(wanted, dirs.iter().map(|dir| name(dir))),
        );
    }
    dirs.retain(|dir| named.is_empty() || named.iter().any(|wanted| is_named(dir, wanted)));

    let mut suites = Vec::new();
    for dir in dirs {
        let path = problems.take(reader.yaml(&dir, "eval")).flatten();
        let node = path.and_then(|path| problems.take(Node::parse(&File::read(&path))));
        let file: SuiteFile = node.and_then(|node| node.salvage(&mut problems)).unwrap_or_default();
        file.check(&mut problems);
        let listed =
            problems.take(folders(&dir.join(file.dataset.path.as_deref().unwrap_or("cases"))));
        if listed.as_ref().is_some_and(Vec::is_empty) {
            let problem = Diagnostic::error("suite", format!("{} has no case", dir.display()));
            problems.push(problem.help("add cases/NAME/input.yaml, or remove the suite"));
        }
        let cases = listed
            .iter()
            .flatten()
            .filter_map(|case| problems.take(reader.case(case, &dir, &file)));
        suites.push(Suite { name: name(&dir), cases: cases.map(Arc::new).collect(), file });
    }
    problems.or(suites)
}

fn folders(parent: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let refuse = |why: String| {
        Diagnostic::error(
            "unreadable",
            format!("cannot read the folder {}: {why}", parent.display()),
        )
        .help("a case is eval/AGENT/cases/NAME/input.yaml; `harness eval import URL` makes some")
    };
    let entries = parent.read_dir().map_err(|error| refuse(error.to_string()))?.flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<PathBuf> = visible
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .take(MAX_CASES + 1)
        .collect();
    folders.sort();
    match folders.len() {
        0..=MAX_CASES => Ok(folders),
        _ => Err(refuse(format!("it holds more than {MAX_CASES} folders"))),
    }
}
