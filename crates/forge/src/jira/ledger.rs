//! The poll's ledger, in properties of the project.
//!
//! A property holds 32 KB, so a long ledger goes on in further ones. Those are named after its
//! revision and written first, so a poll that dies leaves the earlier ledger whole.

use futures_util::future::{join_all, try_join_all};
use harness_model::{Project, text};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use crate::common::found;
use crate::{ForgeError, Result};

/// As a JSON string, a text of JSON may be twice as long.
const PART_BYTES: usize = 16_000;

#[derive(Deserialize)]
struct Property {
    value: Part,
}

#[derive(Serialize, Deserialize)]
struct Part {
    revision: u32,
    /// How many parts follow the first.
    further: u8,
    text: String,
}

impl Part {
    fn routes(&self, project: &Project) -> Vec<String> {
        (1..=self.further).map(|n| format!("{}.{}.{n}", head(project), self.revision)).collect()
    }
}

fn head(project: &Project) -> String {
    format!("project/{project}/properties/harness.poll")
}

impl Api {
    pub(super) async fn load_ledger(&self, project: &Project) -> Result<Option<(String, String)>> {
        let mut tried = None;
        while let Some(first) = found(self.part(&head(project)).await)? {
            let routes = first.routes(project);
            match try_join_all(routes.iter().map(|route| self.part(route))).await {
                // A rival has stored another ledger meanwhile.
                Err(ForgeError::NotFound(_)) if tried != Some(first.revision) => {
                    tried = Some(first.revision);
                }
                rest => {
                    let text = rest?.into_iter().fold(first.text, |text, part| text + &part.text);
                    return Ok(Some((text, first.revision.to_string())));
                }
            }
        }
        Ok(None)
    }

    pub(super) async fn store_ledger(
        &self,
        project: &Project,
        mut text: &str,
        over: Option<&str>,
    ) -> Result<bool> {
        let mut texts = Vec::new();
        while !text.is_empty() || texts.is_empty() {
            let part = text::truncate(text, PART_BYTES);
            texts.push(part);
            text = &text[part.len()..];
        }
        let too_long =
            |_| ForgeError::Rejected("the poll's ledger is over the limit of 4 MB".into());
        let (revision, further) =
            (fastrand::u32(..), u8::try_from(texts.len() - 1).map_err(too_long)?);
        let part = |text: &str| Part { revision, further, text: text.to_owned() };
        let (new, head) = (part(texts[0]), head(project));
        for (route, text) in new.routes(project).iter().zip(&texts[1..]) {
            self.change(Method::PUT, route, &json!(part(text))).await?;
        }
        let swap = async {
            let old = found(self.part(&head).await)?;
            let won = old.as_ref().map(|old| old.revision.to_string()).as_deref() == over;
            if won {
                self.change(Method::PUT, &head, &json!(new)).await?;
            }
            Ok((old, won))
        };
        let (old, won) = self.in_turn(project, swap).await?;
        // A part that cannot be removed only takes up room.
        let unused = if won { old } else { Some(new) }.map(|it| it.routes(project));
        join_all(unused.iter().flatten().map(|it| self.change(Method::DELETE, it, &Value::Null)))
            .await;
        Ok(won)
    }

    async fn part(&self, route: &str) -> Result<Part> {
        Ok(self.get::<Property>(route, &[]).await?.value)
    }
}
