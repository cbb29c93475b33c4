//! What a run may not read of its own repository.

use harness_model::Project;
use harness_model::tracker::Part;

use crate::ForgeError;

/// A project, those of its parts that a run may not read, and the open part that it writes to.
#[derive(Default)]
pub struct Hidden(pub Option<(Project, Vec<Part>, Part)>);

impl Hidden {
    pub fn require_readable(&self, project: &Project, part: Part) -> Result<(), ForgeError> {
        match &self.0 {
            Some((ours, parts, open)) if ours.same_as(project) && parts.contains(&part) => {
                Err(ForgeError::Setup(format!(
                    "the {part} of {project} are for members only, and this run writes to its \
                     {open}, which are not; close those too, or list {project} under \
                     may_publish_from in config.yaml"
                )))
            }
            _ => Ok(()),
        }
    }
}
