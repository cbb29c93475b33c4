//! The local tracker's issues, as those of a local forge.

use harness_config::{File, yaml};
use harness_engine::dispatch::LocalProject;
use harness_model::Error;
use harness_record::run_dir;
use serde_json::json;

/// An issue as llm-augmented-workflows' local tracker keeps it.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Tracked {
    labels: Vec<String>,
    state: Option<String>,
    comments: Vec<TrackedComment>,
}

#[derive(serde::Deserialize)]
struct TrackedComment {
    body: String,
    at: Option<String>,
}

/// Makes an issue that the local forge lacks: from the tracker's own file, with `text` as its text.
pub fn take_over(local: &LocalProject, number: u64, text: Option<&str>) -> Result<(), Error> {
    if local.folder().join(format!("issues/{number}.md")).exists() {
        return Ok(());
    }
    let theirs = local.forge().join(format!("issue-{number}.yml"));
    let Tracked { labels, state, comments } =
        if theirs.exists() { yaml::parse(&File::read(&theirs))? } else { Tracked::default() };
    let page = |front: serde_json::Value, text: &str| format!("---\n{front}\n---\n{text}\n");
    let posts = (1..).zip(comments).map(|(index, TrackedComment { body, at })| {
        (format!("issues/{number}/{index}.md"), page(json!({"created": at}), &body))
    });
    let text = text.map_or(format!("Issue {number}"), str::to_owned);
    // The issue comes last, since its file says that this has been done.
    let files = Vec::from_iter(posts.chain([
        (".gitignore".to_owned(), "repo.git\n".to_owned()),
        (format!("issues/{number}.md"), page(json!({"labels": labels, "state": state}), &text)),
    ]));
    let files = files.iter().map(|(name, text)| (&**name, text.as_bytes()));
    run_dir::write_files(&local.folder(), files)
}
