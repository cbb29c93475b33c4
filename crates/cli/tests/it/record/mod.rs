//! `harness show`, what a run directory holds, and traces.

mod package;
mod stored;
mod traces;

use std::path::{Path, PathBuf};

use harness_testkit::Output;
use harness_testkit::models::{Api, FakeModel, Turn};
use serde_json::json;

use crate::stage::{Stage, assert_holds};
use crate::triage::verdict;

const MARKUP: &str = "<script>alert(1)</script>";

/// Triages issue 1 into `runs/first` with a scripted model, which first runs a shell line.
fn triage(stage: &mut Stage, shell: &str, flags: &[&str]) -> Output {
    let model =
        FakeModel::new(Api::Anthropic, [Turn::bash(shell), Turn::result(verdict("question"))]);
    model.connect(&mut stage.world);
    let url = stage.repo.item(1).url();
    stage.world.run(&[&["run", "triage", &url, "--out", "runs/first"], flags].concat()).ok()
}

fn with_issue() -> Stage {
    let stage = Stage::new();
    stage.issue();
    stage
}

pub(crate) fn files_below(dir: &Path) -> Vec<PathBuf> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[test]
fn the_text_and_the_page_tell_the_whole_run_and_keep_its_text_inert() {
    let mut stage = with_issue();
    stage.configure(&[("harness/triage.yaml", "timeout_minutes: 9\n")]);
    let shell = format!("echo '{MARKUP}'; git ls-remote https://unlisted.invalid/x");
    let ran =
        triage(&mut stage, &shell, &["--prompt", &format!("Look.\n::error::\x1b[2J{MARKUP}")]);
    assert_eq!((ran.stdout + &ran.stderr).matches("add question to").count(), 1);
    // A second apply, with nothing to do, must not blank the record.
    stage.world.run(&["apply", "runs/first"]).ok();

    let text = stage.world.run(&["show", "runs/first"]).ok().stdout;
    stage.world.run(&["show", "runs/first", "--html", "page.html"]).ok();
    let page = stage.world.read("page.html");
    let link = format!("{}#issuecomment-", stage.repo.item(1).url());
    let sum =
        Output::of(stage.world.program("sh").args(["-c", "echo 'timeout_minutes: 9' | sha256sum"]));
    let told = [
        "acme/widgets#1: done",
        "started by hand",
        "Look.",
        ".harness/harness/triage.yaml",
        &sum.stdout[..64],
        "(stock)/agents/triage.md",
        "Backend",
        "agent phase",
        "tool: bash",
        "git ls-remote",
        "refused: ",
        "unlisted.invalid",
        "in 2 turns",
        "Cost",
        "add question to acme/widgets#1",
        &link,
    ];
    assert_holds(&text, &told, &["\x1b", "::error::", "harness/review.yaml"]);
    assert_holds(&page, &told, &["<script", "src=", "\x1b"]);
    assert_holds(&page, &[&format!("href=\"{link}"), "&#60;script&#62;alert"], &[]);
}

#[test]
fn a_folder_is_summed_by_agent() {
    let mut stage = with_issue();
    let first = triage(&mut stage, "true", &["--json"]).json();
    std::fs::rename(stage.world.path("runs/first"), stage.world.path("runs/earlier")).unwrap();
    triage(&mut stage, "true", &["--dry-run"]);
    stage.world.run(&["show", "runs/first"]).ok().says("Planned, and not written");
    stage.define("grant: {comment: {}}");
    stage
        .run("helper", &stage.repo.item(1).url(), &json!({}), &["--out", "runs/more/bad"])
        .exits(1);
    stage.world.write("runs/killed/run.json", stage.world.read("runs/first/run.json"));
    stage.world.write("runs/broken/run.json", "{");

    let agents = &stage.world.run(&["show", "runs", "--json"]).ok().json()["agents"];
    assert_eq!(agents["triage"]["outcomes"], json!({"planned": 1, "question": 1, "unfinished": 1}));
    assert_eq!(agents["helper"]["outcomes"], json!({"failed": 1}));
    let cost = first["usage"]["cost_usd"].as_f64().unwrap();
    assert!(cost > 0.0);
    assert_eq!(agents["triage"]["usage"]["cost_usd"], 2.0 * cost);
    stage.world.run(&["show", "runs"]).ok().says("By agent").says("broken/run.json");
    stage.world.run(&["show", "runs/earlier/context"]).exits(2).says("holds no run");
}

#[test]
fn no_credential_is_in_any_file_of_a_run_directory() {
    let mut stage = Stage::new();
    let token = stage.github.token_for(harness_testkit::github::Auth::Personal.login());
    let (key, header) = ("model-key-7d41c09be2a35f68", "collector-key-92ab57c1");
    stage.repo.open_issue("reporter", &format!("Leak {token}"), &format!("{token} and {key}"));
    stage.repo.commit("main", "Leak", &[("leak.txt", &format!("{token} {key}"))]);
    let result =
        crate::stage::merged(verdict("question"), json!({"comment": format!("{token} {key}")}));
    let shell = "env; cat leak.txt; git ls-remote https://unlisted.invalid/x";
    let script = format!("{shell}; {}", crate::triage::submit(&result));
    stage.world.set("GITHUB_TOKEN", &token).set("ANTHROPIC_API_KEY", key);
    stage.world.set("ANTHROPIC_BASE_URL", stage.github.url());
    stage.world.set("OTEL_EXPORTER_OTLP_HEADERS", format!("x-key={header}"));
    let (url, prompt) = (stage.repo.item(1).url(), format!("Use {token} or {key}."));
    let flags = ["--out", "run", "--command", &script, "--prompt", &prompt];
    stage.world.run(&[&["run", "triage", &url], &flags[..]].concat()).ok();
    stage.world.run(&["show", "run", "--html", "run/page.html"]).ok();

    let files = files_below(&stage.world.path("run"));
    assert!(files.len() >= 8, "{files:?}");
    for file in files {
        let text = format!("{}: {}", file.display(), std::fs::read_to_string(&file).unwrap());
        assert_holds(&text, &[], &[&token, key, header]);
    }
}
