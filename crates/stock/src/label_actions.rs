//! The free-form labels that triage and review may ask for.

use harness_model::plan::Plan;
use harness_model::tracker::Label;
use harness_model::{labels, text};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LabelActions {
    reason: String,
    actions: Vec<Entry>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    action: Change,
    label: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Add,
    Remove,
}

/// The entries that may be applied, in the project's own spelling.
#[derive(Debug, Default)]
pub(crate) struct Vetted {
    pub(crate) add: Vec<String>,
    pub(crate) remove: Vec<String>,
    /// A paragraph to append to the comment; empty when no entry survived.
    pub(crate) note: String,
}

impl LabelActions {
    /// Judges each entry alone, and leaves a warning in the plan for each that it refuses.
    pub(crate) fn vet(&self, known: &[Label], unwanted: &[&str], plan: &mut Plan) -> Vetted {
        let mut vetted = Vetted::default();
        for Entry { action, label } in &self.actions {
            let name = match vet_one(*action, label, known, unwanted) {
                Ok(name) => name,
                Err(why) => {
                    plan.warn(format!("left out the label {label:?}: {why}"));
                    continue;
                }
            };
            // The last word on a label counts.
            vetted.add.retain(|other| !labels::same(other, &name));
            vetted.remove.retain(|other| !labels::same(other, &name));
            match action {
                Change::Add => vetted.add.push(name),
                Change::Remove => vetted.remove.push(name),
            }
        }
        if !(vetted.add.is_empty() && vetted.remove.is_empty()) {
            vetted.note = format!("\n\n**Labels:** {}", text::inline(&self.reason));
        }
        vetted
    }
}

fn vet_one(
    change: Change,
    label: &str,
    known: &[Label],
    unwanted: &[&str],
) -> Result<String, &'static str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._/: +-".contains(c);
    let name = label.trim_matches(' ');
    let existing = known.iter().find(|known| labels::same(&known.name, name));
    if name.is_empty() || !name.chars().all(plain) {
        Err("it has characters that a label may not")
    } else if labels::is_control(name) {
        Err("it steers an agent")
    } else if labels::contains(unwanted, name) {
        Err("it contradicts the verdict")
    } else if change == Change::Add && existing.is_none() {
        Err("the project has no such label")
    } else {
        Ok(existing.map_or(name, |label| &label.name).to_owned())
    }
}
