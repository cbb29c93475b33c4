//! Files to model values, with located diagnostics.
//!
//! Each kind of file has one module, which adds its reader to [`Config`]. A reader takes a
//! [`File`] through [`yaml`] into types of its own, and converts those to the model's.

mod agent;
mod diagnostic;
mod env_file;
mod file;
mod flows;
mod foreign;
pub mod inference;
mod layer;
pub mod policy;
pub mod registries;
pub mod remote;
pub mod repository;
mod schema;
mod validate;
pub mod yaml;

pub use agent::Explained;
pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity};
pub use env_file::read_env_file;
pub use file::{File, Trust};
pub use foreign::fullsend::skill_at;
pub use layer::{Config, Layer};
pub use schema::{SchemaOf, schema_for};
pub use validate::Validated;
