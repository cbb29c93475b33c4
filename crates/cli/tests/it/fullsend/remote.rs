//! Hashed remote resources, from a server on loopback.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use harness_config::remote::sha256;
use harness_testkit::server::{Reply, Server};

use super::diagnostics;
use crate::stage::{Stage, assert_holds};

const BASE: &str = "agent: agents/far.md\nrole: triage\npre_script: scripts/pre.sh\n";

type Served = Arc<Mutex<BTreeMap<&'static str, &'static str>>>;

/// `own` builds on a remote harness file, which has its prompt and its script beside it.
fn with_remote_base() -> (Stage, Server, Served) {
    let served = Served::new(Mutex::new(BTreeMap::from([
        ("/team/agents/main/harness/far.yaml", BASE),
        ("/team/agents/main/agents/far.md", "Work from afar."),
        ("/team/agents/main/scripts/pre.sh", "echo first edition; exit 78"),
    ])));
    let files = served.clone();
    let server = Server::http(move |request| match files.lock().unwrap().get(&*request.path) {
        Some(text) => Reply::new(200, *text),
        None => Reply::new(404, ""),
    });
    let (stage, url) = (Stage::new(), server.url());
    stage.put("config.yaml", format!("allowed_remote_resources: [{url}/team/]"));
    let base = format!("base: {url}/team/agents/main/harness/far.yaml#sha256={}", sha256(BASE));
    stage.put("harness/own.yaml", base);
    (stage, server, served)
}

#[test]
fn a_remote_base_is_fetched_once_and_then_works_offline() {
    let (stage, server, _) = with_remote_base();
    let issue = stage.issue();
    let offline = stage.world.run(&["validate", "--offline", "--json"]).ok();
    assert_holds(&diagnostics(&offline), &["warning not-cached 1"], &[]);
    stage.act(&issue, "true", &["--offline"]).exits(2).says("not in the cache");
    assert_eq!(server.requests().len(), 0);
    for flags in [&[][..], &["--offline"], &[]] {
        stage.act(&issue, "true", flags).ok().says("first edition");
    }
    assert_eq!(server.requests().len(), 3);
    assert!(server.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn lock_pins_the_files_that_no_hash_covers() {
    let (stage, _server, served) = with_remote_base();
    stage.world.run(&["validate"]).ok().says("no hash covers");
    stage.world.run(&["lock"]).ok().says("scripts/pre.sh");
    stage.world.run(&["validate"]).ok().never_says("no hash covers");
    served
        .lock()
        .unwrap()
        .insert("/team/agents/main/scripts/pre.sh", "echo second edition; exit 78");
    std::fs::remove_dir_all(stage.world.root().join("home/.cache")).unwrap();
    stage.act(&stage.issue(), "true", &[]).exits(2).says("its sha256 is");
    stage.world.run(&["lock"]).ok();
    stage.act(&stage.issue(), "true", &[]).ok().says("second edition");
}

#[test]
fn an_address_needs_a_true_hash_and_an_allowed_prefix() {
    let (stage, server, _) = with_remote_base();
    let (url, wrong) = (server.url(), "0".repeat(64));
    for (address, why, requests) in [
        (format!("{url}/team/agents/main/agents/far.md"), "needs its hash", 0),
        (format!("{url}/teammate/a.md#sha256={wrong}"), "does not allow", 0),
        (format!("{url}/team/%2e%2e/other/a.md#sha256={wrong}"), "does not allow", 0),
        (format!("{url}/team/..%2fother/a.md#sha256={wrong}"), "does not allow", 0),
        (format!("{url}/team/agents/main/agents/far.md#sha256={wrong}"), "its sha256 is", 1),
    ] {
        stage.put("harness/own.yaml", format!("role: triage\nagent: {address}"));
        stage.world.run(&["validate"]).exits(2).says(why);
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn a_skill_comes_from_a_repositorys_folder_or_from_fullsends_own_cache() {
    let stage = Stage::new();
    let skills = stage.github.add_repo("acme/skills");
    let page = "---\nname: lint\ndescription: Lints.\n---\nRun it.";
    skills.commit("main", "Add", &[("all/lint/SKILL.md", page), ("all/lint/a/b.txt", "b")]);
    let digest = sha256(format!("SKILL.md:{}\na/b.txt:{}\n", sha256(page), sha256("b")));
    stage.put("config.yaml", format!("allowed_remote_resources: [{}/]", skills.url()));
    stage.own(&format!("skills: ['{}/tree/main/all/lint#sha256={digest}']", skills.url()));
    let explain = |flags: &[&str]| stage.world.run(&[&["explain", "own"], flags].concat());

    let tree = format!(".fullsend-cache/resources/sha256/{digest}/tree");
    stage.put(&format!("{tree}/SKILL.md"), page);
    stage.put(&format!("{tree}/a/b.txt"), "b");
    explain(&["--offline"]).ok().says("all/lint/SKILL.md");
    stage.put(&format!("{tree}/a/b.txt"), "altered");
    explain(&["--offline"]).exits(2).says("not in the cache");
    explain(&[]).ok().says("all/lint/SKILL.md");
}
