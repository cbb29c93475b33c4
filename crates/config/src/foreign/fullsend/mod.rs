//! fullsend's configuration folder.

use super::Format;
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Layer};

pub(super) const FORMAT: Format = Format { folder: Some(".fullsend"), recognises, convert };

fn recognises(layer: &Layer) -> bool {
    let files = layer.files_in("harness");
    files.iter().any(|file| Node::parse(file).is_ok_and(|node| node.get("role").is_some()))
}

fn convert(mut layer: Layer) -> Result<Layer, Diagnostics> {
    for file in layer.files_in("harness") {
        let mut node = Node::parse(&file)?;
        if let Some(role) = node.remove("role") {
            layer.note(Diagnostic::warning("differs", "`role` has no effect").at(&role.place));
        }
        layer.add(file.path(), node.into());
    }
    Ok(layer)
}
