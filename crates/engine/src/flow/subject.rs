//! A step's subject as variables, and its verdict as a YAML file, for scripts and skills.

use std::io::Write;
use std::path::Path;

use harness_config::{File, Trust, yaml};
use harness_forge::Readers;
use harness_model::job::Job;
use harness_model::tracker::State;
use harness_model::{ItemKind, text};
use harness_runtime::RESULT_FILE;

use crate::{Error, Host, run_dir};

pub(crate) const OUTCOME_FILE: &str = "outcome.yaml";
const MAX_OUTCOME_BYTES: u64 = 64 << 10;
/// The kernel refuses to start a program with a variable of 128 KiB.
const MAX_VALUE_BYTES: usize = 100_000;

pub(crate) async fn variables(host: &Host, job: &Job) -> Result<Vec<(String, String)>, Error> {
    let project = job.target.project();
    let mut all = vec![("REPO".to_owned(), project.path().to_owned())];
    let Some(item) = job.target.item() else { return Ok(all) };
    let issue = host.forges.tracker(project)?.issue(item).await?;
    let mut own =
        vec![("NUMBER", item.number.to_string()), ("TITLE", issue.title), ("BODY", issue.body)];
    let prefix = if item.kind == ItemKind::Pull {
        let pull = host.forges.code(project)?.pull(item).await?;
        own.extend([
            ("BRANCH", pull.head_branch),
            ("MERGED", (issue.state == State::Merged).to_string()),
        ]);
        "PR"
    } else {
        own.push(("LABELS", issue.labels.join(",")));
        "ISSUE"
    };
    all.extend(own.into_iter().map(|(name, value)| {
        (format!("{prefix}_{name}"), text::truncate(&value, MAX_VALUE_BYTES).replace('\0', ""))
    }));
    Ok(all)
}

/// Makes an outcome file the result, unless there is one. It is then checked like any other.
pub(crate) fn adopt_outcome(output: &Path) -> Option<()> {
    let path = output.join(OUTCOME_FILE);
    let bytes = run_dir::read_regular(&path, MAX_OUTCOME_BYTES).ok()?;
    std::fs::remove_file(&path).ok()?;
    let file = File::from_text(OUTCOME_FILE, str::from_utf8(&bytes).ok()?, Trust::Untrusted);
    let node = yaml::Node::parse(&file).ok()?;
    let said = |key| node.get(key)?.to::<String>().ok();
    let result = serde_json::json!({"verdict": said("verdict"), "reason": said("reason")});
    let mut file = std::fs::File::create_new(output.join(RESULT_FILE)).ok()?;
    file.write_all(result.to_string().as_bytes()).ok()
}
