//! `harness eval import`, from the fake GitHub. Whatever happens after a case's moment says "later".

use std::path::Path;

use harness_testkit::git::{self, git};
use harness_testkit::github::{Auth, GitHub};
use harness_testkit::{Output, World};
use serde_json::json;

use super::{answer, objections, submit};

const PAST: &str = "2020-01-01T00:00:00Z";
const FUTURE: &str = "2090-01-01T00:00:00Z";

fn commit(world: &World, date: &str, path: &str, text: &str) {
    git::write(&world.path("source").join(path), text);
    git(&world.path("source"), &["add", "--all"]);
    let mut command = world.program("git");
    command.args([
        "-C",
        "source",
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.com",
        "commit",
        "-qm",
        text,
    ]);
    Output::of(command.env("GIT_COMMITTER_DATE", date)).ok();
}

/// Every text file below a folder, and every object of the repositories there.
fn everything(dir: &Path) -> String {
    if dir.ends_with("repo.git") {
        return git(dir, &["cat-file", "--batch-all-objects", "--batch"]);
    }
    match dir.read_dir() {
        Ok(entries) => entries.map(|entry| everything(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(dir).unwrap(),
    }
}

#[test]
fn a_backtest_holds_nothing_from_after_its_moment() {
    let (mut world, github) = (crate::world(), GitHub::start());
    github.connect(&mut world, Auth::Job);
    let (repo, source) = (github.repo(), world.path("source"));
    repo.add_labels(&["bug", "area/old", "area/later"]);
    git(&world.path(""), &["init", "--quiet", "source"]);
    commit(&world, PAST, "sum.sh", "echo $(($1 - $2))\n");
    repo.push(&source, "main");
    let (seed, rewritten) = (
        repo.open_issue("ann", "Old title", "Old body"),
        repo.open_issue("ann", "Second", "First words"),
    );
    seed.label("ann", "area/old");
    github.advance(60);
    let issue = repo.open_issue("bob", "The sum is wrong", "2 and 3 give -1.");
    github.advance(60);
    git(&source, &["checkout", "--quiet", "-b", "repair"]);
    commit(&world, PAST, "sum.sh", "echo $(($1 + $2)) # the answer\n");
    repo.push(&source, "repair");
    let pull = repo.open_pull("ann", "repair", "Add", "Fixes #3");
    github.advance(60);

    seed.edit("ann", Some("A later title"), None);
    seed.label("ann", "area/later").close("ann");
    rewritten.edit("ann", None, Some("Some later words"));
    rewritten.label("ann", "bug").close("ann");
    repo.open_issue("ann", "A later issue", "");
    issue.edit("ann", Some("A later diagnosis"), None);
    issue.comment("ann", "A later comment: the sign is wrong.");
    pull.review("bob", "CHANGES_REQUESTED", "A later review: add a test.");
    commit(&world, FUTURE, "test.sh", "a later test");
    repo.push(&source, "repair");
    git(&source, &["checkout", "--quiet", "main"]);
    commit(&world, FUTURE, "NEWS", "later news");
    repo.push(&source, "main");
    pull.merge("bob");
    git(&source, &["merge", "--quiet", "--no-edit", "repair"]);
    repo.push(&source, "main");
    issue.label("ann", "bug").close("ann");

    let imported = world
        .run(&["eval", "import", &repo.url(), "--json"])
        .ok()
        .says("its description was edited later")
        .json();
    assert_eq!(
        imported["cases"],
        json!([
            "triage/backtest-widgets-3",
            "code/backtest-widgets-3",
            "review/backtest-widgets-4"
        ])
    );
    assert!(
        world
            .read("eval/triage/cases/backtest-widgets-3/annotations.yaml")
            .contains("the sign is wrong")
    );

    let results = world
        .run(&["eval", "--scripted", "--json", "--out", "out", "--command", "true"])
        .exits(1)
        .json();
    assert_eq!(results["cases"].as_array().unwrap().len(), 3);
    for (case, has_answer) in [
        ("triage/backtest-widgets-3", false),
        ("code/backtest-widgets-3", false),
        ("review/backtest-widgets-4", true),
    ] {
        let seen = ["forge", "run/context"]
            .map(|part| everything(&world.path(&format!("out/{case}/1/{part}"))))
            .concat();
        for text in ["The sum is wrong", "Old title", "Old body", "area/old", "$1 - $2"] {
            assert!(seen.contains(text), "{case} lacks {text}");
        }
        assert!(!seen.contains("later") && !seen.contains("closed"), "{case}: {seen}");
        assert_eq!(seen.contains("the answer"), has_answer, "{case}");
    }

    let wrong = world
        .run(&["eval", "triage", "--scripted", "--json", "--command", &submit(&answer())])
        .exits(1)
        .json();
    assert_eq!(objections(&wrong, "backtest-widgets-3"), ["outcome", "labels"]);
    let repair = format!(
        "sed -i 's/-/+/' sum.sh; {}",
        submit(&json!({"target_branch": "main", "pr_body": "Adds."}))
    );
    world.run(&["eval", "code", "--scripted", "--command", &repair]).ok();
    world.run(&["eval", "import", &repo.url()]).ok().says("it is there already");
}
