//! The local forge's addresses, as in `local:acme/widgets/-/issues/3`, and its dialect.

use std::path::Path;

use harness_model::target::TargetError;
use harness_model::{ForgeKind, Item, ItemKind, Project, Target};

use super::LocalForge;
use crate::forge::{Clients, Dialect, Forge, Location, Setup, split_at_dash, target_below};
use crate::{ForgeError, Result};

const SCHEME: &str = "local:";

pub(crate) struct Entry;

impl Forge for Entry {
    fn location(&self) -> Location {
        Location::Scheme(SCHEME)
    }

    fn connect(&self, setup: &Setup) -> Result<Clients> {
        let folder = setup.folder.or_else(|| setup.env.get("HARNESS_LOCAL_FORGE").map(Path::new));
        let folder = folder.ok_or_else(|| {
            ForgeError::Setup(
                "no local forge is named; pass --local-forge DIR or set HARNESS_LOCAL_FORGE".into(),
            )
        })?;
        LocalForge::open(folder).map(Clients::with_code)
    }

    fn dialect(&self) -> Dialect {
        Dialect { has_boards: true, ..Dialect::default() }
    }

    fn target(&self, path: &[&str], _: &str) -> Result<Target, TargetError> {
        let lists = [("issues", ItemKind::Issue), ("pulls", ItemKind::Pull)];
        target_below(ForgeKind::Local, split_at_dash(path), &lists)
    }

    fn project_url(&self, _: &str, project: &Project) -> String {
        format!("{SCHEME}{project}")
    }

    fn item_url(&self, _: &str, Item { project, kind, number }: &Item) -> String {
        let list = if *kind == ItemKind::Pull { "pulls" } else { "issues" };
        format!("{SCHEME}{project}/-/{list}/{number}")
    }
}
