//! As much of GitHub Actions as our workflows use: it evaluates their conditions, gives each job
//! a token with its `permissions`, and runs the action's shell steps.

use std::path::{Path, PathBuf};

use harness_testkit::Output;
use serde_json::{Value, json};

use super::{Event, Scene};

pub(super) fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(super) fn yaml(path: &Path) -> Value {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(&std::fs::read_to_string(path).unwrap(), options).unwrap()
}

/// A job that ran.
pub(super) struct Job {
    pub name: String,
    pub group: String,
    pub variables: Vec<String>,
    pub summary: String,
}

/// Runs the workflow that `harness init` wrote. `secrets` also stands for the variables.
pub(super) fn run(scene: &Scene, (name, payload): &Event, secrets: &Value) -> Vec<Job> {
    let workflow = yaml(&scene.world.path(".github/workflows/harness.yml"));
    let types = &workflow["on"][name]["types"];
    if workflow["on"].get(name).is_none()
        || types.as_array().is_some_and(|types| !types.contains(&payload["action"]))
    {
        return Vec::new();
    }
    let github = json!({"event": payload, "event_name": name, "repository": "acme/widgets"});
    let mut context = json!({"github": github, "secrets": secrets, "vars": secrets, "needs": {}});
    let mut jobs = Vec::new();
    for (id, job) in workflow["jobs"].as_object().unwrap() {
        if !holds(&job["if"], &context) {
            continue;
        }
        let matrix = fill(&job["strategy"]["matrix"]["match"], &context);
        for entry in matrix.as_array().cloned().unwrap_or(vec![Value::Null]) {
            context["matrix"] = json!({"match": entry});
            let (ran, outputs) = run_job(scene, id, job, context.clone());
            context["needs"][id] = json!({"result": "success", "outputs": outputs});
            jobs.push(ran);
        }
    }
    jobs
}

fn run_job(scene: &Scene, id: &str, job: &Value, mut context: Value) -> (Job, Value) {
    let machine = tempfile::tempdir_in(scene.world.root()).unwrap();
    let (temp, workspace) = (machine.path().to_owned(), machine.path().join("workspace"));
    let granted: Vec<_> = job["permissions"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(scope, level)| (scope.replace('-', "_"), text(level)))
        .collect();
    let granted: Vec<(&str, &str)> =
        granted.iter().map(|(scope, level)| (&**scope, &**level)).collect();
    context["github"]["token"] = scene.github.job_token(&granted).into();
    context["runner"] = json!({"temp": temp});
    let (call, action) = (&job["steps"][0], yaml(&project_root().join("action.yml")));
    for (name, input) in action["inputs"].as_object().unwrap() {
        context["inputs"][name] =
            fill(call["with"].get(name).unwrap_or(&input["default"]), &context);
    }
    std::fs::create_dir(&workspace).unwrap();
    std::fs::write(temp.join("event.json"), context["github"]["event"].to_string()).unwrap();

    for step in action["runs"]["steps"].as_array().unwrap() {
        if !holds(&step["if"], &context) {
            continue;
        }
        let (with, output) = (|key| text(&fill(&step["with"][key], &context)), temp.join("output"));
        let artifact = scene.world.root().join("artifacts").join(with("name"));
        std::fs::write(&output, "").unwrap();
        match step["uses"].as_str().and_then(|name| name.split('@').next()) {
            Some("actions/checkout") => scene.repo.clone_to(&workspace),
            Some("actions/upload-artifact") => {
                assert!(!artifact.exists() || step["with"]["overwrite"] == true);
                std::fs::remove_dir_all(&artifact).ok();
                copy(Path::new(&with("path")), &artifact);
            }
            Some("actions/download-artifact") => copy(&artifact, Path::new(&with("path"))),
            Some("actions/cache/restore") => {
                std::fs::create_dir(with("path")).unwrap();
                std::os::unix::fs::symlink(
                    scene.world.binary(),
                    Path::new(&with("path")).join("harness"),
                )
                .unwrap();
                std::fs::write(&output, "cache-hit=true").unwrap();
            }
            Some(other) => panic!("{other} should not have run"),
            None => {
                let mut shell = scene.world.program("bash");
                shell
                    .args(["-eo", "pipefail", "-c", &text(&step["run"])])
                    .current_dir(&workspace)
                    .env_remove("GITHUB_TOKEN");
                shell.env("GITHUB_ACTION_PATH", action_sources(&temp)).env("RUNNER_TEMP", &temp);
                shell
                    .env("GITHUB_EVENT_PATH", temp.join("event.json"))
                    .env("GITHUB_EVENT_NAME", text(&context["github"]["event_name"]));
                shell
                    .env("GITHUB_OUTPUT", &output)
                    .env("GITHUB_STEP_SUMMARY", temp.join("summary"));
                shell.envs([
                    ("GITHUB_ACTIONS", "true"),
                    ("GITHUB_REPOSITORY", "acme/widgets"),
                    ("GITHUB_RUN_ID", "7"),
                ]);
                let variables =
                    [&call["env"], &step["env"]].into_iter().filter_map(Value::as_object).flatten();
                Output::of(
                    shell.envs(variables.map(|(name, value)| (name, text(&fill(value, &context))))),
                )
                .ok();
            }
        }
        let written = std::fs::read_to_string(&output).unwrap();
        let outputs: Value = written.lines().filter_map(|line| line.split_once('=')).collect();
        context["steps"][text(&step["id"])] = json!({"outcome": "success", "outputs": outputs});
    }
    let matches = fill(&action["outputs"]["matches"]["value"], &context);
    context["steps"][text(&call["id"])] = json!({"outputs": {"matches": matches}});
    let ran = Job {
        name: text(&fill(job.get("name").unwrap_or(&id.into()), &context)),
        group: text(&fill(&job["concurrency"]["group"], &context)),
        variables: call["env"].as_object().unwrap().keys().cloned().collect(),
        summary: std::fs::read_to_string(temp.join("summary")).unwrap(),
    };
    (ran, json!({"matches": fill(&job["outputs"]["matches"], &context)}))
}

/// The action's scripts alone, so that their digest of its sources takes no time.
fn action_sources(temp: &Path) -> PathBuf {
    copy(&project_root().join("scripts/action"), &temp.join("action/scripts/action"));
    temp.join("action")
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(from.join("."))
            .arg(to)
            .status()
            .unwrap()
            .success()
    );
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn truthy(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false)) && *value != ""
}

fn holds(condition: &Value, context: &Value) -> bool {
    let source =
        condition.as_str().unwrap_or("true").trim_start_matches("${{").trim_end_matches("}}");
    truthy(&evaluate(source, context))
}

/// Replaces each `${{ … }}`. One that stands alone keeps its type.
fn fill(template: &Value, context: &Value) -> Value {
    let Some((before, rest)) = template.as_str().and_then(|text| text.split_once("${{")) else {
        return template.clone();
    };
    let (source, after) = rest.split_once("}}").unwrap();
    match (before, after, evaluate(source, context)) {
        ("", "", value) => value,
        (.., value) => {
            format!("{before}{}{}", text(&value), text(&fill(&after.into(), context))).into()
        }
    }
}

/// Splits at the first `sign` that is outside parentheses and quotes.
fn split<'a>(source: &'a str, sign: &str) -> Option<(&'a str, &'a str)> {
    let (mut depth, mut quoted) = (0, false);
    let at = source.char_indices().find(|&(at, c)| {
        quoted ^= c == '\'';
        depth += if quoted { 0 } else { i32::from(c == '(') - i32::from(c == ')') };
        depth == 0 && !quoted && source[at..].starts_with(sign)
    })?;
    Some((&source[..at.0], &source[at.0 + sign.len()..]))
}

fn evaluate(source: &str, context: &Value) -> Value {
    let (source, of) = (source.trim(), |part| evaluate(part, context));
    let lower = |value: &Value| text(value).to_lowercase();
    for sign in ["||", "&&", "==", "!="] {
        let Some((left, right)) = split(source, sign) else { continue };
        return match (sign, of(left)) {
            ("||" | "&&", left) if truthy(&left) == (sign == "||") => left,
            ("||" | "&&", _) => of(right),
            (_, left) => ((lower(&left) == lower(&of(right))) == (sign == "==")).into(),
        };
    }
    if let Some(rest) = source.strip_prefix('!') {
        return (!truthy(&of(rest))).into();
    }
    if source.starts_with('\'') {
        return source.trim_matches('\'').into();
    }
    let Some((function, rest)) = source.split_once('(') else {
        return if source == "true" { true.into() } else { walk(context, source) };
    };
    let (arguments, path) = rest.rsplit_once(')').unwrap();
    let value = match function {
        "" => of(arguments),
        "always" | "cancelled" => (function == "always").into(),
        "toJSON" => format!("{:#}", of(arguments)).into(),
        "fromJSON" => serde_json::from_str(&text(&of(arguments))).unwrap(),
        "contains" => {
            match split(arguments, ",").map(|(all, one)| (of(all), lower(&of(one)))).unwrap() {
                (Value::Array(all), one) => all.iter().any(|entry| lower(entry) == one).into(),
                (all, one) => lower(&all).contains(&one).into(),
            }
        }
        other => panic!("no function {other}"),
    };
    walk(&value, path.trim_start_matches('.'))
}

fn walk(value: &Value, path: &str) -> Value {
    match path.split_once('.').unwrap_or((path, "")) {
        ("", _) => value.clone(),
        ("*", rest) => {
            value.as_array().into_iter().flatten().map(|entry| walk(entry, rest)).collect()
        }
        (key, rest) => walk(&value[key], rest),
    }
}
