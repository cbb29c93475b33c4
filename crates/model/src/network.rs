//! What a sandbox may reach, and from which programs.

/// Endpoints that some programs may reach.
#[derive(Debug, Clone)]
pub struct NetworkRule {
    pub name: String,
}
