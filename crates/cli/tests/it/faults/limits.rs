//! Each kind of input, made huge in each way, under a cap on memory and processor time.

use harness_testkit::{Output, World};

use crate::triage::verdict;

const CAPPED: &str = "ulimit -d 524288; ulimit -t 20; exec \"$@\"";
const ISSUE: &str = "forge/acme/widgets/issues/1.md";
const TRIAGE: &str = "run triage forge/acme/widgets/issues/1.md --config config";

#[derive(Debug, Clone, Copy)]
enum Excess {
    /// 4 GiB of holes, which take no room on the disk.
    Size,
    Nesting,
    /// A megabyte of the smallest values.
    Values,
    /// The same, up to the size that an event may have.
    ManyValues,
    /// Aliases of aliases.
    Aliases,
    /// Aliases of one long text.
    Echoes,
}

use Excess::*;

const JSON: &[Excess] = &[Size, Nesting, Values, ManyValues];
const YAML: &[Excess] = &[Size, Nesting, Values, Aliases, Echoes];

/// The file, a key that takes a list or any value, the command that reads it, and what may be tried.
#[rustfmt::skip]
const INPUTS: [(&str, &str, &str, &[Excess]); 21] = [
    ("config/config.yaml", "may_publish_from", "TRIAGE --result result.json", YAML),
    ("config/harness/a.yaml", "skills", "validate config", YAML),
    ("config/agents/triage.md", "tools", "TRIAGE --result result.json", YAML),
    ("config/flows.yml", "rules", "validate config", YAML),
    ("policy.yaml", "network_policies", "sandbox --policy policy.yaml -- true", YAML),
    ("script.yaml", "turns", "TRIAGE --script script.yaml", YAML),
    ("eval/triage/cases/a/input.yaml", "script", "eval --scripted", YAML),
    (ISSUE, "labels", "TRIAGE --result result.json", YAML),
    ("forge/acme/widgets/labels.yaml", "labels", "TRIAGE --result result.json", YAML),
    ("event.json", "inputs\": {\"a", "dispatch --event event.json --event-name workflow_dispatch", JSON),
    ("earlier.json", "cases", "eval merge earlier.json", &[Size, Nesting, Values]),
    ("run/run.json", "job", "show run", JSON),
    ("run/report.json", "effects", "show run", JSON),
    ("run/transcript.jsonl", "input", "show run", &[Size, ManyValues]),
    ("run/receipts.jsonl", "intent", "undo run --local-forge forge", &[Size, Values, ManyValues]),
    ("event.json", "issue", "dispatch --event event.json --event-name issues --dry-run", JSON),
    ("result.json", "comment", "TRIAGE --result result.json", JSON),
    ("recording.jsonl", "run", "TRIAGE --replay recording.jsonl", JSON),
    ("run/run.json", "job", "apply run --config config --local-forge forge", JSON),
    ("run/agent-result.json", "comment", "apply run --config config --local-forge forge", JSON),
    ("notes/a.md", "", "run scribe forge/acme/widgets --config config --result result.json", &[Size]),
];

fn text(excess: Excess, key: &str) -> String {
    let list = |item: &str, count: usize| format!("[{}{item}]", format!("{item},").repeat(count));
    let value = match excess {
        Size => String::new(),
        Nesting => "[".repeat(200_000),
        Values => list("0", 500_000),
        ManyValues => list("0", if key == "input" { 8_000_000 } else { 12_000_000 }),
        Aliases => {
            let level = |n| format!("&a{n} {}", list(&format!("*a{} ", n - 1), 9));
            format!("[&a0 x,{}]", (1..12).map(level).collect::<Vec<_>>().join(","))
        }
        Echoes => format!("[&a {},{}*a ]", "x".repeat(800_000), "*a ,".repeat(40_000)),
    };
    format!("{{\"{key}\": {value}}}\n")
}

fn capped(world: &World, command: &str) -> Output {
    let mut shell = world.program("sh");
    shell.args(["-c", CAPPED, "sh"]).arg(world.binary());
    Output::of(shell.args(command.replace("TRIAGE", TRIAGE).split(' ')))
}

#[test]
fn input_past_a_limit_is_refused_by_name_within_512_mb() {
    let mut faults = Vec::new();
    for (file, key, command, excesses) in INPUTS {
        for excess in excesses {
            let mut world = crate::world();
            world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "true");
            world.write(ISSUE, "# How?\n");
            world.write("config/config.yaml", "");
            world.write("result.json", verdict("question").to_string());
            if file.starts_with("run/") {
                capped(&world, "TRIAGE --result result.json --dry-run --out run").ok();
            }
            let text = text(*excess, key);
            let text = if file.ends_with(".md") { format!("---\n{text}---\nText\n") } else { text };
            let path = world.write(file, text);
            if matches!(excess, Size) {
                std::fs::File::create(path).unwrap().set_len(4 << 30).unwrap();
            }
            let Output { status, stdout, stderr } = capped(&world, command);
            let (said, name) = (stdout + &stderr, file.rsplit('/').next().unwrap());
            let named = match file {
                // A note is passed over, and its name may be private.
                "notes/a.md" => status == Some(0),
                "run/transcript.jsonl" => status == Some(0) && said.contains("is not shown"),
                _ if file.ends_with("result.json") => status == Some(1) && said.contains("result"),
                _ => matches!(status, Some(1 | 2 | 125)) && said.contains(name),
            };
            let explained = !matches!(excess, Size) || said.contains("iB");
            if !named || !explained || said.len() > 20_000 {
                let (bytes, start) = (said.len(), harness_model::text::truncate(&said, 400));
                faults.push(format!("{file}, {excess:?}: {status:?}, {bytes} bytes: {start}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_trigger_is_refused_before_it_exhausts_the_stack_or_the_clock() {
    let world = crate::world();
    let validate = |open: &str, core: &str, close: &str, times: usize| {
        let trigger = open.repeat(times) + core + &close.repeat(times);
        let rule = format!("{{id: r, when: {{trigger: '{trigger}'}}}}");
        let flow = format!("flows: {{a: {{rules: [{rule}], run: [{{comment: Hi.}}]}}}}");
        world.write("config/flows.yml", flow);
        capped(&world, "validate config")
    };
    for (open, close) in
        [("(", ")"), ("[", "]!=[]"), ("{1:", "}!={}"), ("dyn(", ")"), ("", "==true")]
    {
        validate(open, "true", close, 15).ok();
        for times in [40, 240] {
            validate(open, "true", close, times).says("32 levels").says("flows.yml:1");
        }
    }
    validate("(", "true", ")", 32).ok();
    validate("[0,1,2,3,4,5,6,7,8,9].all(a,", "true", ")", 12).says("10000 times");
    let growing = |times| format!("[\"text\"]{} != []", ".map(a, a + a + a)".repeat(times));
    validate("", &growing(2), "", 0).ok();
    validate("", &growing(20), "", 0).exits(2).says("more than 8 times");
}
