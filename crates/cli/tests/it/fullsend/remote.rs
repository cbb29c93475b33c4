//! Hashed remote resources, from a server on loopback.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use harness_config::remote::sha256;
use harness_testkit::github::{Auth, MAINTAINER, RepoHandle};
use harness_testkit::server::{Reply, Server};

use super::diagnostics;
use crate::dispatch::Scene;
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

/// Commits a skill of one file, and gives its name with its hash.
fn publish(skills: &RepoHandle, name: &str, front: &str) -> String {
    let page = format!("---\nname: {name}\n{front}\n---\nUse {name}.");
    skills.commit("main", "Add", &[(&format!("all/{name}/SKILL.md"), &page)]);
    format!("{name}#sha256={}", sha256(format!("SKILL.md:{}\n", sha256(page))))
}

#[test]
fn a_remote_skill_brings_the_skills_that_it_needs() {
    let stage = Stage::new();
    let skills = stage.github.add_repo("acme/skills");
    let all = format!("{}/tree/main/all", skills.url());
    let inner = publish(&skills, "inner", "policy: p.yaml");
    let middle = publish(&skills, "middle", &format!("dependencies: ['{inner}']"));
    let outer = publish(&skills, "outer", &format!("dependencies: ['{all}/{middle}', '{inner}']"));
    stage.put("config.yaml", format!("allowed_remote_resources: [{}/]", skills.url()));
    stage.own(&format!("skills: ['{all}/{outer}']"));
    let explained = stage.world.run(&["explain", "own"]).ok().stdout;
    for name in ["inner", "middle", "outer"] {
        assert_eq!(
            explained.matches(&format!("file {all}/{name}/SKILL.md")).count(),
            1,
            "{explained}"
        );
    }
    stage.world.run(&["validate", "--offline"]).ok().says("`policy` has no effect");
    stage.own(&format!(
        "skills: ['{all}/{outer}']\nallowed_remote_resources: [{}/tree/v2/]",
        skills.url()
    ));
    stage.world.run(&["validate"]).exits(2).says("the harness file does not allow");
}

#[test]
fn an_agent_fetches_skills_within_its_prefixes_and_its_limit() {
    let stage = Stage::new();
    let (skills, other) = (stage.github.add_repo("acme/skills"), stage.github.add_repo("acme/hr"));
    let lint = format!("{}/tree/main/all/{}", skills.url(), publish(&skills, "lint", ""));
    let pay = format!("{}/tree/main/all/{}", other.url(), publish(&other, "pay", ""));
    let (address, hash) = lint.split_once('=').unwrap();
    let allowed = format!("allowed_remote_resources: [{}/]", skills.url());
    stage.put("config.yaml", &allowed);
    let ask = format!(
        "exec >$FULLSEND_OUTPUT_DIR/seen 2>&1; fullsend fetch-skill '{pay}'; \
         fullsend fetch-skill '{address}={}' | tr a-f A-F; d=$(fullsend fetch-skill '{lint}') \
         && cat $d/SKILL.md && (touch $d/new || echo sealed); fullsend fetch-skill '{lint}'; true",
        "0".repeat(64)
    );
    let seen = |lines: &str| {
        stage.own(lines);
        stage.file_of(&stage.act(&stage.issue(), &ask, &[]).ok(), "output/seen")
    };
    assert_holds(&seen(&allowed), &["allow_runtime_fetch"], &["Use lint"]);
    let seen = seen(&format!("{allowed}\nallow_runtime_fetch: true\nmax_runtime_fetches: 2"));
    let present =
        ["folder below", "no folder with that hash", "Use lint.", "sealed", "ask for 2 skills"];
    assert_holds(&seen, &present, &[&format!("is {hash}")]);
}

#[test]
fn a_registered_address_starts_by_its_trigger_or_says_why_it_cannot() {
    const FAR: &str =
        "agent: a.md\nrole: triage\ntrigger: event.transition.kind == 'label_changed'";
    let server = Server::http(|request| {
        Reply::new(200, if request.path.ends_with(".md") { "Work." } else { FAR })
    });
    let (scene, url) = (Scene::new(Auth::Personal), server.url());
    let event = scene.label(MAINTAINER, &scene.issue(MAINTAINER), "go");
    scene.configure("harness/_marks.yaml", "role: triage");
    let dispatch = |hash: &str| {
        let entry = format!("{url}/main/harness/far.yaml#sha256={hash}");
        scene.configure(
            "config.yaml",
            format!("allowed_remote_resources: [{url}/]\nagents: ['{entry}']"),
        );
        scene.dispatch(&event, &["--dry-run"])
    };
    assert_eq!(dispatch(&sha256(FAR)).ok().json()["matches"][0]["run"], "far");
    dispatch(&"0".repeat(64)).exits(1).says("no event can start far").says("its sha256 is");
}
