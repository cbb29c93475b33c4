//! The built-in tools.

use harness_testkit::models::Turn;
use serde_json::{Value, json};

use super::rig::{Rig, holds, tool_names};

/// The outputs of these calls, made one to a turn in a repository with these files.
fn outputs<const N: usize>(files: &[(&str, &str)], calls: [(&str, Value); N]) -> [String; N] {
    let rig = Rig::new("messages", calls.map(|(tool, input)| Turn::call(tool, input)));
    rig.commit(files).run(&[]).ok();
    rig.outputs()[..N].to_vec().try_into().unwrap()
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

#[test]
fn calls_run_side_by_side_but_wait_for_a_write() {
    let meet = |command| json!({"command": command, "timeout_seconds": 30});
    let turn = Turn::call("write", json!({"path": "new/note", "content": "met"}))
        .and_call("bash", meet("cat $TMPDIR/pipe"))
        .and_call("bash", meet("cat new/note > $TMPDIR/pipe"));
    for wire in super::rig::WIRES {
        let rig = Rig::new(wire, [Turn::bash("mkfifo $TMPDIR/pipe"), turn.clone()]);
        rig.run(&[]).ok();
        assert_eq!(rig.outputs()[2], "met");
        holds(&rig.requests()[0], "The calls that you list before it end first");
    }
}

#[test]
fn a_command_is_stopped_at_its_limit_and_a_background_job_holds_up_nothing() {
    let slow = json!({"command": "echo begun; sleep 600 | cat", "timeout_seconds": 1});
    let [slow, started, alive] = outputs(
        &[],
        [
            ("bash", slow),
            bash("sleep 600 & echo $! > $TMPDIR/job; echo out; echo err >&2"),
            bash("kill -0 $(cat $TMPDIR/job) && echo alive"),
        ],
    );
    holds(&slow, "!begun\n[stopped after 1 s");
    assert_eq!([started, alive], ["out\nerr\n", "alive\n"]);
}

#[test]
fn long_output_keeps_both_ends_and_says_where_the_rest_is() {
    let [long, middle, flood] = outputs(
        &[],
        [
            bash("seq 100000"),
            ("read", json!({"path": "$TMPDIR/output-1.txt", "offset": 50000, "limit": 1})),
            bash("head -c 20000000 /dev/zero | tr '\\0' x; echo end"),
        ],
    );
    assert!(long.len() < 31_000 && long.starts_with("1\n2\n") && long.ends_with("\n100000\n"));
    holds(&long, "/output-1.txt for them]");
    assert!(middle.starts_with("50000\t50000\n"));
    assert!(flood.len() < 31_000 && flood.ends_with("xend\n"));
}

#[test]
fn read_pages_and_refuses_what_is_not_text() {
    let read = |path: &str| ("read", json!({"path": path}));
    let [part, long, binary, folder, missing] = outputs(
        &[("abc", "\u{feff}a\r\nb\r\nc\r\n"), ("long", &"line\n".repeat(9000)), ("bin", "\0")],
        [
            ("read", json!({"path": "abc", "limit": 2})),
            read("long"),
            read("bin"),
            read("."),
            read("nothing"),
        ],
    );
    assert_eq!(part, "1\ta\n2\tb\n[the file has 3 lines; continue with offset 3]");
    holds(&long, "[the file has 9000 lines; continue with offset ");
    assert!(!long.contains("left out"));
    holds(&binary, "!bin is a binary file");
    holds(&folder, "is a directory: use ls");
    holds(&missing, "!Cannot read nothing: No such file");
}

#[test]
fn edits_are_exact_and_a_miss_shows_what_is_there() {
    let edit =
        |path: &str, old: &str, new: &str| ("edit", json!({"path": path, "old": old, "new": new}));
    let [twice, miss, _, _, _, after] = outputs(
        &[("f.py", "x = 1\ndef f():\n\treturn x\nx = 1\n"), ("dos", "a\r\nb\r\nc\r\n")],
        [
            edit("f.py", "x = 1", "x = 2"),
            edit("f.py", "def f():\n    return x", "pass"),
            ("edit", json!({"path": "f.py", "old": "x = 1", "new": "x = $0", "all": true})),
            edit("dos", "a\nb", "A\nB"),
            edit("dos", "c", "C\nD"),
            bash("cat f.py dos"),
        ],
    );
    holds(&twice, "!old occurs 2 times in f.py, at lines 1, 4");
    holds(&miss, "The nearest text is:\n2\tdef f():\n3\t\treturn x");
    assert_eq!(after, "x = $0\ndef f():\n\treturn x\nx = $0\nA\r\nB\r\nC\r\nD\r\n");
}

#[test]
fn searches_pass_over_what_git_ignores() {
    let [_, all, narrowed, found, listed, bad, many] = outputs(
        &[(".gitignore", "built\n"), ("src/a.rs", "one\nNeedle\nthree\n"), ("b.md", "needle\n")],
        [
            bash("echo needle > built; seq 1000 > src/n"),
            ("grep", json!({"pattern": "(?i)needle"})),
            ("grep", json!({"pattern": "eedle", "glob": "*.rs", "context": 1})),
            ("find", json!({"pattern": "src/*.{rs,c}"})),
            ("ls", json!({"path": "src"})),
            ("grep", json!({"pattern": "("})),
            ("grep", json!({"pattern": ".", "path": "src/n"})),
        ],
    );
    assert_eq!(all, "b.md:1:needle\nsrc/a.rs:2:Needle\n");
    assert_eq!(narrowed, "src/a.rs-1-one\nsrc/a.rs:2:Needle\nsrc/a.rs-3-three\n");
    assert_eq!([found, listed], ["src/a.rs\n", "a.rs\nn\n"]);
    holds(&bad, "unclosed group");
    holds(&many, "src/n:400:400\n[there are more");
}

#[test]
fn only_the_listed_tools_are_offered_or_run() {
    let rig = Rig::new("chat", [Turn::bash("true"), Turn::call("read", json!({"file": "x"}))]);
    rig.markdown("agents/probe.md", "tools: Read, Grep", "You are the probe.").run(&[]).ok();
    assert_eq!(tool_names(&rig.model.bodies()[0]), ["read", "grep", "submit_result"]);
    holds(&rig.outputs()[0], r#"!There is no tool named "bash""#);
    holds(&rig.outputs()[1], "!Wrong arguments: missing field `path`");
}

#[test]
fn terminal_codes_are_stripped_and_a_lowered_context_is_said() {
    let [coloured, failed, exact, wide] = outputs(
        &[("n", &"line\n".repeat(99).replace("line\nline\n", "a\nb\n")), ("raw", "\x1b[1m\n")],
        [
            bash(r"printf '\033[1;31mred\033(B\033[m \033]8;;http://a\033\\link\033]8;;\007 [1m'"),
            bash(r"printf '\033[2K\033[31mbad'; false"),
            ("read", json!({"path": "raw"})),
            ("grep", json!({"pattern": "line", "path": "n", "context": 50})),
        ],
    );
    assert_eq!(
        [coloured, failed, exact],
        ["red link [1m", "!bad\n[exit status 1]", "1\t\x1b[1m\n"]
    );
    holds(&wide, "[context is limited to 20 lines: use read for more]\nn-79-a");
}

#[test]
fn a_result_says_what_the_sandbox_refused_during_that_call() {
    let ask = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'CONNECT a.test:443 HTTP/1.1\\r\\n\\r\\n' >&3; read -r _ <&3";
    let as_go_does =
        |path, status| bash(&format!("echo open {path}: permission denied; exit {status}"));
    let [refused, denied, failed, piped, clean] = outputs(
        &[],
        [
            bash(ask),
            bash("touch $TMPDIR/x; chmod u+s $TMPDIR/x"),
            as_go_does("/x", 1),
            as_go_does("/tmp/x", 0),
            bash("echo fine"),
        ],
    );
    holds(&refused, "[not let through: CONNECT a.test:443: no rule lists this host");
    for output in [denied, failed, piped] {
        holds(&output, "[in this sandbox, ");
    }
    assert_eq!(clean.trim(), "fine");
}
