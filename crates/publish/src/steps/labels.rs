//! Labels: only the difference is written.

use futures_util::future::try_join_all;
use futures_util::try_join;
use harness_model::tracker::Label;
use harness_model::{Item, Project, labels};

use super::{Applied, Applier, Switch};
use harness_forge::{Readers, Result};

impl Applier<'_> {
    pub(super) async fn relabel(
        &mut self,
        item: &Item,
        names: &[String],
        add: bool,
    ) -> Result<Applied> {
        let (tracker, client) =
            (self.forges.tracker(&item.project)?, self.forges.client(&item.project)?);
        let mut present = match self.labels.get(item) {
            Some(present) => present.clone(),
            None if add => try_join!(tracker.issue(item), tracker.labels(&item.project))?.0.labels,
            None => tracker.issue(item).await?.labels,
        };
        let changes: Vec<String> = if add {
            names.iter().filter(|name| !labels::contains(&present, name)).cloned().collect()
        } else {
            present.extract_if(.., |label| labels::contains(names, label)).collect()
        };
        if changes.is_empty() {
            return Ok(Applied::default());
        }
        changes.iter().for_each(|name| self.will_set(item, Switch::Label(name.clone()), add));
        if add {
            let later = self
                .wanted
                .keys()
                .filter(|(project, name)| *project == item.project && !changes.contains(name));
            let all: Vec<String> =
                changes.iter().chain(later.map(|(_, name)| name)).cloned().collect();
            let mut spelt = self.ensure_labels(&item.project, &all).await?;
            self.wanted.extend(all.into_iter().map(|name| ((item.project.clone(), name), true)));
            spelt.truncate(changes.len());
            let changes = spelt;
            client.add_labels(item, &changes).await?;
            present.extend(changes);
        } else {
            client.remove_labels(item, &changes).await?;
        }
        self.labels.insert(item.clone(), present);
        Ok(Applied::changed(true))
    }

    /// Creates the labels that a project lacks, and returns all of them in its own spelling.
    pub(super) async fn ensure_labels(
        &self,
        project: &Project,
        names: &[String],
    ) -> Result<Vec<String>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let (known, client) =
            (self.forges.tracker(project)?.labels(project).await?, self.forges.client(project)?);
        try_join_all(names.iter().map(|name| async {
            match known.iter().find(|label| labels::same(&label.name, name)) {
                Some(label) => Ok(label.name.clone()),
                None if self.wanted.get(&(project.clone(), name.clone())) == Some(&true) => {
                    Ok(name.clone())
                }
                None => client
                    .create_label(project, &labels::definition(name))
                    .await
                    .map(|()| name.clone()),
            }
        }))
        .await
    }

    pub(super) async fn define_label(&self, project: &Project, label: &Label) -> Result<Applied> {
        let (known, client) =
            (self.forges.tracker(project)?.labels(project).await?, self.forges.client(project)?);
        let Some(present) = known.iter().find(|known| labels::same(&known.name, &label.name))
        else {
            return client.create_label(project, label).await.map(|()| Applied::changed(true));
        };
        let color = |label: &Label| label.color.as_deref().map(str::to_ascii_lowercase);
        let differs = (label.color.is_some() && color(label) != color(present))
            || (label.description.is_some() && label.description != present.description);
        if differs {
            client
                .update_label(project, &Label { name: present.name.clone(), ..label.clone() })
                .await?;
        }
        Ok(Applied::changed(differs))
    }
}
