use std::os::unix::fs::PermissionsExt;

use harness_testkit::git::git;
use harness_testkit::github::Auth;
use serde_json::json;

use super::{commit, copy, refused};
use crate::dispatch::{Scene, submit};
use crate::stage::assert_holds;

/// The author leaves a draft until it is told of it, and the reviewers approve.
fn cast() -> String {
    format!(
        "if grep -q 'security, code-quality' \"$HARNESS_TASK_FILE\"; then\n{}exit; fi
grep -q 'Keep the change small' \"$HARNESS_TASK_FILE\" || exit 1
if [ -e export.txt ]; then echo final; else echo draft; fi >new; mv new export.txt
git add -A; git commit -qm 'Write the export'\n{}",
        submit(&json!({"verdict": "approve", "reason": "Fine."})),
        submit(&json!({"target_branch": "main"})),
    )
}

#[test]
fn the_workflow_iterates_and_opens_a_draft_with_the_token_from_the_credentials_file() {
    let mut scene = Scene::new(Auth::Personal);
    commit("fluxy", &scene.repo);
    let world = &mut scene.world;
    let token =
        harness_testkit::Output::of(world.program("sh").args(["-c", "echo $GITHUB_TOKEN"])).stdout;
    world.unset("GITHUB_TOKEN").run(&["new", "fluxy-credentials"]).ok();
    world.run(&["new", "fluxy-credentials"]).exits(2);
    let file = "../home/.fluxy/credentials.yaml";
    world.write(file, world.read(file).replace("  token:", &format!("  token: {}", token.trim())));
    let (url, cast) = (scene.repo.url(), cast());
    let run = ["run", "fluxy", &url, "-p", "Add an export", "--command", &cast, "--out", "out"];
    world.run(&[&run[..7], &["--max-retries", "0"]].concat()).exits(1).says("step test failed");
    world.run(&run).ok();
    let [pull] = scene.repo.pulls().try_into().unwrap();
    assert_eq!(pull.title, "[Fluxy] Write the export");
    assert_holds(&pull.body, &["**review-1: approve**\n\nFine.", "**review-2: approve**"], &[]);
    let pull = pull.pull.unwrap();
    assert!(pull.draft);
    assert_eq!(scene.repo.git(&["show", &format!("{}:export.txt", pull.head)]), "final");
    assert!(world.read("out/flow.json").contains("review-2"));

    world.write(file, "github: {token: [canary\n");
    world.run(&run).exits(2).says("github.token").never_says("canary");
    std::fs::set_permissions(world.path(file), PermissionsExt::from_mode(0o644)).unwrap();
    world.run(&run).exits(2).says("chmod 600");
}

#[test]
fn a_workflow_file_of_any_name_can_be_the_configuration() {
    let scene = Scene::new(Auth::Personal);
    copy("fluxy", &scene.world, ".");
    scene.world.write(
        "quick.yaml",
        scene
            .world
            .read(".fluxy/workflow.yaml")
            .replace("draft: true", "title_prefix: Bot, include_review_summary: false"),
    );
    let (url, cast) = (scene.repo.url(), cast());
    scene
        .world
        .run(&["run", "fluxy", &url, "-c", "quick.yaml", "-p", "Export", "--command", &cast])
        .ok();
    assert_eq!(scene.repo.pulls()[0].title, "Bot Write the export");
    assert_holds(&scene.repo.pulls()[0].body, &[], &["Fine."]);
}

#[test]
fn with_no_target_git_pr_proposes_to_the_origin_and_without_it_a_branch_is_left() {
    for proposes in [true, false] {
        let scene = Scene::new(Auth::Personal);
        let [(path, text)] = super::example("fluxy").try_into().unwrap();
        let text = if proposes { &text } else { text.split("  - id: propose").next().unwrap() };
        scene.repo.commit("main", "Configure", &[(&path, text)]);
        let (checkout, url, cast) = (scene.world.path("checkout"), scene.repo.url(), cast());
        scene.repo.clone_to(&checkout);
        git(&checkout, &["remote", "set-url", "origin", &url]);
        let run = ["run", "fluxy", "-p", "Export", "--repo", "checkout", "--command", &cast];
        scene.world.run(&run).ok();
        assert_eq!(scene.repo.pulls().len(), usize::from(proposes));
        assert_eq!(git(&checkout, &["branch", "--list", "agent/*"]).is_empty(), proposes);
        if !proposes {
            scene.world.run(&[&run[..], &[&url]].concat()).exits(2).says("no target");
        }
    }
}

#[test]
fn commands_run_side_by_side_or_past_a_failure_when_told_to() {
    let scene = Scene::new(Auth::Personal);
    let run = |mut params: serde_json::Value, commands: &[&str]| {
        params["commands"] = json!(commands);
        let step =
            json!({"id": "test", "block": "run-commands", "params": params, "max_retries": 0});
        scene.world.write("w.yaml", json!({"steps": [step]}).to_string());
        scene.world.run(&["run", "fluxy", &scene.repo.url(), "-c", "w.yaml", "-p", "Test"])
    };
    // Each end of a pipe waits for the other.
    let pipe = "mkfifo \"$TMPDIR/pipe\"; ";
    let ends =
        [format!("{pipe}cat \"$TMPDIR/pipe\""), format!("{pipe}echo it\\'s >\"$TMPDIR/pipe\"")];
    run(json!({"parallel": true}), &[&ends[0], &ends[1]]).ok();
    let failing = ["expr 40 + 1; exit 3", "true", "expr 50 + 2; exit 4"];
    run(json!({"fail_fast": false}), &failing)
        .exits(1)
        .says("status 3")
        .says("52")
        .says("status 4");
    run(json!({}), &failing).exits(1).says("status 3").never_says("status 4");
}

#[test]
fn what_cannot_be_honoured_is_refused_where_it_is_written() {
    refused(
        "fluxy",
        ".fluxy/workflow.yaml",
        &[
            ("reviewers: 2", "reviewer: 2", "did you mean `reviewers`"),
            ("reviewers: 2", "reviewers: 0", "from 1 to 10"),
            ("depends_on: [ask]", "depends_on: [test]", "depend on each other"),
            ("depends_on: [ask]", "depends_on: [wrte]", "no step is named"),
            ("timeout: 60000", "timeout: 0", "out of range"),
        ],
    );
    refused(
        "fluxy-browser",
        ".fluxy/workflow.yaml",
        &[
            (
                "http://127.0.0.1:38471/",
                "file:///page.html",
                "outside the sandbox is not supported",
            ),
            ("node server.js", "true", "write the command"),
        ],
    );
}

#[test]
fn only_png_files_that_commands_leave_reach_the_pull_request_and_only_once() {
    let scene = Scene::new(Auth::Personal);
    let (url, cast) = (scene.repo.url(), cast());
    let plan = |line: &str, out: &str| {
        let steps = json!([
            {"agent": "code", "instruction": "Keep the change small"},
            {"id": "draw", "commands": format!("cd \"$HARNESS_PICTURES_DIR\"; {line}")},
            {"open_pr": true},
        ]);
        scene.configure("flows.yml", json!({"flows": {"work": {"run": steps}}}).to_string());
        scene.world.run(&[
            "run",
            "work",
            &url,
            "-p",
            "Go",
            "-c",
            "config",
            "--command",
            &cast,
            "--dry-run",
            "--out",
            out,
        ])
    };
    plan("ln -s /etc/passwd a.png", "link").exits(1).says("not a regular file");
    plan("echo text >a.png", "text").exits(1).says("PNG files");
    plan(r"printf '\211PNG\r\n\032\n' >'a) b.png'", "out").ok();
    assert!(scene.github.traffic().writes().is_empty());
    for _ in 0..2 {
        scene.world.run(&["apply", "out", "-c", "config"]).ok();
    }
    let [pull] = scene.repo.pulls().try_into().unwrap();
    assert!(
        pull.body.contains(&format!("![]({url}/raw/")) && pull.body.contains("/draw-a--b.png)")
    );
    assert_eq!(scene.repo.branches().len(), 3);
}
