//! Changing an issue's status, which only a workflow transition can do.

use std::collections::BTreeMap;

use harness_model::Item;
use harness_model::effect::CloseReason;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Api;
use super::shapes::Status;
use crate::common::found;
use crate::{ForgeError, Result};

/// Holds the last transition that we began, since one that has been taken is no longer offered.
const TAKEN: &str = "harness.transition";
const ATTEMPTS: usize = 3;

#[derive(Deserialize)]
struct Offered {
    transitions: Vec<Transition>,
}

#[derive(Deserialize)]
pub(super) struct Transition {
    id: String,
    name: String,
    to: Status,
    /// Those on its screen. Jira refuses any other.
    #[serde(default)]
    fields: BTreeMap<String, Value>,
}

/// With no name, any transition that closes, or else any that reopens.
#[derive(Clone, Copy)]
pub(super) struct Wish<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) closing: Option<&'a CloseReason>,
}

impl Api {
    /// The transition that grants a wish and the request that takes it, or `None` if it is granted.
    pub(super) async fn resolve(
        &self,
        item: &Item,
        wish: Wish<'_>,
    ) -> Result<Option<(Transition, Value)>> {
        let route = format!("issue/{item}/transitions");
        let Offered { mut transitions } =
            self.get(&route, &[("expand", "transitions.fields")]).await?;
        // Read second, so that it shows a racing run's transition if the offer does.
        let status = self.issue(item).await?.fields.status;
        let closes = wish.closing.is_some();
        if (closes || wish.name.is_none()) && closes == status.is_done() {
            return Ok(None);
        }
        transitions.sort_by_key(|it| !it.to.is_new());
        let fits =
            |it: &Transition| wish.name.map_or(it.to.is_done() == closes, |name| it.name == name);
        let Some(index) = transitions.iter().position(fits) else {
            let taken = self.get::<Value>(&format!("issue/{item}/properties/{TAKEN}"), &[]).await;
            if found(taken)?.is_some_and(|taken| taken["value"] == record(wish.name, &status)) {
                return Ok(None);
            }
            let names: Vec<_> = transitions.iter().map(|it| &it.name).collect();
            return Err(ForgeError::Unsupported(format!(
                "{item} has no transition {:?} from its present status for the token's account; it \
                 has {names:?}",
                wish.name.unwrap_or(if closes {
                    "to a closed status"
                } else {
                    "to an open status"
                })
            )));
        };
        let transition = transitions.swap_remove(index);
        let request = transition.request(item, wish.closing)?;
        Ok((transition.to.id != status.id).then_some((transition, request)))
    }

    pub(super) async fn take(&self, item: &Item, wish: Wish<'_>) -> Result<()> {
        let mut failure = None;
        for attempt in 0.. {
            let Some((transition, request)) = self.resolve(item, wish).await? else { break };
            if let Some(failure) = failure.filter(|_| attempt == ATTEMPTS) {
                return Err(failure);
            }
            if wish.name.is_some() && !(wish.closing.is_some() && transition.to.is_done()) {
                let route = format!("issue/{item}/properties/{TAKEN}");
                self.change(Method::PUT, &route, &record(wish.name, &transition.to)).await?;
            }
            match self.change(Method::POST, &format!("issue/{item}/transitions"), &request).await {
                // The reply was lost, or a racing run came first. The status will tell.
                Err(error @ (ForgeError::Uncertain(_) | ForgeError::Rejected(_))) => {
                    failure = Some(error);
                }
                answered => return answered,
            }
        }
        Ok(())
    }
}

fn record(name: Option<&str>, status: &Status) -> Value {
    json!({"version": 1, "name": name, "status": status.id})
}

impl Transition {
    fn request(&self, item: &Item, closing: Option<&CloseReason>) -> Result<Value> {
        let mut request = json!({"transition": {"id": self.id}});
        let usual: &[&str] = match closing {
            Some(CloseReason::Duplicate(_)) => &["Duplicate"],
            Some(CloseReason::NotPlanned) => &["Won't Do", "Won't Fix"],
            Some(CloseReason::Completed) => &["Done", "Fixed"],
            None => &[],
        };
        for (name, field) in &self.fields {
            let mut allowed = field["allowedValues"].as_array().into_iter().flatten();
            match allowed.find(|it| name == "resolution" && usual.iter().any(|u| it["name"] == *u))
            {
                Some(resolution) => request["fields"] = json!({name: {"id": resolution["id"]}}),
                None if field["required"] == true && field["hasDefaultValue"] != true => {
                    return Err(ForgeError::Unsupported(format!(
                        "the transition {:?} of {item} requires the field {name}; give the field a \
                         default, or name another transition",
                        self.name
                    )));
                }
                None => {}
            }
        }
        Ok(request)
    }
}
