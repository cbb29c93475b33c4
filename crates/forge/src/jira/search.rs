//! Finding issues. Jira lists only from its search index, which lags behind writes.

use futures_util::future::{try_join, try_join_all};
use harness_model::tracker::{Issue, Query, State};
use harness_model::{Item, ItemKind, Project};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::Api;
use super::body::PROPERTY;
use super::reads::item;
use super::shapes::{self, FIELDS, Listing};
use crate::Result;
use crate::common::{found, passes_filters};
use crate::transport::pages::{self, Page, Position};

const MAX_WORDS: usize = 20;
const MAX_WORD_BYTES: usize = 100;

impl Api {
    pub(super) async fn find(&self, project: &Project, query: &Query) -> Result<Vec<Issue>> {
        let Some(jql) = jql(project, query) else { return Ok(Vec::new()) };
        let indexed = self.jql::<shapes::Issue>(&jql, &FIELDS, query.limit);
        let mut issues = if query.words.is_empty() {
            let (mut indexed, fresh) = try_join(indexed, self.newest(project)).await?;
            indexed.retain(|issue| fresh.iter().all(|other| other.key != issue.key));
            indexed.extend(fresh);
            indexed
        } else {
            indexed.await?
        };
        // Our own creations must be found again, whatever level the project gave them.
        if query.author.as_ref() != Some(&self.us.login) {
            issues.retain(|issue| self.closed_level(issue).is_none());
        }
        let mut issues = try_join_all(issues.into_iter().map(|it| self.with_marker(it))).await?;
        issues.retain(|issue| issue.item.project == *project && passes_filters(query, issue));
        if query.words.is_empty() {
            issues.sort_by_key(|issue| std::cmp::Reverse(issue.item.number));
        }
        issues.truncate(query.limit);
        Ok(issues)
    }

    pub(super) async fn jql<T: DeserializeOwned>(
        &self,
        jql: &str,
        fields: &[&str],
        limit: usize,
    ) -> Result<Vec<T>> {
        let fetch = |position| async move {
            let next = if let Position::Next(next) = position { Some(next) } else { None };
            let mut body =
                json!({"jql": jql, "fields": fields, "maxResults": limit.clamp(1, 1000)});
            if !self.is_cloud() {
                body["startAt"] = next.and_then(|at| at.parse().ok()).unwrap_or(0u64).into();
                return Ok(Page::from(self.ask::<Listing<T>>("search", &body).await?));
            }
            body["properties"] = json!([PROPERTY]);
            if let Some(token) = next {
                body["nextPageToken"] = token.into();
            }
            Ok(Page::from(self.ask::<Listing<T>>("search/jql", &body).await?))
        };
        pages::first("the list of issues", limit, fetch).await
    }

    /// Keys are given out in order, so what the index still lacks is found by asking for the keys
    /// around its highest. Without this, a lost reply could lead to a second issue.
    async fn newest(&self, project: &Project) -> Result<Vec<shapes::Issue>> {
        let jql = format!("project = \"{project}\" ORDER BY key DESC");
        let highest = self.jql::<shapes::Key>(&jql, &["created"], 1).await?.pop();
        let highest = highest.map(|it| item(&it.key)).transpose()?.map_or(0, |it| it.number);
        let width = if self.is_cloud() { 100 } else { 10 };
        let (mut first, mut issues) = (highest.saturating_sub(width / 5) + 1, Vec::new());
        loop {
            let keys: Vec<_> = (first..first + width).map(|number| project.issue(number)).collect();
            let batch = self.by_key(&keys).await?;
            let late = &keys[keys.len() / 2..];
            let goes_on = batch.iter().any(|it| late.iter().any(|key| key.to_string() == it.key));
            issues.extend(batch);
            if !goes_on {
                return Ok(issues);
            }
            first += width;
        }
    }

    async fn by_key(&self, items: &[Item]) -> Result<Vec<shapes::Issue>> {
        if !self.is_cloud() {
            let each = items.iter().map(|item| async move { found(self.issue(item).await) });
            return Ok(try_join_all(each).await?.into_iter().flatten().collect());
        }
        let keys: Vec<_> = items.iter().map(Item::to_string).collect();
        let body = json!({"issueIdsOrKeys": keys, "fields": FIELDS, "properties": [PROPERTY]});
        Ok(Page::from(self.ask::<Listing<_>>("issue/bulkfetch", &body).await?).items)
    }

    /// Data Center's search gives no properties.
    async fn with_marker(&self, issue: shapes::Issue) -> Result<Issue> {
        let is_whole = self.is_cloud() || !issue.properties.is_empty();
        let issue = self.converted(issue)?;
        if is_whole || !self.us.same_as(&issue.author) {
            return Ok(issue);
        }
        found(self.issue(&issue.item).await)?.map_or(Ok(issue), |whole| self.converted(whole))
    }
}

/// `None` if nothing can match.
fn jql(project: &Project, query: &Query) -> Option<String> {
    // A phrase of letters and digits can hold no operator of the text index.
    let phrase = |word: &String| {
        let plain = word.replace(|c: char| !c.is_alphanumeric(), " ");
        let fits = (1..=MAX_WORD_BYTES).contains(&plain.trim().len());
        fits.then(|| format!("text ~ \"\\\"{}\\\"\"", plain.trim()))
    };
    let words: Vec<_> = query.words.iter().filter_map(phrase).take(MAX_WORDS).collect();
    if query.kind == ItemKind::Pull || words.is_empty() != query.words.is_empty() {
        return None;
    }
    let joint = if query.all_words { " AND " } else { " OR " };
    let is = |state| if state == State::Open { "!=" } else { "=" };
    let clauses = [
        Some(format!("project = \"{project}\"")),
        (!words.is_empty()).then(|| format!("({})", words.join(joint))),
        // By its id, since its name is translated.
        query.state.map(|state| format!("statusCategory {} 3", is(state))),
        query.label.as_deref().map(|label| format!("labels = {}", Value::from(label))),
        query.author.as_deref().map(|login| format!("creator = {}", Value::from(login))),
        // A date would be read in the account's time zone; a number is milliseconds since 1970.
        query.updated_since.map(|since| format!("updated >= {}", since.as_second() * 1000)),
    ];
    let order = if words.is_empty() { " ORDER BY key DESC" } else { "" };
    Some(clauses.into_iter().flatten().collect::<Vec<_>>().join(" AND ") + order)
}
