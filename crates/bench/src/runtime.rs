//! Each runtime from start to finish, triaging with a scripted model that makes one tool call.
//!
//! All run as they do in the product, so the figures include the sandbox, the proxy and a checkout.

use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_testkit::github::{Auth, GitHub};
use harness_testkit::models::{Api, FakeModel, Turn};
use harness_testkit::{Output, World};

use crate::timing::{Goal, median, millis, report};

/// Each with its model's API and its number of samples.
const PEERS: [(&str, Api, usize); 4] = [
    ("claude", Api::Anthropic, 7),
    ("codex", Api::OpenAi, 7),
    ("pi", Api::Anthropic, 5),
    ("opencode", Api::Anthropic, 3),
];

const WRITE_RESULT: &str = r#"echo '{"action": "question", "reasoning": "It asks.", "comment": "Yes."}' \
    > "$HARNESS_OUTPUT_DIR/agent-result.json""#;

pub(crate) fn run(binary: &Path) {
    let peers = PEERS.map(|(runtime, api, runs)| measure(binary, runtime, api, runs));
    let (time, memory) = measure(binary, "builtin", Api::Anthropic, 21);
    let best = |figure: fn(&(f64, f64)) -> f64| peers.iter().map(figure).fold(f64::MAX, f64::min);
    report("builtin's share of the best time", time / best(|peer| peer.0), "", Goal::AtMost(0.2));
    report(
        "builtin's share of the best memory",
        memory / best(|peer| peer.1),
        "",
        Goal::AtMost(0.2),
    );
}

/// The median time in milliseconds, and the median peak memory in megabytes.
fn measure(binary: &Path, runtime: &str, api: Api, runs: usize) -> (f64, f64) {
    let mut peaks = Vec::new();
    let time = median(runs, || {
        let (time, peak_kb) = sample(binary, runtime, api);
        peaks.push(peak_kb);
        time
    });
    peaks.sort_unstable();
    let (time, memory) = (millis(time), peaks[peaks.len() / 2] as f64 / 1024.0);
    report(&format!("{runtime}: the agent phase"), time, "ms", Goal::None);
    report("  peak memory of the run's largest process", memory, "MB", Goal::None);
    (time, memory)
}

fn sample(binary: &Path, runtime: &str, api: Api) -> (Duration, u64) {
    let (mut world, github) = (World::new(binary), GitHub::start());
    github.connect(&mut world, Auth::Job);
    let issue = github.repo().open_issue("reporter", "It crashes", "At start.");
    github.repo().clone_to(&world.path(""));
    harness_testkit::git::git(
        &world.path(""),
        &["remote", "set-url", "origin", &github.repo().url()],
    );
    let model = FakeModel::new(api, [Turn::bash(WRITE_RESULT)]);
    model.connect(&mut world);
    let tools = PathBuf::from(std::env::var_os("TOOLS_DIR").expect("run this with `make bench`"));
    world.set("PATH", format!("{}/agent-clis/bin:/usr/bin:/bin", tools.display()));

    let mut command = world.program("/usr/bin/time");
    command.args(["--format", "%M", "--output", "peak"]).arg(binary);
    command.args(["run", "triage", &issue.url(), "--json", "--runtime", runtime]);
    let run = Output::of(&mut command).ok().json();
    assert_eq!(run["usage"]["turns"], 2);
    let time = Duration::from_millis(run["timings"]["agent_ms"].as_u64().unwrap());
    (time, world.read("peak").trim().parse().unwrap())
}
