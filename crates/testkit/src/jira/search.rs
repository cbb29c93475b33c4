//! JQL, as far as the client speaks it. Anything else is refused.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::adf;
use super::rest::{Answer, error, ok, only_keys, require};
use super::state::{Issue, State};

/// How well an issue matches, where 0 is not at all.
type Clause = Box<dyn Fn(&Issue) -> usize>;

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

pub(super) fn by_token(state: &State, request: &Value) -> Answer {
    only_keys(request, &["jql", "fields", "maxResults", "properties", "nextPageToken"])?;
    let start =
        request["nextPageToken"].as_str().map_or(0, |it| it["at-".len()..].parse().unwrap());
    let (issues, total) = part(state, request, start, 100)?;
    let (end, mut reply) = (start + issues.len(), json!({"issues": issues}));
    reply["isLast"] = (end >= total).into();
    if end < total {
        reply["nextPageToken"] = format!("at-{end}").into();
    }
    ok(reply)
}

pub(super) fn by_offset(state: &State, request: &Value) -> Answer {
    only_keys(request, &["jql", "fields", "maxResults", "startAt"])?;
    let start = request["startAt"].as_u64().unwrap_or(0) as usize;
    let (issues, total) = part(state, request, start, 1000)?;
    ok(json!({"startAt": start, "total": total, "issues": issues}))
}

/// Reads the database, not the index.
pub(super) fn by_key(state: &State, request: &Value) -> Answer {
    only_keys(request, &["issueIdsOrKeys", "fields", "properties"])?;
    let keys = strings(&request["issueIdsOrKeys"]);
    require(keys.len() <= 100, "At most 100 issues may be asked for")?;
    let issue = |key: &str| state.issues.get(state.moved.get(key).map_or(key, String::as_str));
    let issues: Value =
        keys.into_iter().filter_map(issue).map(|it| show(state, request, it)).collect();
    ok(json!({"issues": issues, "issueErrors": []}))
}

fn show(state: &State, request: &Value, issue: &Issue) -> Value {
    state.show(issue, &strings(&request["fields"]), &strings(&request["properties"]))
}

fn part(state: &State, request: &Value, start: usize, most: usize) -> Answer<(Vec<Value>, usize)> {
    let jql = request["jql"].as_str().unwrap_or_default();
    let (filter, order) = jql.split_once(" ORDER BY ").unwrap_or((jql, ""));
    let bad = || error(400, format!("Error in the JQL Query: {jql}"));
    let (mut rest, mut clauses) = (filter, Vec::new());
    while !rest.is_empty() {
        let end = if rest.starts_with('(') {
            rest.find(')').map(|at| at + 1)
        } else {
            rest.find(" AND ")
        };
        let (text, after) = rest.split_at(end.unwrap_or(rest.len()));
        clauses.push(clause(state, text).ok_or_else(bad)?);
        rest = after.strip_prefix(" AND ").unwrap_or(after);
    }
    require(!clauses.is_empty(), "Unbounded JQL queries are not allowed here.")?;
    let score = |issue: &Issue| clauses.iter().map(|clause| clause(issue)).product::<usize>();
    let mut found: Vec<_> =
        state.issues.values().filter(|it| it.indexed && score(it) > 0).collect();
    match order {
        "" => found.sort_by_key(|it| Reverse(score(it))),
        "key DESC" => found.sort_by_key(|it| Reverse(it.id)),
        "updated DESC" => found.sort_by_key(|it| Reverse(it.updated)),
        _ => return Err(bad()),
    }
    let size = (request["maxResults"].as_u64().unwrap_or(50) as usize).min(most);
    Ok((
        found.iter().skip(start).take(size).map(|it| show(state, request, it)).collect(),
        found.len(),
    ))
}

fn clause(state: &State, text: &str) -> Option<Clause> {
    fn test(holds: impl Fn(&Issue) -> bool + 'static) -> Option<Clause> {
        Some(Box::new(move |issue| holds(issue).into()))
    }
    if let Some(group) = text.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
        let any = group.contains("\" OR text");
        let parts = group.split(if any { "\" OR " } else { "\" AND " }).map(|part| {
            let phrase =
                part.strip_prefix("text ~ \"\\\"")?.trim_end_matches('"').strip_suffix('\\')?;
            (!phrase.contains(['"', '\\'])).then(|| words(phrase))
        });
        let phrases: Vec<String> = parts.collect::<Option<_>>()?;
        return Some(Box::new(move |issue| {
            let text = words(&format!("{} {}", issue.summary, adf::text(&issue.description)));
            let hits = phrases.iter().filter(|phrase| text.contains(*phrase)).count();
            if any || hits == phrases.len() { hits } else { 0 }
        }));
    }
    let [field, operator, operand] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    match (field, operator, serde_json::from_str::<String>(operand)) {
        ("project", "=", Ok(key)) if state.projects.contains_key(&key) => {
            test(move |it| it.project() == key)
        }
        ("creator", "=", Ok(login)) => test(move |it| it.creator == login),
        ("labels", "=", Ok(name)) => {
            test(move |it| it.labels.iter().any(|l| l.eq_ignore_ascii_case(&name)))
        }
        ("labels", "is", _) if operand == "not EMPTY" => test(|it| !it.labels.is_empty()),
        ("statusCategory", "=" | "!=", _) if operand == "3" => {
            let done = operator == "=";
            test(move |it| (it.status() == "Closed") == done)
        }
        ("updated", ">=", _) => {
            let since: i64 = operand.parse().ok()?;
            test(move |it| it.updated.as_millisecond() >= since)
        }
        _ => None,
    }
}

fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
}
