use serde_json::json;

use super::*;
use crate::code::rig::{token, token_in_shell};
use crate::stage::{assert_holds, merged};

on_every_tracker! {
    only_someones_open_pull_request_for_this_issue_stops_an_unforced_run
    the_branch_and_title_name_the_trusted_issue
    the_description_has_one_closing_line_or_none
    a_blocked_change_pushes_nothing_and_says_why_on_the_issue
    no_change_is_a_success_with_one_explanation
    auto_merge_needs_exactly_true
}

const CHANGE: &str = "echo x >x; git add x; git commit -qm 'fix: stop it' -m 'From the commit.'";

fn code(place: &Place, script: &str, result: Value, flags: &[&str]) -> Output {
    let result = merged(json!({"target_branch": "main"}), result);
    let line =
        format!("{script}\ncat >\"$HARNESS_OUTPUT_DIR/agent-result.json\" <<'END'\n{result}\nEND");
    place.harness(&[&["run", "code", &place.url(1), "--command", &line], flags].concat())
}

fn branch(place: &Place, name: &str) -> String {
    format!("agent/{}-{name}", place.reference(1).trim_start_matches('#'))
}

fn only_someones_open_pull_request_for_this_issue_stops_an_unforced_run(new: New) {
    let place = new();
    let open = |branch: &str, verb: &str, number| {
        place.repo.commit(branch, "Try", &[("try.txt", branch)]);
        place.repo.open_pull("alice", branch, "Try", &format!("{verb} {}", place.reference(number)))
    };
    let status = |prompt: &str| {
        let flags = ["--dry-run", &format!("--prompt={prompt}")];
        code(&place, "true", json!({}), &flags).ok().json()["status"].take()
    };
    open("mentions", "See", 1);
    open("longer", "Closes", 12);
    open("merged", "Closes", 1).merge(MAINTAINER);
    open("closed", "Closes", 1).close(MAINTAINER);
    assert_eq!(code(&place, CHANGE, json!({}), &[]).ok().json()["status"], "done");

    open("hers", "Fixes", 1);
    assert_eq!(["--forceful", "please --force", "go\n--force"].map(status), ["skipped"; 3]);
    assert_eq!(status("--force and hurry"), "planned");
    code(&place, "exit 1", json!({}), &[]).ok();
    assert_eq!(place.labels(), ["pr-open"]);
    assert_holds(&place.issue(1).comments.pop().unwrap(), &["alice", "/fs-code --force"], &[]);
}

fn the_branch_and_title_name_the_trusted_issue(new: New) {
    let place = new();
    let script = format!("git switch -qc agent/99-My_Thing; {CHANGE}");
    code(&place, &script, json!({"target_branch": "develop"}), &[]).ok().says("not develop");
    let [opened] = place.repo.pulls().try_into().unwrap();
    assert_eq!(opened.title, format!("fix({}): stop it", place.reference(1)));
    let pull = opened.pull.unwrap();
    assert_eq!([pull.head, pull.base], [branch(&place, "99-my-thing"), "main".into()]);
}

fn the_description_has_one_closing_line_or_none(new: New) {
    let closing = format!("Fixes {}", new().reference(1));
    for (result, has, lacks) in [
        (json!({"pr_body": format!("Text.\n\n{closing}")}), ["Text.", "Closes"], "ixes"),
        (json!({"pr_body": closing}), ["From the commit.", "Closes"], "ixes"),
        (json!({"pr_body": "Half.", "closes_issue": false}), ["Half.", "Related to"], "Closes"),
        (json!({"pr_body": format!("Use {}.", token())}), ["From the commit.", "Closes"], "Use"),
    ] {
        let place = new();
        code(&place, CHANGE, result, &[]).ok();
        assert_holds(&place.repo.pulls()[0].body, &has, &[lacks]);
    }
}

fn a_blocked_change_pushes_nothing_and_says_why_on_the_issue(new: New) {
    let mut place = new();
    place.world.set("CODE_ALLOWED_TARGET_BRANCHES", "main,release-1");
    let taken = branch(&place, "export-crashes");
    place.repo.commit(&taken, "Other work", &[("other.txt", "x")]);
    place.repo.open_pull("alice", &taken, "Other", &format!("Closes {}", place.reference(10)));
    let (branches, elsewhere) =
        (place.repo.branches(), format!("git switch -qc new origin/main; {CHANGE}"));
    let signed = format!("{elsewhere} -m 'Signed-off-by: A <a@example.com>'");
    for (script, target, category) in [
        (&*elsewhere, "release", "branch-validation"),
        (
            &format!(
                "{elsewhere}; echo {} >key; git add key; git commit -qm Key",
                token_in_shell()
            ),
            "main",
            "secret-scan",
        ),
        (&signed, "main", "signed-off-by"),
        (CHANGE, "main", "branch-collision"),
    ] {
        code(&place, script, json!({"target_branch": target}), &[]).exits(1).says(category);
        assert_holds(&place.issue(1).comments.pop().unwrap(), &[category, "/fs-code"], &[&token()]);
        assert_eq!(place.repo.branches(), branches);
    }

    place.world.write(
        "config/harness/code.yaml",
        json!({"settings": {"checks": ["echo no std::string; false"]}}).to_string(),
    );
    code(&place, &elsewhere, json!({}), &[]).exits(1);
    assert_holds(&place.issue(1).comments.pop().unwrap(), &["no std::string"], &[]);
}

fn no_change_is_a_success_with_one_explanation(new: New) {
    let place = new();
    assert_eq!(
        code(&place, "true", json!({"pr_body": "It works."}), &[]).ok().json()["status"],
        "no-change"
    );
    assert_holds(&place.only_comment(), &["changed nothing", "It works."], &[]);
    assert_eq!(place.repo.branches().len(), 1);
}

fn auto_merge_needs_exactly_true(new: New) {
    for value in ["TRUE", "1", "true"] {
        let mut place = new();
        let repo = place.repo.clone();
        place.host.traffic().inject(move |_| {
            let pulls = repo.pulls().into_iter().map(|it| repo.item(it.number));
            pulls.for_each(|it| it.with_pull(|pull| pull.merge_state = "BLOCKED"));
            None
        });
        place.world.set("CODE_AUTO_MERGE", value);
        code(&place, CHANGE, json!({}), &[]).ok();
        let armed = place.repo.pulls().remove(0).pull.unwrap().auto_merge.is_some();
        assert_eq!(armed, value == "true");
    }
}
