//! Of the smaller settings, only a reaction says who made it. A file is edited with no record.

use async_trait::async_trait;
use harness_model::Item;

use super::LocalForge;
use super::store::user;
use crate::Result;
use crate::undo::{Change, ForgeUndo, Setting, unrecorded};
use crate::write::ForgeWrite;

#[async_trait]
impl ForgeUndo for LocalForge {
    async fn changes(&self, item: &Item, setting: &Setting) -> Result<Vec<Change>> {
        let Setting::Reaction(reaction, None) = setting else { return Err(unrecorded()) };
        let given = self.document(item)?.front.reactions.into_iter();
        let ours = given.filter(|it| it.by == self.login && it.reaction.0 == *reaction);
        Ok(ours.map(|it| Change::added(user(Some(&it.by)), None)).collect())
    }

    async fn restore(&self, item: &Item, setting: &Setting, _: Option<&str>) -> Result<()> {
        let Setting::Reaction(reaction, None) = setting else { return Err(unrecorded()) };
        self.react(item, None, *reaction, false).await
    }
}
