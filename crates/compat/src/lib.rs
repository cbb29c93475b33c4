//! All that belongs to other products, a folder for each.

mod ethpandaops;
mod flipt;
pub mod fluxy;
pub mod fullsend;
pub mod llmaw;
mod tree;

use harness_config::Converters;

use harness_engine::hooks::Extensions;

/// The weakest first: where a repository has several products' files, a later one's win.
pub const CONVERTERS: Converters =
    &[&ethpandaops::Ethpandaops, &llmaw::Llmaw, &fluxy::Fluxy, &flipt::Flipt, &fullsend::Fullsend];

/// The products that have conventions of their own around the phases.
pub const EXTENSIONS: Extensions = &[&ethpandaops::Ethpandaops, &llmaw::Llmaw, &fullsend::Fullsend];
