//! What an agent finds on a case's forge, and what it must not reach.

use harness_testkit::git;
use harness_testkit::github::{Auth, GitHub};
use serde_json::json;

use super::{add, answer, case, question, scripted};

#[test]
fn fix_finds_the_review_its_threads_and_the_failed_checks() {
    let world = crate::world();
    world.write("eval/repos/sum/sum.sh", "echo $(($1 + $2))\n");
    let input = json!({
        "repo": "sum",
        "seed_issues": [{"type": "pull_request", "title": "Earlier", "state": "merged", "files": [{"path": "NOTES", "content": "x"}]}],
        "fixture": {
            "type": "pull_request", "title": "Tidy", "files": [{"path": "sum.sh", "replace": "+", "with": "-"}],
            "comments": [{"agent": "review", "body": "The sign flipped."}, {"path": "sum.sh", "line": 1, "body": "Why minus?"}],
            "checks": [{"name": "test", "state": "failure", "log": "wanted 5, got -1"}],
        },
        "script": [
            {"bash": "sed -i 's/-/+/' sum.sh && echo ok > NOTES && git commit -qam 'Restore the sign'"},
            {"result": {
                "pr_number": "{{number}}", "trigger_source": "human", "summary": "Restored.", "tests_passed": true, "files_changed": ["sum.sh"],
                "actions": [{"type": "fix", "finding": "The sign", "description": "Restored.", "thread": "2"}],
            }},
        ],
        "expect": {"expected_files": ["sum.sh", "NOTES"], "comments": {"count": 2}, "tests": {"run": "test $(sh sum.sh 2 3) = 5"}},
    });
    add(&world, "fix", "sign", &input);
    scripted(&world, &["--out", "out"]).ok();
    for (file, text) in
        [("review", "The sign flipped."), ("threads", "Why minus?"), ("checks", "wanted 5")]
    {
        assert!(
            world.read(&format!("out/fix/sign/1/run/context/{file}.md")).contains(text),
            "{file}"
        );
    }
    scripted(&world, &["--out", "out"]).exits(2).says("holds an earlier run");
}

#[test]
fn the_hosts_forge_board_and_chat_are_out_of_reach() {
    let (mut world, github) = (crate::world(), GitHub::start());
    github.connect(&mut world, Auth::Job);
    world
        .set("SCRIBE_SLACK_WEBHOOK_URL", github.url())
        .set("SCRIBE_DRY_RUN", "true")
        .set("PROJECT_NUMBER", "7");
    world.write(
        ".harness/harness/prioritize.yaml",
        "settings: {board_owner: elsewhere, board_number: 9}\n",
    );
    let reasoning =
        json!({"reach": "Many.", "impact": "High.", "confidence": "Sure.", "effort": "Small."});
    let scores =
        json!({"reach": 2, "impact": 2, "confidence": 0.5, "effort": 1, "reasoning": reasoning});
    let expect = json!({"fields": {"RICE Score": 2, "RICE Reach": {"min": 1.5}}});
    let input = json!({"board": true, "fixture": {"title": "Slow"}, "script": [{"result": scores}], "expect": expect});
    add(&world, "prioritize", "slow", &input);
    let input = json!({
        "notes": {"2026-03-02-sync.md": "We agreed to drop the exporter."},
        "script": [{"result": {"topics": [], "new_issues": [], "stats": {"notes_processed": 1, "topics_extracted": 0, "existing_matched": 0, "new_proposed": 0, "omitted": 0}}}],
        "expect": {"status": ["done", "no-change"]},
    });
    add(&world, "scribe", "sync", &input);
    scripted(&world, &["--out", "out"]).ok();
    assert!(world.read("out/scribe/sync/1/run/context/notes/1.md").contains("drop the exporter"));
    assert_eq!(github.traffic().exchanges().len(), 0);
}

#[test]
fn the_configuration_in_the_working_tree_is_what_is_evaluated() {
    let world = crate::world();
    add(&world, "triage", "asks", &question(json!({})));
    world.write(".harness/harness/triage.yaml", "grant: {comment: {max: 0}}\n");
    scripted(&world, &[]).exits(1);
    scripted(&world, &["--config", "."]).exits(1);
    world.write(".harness/harness/triage.yaml", "env: {sandbox: {COPY: '${HOME}'}}\n");
    scripted(&world, &[]).exits(2).says("untrusted");
}

#[test]
fn separate_files_and_a_linked_repository_work_and_no_link_leaves_the_suites() {
    let world = crate::world();
    let dir = "eval/triage/cases/001-asks";
    world.write("eval/triage/repos/tool/usage.txt", "lists ten items");
    let secret = world.write("private/key.txt", "not for any model");
    std::os::unix::fs::symlink(&secret, world.path("eval/triage/repos/tool/key.txt")).unwrap();
    world.write(&format!("{dir}/input.yaml"), "\u{feff}forge: github\r\nfixture:\r\n  title: 'How?'\r\n  body: |\r\n    ---\r\n    Tell me.\r\n");
    world.write(&format!("{dir}/annotations.yaml"), "labels: {required: [question]}\n");
    let script =
        json!({"version": 1, "turns": [{"bash": "cat usage.txt key.txt"}, {"result": answer()}]});
    world.write(&format!("{dir}/script.yaml"), script.to_string());
    let link = world.path(&format!("{dir}/repo"));
    std::os::unix::fs::symlink("../../repos/tool", &link).unwrap();
    let results =
        scripted(&world, &[]).ok().says("lists ten items").never_says("not for any model").json();
    assert_eq!(case(&results, "001-asks")["passed"], true);

    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(secret.parent().unwrap(), &link).unwrap();
    scripted(&world, &[]).exits(2).says("leads to nothing inside eval");
}

#[test]
fn a_second_review_finds_the_first_at_the_commit_before() {
    let world = crate::world();
    let approval = json!({"action": "approve", "pr_number": 1, "repo": "acme/widgets", "head_sha": "{{head}}", "body": "Mended."});
    let input = json!({
        "fixture": {
            "type": "pull_request", "title": "Add a note", "comments": ["Please look again."],
            "files": [{"path": "note.txt", "content": "teh end"}],
            "followup_files": [{"path": "note.txt", "replace": "teh", "with": "the"}],
        },
        "prior_review": {"provenance": "app-verified", "body": "There is a typo."},
        "script": [{"result": approval}],
        "expect": {"outcome": "approve", "comments": {"forbidden": ["a typo"]}},
    });
    add(&world, "review", "again", &input);
    scripted(&world, &["--out", "out"]).ok();
    let repository = world.path("out/review/again/1/forge/acme/widgets/repo.git");
    let first = harness_testkit::git::git(&repository, &["rev-parse", "change-1^"]);
    let files = world.path("out/review/again/1/run/context").read_dir().unwrap();
    let context: String =
        files.filter_map(|it| std::fs::read_to_string(it.unwrap().path()).ok()).collect();
    for text in [&format!("head=\"{first}\""), "There is a typo.", "Please look again.", "+the end"]
    {
        assert!(context.contains(text), "{text} is not in {context}");
    }
}

#[test]
fn no_file_of_a_suite_leads_to_the_hosts() {
    let world = crate::world();
    add(&world, "triage", "asks", &json!({"fixture": {"title": "Why?"}}));
    let secret = world.write("private/hosts.yml", "token_expectations: not for any model\n");
    for file in ["eval.yaml", "cases/asks/annotations.yaml", "cases/asks/script.yaml"] {
        let link = world.path(&format!("eval/triage/{file}"));
        std::os::unix::fs::symlink(&secret, &link).unwrap();
        scripted(&world, &[]).exits(2).says("leads to nothing inside eval").never_says("any model");
        std::fs::remove_file(link).unwrap();
    }

    let private = world.path("private");
    git::git(&private, &["init", "--quiet", "-b", "main"]);
    git::commit(&private, "Start", &[("key.txt", "not for any model")]);
    let pointer = format!("gitdir: {}/.git\n", private.display());
    world.write("eval/triage/cases/asks/repo.bundle", pointer);
    let output = scripted(&world, &["--command", "cat key.txt"]);
    output.exits(2).says("git bundle create").never_says("any model");
}

#[test]
fn files_are_found_however_their_names_are_spelled() {
    let world = crate::world();
    let input = json!({"fixture": {"title": "Why?"}, "script": [{"result": answer()}]});
    world.write("eval/triage/cases/asks/input.yml", input.to_string());
    world.write("eval/triage/cases/asks/Annotations.yml", "outcome: duplicate\n");
    scripted(&world, &[]).exits(1).says("expected duplicate");
    world.write("eval/triage/eval.yml", "thresholds: {cases: {min_pass_rate: 0}}");
    world.run(&["eval", "--scripted"]).ok().says("Passed on thresholds");
    world.write("eval/triage/eval.yaml", "");
    scripted(&world, &[]).exits(2).says("there are both");
}

#[test]
fn a_pull_request_may_have_a_commit_message_of_its_own() {
    let world = crate::world();
    let fixture = json!({
        "type": "pull_request", "title": "Add a note", "commit_message": "Words of the commit",
        "files": [{"path": "note.txt", "content": "the end"}],
    });
    add(&world, "review", "noted", &json!({"fixture": fixture}));
    scripted(&world, &["--command", "git log"]).exits(1).says("Words of the commit");
}
