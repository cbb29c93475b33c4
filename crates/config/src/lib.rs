//! Files to model values, with located diagnostics.

mod agent;
mod diagnostic;
mod file;
mod flows;
pub mod inference;
mod layer;
pub mod policy;
pub mod registries;
pub mod repository;
mod validate;
pub mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity};
pub use file::{File, Trust};
pub use layer::{Config, Layer};
pub use validate::Validated;
