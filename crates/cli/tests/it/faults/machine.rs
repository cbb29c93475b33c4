//! A disk that fills, and a job that is cancelled.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use harness_testkit::Output;
use harness_testkit::git::git;
use harness_testkit::github::{Auth, MAINTAINER};
use harness_testkit::traffic::{Call, Fault};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::code::rig::{CHANGE, Rig, done};
use crate::dispatch::Scene;
use crate::sandbox::runner::not_shown;
use crate::stage::merged;
use crate::triage::{submit, verdict};

/// No file may grow past so many blocks of 512 bytes. The write fails, as on a full disk.
fn with_room_for(rig: &Rig, blocks: u32, args: &[&str]) -> Output {
    let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"");
    let mut shell = rig.world.program("sh");
    Output::of(shell.args(["-c", &script, "sh"]).arg(rig.world.binary()).args(args))
}

#[test]
fn a_full_disk_is_named_with_the_file_and_no_half_of_a_file_is_left() {
    let rig = Rig::new();
    let long = serde_json::json!({"reasoning": "Because. ".repeat(4_000)});
    rig.world.write("result.json", merged(verdict("question"), long).to_string());
    rig.world.write("config/config.yaml", "");
    for (blocks, file) in [(0, "run.json"), (32, "agent-result.json")] {
        let (url, out) = (rig.issue.url(), format!("run-{blocks}"));
        let run = ["run", "triage", &url, "--result", "result.json", "--config", "config"];
        with_room_for(&rig, blocks, &[&run[..], &["--out", &out]].concat())
            .exits(1)
            .says(&format!("{out}/{file}"))
            .says("File too large");
        assert!(!rig.world.path(&out).join(file).exists());
        assert_eq!(rig.issue.labels(), [""; 0]);
    }
}

#[test]
fn a_disk_that_fills_during_apply_is_named_and_a_later_apply_finishes() {
    let rig = Rig::new();
    let run = rig.plan("seq 100000 >big.txt; git add big.txt; git commit -qm 'fix: count'");
    with_room_for(&rig, 32, &["apply", run.to_str().unwrap()]).exits(1).says("File too large");
    assert_eq!(rig.agent_branches(), [""; 0]);
    rig.apply(&run).ok();
    rig.only_pull();
}

/// With a file system of so many KiB at `disk`, which lasts as long as the command.
fn with_disk_of(rig: &Rig, kib: u32, command: &Command) -> Output {
    let script = format!("mkdir -p disk && mount -t tmpfs -o size={kib}k none disk && exec \"$@\"");
    let mut shell = rig.world.program("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    Output::of(shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}

#[test]
fn a_really_full_disk_is_named_wherever_a_run_meets_it() {
    if with_disk_of(&Rig::new(), 4, &Command::new("true")).status != Some(0) {
        return not_shown("a really full disk, which needs a user namespace");
    }
    for temporary in [false, true] {
        let rig = Rig::new();
        let script = "head -c 99999 /dev/urandom >big; git add big; git commit -qm 'fix: grow'";
        let script = format!("{script}; {}", submit(&done()));
        let mut run = rig.world.command(&["run", "code", &rig.issue.url(), "--command", &script]);
        run.env(if temporary { "TMPDIR" } else { "XDG_STATE_HOME" }, rig.world.path("disk"));
        let mut sizes = (2..12).map(|power| 1 << power);
        let enough = sizes.find(|kib| {
            let output = with_disk_of(&rig, *kib, &run);
            let fits = output.status == Some(0);
            if !fits {
                let said = format!("{kib} KiB, temporary: {temporary}: {output:?}");
                assert!(
                    output.status == Some(1) && said.contains("No space left on device"),
                    "{said}"
                );
                assert_eq!(rig.agent_branches(), [""; 0]);
            }
            fits
        });
        assert!(enough > Some(64), "{enough:?}");
        rig.only_pull();
    }
}

#[test]
fn a_mistyped_result_path_is_bad_usage_and_reaches_no_forge() {
    let rig = Rig::new();
    for path in ["reslut.json", "."] {
        let run = ["run", "triage", &rig.issue.url(), "--result", path];
        rig.world.run(&run).exits(2).says(&format!("--result {path}: "));
    }
    assert!(rig.github.traffic().exchanges().is_empty());
}

#[test]
fn an_agent_that_prints_without_end_does_not_fill_the_disk() {
    let rig = Rig::new();
    // Each of these bytes takes two in JSON.
    let flood =
        "for i in 1 2 3; do head -c 3000000 /dev/zero | tr '\\0' '\"'; echo; done; echo last words";
    rig.code(&format!("{flood}; {CHANGE}")).ok().says("limit of 16 MiB; entries left out: 1");
    let transcript = std::fs::read_to_string(rig.last_run().join("transcript.jsonl")).unwrap();
    assert!(transcript.len() <= 16 << 20 && transcript.contains("last words"));
}

#[test]
fn sigterm_ends_a_run_that_is_still_waiting_for_the_forge() {
    let (rig, (asked, was_asked)) = (Rig::new(), std::sync::mpsc::channel());
    let hang = move || {
        let (ended, has_ended) = std::sync::mpsc::channel::<()>();
        asked.send(ended).unwrap();
        has_ended.recv().ok();
    };
    rig.github.traffic().once(|call| call.is_for(&["/info/refs"]), Fault::Then(Box::new(hang)));
    let mut command = rig.command("code", &rig.issue.url(), CHANGE, &done());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _hanging = was_asked.recv().unwrap();
    kill(Pid::from_raw(child.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(said.contains("told to stop before it began"), "{said}");
    assert_eq!(rig.world.root().join("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn sigterm_while_an_event_is_routed_fails_the_job_and_loses_no_command() {
    let (scene, (started, has_started)) = (Scene::new(Auth::Job), std::sync::mpsc::channel());
    let event = scene.comment(MAINTAINER, &scene.issue(MAINTAINER), "/fs-triage");
    let cancel = move || kill(has_started.recv().unwrap(), Signal::SIGTERM).unwrap();
    let routing = |call: &Call| call.is_for(&["/permission"]);
    scene.github.traffic().once(routing, Fault::Then(Box::new(cancel)));
    let mut command = scene.command(&event, &[]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    started.send(Pid::from_raw(child.id().try_into().unwrap())).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    scene.dispatch(&event, &["--stage", "route"]).ok().says("matched triage");
}

#[test]
fn sigterm_keeps_a_code_agents_commits_and_pushes_nothing() {
    let rig = Rig::new();
    let script = format!("{CHANGE}; echo commit''ted; sleep 120");
    let mut command = rig.command("code", &rig.issue.url(), &script, &done());
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("committed")).unwrap();
    kill(Pid::from_raw(child.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
    assert!(lines.collect::<String>().contains("told to stop"));
    assert_eq!((child.wait().unwrap().code(), rig.agent_branches().len()), (Some(1), 0));

    let checkout = rig.check_out();
    let bundle = rig.last_run().join("changes/commits.bundle");
    git(&checkout, &["fetch", "--quiet", bundle.to_str().unwrap(), "HEAD:rescued"]);
    assert_eq!(git(&checkout, &["show", "rescued:lib.txt"]), "fixed");
}
