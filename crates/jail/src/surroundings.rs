//! What a command can and cannot do here, in words.

use std::collections::BTreeSet;

use harness_model::policy::Policy;
use harness_sandbox::{Backend, can_preload_from};

use crate::Jail;

const MAX_HOSTS: usize = 20;

impl Jail {
    /// What works on an ordinary machine and not inside, on `backend`.
    pub fn limitations(&self, backend: Backend) -> Vec<&'static str> {
        // What a project's tests meet most often comes first.
        let mut all = match backend {
            Backend::Namespaces => vec![
                "a statically linked or Go program cannot rename from TMPDIR into the working \
                 directory",
            ],
            Backend::Landlock => vec![
                "a statically linked or Go program cannot use /tmp, /var/tmp or /dev/shm by name \
                 (TMPDIR works), sends datagrams only with `sendto`, and cannot connect or listen \
                 with an inherited local socket",
                "a local datagram carries no descriptors and no sender's name",
                "POSIX message queues, multicast, and extended attributes outside `user.` fail",
            ],
        };
        all.extend([
            "debuggers, strace, LeakSanitizer, io_uring, containers and other sandboxes do not run",
            "no file can be made set-user-ID",
        ]);
        if !can_preload_from(&self.scratch.support) {
            all.push(
                "every program is as limited as a static one, since the temporary folder is \
                 mounted noexec or has a space, `:` or `$` in its path; set TMPDIR to another",
            );
        }
        all
    }

    /// A few lines for a model's first message.
    pub fn describe(&self) -> String {
        describe(&self.policy)
    }

    /// For the result of a command that was denied something.
    pub(super) fn limits_in_words(&self, backend: Backend) -> String {
        let programs = self
            .policy
            .binaries
            .as_ref()
            .map(|_| "only the programs that your first message lists run");
        let files = "of the host's files, only the working directory and the system's programs \
                     are in reach";
        Vec::from_iter(programs.into_iter().chain(self.limitations(backend)).chain([files]))
            .join("; ")
    }
}

/// It names no folder of this run, so that the message can be cached and replayed.
fn describe(policy: &Policy) -> String {
    let state = if policy.include_workdir { "writable" } else { "read-only" };
    let mut lines = vec![format!(
        "You are not root. The working directory is {state}; HOME and TMPDIR are yours to write."
    )];
    let endpoints = policy.network.iter().flat_map(|rule| &rule.endpoints);
    let hosts: BTreeSet<String> = endpoints.map(|endpoint| endpoint.host.to_string()).collect();
    let more = (hosts.len() > MAX_HOSTS).then(|| format!("{} more", hosts.len() - MAX_HOSTS));
    let defaults = policy.network.iter().flat_map(|rule| &rule.default_registries);
    let hosts = hosts.into_iter().take(MAX_HOSTS).chain(more);
    let open: Vec<String> = hosts.chain(defaults.map(ToString::to_string)).collect();
    lines.push(match open.is_empty() {
        true => "There is no network, except to servers that you start on localhost.".into(),
        false => format!(
            "The network reaches only servers that you start on localhost, and: {}.",
            open.join(", ")
        ),
    });
    match &policy.binaries {
        Some(listed) => {
            lines.push(format!("Only these programs run: {} harness.", listed.join(" ")))
        }
        None => lines.push("Any installed program runs.".into()),
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use harness_model::network::{Authority, Endpoint, NetworkRule};

    use super::*;

    #[test]
    fn it_names_the_programs_and_a_bounded_list_of_hosts() {
        let listed =
            Policy { binaries: Some(vec!["sh".into(), "git".into()]), ..Policy::default() };
        let text = describe(&listed);
        assert!(text.contains("is read-only") && text.contains("no network"), "{text}");
        assert!(text.ends_with("Only these programs run: sh git harness."), "{text}");

        let host =
            |n| Endpoint::registry(Authority { host: format!("h{n}.test"), port: 443 }, None);
        let rule =
            NetworkRule { endpoints: (10..33).map(host).collect(), ..NetworkRule::default() };
        let open = Policy { network: vec![rule], ..Policy::default() };
        let text = describe(&open);
        assert!(text.ends_with("h29.test, 3 more.\nAny installed program runs."), "{text}");
    }
}
