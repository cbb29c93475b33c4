//! The branches that a run created. One goes with the pull request that the run opened from it,
//! where the forge keeps its commits.

use std::collections::BTreeSet;

use harness_model::tracker::State;
use harness_model::{Item, ItemKind, Project};

use super::{Action, Finding, Reversal, Undo};
use crate::steps::Intent;
use harness_forge::undo::Branch;
use harness_forge::{ForgeError, Result};

impl Undo<'_> {
    pub(crate) async fn branches(&self, items: &BTreeSet<Item>) -> Result<Vec<Finding>> {
        let mut findings: Vec<Finding> = Vec::new();
        for (_, intent) in &self.intents {
            let Intent::Branch { project, name } = intent else { continue };
            let summary = format!("delete the branch {name} of {project}");
            let reversal = match self.forges.client(project)?.branch(project, name).await {
                _ if findings.iter().any(|it| it.summary == summary) => continue,
                Ok(None) => continue,
                Ok(Some(branch)) => self.deletion(project, name, &branch, items).await?,
                Err(ForgeError::Unsupported(why)) => Err(why),
                Err(error) => return Err(error),
            };
            findings.push(Finding {
                on: project.to_string(),
                kind: "delete_branch",
                summary,
                reversal,
            });
        }
        Ok(findings)
    }

    async fn deletion(
        &self,
        project: &Project,
        name: &str,
        branch: &Branch,
        items: &BTreeSet<Item>,
    ) -> Result<Result<Reversal, String>> {
        let open = self.forges.code_client(project)?.pull_from(project, name).await?;
        let pulls = items.iter().filter(|it| it.kind == ItemKind::Pull && it.project == *project);
        for item in pulls {
            let seen = self.evidence(item).await?;
            let from_it =
                seen.pull.as_ref().filter(|it| it.head_branch == name && it.fork == Some(false));
            let Some(pull) = from_it.filter(|_| seen.was_opened()) else { continue };
            let shared = branch.is_base || open.as_ref().is_some_and(|it| it.issue.item != *item);
            let why = match seen.issue.state {
                State::Merged => Some("it has been merged".to_owned()),
                _ if shared => Some("another pull request uses it".to_owned()),
                _ if branch.tip != pull.head_sha => Some("someone has pushed to it".to_owned()),
                _ => seen.taken_up(),
            };
            let deletion = Reversal(item.clone(), Action::DeleteBranch(name.to_owned()));
            return Ok(why.map_or(Ok(deletion), Err));
        }
        Ok(Err("no pull request of the run keeps its commits; delete it with git".to_owned()))
    }
}
