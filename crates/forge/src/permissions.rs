//! What a token that we mint may do, in no forge's words.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    None,
    Read,
    Write,
}

/// The default allows nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Permissions {
    pub code: Access,
    pub issues: Access,
    pub pulls: Access,
    /// CI runs, their logs and their artifacts.
    pub ci: Access,
    pub checks: Access,
    pub statuses: Access,
    pub boards: Access,
}

impl Permissions {
    /// All that belongs to a repository. Boards belong to its owner.
    pub const READ: Self = Self {
        code: Access::Read,
        issues: Access::Read,
        pulls: Access::Read,
        ci: Access::Read,
        checks: Access::Read,
        statuses: Access::Read,
        boards: Access::None,
    };
}
