//! What the first release stored still opens. `tests/stored/README.md` says what is there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use harness_testkit::git::git;
use harness_testkit::github::{Auth, JOB_LOGIN, MAINTAINER};
use harness_testkit::gitlab::{BOT_LOGIN, GitLab};
use harness_testkit::{Output, World};
use serde_json::{Value, json};

use super::files_below;
use crate::dispatch::{STRANGER, Scene, cast, submit};
use crate::stage::assert_holds;

const NAMESPACES: [&str; 2] = ["harness", "fullsend"];
const PROJECT: &str = "forge/acme/widgets";
/// Newest first.
const APPLIED: [&str; 5] = ["filer", "review", "fix", "code", "triage"];

fn stored(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1").join(path)
}

fn stored_text(path: &str) -> String {
    std::fs::read_to_string(stored(path)).unwrap()
}

fn copy_of(folder: &str) -> World {
    let (world, from) = (crate::world(), stored(folder));
    for file in files_below(&from) {
        let name = file.strip_prefix(&from).unwrap().to_str().unwrap();
        world.write(name, std::fs::read(&file).unwrap());
    }
    world
}

/// A copy of a stored local forge, and of the runs on it.
struct Kept(World);

impl Kept {
    fn new(namespace: &str) -> Self {
        let mut world = copy_of(namespace);
        git(&world.path(PROJECT), &["clone", "--quiet", "--bare", "repo.bundle", "repo.git"]);
        world.set("HARNESS_LOCAL_FORGE", "forge");
        Self(world)
    }

    fn run(&self, name: &str, item: &str, flags: &[&str]) -> Output {
        self.0.run(&[&["run", name, &format!("local:acme/widgets/-/{item}")], flags].concat())
    }

    #[track_caller]
    fn apply(&self, run: &str) -> Value {
        let config: &[&str] = if run.starts_with("flow") { &["--config", "config"] } else { &[] };
        let applied = self.0.run(&[&["apply", &format!("runs/{run}"), "--json"], config].concat());
        applied.ok().json()["status"].take()
    }

    #[track_caller]
    fn undo(&self, run: &str) {
        self.0.run(&["undo", &format!("runs/{run}")]).ok();
    }

    fn read(&self, name: &str) -> String {
        self.0.read(&format!("{PROJECT}/{name}.md"))
    }

    fn git(&self, args: &[&str]) -> String {
        git(&self.0.path(&format!("{PROJECT}/repo.git")), args)
    }

    /// Every item and post by its name, such as `issues/1/1`, and the branches.
    fn forge(&self) -> BTreeMap<String, String> {
        let root = self.0.path(PROJECT);
        let texts = files_below(&root).into_iter().filter_map(|file| {
            let name = file.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".md")?;
            Some((name.to_owned(), self.read(name)))
        });
        texts.chain([("branches".into(), self.git(&["show-ref", "--heads"]))]).collect()
    }

    /// The texts below a name, such as an item's posts, that hold `text`.
    fn holding(&self, below: &str, text: &str) -> Vec<String> {
        let wanted = |(name, it): &(String, String)| name.starts_with(below) && it.contains(text);
        self.forge().into_iter().filter(wanted).map(|(_, it)| it).collect()
    }

    /// Asserts that one pull request closes the issue, with the stored commit, and gives its text.
    #[track_caller]
    fn pull_for(&self, issue: u64) -> String {
        let [pull] = self.holding("pulls/", &format!("Closes #{issue}\n")).try_into().unwrap();
        let head = pull.lines().find_map(|line| line.strip_prefix("head: ")).unwrap();
        assert_eq!(self.git(&["show", &format!("{head}:export.txt")]), "draft");
        assert_eq!(self.git(&["log", "--format=%s", head]), "Write the draft export\nStart");
        pull
    }

    #[track_caller]
    fn applies_once(&self, run: &str) {
        assert_eq!(self.apply(run), "done");
        let before = self.forge();
        assert_eq!(self.apply(run), "no-change");
        assert_eq!(self.forge(), before);
    }
}

#[test]
fn every_directory_is_shown() {
    let kept = Kept::new("harness");
    for (run, told) in [
        ("triage-planned", &["acme/widgets#7", "add question", "cat README.md", "$0.0012"][..]),
        ("code-planned", &["acme/widgets#8", "agent/8-code-is-planned"]),
        ("triage-applied", &["acme/widgets#1", "local:acme/widgets/-/issues/1/1"]),
        ("triage-failed", &["acme/widgets#4", "exited with status 1"]),
        ("code-applied", &["acme/widgets#2", "local:acme/widgets/-/pulls/5"]),
        ("flow-planned", &["ship", "acme/widgets#9", "agent/9-a-flow-is-planned"]),
        ("flow-stopped", &["gated", "acme/widgets#10", "01-write"]),
        ("flow-applied", &["local:acme/widgets/-/pulls/12", "local:acme/widgets/-/issues/11/1"]),
    ] {
        assert_holds(&kept.0.run(&["show", &format!("runs/{run}")]).ok().stdout, told, &[]);
    }
    let all = kept.0.run(&["show", "runs", "--json"]).ok().json();
    assert_eq!(
        all["agents"]["triage"]["outcomes"],
        json!({"failed": 1, "planned": 1, "question": 1})
    );
}

#[test]
fn a_planned_triage_applies_once_and_is_undone() {
    let kept = Kept::new("harness");
    kept.applies_once("triage-planned");
    assert_eq!(kept.holding("issues/7/", "A recorded answer.").len(), 1);
    assert_holds(&kept.read("issues/7"), &["\n- question"], &[]);
    kept.undo("triage-planned");
    assert_eq!(kept.holding("issues/7/", ""), [""; 0]);
    assert_holds(&kept.read("issues/7"), &[], &["\n- question"]);
}

#[test]
fn planned_commits_are_pushed_once_and_undone() {
    for (run, issue, comments) in [("code-planned", 8, 0), ("flow-planned", 9, 1)] {
        let kept = Kept::new("harness");
        let shipped = || kept.holding(&format!("issues/{issue}/"), "Shipped.").len();
        kept.applies_once(run);
        assert_holds(&kept.pull_for(issue), &["\n- ready-for-review"], &["state: closed"]);
        assert_eq!(shipped(), comments);
        kept.undo(run);
        assert_holds(&kept.pull_for(issue), &["state: closed"], &["\n- ready-for-review"]);
        assert_eq!(shipped(), 0);
    }
}

#[test]
fn a_stopped_flow_resumes_without_its_agent_and_withdraws_its_failure() {
    let kept = Kept::new("harness");
    kept.0.write("ready", "");
    let flags = ["--config", "config", "--out", "runs/flow-stopped", "--command", "exit 1"];
    kept.run("gated", "issues/10", &flags).ok();
    kept.pull_for(10);
    assert_eq!(kept.holding("issues/10/", "flow failed"), [""; 0]);
}

#[test]
fn an_applied_flow_is_not_repeated_and_is_undone() {
    let kept = Kept::new("harness");
    let before = kept.forge();
    assert_eq!(kept.apply("flow-applied"), "no-change");
    assert_eq!(kept.forge(), before);
    kept.undo("flow-applied");
    assert_holds(&kept.pull_for(11), &["state: closed"], &["\n- ready-for-review"]);
    assert_eq!(kept.holding("issues/11/", ""), [""; 0]);
}

#[test]
fn markers_alone_keep_each_write_from_being_repeated() {
    for namespace in NAMESPACES {
        let kept = Kept::new(namespace);
        let before = kept.forge();
        for agent in APPLIED {
            let run = format!("{agent}-applied");
            std::fs::remove_file(kept.0.path(&format!("runs/{run}/receipts.jsonl"))).unwrap();
            assert_eq!(kept.apply(&run), "no-change", "{namespace}: {agent}");
        }
        kept.0.run(&["apply", "runs/triage-failed"]).exits(1).says("exited with status 1");
        assert_eq!(kept.forge(), before);
    }
}

#[test]
fn each_kind_of_write_is_undone() {
    for namespace in NAMESPACES {
        let kept = Kept::new(namespace);
        kept.undo("triage-failed");
        APPLIED.iter().for_each(|agent| kept.undo(&format!("{agent}-applied")));
        let forge = kept.forge();
        for post in ["issues/1/1", "issues/4/1", "pulls/5/4", "pulls/5/5"] {
            assert!(!forge.contains_key(post), "{namespace}: {post}");
        }
        assert_holds(&forge["issues/1"], &[], &["\n- question"]);
        assert_holds(&forge["issues/6"], &["state: closed"], &[]);
        assert_holds(&forge["pulls/5"], &[], &["\n- ready-for-review", "\n- owner"]);
        assert_holds(&forge["pulls/5/1"], &["Not finished."], &["Still untested."]);
        assert_holds(&forge["pulls/5/6"], &["dismissed:"], &[]);
    }
}

#[test]
fn a_new_review_updates_the_sticky_comment_in_place() {
    for namespace in NAMESPACES {
        let kept = Kept::new(namespace);
        let head = kept.git(&["rev-parse", "agent/2-coded-reviewed-and-fixed"]);
        let result = json!({"action": "approve", "pr_number": 5, "repo": "acme/widgets", "head_sha": head, "body": "Good now."});
        kept.0.write("result.json", result.to_string());
        kept.run("review", "pulls/5", &["--result", "result.json"]).ok();
        let sticky = kept.read("pulls/5/1");
        assert_holds(&sticky, &["Good now.", "Still untested.", "Not finished."], &[]);
        assert_eq!(kept.holding("pulls/5/", &format!("<!-- {namespace}:review-agent")), [sticky]);
        assert_holds(&kept.read("pulls/5/6"), &["dismissed:"], &[]);
    }
}

#[test]
fn a_fix_round_is_counted() {
    for namespace in NAMESPACES {
        let kept = Kept::new(namespace);
        // With the first round's commit gone, only its marker can tell of it.
        let branch = "refs/heads/agent/2-coded-reviewed-and-fixed";
        kept.git(&["update-ref", branch, &format!("{branch}^")]);
        kept.run("fix", "pulls/5", &["--command", &submit(&crate::fix::answer())]).ok();
        assert_eq!(kept.holding("pulls/5/", "iteration 2 ").len(), 1, "{namespace}");
    }
}

#[test]
fn a_new_run_does_not_file_the_same_issue_again() {
    for namespace in NAMESPACES {
        let kept = Kept::new(namespace);
        kept.run("filer", "issues/3", &["--result", "runs/filer-applied/agent-result.json"]).ok();
        assert_eq!(kept.holding("issues/", "Document the export").len(), 1, "{namespace}");
    }
}

#[test]
fn the_recording_replays_under_other_prompts_and_request_fields() {
    let changed = ["--config", "changed", "--prompt", "Be brief."];
    for flags in [&[][..], &changed] {
        let kept = Kept::new("harness");
        kept.0.write("changed/agents/triage.md", "A prompt of a later release.");
        kept.0.write("changed/harness/triage.yaml", "effort: low\nmodel: haiku\n");
        let flags = [&["--replay", "recording.jsonl", "--json"], flags].concat();
        assert_eq!(kept.run("triage", "issues/7", &flags).ok().json()["usage"]["turns"], 3);
        assert_eq!(kept.holding("issues/7/", "A recorded answer.").len(), 1);
    }
}

#[test]
fn the_lock_file_finds_its_base_in_the_cache_and_at_its_pin() {
    let mut world = copy_of("lock");
    let explain = ["explain", "greeter", "config"];
    let cache = world.path("cache");
    world.set("XDG_CACHE_HOME", cache);
    world.run(&[&explain[..], &["--offline"]].concat()).ok().says("timeout_minutes: 5");

    world.unset("XDG_CACHE_HOME");
    git(&world.path(""), &["clone", "--quiet", "policy.bundle", "policy"]);
    let policy = world.path("policy");
    harness_testkit::git::commit(&policy, "Move on", &[("shared/harness/greeter.yaml", "")]);
    for file in ["config/config.yaml", "config/harness.lock"] {
        world.write(file, world.read(file).replace("/srv/policy.git", policy.to_str().unwrap()));
    }
    world.run(&explain).ok().says("timeout_minutes: 5");
}

/// The fake GitHub with issue 1.
fn on_github() -> (Scene, harness_testkit::github::ItemHandle) {
    let scene = Scene::new(Auth::Job);
    cast().iter().for_each(|(agent, script)| scene.play(agent, script));
    scene.repo.with(|repo| repo.workflows.insert("harness.yml".into()));
    let issue = scene.issue(MAINTAINER);
    (scene, issue)
}

#[test]
fn a_match_still_names_its_run() {
    let ((scene, issue), found) = (on_github(), stored_text("ci/match.json"));
    let event = scene.happened("opened", MAINTAINER, &issue, Value::Null);
    for stage in ["agent", "apply"] {
        scene.dispatch(&event, &["--stage", stage, "--match", &found, "--out", "runs"]).ok();
    }
    let found: Value = serde_json::from_str(&found).unwrap();
    let run = format!("run={}", found["job"]["run"].as_str().unwrap());
    assert_holds(&issue.comments()[0].body, &[&run, "A bug."], &[]);
    scene.dispatch(&event, &[]).ok().says("an earlier run has dealt with this");
}

#[test]
fn a_hand_off_still_starts_the_next_agent() {
    let (scene, issue) = on_github();
    issue.label(JOB_LOGIN, "ready-to-code");
    let event = json!({
        "repository": scene.repo.json(), "sender": {"login": JOB_LOGIN, "type": "Bot"},
        "inputs": {"hand_off": stored_text("ci/hand-off.json")},
    });
    assert_eq!(scene.runs(&("workflow_dispatch", event))[0], "code");
    assert_eq!(scene.repo.pulls().len(), 1);
}

#[test]
fn a_claim_in_the_ledger_is_redeemed_once() {
    let (mut world, gitlab) = (crate::world(), GitLab::start());
    gitlab.connect(&mut world, BOT_LOGIN);
    let (repo, ledger) = (gitlab.repo(), stored_text("ci/ledger.json"));
    repo.commit("harness-poll", "Poll", &[("harness-poll.json", &ledger)]);
    let issue = repo.open_issue(STRANGER, "Export crashes", "");
    issue.comment(MAINTAINER, "/fs-triage");
    let claimed: Value = serde_json::from_str(&stored_text("ci/comment.json")).unwrap();
    issue.with(|issue| {
        issue.comments[0].id = claimed["id"].as_u64().unwrap();
        issue.comments[0].created_at = claimed["at"].as_str().unwrap().parse().unwrap();
    });
    let ledger: Value = serde_json::from_str(&ledger).unwrap();
    let agent = submit(&crate::triage::verdict("question"));
    let poll = ["poll", "gitlab", "--project", "acme/widgets", "--json", "--command", &agent];
    let ticket = ["--ticket", ledger["claims"][0]["ticket"].as_str().unwrap()];
    for (flags, runs) in [(&ticket[..], 1), (&ticket, 0), (&[], 0)] {
        let polled = world.run(&[&poll, flags].concat()).ok().json();
        assert_eq!(polled["runs"].as_array().unwrap().len(), runs, "{polled}");
    }
    assert_eq!(issue.labels(), ["question"]);
}
