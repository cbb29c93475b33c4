//! A policy that was written for a container.

use std::path::Path;

use harness_config::File;
use harness_config::yaml::{Node, Value};

use super::{Translator, each, items, says, set, text};

/// The container's own. The host's folders of these names are none of the agent's business.
const CONTAINERS_OWN: [&str; 7] =
    ["/sandbox", "/app", "/var/log", "/proc", "/dev/urandom", "/home/sandbox", "/workspace"];
/// In a container these lie within `/usr`.
const SYSTEM: [&str; 4] = ["/bin", "/sbin", "/lib", "/lib64"];

impl Translator<'_> {
    /// A file that is no policy is left for our own reader to refuse.
    pub(super) fn policy(&mut self, file: &File) {
        let Ok(mut node) = Node::parse(file) else { return };
        for process in each(&mut node, "process") {
            for key in ["run_as_user", "run_as_group"] {
                let Some(identity) = process.remove(key) else { continue };
                let remedy = "the agent runs as whoever starts it, with no capabilities; remove it";
                self.differs(&identity.place, &format!("`{key}` has no effect"), remedy);
            }
        }
        for filesystem in each(&mut node, "filesystem_policy") {
            for key in ["read_only", "read_write"] {
                let mut paths = items(filesystem.remove(key));
                paths.retain(|path| {
                    !CONTAINERS_OWN.iter().any(|own| Path::new(says(path)).starts_with(own))
                });
                if key == "read_only" && paths.iter().any(|path| says(path) == "/usr") {
                    let present = SYSTEM.iter().filter(|path| Path::new(path).exists());
                    paths.extend(present.map(|path| text(&filesystem.place, path)));
                }
                let place = filesystem.place.clone();
                set(filesystem, key, Node { value: Value::List(paths), place });
            }
        }
        for program in each(&mut node, "network_policies.*.binaries.path") {
            if says(program).ends_with("/claude") {
                let message = "this covers the program itself, and not those that it starts";
                self.differs(&program.place, message, "list each program that connects");
            }
        }
        self.layer.add(file.path(), node.into());
    }
}
