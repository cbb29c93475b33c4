//! Files to model values, with located diagnostics.

mod diagnostic;
mod file;
pub mod inference;
mod layer;
pub mod policy;
pub mod registries;
pub mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity};
pub use file::{File, Trust};
pub use layer::{Config, Layer};
