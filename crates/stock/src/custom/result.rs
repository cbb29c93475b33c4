//! The effects that a result may ask for. They name no project, branch, commit or board: those
//! come from the job.
//!
//! The model's schema is derived from [`Asked`], so it reads the comments on those fields. `granted`
//! marks the field to which a grant's `allowed` and `denied` apply.

use std::collections::{BTreeMap, BTreeSet};

use harness_model::effect::{FieldValue, Reaction, Relation};
use harness_model::pull::{CheckState, Verdict};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::json;

pub(super) const ID: &str = "^[a-z][a-z0-9_-]{0,39}$";
const NOT_BLANK: &str = "\\S";
const TITLE: usize = 255;
const BODY: usize = 60_000;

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

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Reference {
    Number(#[schemars(range(min = 1))] u64),
    /// The `id` of an issue that the result creates.
    Id(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Asked {
    Comment {
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: String,
        /// Replace your earlier sticky comment in place of adding one.
        sticky: Option<bool>,
    },
    React {
        #[schemars(extend("granted" = true))]
        reaction: Reaction,
        remove: Option<bool>,
    },
    AddLabels {
        #[schemars(length(min = 1, max = 100), extend("granted" = true))]
        labels: Vec<String>,
    },
    RemoveLabels {
        #[schemars(length(min = 1, max = 100), extend("granted" = true))]
        labels: Vec<String>,
    },
    CreateIssue {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        title: String,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: String,
        #[schemars(length(max = 10), extend("granted" = true))]
        labels: Option<Vec<String>>,
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        repo: Option<String>,
        /// Lets later effects use it as `on` or `to`, and in text as {{id}}.
        #[schemars(pattern(ID))]
        id: Option<String>,
    },
    UpdateIssue {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        title: Option<String>,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: Option<String>,
    },
    Close {
        #[schemars(extend("granted" = true))]
        reason: Option<Reason>,
        /// An issue's number, or a new one's id.
        duplicate_of: Option<Reference>,
    },
    LinkIssues {
        /// An issue's number, or a new one's id.
        to: Reference,
        #[schemars(extend("granted" = true))]
        relation: Relation,
    },
    Assign {
        #[schemars(length(min = 1, max = 100), extend("granted" = true))]
        users: Vec<String>,
    },
    SetMilestone {
        #[schemars(extend("granted" = true))]
        title: String,
    },
    SetFields {
        #[schemars(extend("maxProperties" = 25, "propertyNames" = {}, "granted" = true))]
        values: BTreeMap<String, FieldValue>,
    },
    Transition {
        #[schemars(extend("granted" = true))]
        name: String,
    },
    Push {},
    OpenPr {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        title: String,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: String,
        draft: Option<bool>,
        closes: Option<bool>,
    },
    UpdatePr {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        title: Option<String>,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: Option<String>,
    },
    Review {
        #[schemars(extend("granted" = true))]
        verdict: Verdict,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: String,
        #[schemars(length(max = 100))]
        comments: Option<Vec<Remark>>,
    },
    Reply {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        thread: String,
        #[schemars(pattern(NOT_BLANK), length(max = BODY))]
        body: String,
    },
    ResolveThread {
        #[schemars(pattern(NOT_BLANK), length(max = TITLE))]
        thread: String,
    },
    RequestReviewers {
        #[schemars(length(min = 1, max = 100), extend("granted" = true))]
        users: Vec<String>,
    },
    SetStatus {
        #[schemars(extend("granted" = true))]
        name: String,
        state: CheckState,
        #[schemars(pattern(NOT_BLANK), length(max = 140))]
        description: String,
    },
    StartWorkflow {
        #[schemars(extend("granted" = true))]
        name: String,
        #[schemars(transform = workflow_inputs)]
        inputs: Option<BTreeMap<String, String>>,
    },
    Noop {
        #[schemars(pattern(NOT_BLANK), length(max = 1000))]
        reason: String,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reason {
    Completed,
    NotPlanned,
    Duplicate,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Remark {
    #[schemars(pattern(NOT_BLANK), length(max = 1024))]
    pub path: String,
    #[schemars(range(min = 1))]
    pub line: u64,
    #[schemars(pattern(NOT_BLANK), length(max = BODY))]
    pub body: String,
    pub suggestion: Option<String>,
}

fn workflow_inputs(schema: &mut Schema) {
    schema.insert("maxProperties".into(), 25.into());
    schema.insert("propertyNames".into(), json!({"pattern": "^[A-Za-z_][A-Za-z0-9_-]*$"}));
    let text = json!({"type": "string", "pattern": NOT_BLANK, "maxLength": 1000});
    schema.insert("additionalProperties".into(), text);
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
