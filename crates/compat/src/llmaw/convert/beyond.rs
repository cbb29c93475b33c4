//! What a set-up needs beyond its flows: skills from other repositories, its scripts, its tracker.

use harness_config::remote::Remotes;
use harness_config::{Config, Diagnostics, File, Layer, yaml};
use harness_model::Files;
use serde::Deserialize;
use serde_json::json;

use super::FOLDER;
use crate::tree::{Text, at};

/// Where the converter leaves its [`Needs`].
pub(super) const NEEDS: &str = "llmaw-needs.yaml";
const GUIDANCE: &str = "llmaw-guidance.md";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Needs {
    state_dir: Option<String>,
    skills: Vec<Borrowed>,
}

#[derive(Deserialize)]
struct Borrowed {
    name: Text,
    base: yaml::Node,
    /// Its name here.
    alias: String,
}

fn needs(layer: &Layer) -> Option<Needs> {
    layer.kept(FOLDER).and_then(|_| yaml::parse(&layer.file(NEEDS)?).ok())
}

/// Adds the skills that steps name, and the guidance beside them. Nothing else of those
/// repositories configures anything.
pub(crate) fn borrow(mut layer: Layer, remotes: &mut Remotes, faults: &mut Diagnostics) -> Layer {
    let (Some(needs), Some(source)) = (needs(&layer), layer.file(NEEDS)) else { return layer };
    let mut step = json!({"timeout_minutes": 60, "env": {"sandbox": {"OUTCOME_YAML": ""}}});
    for Borrowed { name, base, alias } in needs.skills {
        let Some(theirs) = faults.take(remotes.shared_base(&base)) else {
            // One fault is enough, and the step would report a second.
            let blank = File::from_text(NEEDS, "", source.trust());
            layer.add(&format!("skills/{alias}/SKILL.md"), blank);
            continue;
        };
        let folder = format!("skills/{}", name.value);
        for file in theirs.files_in(&folder) {
            layer.add(&format!("skills/{alias}{}", &file.path()[folder.len()..]), file.clone());
        }
        if let Some(file) = theirs.file("AGENTS.md").filter(|_| alias == name.value) {
            layer.add(GUIDANCE, file);
            step["guidance"] = json!([GUIDANCE]);
        }
    }
    layer.add("harness/_step.yaml", at(&source.start(), step).into());
    layer
}

/// The folder of `tracker: {kind: local}`, from the top of the repository.
pub fn local_tracker(config: &Config) -> Option<String> {
    config.layers().iter().find_map(needs)?.state_dir
}

/// What `$LLMAW_TOOLING_ROOT` holds, by paths from the top of the repository.
pub(crate) fn tooling(layers: &[Layer]) -> Result<Files, Diagnostics> {
    let theirs = layers.iter().find_map(|layer| layer.kept(FOLDER));
    let entry = |file: File| {
        let content = match file.text() {
            Ok(text) => text.as_bytes().to_vec().into(),
            Err(_) => file.bytes()?.clone(),
        };
        Ok((format!("{FOLDER}/{}", file.path()), content))
    };
    theirs.into_iter().flat_map(|layer| layer.files_in("")).map(entry).collect()
}
