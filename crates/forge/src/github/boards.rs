//! Projects. Their REST API has no way from an issue to its card, and Enterprise Server lacks it.

use std::collections::BTreeMap;

use futures_util::future::try_join;
use harness_model::effect::{Board, FieldValue};
use harness_model::{ForgeKind, Item, Project, labels};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Api;
use super::auth::{self, Needs, Reach};
use super::{GitHub, naming};
use crate::{ForgeError, ForgeRead, Result};

const CARDS: &str = "query($owner: String!, $number: Int!, $after: String) {
  repositoryOwner(login: $owner) { ... on ProjectV2Owner { projectV2(number: $number) {
    items(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        content { ... on Issue { number state repository { nameWithOwner } } }
        fieldValues(first: 50) { nodes {
          ... on ProjectV2ItemFieldValueCommon { field { ... on ProjectV2FieldCommon { name } } }
          ... on ProjectV2ItemFieldNumberValue { number }
          ... on ProjectV2ItemFieldTextValue { text }
          ... on ProjectV2ItemFieldDateValue { date }
          ... on ProjectV2ItemFieldSingleSelectValue { name }
        } }
      }
    }
  } } }
}";

const FIELDS: &str = "query($owner: String!, $number: Int!) {
  repositoryOwner(login: $owner) { ... on ProjectV2Owner { projectV2(number: $number) {
    id
    fields(first: 100) { nodes {
      ... on ProjectV2FieldCommon { id name dataType }
      ... on ProjectV2SingleSelectField { options { id name } }
    } }
  } } }
}";

const CARDS_OF_ISSUE: &str =
    "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    projectItems(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor } nodes { id project { id } }
    }
  } }
}";

impl GitHub {
    /// Fails early for a job token, to which GitHub would say only that the board does not exist.
    async fn on_board(&self, board: &Board, needs: Needs) -> Result<Api> {
        if self.identity().await?.job_token {
            return Err(ForgeError::Forbidden(
                "the job token cannot reach Projects; use an App that has the organisation's \
                 projects permission, or a personal token"
                    .to_owned(),
            ));
        }
        let reach = Reach { owner: board.owner.clone(), repository: None };
        Ok(self.api(reach, needs))
    }

    pub(super) async fn cards(
        &self,
        board: &Board,
    ) -> Result<Vec<(Item, BTreeMap<String, FieldValue>)>> {
        let api = self.on_board(board, auth::READ_BOARD).await?;
        let cards = api.nodes(CARDS, json!(board), "/repositoryOwner/projectV2/items").await?;
        let value = |node: &Value| {
            let mut values = ["number", "text", "date", "name"].into_iter();
            let value = values.find_map(|key| FieldValue::deserialize(&node[key]).ok())?;
            Some((node["field"]["name"].as_str()?.to_owned(), value))
        };
        let open_issue = |card: &Value| {
            let issue = Some(&card["content"]).filter(|issue| issue["state"] == "OPEN")?;
            let project =
                Project::new(ForgeKind::GitHub, issue["repository"]["nameWithOwner"].as_str()?);
            let values = card["fieldValues"]["nodes"].as_array()?.iter().filter_map(value);
            Some((project.ok()?.issue(issue["number"].as_u64()?), values.collect()))
        };
        Ok(cards.iter().filter_map(open_issue).collect())
    }

    /// The input of the mutation for each field.
    pub(super) async fn resolve_fields(
        &self,
        item: &Item,
        board: &Board,
        values: &BTreeMap<String, FieldValue>,
    ) -> Result<Vec<Value>> {
        let api = self.on_board(board, auth::READ_BOARD).await?;
        let (project, cards): (Value, Vec<Value>) = try_join(
            api.query(FIELDS, json!(board), "/repositoryOwner/projectV2"),
            api.nodes(CARDS_OF_ISSUE, naming(item), "/repository/issue/projectItems"),
        )
        .await?;
        let place = format!("board {} of {}", board.number, board.owner);
        let card = cards.iter().find(|card| card["project"]["id"] == project["id"]);
        let card = card.ok_or_else(|| {
            ForgeError::NotFound(format!("{item} is not on {place}; add it there"))
        })?;
        let input = |(name, value): (&String, &FieldValue)| {
            let field = named(&project["fields"]["nodes"], name).ok_or_else(|| {
                ForgeError::NotFound(format!("{place} has no field {name:?}; add it there"))
            })?;
            let value = typed(field, value).ok_or_else(|| {
                ForgeError::Rejected(format!(
                    "field {name:?} of {place} cannot hold {}",
                    json!(value)
                ))
            })?;
            let (project, card, field) = (&project["id"], &card["id"], &field["id"]);
            Ok(json!({"projectId": project, "itemId": card, "fieldId": field, "value": value}))
        };
        values.iter().map(input).collect()
    }

    /// Writes every field in one request.
    pub(super) async fn write_fields(
        &self,
        item: &Item,
        board: &Board,
        values: &BTreeMap<String, FieldValue>,
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let inputs = self.resolve_fields(item, board, values).await?;
        let (mut parameters, mut updates, mut variables) =
            (String::new(), String::new(), json!({}));
        for (n, input) in inputs.into_iter().enumerate() {
            parameters += &format!("$f{n}: UpdateProjectV2ItemFieldValueInput! ");
            updates += &format!(
                "f{n}: updateProjectV2ItemFieldValue(input: $f{n}) {{ clientMutationId }} "
            );
            variables[format!("f{n}")] = input;
        }
        let document = format!("mutation({parameters}) {{ {updates}}}");
        let api = self.on_board(board, auth::WRITE_BOARD).await?;
        api.query::<Value>(&document, variables, "").await.map(drop)
    }
}

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|it| it["name"].as_str().is_some_and(|it| labels::same(it, name)))
}

fn typed(field: &Value, value: &FieldValue) -> Option<Value> {
    match (field["dataType"].as_str()?, value) {
        ("NUMBER", FieldValue::Number(number)) => Some(json!({"number": number})),
        ("TEXT", FieldValue::Text(text)) => Some(json!({"text": text})),
        ("DATE", FieldValue::Text(text)) => {
            Some(json!({"date": text.parse::<jiff::civil::Date>().ok()?}))
        }
        ("SINGLE_SELECT", FieldValue::Text(text)) => {
            Some(json!({"singleSelectOptionId": named(&field["options"], text)?["id"]}))
        }
        _ => None,
    }
}
