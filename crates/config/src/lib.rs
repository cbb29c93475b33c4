//! Files to model values, with located diagnostics.

pub mod inference;
pub mod policy;
pub mod registries;
