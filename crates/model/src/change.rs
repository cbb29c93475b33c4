//! What is known about an agent's commits once they have been checked.

/// Commits that passed every check in a clean repository.
#[derive(Debug, Clone)]
pub struct ChangeSet {
    pub base: String,
    pub head: String,
}

/// What became of the agent's work on the repository.
#[derive(Debug, Clone, Default)]
pub enum Changes {
    #[default]
    None,
    Checked(ChangeSet),
}
