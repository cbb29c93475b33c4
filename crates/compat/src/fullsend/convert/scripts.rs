//! What a script may expect of fullsend's runner, and does not find here.

use harness_config::Place;
use harness_config::rules::normalize;
use harness_config::yaml::Node;

use super::{Translator, each, says};

const RECORD: &str = "read metrics.json, or `harness show` the run directory afterwards";

/// By the text that gives it away.
const ABSENT: [(&str, &str); 6] = [
    ("output.jsonl", RECORD),
    ("/transcripts", RECORD),
    ("run-telemetry.jsonl", "name a collector in OTEL_EXPORTER_OTLP_ENDPOINT"),
    ("findings.jsonl", "no scanner runs; remove this part"),
    ("fullsend scan ", "output and commits are checked before the script starts; remove this part"),
    ("fullsend mint-token", "use GH_TOKEN, which is the App's if there is one"),
];

impl Translator<'_> {
    pub(super) fn check_scripts(&mut self, node: &mut Node) {
        for key in ["pre_script", "validation_loop.script", "post_script"] {
            let path = each(node, key).pop().and_then(|path| normalize(says(path)));
            let Some(file) = path.and_then(|path| self.layer.file(&path)) else { continue };
            let lines = file.text().unwrap_or_default().lines().zip(1..);
            for (source, line) in lines.filter(|(text, _)| !text.trim_start().starts_with('#')) {
                for (sign, remedy) in ABSENT {
                    let Some((before, _)) = source.split_once(sign) else { continue };
                    let at = Place { file: file.clone(), line, column: before.chars().count() + 1 };
                    let what = sign.trim_matches([' ', '/']);
                    self.differs(&at, &format!("a script has no `{what}` here"), remedy);
                }
            }
        }
    }
}
