//! The effects that a result may ask for. They name no project, branch, commit or board: those
//! come from the job.

use std::collections::{BTreeMap, BTreeSet};

use harness_model::effect::{FieldValue, Reaction, Relation};
use harness_model::pull::{CheckState, Verdict};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct CustomResult {
    pub outcome: Option<String>,
    pub effects: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    /// The target, unless given.
    pub on: Option<Reference>,
    #[serde(flatten)]
    pub asked: Asked,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Reference {
    Number(u64),
    /// The `id` of an issue that the result creates.
    Id(String),
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Asked {
    Comment {
        body: String,
        sticky: Option<bool>,
    },
    React {
        reaction: Reaction,
        remove: Option<bool>,
    },
    AddLabels {
        labels: Vec<String>,
    },
    RemoveLabels {
        labels: Vec<String>,
    },
    CreateIssue {
        id: Option<String>,
        repo: Option<String>,
        title: String,
        body: String,
        labels: Option<Vec<String>>,
    },
    UpdateIssue {
        title: Option<String>,
        body: Option<String>,
    },
    Close {
        reason: Option<Reason>,
        duplicate_of: Option<Reference>,
    },
    LinkIssues {
        to: Reference,
        relation: Relation,
    },
    Assign {
        users: Vec<String>,
    },
    SetMilestone {
        title: String,
    },
    SetFields {
        values: BTreeMap<String, FieldValue>,
    },
    Transition {
        name: String,
    },
    Push {},
    OpenPr {
        title: String,
        body: String,
        draft: Option<bool>,
        closes: Option<bool>,
    },
    UpdatePr {
        title: Option<String>,
        body: Option<String>,
    },
    Review {
        verdict: Verdict,
        body: String,
        comments: Option<Vec<Remark>>,
    },
    Reply {
        thread: String,
        body: String,
    },
    ResolveThread {
        thread: String,
    },
    RequestReviewers {
        users: Vec<String>,
    },
    SetStatus {
        name: String,
        state: CheckState,
        description: String,
    },
    StartWorkflow {
        name: String,
        inputs: Option<BTreeMap<String, String>>,
    },
    Noop {
        reason: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reason {
    Completed,
    NotPlanned,
    Duplicate,
}

#[derive(Deserialize)]
pub(super) struct Remark {
    pub path: String,
    pub line: u64,
    pub body: String,
    pub suggestion: Option<String>,
}

impl CustomResult {
    /// Each `id` is given once, before it is used.
    pub(super) fn check_ids(&self) -> Result<(), String> {
        let mut given = BTreeSet::new();
        for (index, Entry { on, asked }) in self.effects.iter().enumerate() {
            let other = match asked {
                Asked::LinkIssues { to, .. } => Some(to),
                Asked::Close { duplicate_of, .. } => duplicate_of.as_ref(),
                _ => None,
            };
            for reference in on.iter().chain(other) {
                if let Reference::Id(id) = reference
                    && !given.contains(id)
                {
                    return Err(format!(
                        "/effects/{index}: no earlier create_issue has the id {id:?}"
                    ));
                }
            }
            if let Asked::CreateIssue { id: Some(id), .. } = asked
                && !given.insert(id)
            {
                return Err(format!("/effects/{index}: the id {id:?} is already taken"));
            }
        }
        Ok(())
    }
}
