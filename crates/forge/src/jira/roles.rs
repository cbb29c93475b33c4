//! A person's level in a project, from the names of their project roles.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use harness_model::Project;
use harness_model::tracker::{Permission, User};
use serde_json::Value;

use super::api::Api;
use crate::common::found;
use crate::{ForgeError, Result};

impl Api {
    pub(super) async fn level(&self, project: &Project, user: &User) -> Result<Permission> {
        if user.login.is_empty() {
            return Ok(Permission::None);
        }
        let route = &format!("project/{project}/role");
        let roles: BTreeMap<String, String> =
            self.get(route, &[]).await.map_err(|error| match error {
                // The token was proved at sign-in: this is how Jira refuses the route.
                ForgeError::Unauthorised(_) => ForgeError::Forbidden(format!(
                    "the token's account needs Administer Projects in {project} to read its roles"
                )),
                other => other,
            })?;
        // Only the id is taken from a role's address, which names the site and not its API.
        let ids = roles.values().filter_map(|url| url.rsplit('/').next()?.parse::<u64>().ok());
        let read = |id| async move { self.get::<Value>(&format!("{route}/{id}"), &[]).await };
        let roles = try_join_all(ids.map(read)).await?;

        let (mut level, mut groups) = (Permission::None, Vec::new());
        for role in &roles {
            let granted = level_of(role["name"].as_str().unwrap_or_default());
            for actor in role["actors"].as_array().into_iter().flatten() {
                let id =
                    if self.is_cloud() { &actor["actorUser"]["accountId"] } else { &actor["name"] };
                if actor["type"] == "atlassian-group-role-actor" {
                    groups.extend(actor["name"].as_str().map(|name| (name, granted)));
                } else if id.as_str().is_some_and(|id| id.eq_ignore_ascii_case(&user.login)) {
                    level = level.max(granted);
                }
            }
        }
        groups.retain(|(_, granted)| *granted > level);
        if groups.is_empty() {
            return Ok(level);
        }
        let theirs = self.groups(&user.login).await?;
        groups.retain(|(name, _)| {
            theirs.as_array().into_iter().flatten().any(|it| it["name"] == *name)
        });
        Ok(groups.into_iter().map(|(_, granted)| granted).max().unwrap_or(level))
    }

    async fn groups(&self, login: &str) -> Result<Value> {
        let groups = if self.is_cloud() {
            self.get("user/groups", &[("accountId", login)]).await
        } else {
            let user =
                self.get::<Value>("user", &[("username", login), ("expand", "groups")]).await;
            user.map(|mut user| {
                user.pointer_mut("/groups/items").map(Value::take).unwrap_or_default()
            })
        };
        Ok(found(groups)?.unwrap_or_default())
    }
}

/// Team-managed projects name their roles in the singular.
fn level_of(role: &str) -> Permission {
    match role.trim().to_lowercase().trim_end_matches('s') {
        "administrator" => Permission::Admin,
        "maintainer" => Permission::Maintain,
        "developer" => Permission::Write,
        "triager" => Permission::Triage,
        _ => Permission::Read,
    }
}
