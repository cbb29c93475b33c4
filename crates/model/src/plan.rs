//! A plan: the effects that a run proposes, in order. Only the guard can make one applicable.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::effect::Effect;
use crate::hand_off::ReviewEvent;
use crate::{Item, Project};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// The verdict in a word, such as `sufficient`. Flows branch on it.
    pub outcome: String,
    pub steps: Vec<Step>,
    /// What was left out of the agent's result, and why.
    pub warnings: Vec<String>,

    pub review_event: ReviewEvent,
}

impl Plan {
    pub fn new(outcome: impl Into<String>) -> Self {
        Self { outcome: outcome.into(), ..Self::default() }
    }

    /// One effect on one item or project.
    pub fn only(key: &str, on: impl Into<Subject>, effect: Effect) -> Self {
        let mut plan = Self::default();
        plan.push(key, on, effect);
        plan
    }

    /// For work that has been overtaken.
    pub fn stand_down(on: impl Into<Subject>, reason: impl Into<String>) -> Self {
        let noop = Effect::Noop { reason: reason.into() };
        Self { outcome: "skipped".into(), ..Self::only("skipped", on, noop) }
    }

    /// Adds a step. Its key must stay the same when the plan is made again from a later state.
    pub fn push(
        &mut self,
        key: impl Into<String>,
        on: impl Into<Subject>,
        effect: Effect,
    ) -> &mut Step {
        let (key, on) = (key.into(), on.into());
        self.steps.push_mut(Step {
            key,
            on,
            effect,
            optional: false,
            may_be_denied: false,
            pictures: Vec::new(),
            facts: BTreeMap::new(),
        })
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub effect: Effect,
    /// Unique in its plan. It goes into the marker, which is how a second `apply` finds the write.
    pub key: String,
    pub on: Subject,
    /// A failure is only a warning.
    #[serde(skip)]
    pub optional: bool,
    /// A lack of permission is only a warning, while any other failure counts.
    #[serde(skip)]
    pub may_be_denied: bool,
    /// Addresses of images that this run pushed, for a new pull request. No result can set them.
    #[serde(skip)]
    pub pictures: Vec<String>,
    /// Stored in the marker, for later runs.
    #[serde(skip)]
    pub facts: BTreeMap<String, String>,
}

/// What a step acts on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Item(Item),
    Project(Project),
    /// The issue or pull request that the earlier step with this key creates.
    Created(String),
}

impl From<&Item> for Subject {
    fn from(item: &Item) -> Self {
        Self::Item(item.clone())
    }
}

impl From<&Project> for Subject {
    fn from(project: &Project) -> Self {
        Self::Project(project.clone())
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Item(item) => item.fmt(f),
            Self::Project(project) => project.fmt(f),
            Self::Created(key) => write!(f, "(new: {key})"),
        }
    }
}

impl Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What became of the steps that create an issue or pull request, by key. The plan is made again
/// after each, so later text can name what now exists. A key is absent until its step has run, and
/// so always in a dry run.
pub type Creations = BTreeMap<String, Creation>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Creation {
    Made { item: Item, url: String },
    Failed,
}

/// Why a result yields no plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub String);

/// A pure function from the result and the observed state to a plan. It is called again after each
/// step that creates something.
pub type Planner = Box<dyn Fn(&Creations) -> Result<Plan, PlanError> + Send + Sync>;

/// For a plan that names nothing that it creates.
pub fn fixed(plan: Plan) -> Planner {
    Box::new(move |_| Ok(plan.clone()))
}
