//! Scoring runs that have already happened, from their directories alone.

use std::path::{Path, PathBuf};

use harness_config::yaml::{self, Located};
use harness_config::{Diagnostics, File};
use harness_model::Error;
use harness_model::activity::Action;
use harness_record::html;
use harness_record::run_dir::{self, RunDir, read_regular};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FILE: &str = "eval-measurements.jsonl";
const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;
const STOCK: &str = "measurements:
  - {id: trace, scorer: trace_fitness, version: 1}
  - {id: clean, scorer: clean_run, version: 1}
  - {id: tools, scorer: tool_success, version: 1}
";

#[derive(Deserialize)]
struct Manifest {
    #[serde(default, rename = "agent")]
    _agent: String,
    measurements: Vec<Located<Measurement>>,
}

#[derive(Deserialize)]
struct Measurement {
    id: String,
    scorer: Scorer,
    version: u64,
    name: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scorer {
    TraceFitness,
    CleanRun,
    ToolSuccess,
}

#[derive(Serialize)]
pub struct Measured {
    format: u64,
    pub run_dir: PathBuf,
    run: String,
    agent: String,
    pub id: String,
    version: u64,
    name: Option<String>,
    scorer: Scorer,
    /// The share of its checks that hold, or `None` if the run gives it nothing to check.
    pub score: Option<f64>,
    pub failed: Vec<String>,
}

/// Scores a finished run by `ROOT/measurements/AGENT.yaml`, and keeps the scores in its directory.
pub fn score(root: &Path, path: &Path) -> Result<Vec<Measured>, Error> {
    let (dir, record) = RunDir::open(path)?;
    let (job, file) = (record.job, path.join(run_dir::REPORT));
    let report =
        read_regular(&file, MAX_BYTES).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let report: Value = report.ok_or_else(|| {
        Error::Usage(format!(
            "{} is missing or damaged; only a finished run can be scored",
            file.display()
        ))
    })?;
    let actions: Vec<Action> =
        html::read_transcript(path, MAX_BYTES).into_iter().map(|it| it.action).collect();

    let measure = |Located { value: Measurement { id, scorer, version, name }, .. }| {
        let checks = match scorer {
            Scorer::TraceFitness => trace_fitness(&report, &job.agent, &actions),
            Scorer::CleanRun => clean_run(&report, path),
            Scorer::ToolSuccess => tool_success(&actions),
        };
        let score = crate::stats::mean(checks.iter().map(|(_, holds)| f64::from(u8::from(*holds))));
        let failed = checks
            .into_iter()
            .filter(|(_, holds)| !holds)
            .map(|(name, _)| name.to_owned())
            .collect();
        let (run_dir, run, agent) = (path.to_owned(), job.run.clone(), job.agent.clone());
        Measured { format: FORMAT, run_dir, run, agent, id, version, name, scorer, score, failed }
    };
    let measured: Vec<Measured> = manifest(root, &job.agent)?.into_iter().map(measure).collect();

    // Scores by other measurements, or by other versions of these, stay.
    let earlier = read_regular(&path.join(FILE), MAX_BYTES).unwrap_or_default();
    let earlier =
        serde_json::Deserializer::from_slice(&earlier).into_iter::<Value>().map_while(Result::ok);
    let kept = earlier.filter(|row| {
        !measured.iter().any(|it| row["id"] == it.id && row["version"] == it.version)
    });
    let rows = kept.chain(measured.iter().map(|it| serde_json::json!(it)));
    dir.write(FILE, rows.map(|row| format!("{row}\n")).collect::<String>().as_bytes())?;
    Ok(measured)
}

fn manifest(root: &Path, agent: &str) -> Result<Vec<Located<Measurement>>, Diagnostics> {
    // The name comes from a run directory, which anyone may have written.
    let own = Some(root.join(format!("measurements/{agent}.yaml")))
        .filter(|path| !agent.contains('/') && path.exists());
    let stock = || File::from_text("(stock)", STOCK, harness_config::Trust::Trusted);
    let Manifest { measurements, .. } =
        yaml::parse(&own.map_or_else(stock, |path| File::read(&path)))?;
    let mut problems = Diagnostics::default();
    for (index, it) in measurements.iter().enumerate() {
        let repeated = measurements[..index].iter().any(|earlier| earlier.id == it.id);
        let odd = it
            .name
            .iter()
            .chain([&it.id])
            .any(|text| text.is_empty() || text.contains(['|', '\n']));
        if it.version == 0 || repeated || odd {
            let help = "give it an id of its own and a version from 1, with no `|` or line break in its names";
            problems.push(it.error("measurement", "this measurement cannot be used").help(help));
        }
    }
    problems.or(measurements)
}

type Checks<'a> = Vec<(&'a str, bool)>;

/// Whether the directory tells the whole story. A run that pre skipped has none to tell.
fn trace_fitness(report: &Value, agent: &str, actions: &[Action]) -> Checks<'static> {
    if report["status"] == "skipped" {
        return Vec::new();
    }
    let usage = &report["usage"];
    let calls = actions.iter().filter(|it| matches!(it, Action::ToolCall { .. })).count();
    vec![
        (
            "span_tree",
            ["pre_ms", "agent_ms", "post_ms"].iter().all(|it| report["timings"][it].is_u64())
                && report["sandbox"].is_object(),
        ),
        ("identity", report["agent"] == agent),
        ("work_item", report["target"].is_string()),
        ("operation", report["outcome"].is_string()),
        ("model", report["model"].is_string()),
        ("usage", ["input_tokens", "output_tokens"].iter().all(|it| usage[it].as_u64() > Some(0))),
        (
            "cost_tools_turns",
            usage["cost_usd"].is_number() && usage["turns"].as_u64() > Some(0) && calls > 0,
        ),
        ("exit", report["status"].is_string() && report["reason"].is_string()),
    ]
}

fn clean_run(report: &Value, dir: &Path) -> Checks<'static> {
    let none = |list: &Value| list.as_array().is_none_or(Vec::is_empty);
    vec![
        ("succeeded", report["status"] != "failed"),
        ("first_attempt", !dir.join(run_dir::REJECTED_RESULT).exists()),
        ("no_refusal", none(&report["sandbox"]["refusals"])),
        ("no_warning", none(&report["warnings"])),
    ]
}

fn tool_success(actions: &[Action]) -> Checks<'_> {
    let mut checks = Vec::new();
    for action in actions {
        if let Action::ToolResult { id, is_error, .. } = action {
            checks.push((id.as_str(), !is_error));
        }
    }
    checks
}
