//! All that belongs to other products, a folder for each.

mod ethpandaops;
mod flipt;
mod fluxy;
mod fullsend;
mod llmaw;
mod tree;

use harness_config::Converters;

pub use llmaw::local_tracker;

/// The weakest first: where a repository has several products' files, a later one's win.
pub const CONVERTERS: Converters =
    &[&ethpandaops::Ethpandaops, &llmaw::Llmaw, &fluxy::Fluxy, &flipt::Flipt, &fullsend::Fullsend];
