//! The parts of Jira's replies that we use.

use std::collections::BTreeMap;

use harness_model::tracker;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::transport::pages::Page;

/// Parsed only on use: one text that is nested too deeply must not spoil a whole list.
pub(super) type Raw = Box<RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing<T> {
    #[serde(alias = "comments", alias = "issues", default = "Vec::new")]
    values: Vec<T>,
    #[serde(default)]
    start_at: usize,
    total: Option<usize>,
    next_page_token: Option<String>,
}

impl<T> From<Listing<T>> for Page<T> {
    fn from(list: Listing<T>) -> Self {
        let end = list.start_at + list.values.len();
        let more = list.total.is_some_and(|total| end < total) && !list.values.is_empty();
        let next = list.next_page_token.or_else(|| more.then(|| end.to_string()));
        Self { items: list.values, next, last: None }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct User {
    account_id: Option<String>,
    name: Option<String>,
    account_type: Option<String>,
}

impl From<User> for tracker::User {
    fn from(user: User) -> Self {
        let bot = user.account_type.as_deref() == Some("app");
        Self { login: user.account_id.or(user.name).unwrap_or_default(), bot }
    }
}

/// Jira names nobody for an anonymous visitor, who gets a login that matches none.
pub(super) fn user(user: Option<User>) -> tracker::User {
    user.unwrap_or_default().into()
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) id: String,
    #[serde(default)]
    status_category: Value,
}

impl Status {
    pub(super) fn is_new(&self) -> bool {
        self.status_category["key"] == "new"
    }

    pub(super) fn is_done(&self) -> bool {
        self.status_category["key"] == "done"
    }
}

#[derive(Deserialize)]
pub(super) struct Key {
    pub(super) key: String,
}

pub(super) const FIELDS: [&str; 11] = [
    "summary",
    "description",
    "status",
    "creator",
    "labels",
    "assignee",
    "fixVersions",
    "created",
    "updated",
    "resolutiondate",
    "security",
];

#[derive(Deserialize)]
pub(super) struct Issue {
    pub(super) key: String,
    pub(super) fields: Fields,
    #[serde(default)]
    pub(super) properties: BTreeMap<String, Raw>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fields {
    pub(super) summary: String,
    pub(super) description: Option<Raw>,
    pub(super) status: Status,
    /// Unlike the reporter, nobody can change it.
    pub(super) creator: Option<User>,
    pub(super) labels: Option<Vec<String>>,
    pub(super) assignee: Option<User>,
    pub(super) fix_versions: Option<Vec<Named>>,
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) resolutiondate: Option<Timestamp>,
    pub(super) security: Option<Named>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Comment {
    pub(super) id: String,
    pub(super) author: Option<User>,
    pub(super) update_author: Option<User>,
    pub(super) body: Option<Raw>,
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    #[serde(default)]
    properties: Vec<Property>,
    visibility: Option<Value>,
    jsd_public: Option<bool>,
}

#[derive(Deserialize)]
struct Property {
    key: String,
    value: Raw,
}

impl Comment {
    pub(super) fn property(&self, key: &str) -> Option<&RawValue> {
        self.properties.iter().find(|it| it.key == key).map(|it| &*it.value)
    }

    /// For a role or group only, or an internal note of a service desk.
    pub(super) fn is_restricted(&self) -> bool {
        let desk =
            self.property("sd.public.comment").map(|it| serde_json::from_str::<Value>(it.get()));
        let internal =
            matches!(desk, Some(Ok(it)) if it["internal"] == true || it["internal"] == "true");
        self.visibility.is_some() || self.jsd_public == Some(false) || internal
    }
}
