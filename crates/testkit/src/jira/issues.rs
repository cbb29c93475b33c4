//! Issues, their comments and their workflow.

use serde_json::{Value, json};

use super::rest::{Answer, LIMIT, error, ok, only_keys, page, property, require};
use super::state::{Change, Issue, Properties, RESOLUTIONS, State, WORKFLOW};
use super::{BOT, adf, render};
use crate::server::{Reply, Request};

const NO_ISSUE: &str = "Issue does not exist or you do not have permission to see it.";

pub(super) fn serve(state: &mut State, request: &Request, key: &str, rest: &[&str]) -> Answer {
    let key = &state.moved.get(key).map_or(key, String::as_str).to_owned();
    let mut issue = state.issues.get(key).ok_or_else(|| error(404, NO_ISSUE))?.clone();
    let list =
        |name: &str| request.query.get(name).map_or(Vec::new(), |it| it.split(',').collect());
    let body = request.json();
    match (&*request.method, rest) {
        ("GET", []) => {
            let mut shown = state.show(&issue, &list("fields"), &list("properties"));
            if list("expand").contains(&"changelog") {
                shown["changelog"] = json!({"histories": state.changelog(&issue)});
            }
            ok(shown)
        }
        ("PUT", []) => edit(state, key, BOT, &body),
        ("GET", ["changelog"]) if state.is_cloud() => {
            page(request, "values", state.changelog(&issue), 100)
        }
        ("GET", ["comment"]) => {
            let expanded = list("expand").contains(&"properties");
            let all = issue.comments.iter().map(|it| state.show_comment(it, expanded)).collect();
            page(request, "comments", all, 100)
        }
        ("POST", ["comment"]) => {
            let (text, properties) = comment(state, &body)?;
            let created = state.comment(key, BOT, text, properties);
            Ok(Reply::json(201, &state.show_comment(&created, false)))
        }
        (method @ ("PUT" | "DELETE"), ["comment", id]) => {
            let index = issue.comments.iter().position(|it| it.id.to_string() == *id);
            let index = index.ok_or_else(|| error(404, "No such comment"))?;
            require(issue.comments[index].author == BOT, "You do not have permission")?;
            if method == "DELETE" {
                state.issue(key).comments.remove(index);
                return Ok(Reply::new(204, ""));
            }
            let ((text, properties), edited) = (comment(state, &body)?, &mut issue.comments[index]);
            (edited.body, edited.editor, edited.updated) = (text, BOT.to_owned(), state.now());
            edited.properties.extend(properties);
            let shown = state.show_comment(edited, false);
            state.save(issue, BOT);
            ok(shown)
        }
        ("PUT", ["assignee"]) => {
            let id = if state.is_cloud() { "accountId" } else { "name" };
            only_keys(&body, &[id])?;
            issue.assignee = body[id].as_str().map(str::to_owned);
            state.save(issue, BOT);
            Ok(Reply::new(204, ""))
        }
        ("GET", ["transitions"]) => offered(&issue, list("expand").contains(&"transitions.fields")),
        ("POST", ["transitions"]) => transition(state, issue, &body),
        (_, ["properties", name]) => property(&mut state.issue(key).properties, request, name),
        _ => Err(error(404, "Not found")),
    }
}

/// Cloud takes only ADF, and Data Center only a string.
fn rich_text(state: &State, text: &Value) -> Answer<Value> {
    match text.as_str() {
        _ if state.is_cloud() => {
            adf::check(text).map_err(|why| error(400, format!("INVALID_INPUT: {why}")))?;
            require(text.to_string().chars().count() <= LIMIT, "CONTENT_LIMIT_EXCEEDED")?;
        }
        wiki => require(
            wiki.is_some_and(|it| it.chars().count() <= LIMIT),
            "Not a string, or too long",
        )?,
    }
    Ok(text.clone())
}

fn properties(request: &Value) -> Answer<Properties> {
    let entry = |it: &Value| {
        only_keys(it, &["key", "value"])?;
        let fits = it["value"].is_object() && it["value"].to_string().chars().count() <= LIMIT;
        require(fits, "A property is not an object, or is too long")?;
        Ok((it["key"].as_str().unwrap().to_owned(), it["value"].clone()))
    };
    request["properties"].as_array().into_iter().flatten().map(entry).collect()
}

fn comment(state: &State, request: &Value) -> Answer<(Value, Properties)> {
    only_keys(request, &["body", "properties"])?;
    require(
        request["body"] != "" && request["body"]["content"] != json!([]),
        "Comment body can not be empty!",
    )?;
    Ok((rich_text(state, &request["body"])?, properties(request)?))
}

fn name(value: &Value, is_unfit: fn(char) -> bool) -> Answer<String> {
    let fits = |it: &&str| (1..=255).contains(&it.chars().count()) && !it.contains(is_unfit);
    let name = value.as_str().filter(fits).map(str::to_owned);
    name.ok_or_else(|| {
        error(400, format!("{value} is empty, too long or holds a forbidden character"))
    })
}

fn set_fields(state: &State, issue: &mut Issue, fields: &Value) -> Answer<()> {
    for (field, value) in fields.as_object().into_iter().flatten() {
        match field.as_str() {
            "summary" => issue.summary = name(value, |c| c == '\n')?,
            "description" if value.is_null() => issue.description = Value::Null,
            "description" => issue.description = rich_text(state, value)?,
            "labels" => {
                let labels =
                    value.as_array().unwrap().iter().map(|it| name(it, char::is_whitespace));
                issue.labels = labels.collect::<Answer<_>>()?;
            }
            "project" | "issuetype" if issue.key.is_empty() => {}
            _ => return Err(error(400, format!("Field '{field}' cannot be set."))),
        }
    }
    Ok(())
}

pub(super) fn create(state: &mut State, request: &Value) -> Answer {
    only_keys(request, &["fields", "properties"])?;
    let (fields, mut draft) = (&request["fields"], Issue::default());
    let project = fields["project"]["key"].as_str().unwrap_or_default();
    let kind = fields["issuetype"]["name"].as_str().unwrap_or_default();
    require(state.projects.contains_key(project), "Specify a valid project ID or key")?;
    require(["Task", "Story"].contains(&kind), "Specify a valid issue type")?;
    set_fields(state, &mut draft, fields)?;
    require(!draft.summary.is_empty(), "You must specify a summary of the issue.")?;
    let properties = properties(request)?;
    let issue = state.open(project, BOT, &draft.summary, draft.description);
    (issue.labels, issue.kind, issue.properties) = (draft.labels, kind.to_owned(), properties);
    Ok(Reply::json(201, &json!({"id": issue.id.to_string(), "key": issue.key})))
}

pub(super) fn edit(state: &mut State, key: &str, editor: &str, request: &Value) -> Answer {
    only_keys(request, &["fields", "update"])?;
    let mut issue = state.issues[key].clone();
    set_fields(state, &mut issue, &request["fields"])?;
    for (field, changes) in request["update"].as_object().into_iter().flatten() {
        for (verb, value) in
            changes.as_array().unwrap().iter().flat_map(|it| it.as_object().unwrap())
        {
            let (list, entry) = match field.as_str() {
                "labels" => (&mut issue.labels, name(value, char::is_whitespace)?),
                "fixVersions" if state.versions.iter().any(|it| value["name"] == *it) => {
                    (&mut issue.versions, name(&value["name"], char::is_control)?)
                }
                _ => return Err(error(400, format!("{field} cannot take {value}"))),
            };
            match verb.as_str() {
                "add" if list.contains(&entry) => {}
                "add" => list.push(entry),
                "remove" => list.retain(|it| *it != entry),
                _ => return Err(error(400, format!("{field} does not support {verb}"))),
            }
        }
    }
    state.save(issue, editor);
    Ok(Reply::new(204, ""))
}

fn offered(issue: &Issue, with_fields: bool) -> Answer {
    let available = WORKFLOW.iter().enumerate().filter(|(_, it)| it.1.contains(&issue.status));
    let shown = available.map(|(id, (name, _, to, required))| {
        let mut shown = json!({"id": id.to_string(), "name": name, "to": render::status(*to)});
        if let Some(field) = required.filter(|_| with_fields) {
            let values = RESOLUTIONS.iter().enumerate().filter(|_| field == "resolution");
            let values: Value =
                values.map(|(id, name)| json!({"id": id.to_string(), "name": name})).collect();
            shown["fields"][field] = json!({
                "key": field, "name": field, "operations": ["set"], "schema": {"type": "option"},
                "required": true, "hasDefaultValue": false, "allowedValues": values,
            });
        }
        shown
    });
    ok(json!({"transitions": shown.collect::<Value>()}))
}

fn transition(state: &mut State, mut issue: Issue, request: &Value) -> Answer {
    only_keys(request, &["transition", "fields"])?;
    let id = |of: &Value| of["id"].as_str()?.parse::<usize>().ok();
    let chosen = id(&request["transition"]).and_then(|id| WORKFLOW.get(id));
    let chosen = chosen.filter(|it| it.1.contains(&issue.status));
    let (_, _, to, required) =
        chosen.ok_or_else(|| error(400, "Transition id is not valid for this issue."))?;
    let given = request["fields"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    require(given.eq(*required), "A field is required, or is not on the screen")?;
    issue.resolution = id(&request["fields"]["resolution"]).map(|id| RESOLUTIONS[id].to_owned());
    issue.status = *to;
    state.save(issue, BOT);
    Ok(Reply::new(204, ""))
}

pub(super) fn link(state: &mut State, request: &Value) -> Answer {
    only_keys(request, &["type", "inwardIssue", "outwardIssue"])?;
    let link =
        [&request["type"]["name"], &request["inwardIssue"]["key"], &request["outwardIssue"]["key"]];
    let link = link.map(|it| it.as_str().unwrap_or_default().to_owned());
    if !["Blocks", "Relates"].contains(&&*link[0])
        || link[1..].iter().any(|it| !state.issues.contains_key(it))
    {
        return Err(error(404, NO_ISSUE));
    }
    if !state.links.contains(&link) {
        for (key, other) in [(&link[1], &link[2]), (&link[2], &link[1])] {
            let (at, items) =
                (state.now(), vec![json!({"field": "Link", "fieldtype": "jira", "to": other})]);
            state.issue(key).changes.push(Change { author: BOT.to_owned(), at, items });
        }
        state.links.push(link);
    }
    Ok(Reply::new(201, ""))
}
