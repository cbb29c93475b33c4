//! The registry that a package manager uses when nothing configures it. Only the tool knows that,
//! and asking takes tens of milliseconds, so it is asked only for a repository that needs it.

use std::process::{Command, Stdio};

use harness_model::Env;
use harness_model::network::NetworkRule;

struct Tool {
    manifests: &'static [&'static str],
    /// Set for the sandbox when the machine's settings name a registry.
    configured: &'static str,
    /// Prints addresses.
    question: &'static [&'static str],
}

const TOOLS: [Tool; 2] = [
    Tool {
        manifests: &["package.json"],
        configured: "COREPACK_NPM_REGISTRY",
        question: &["npm", "config", "get", "registry"],
    },
    Tool {
        manifests: &["requirements.txt", "pyproject.toml", "setup.py"],
        configured: "PIP_INDEX_URL",
        question: &[
            "python3",
            "-I",
            "-c",
            "from pip._internal.models.index import PyPI as i; print(i.url, 'https://' + i.file_storage_domain)",
        ],
    },
];

/// The default addresses of each tool that has a manifest among `present` and no setting.
pub(super) fn ask(rule: &NetworkRule, env: &Env, present: &[&str]) -> Vec<String> {
    let needed = TOOLS.iter().filter(|tool| {
        tool.manifests.iter().any(|name| present.contains(name))
            && !rule.variables.iter().any(|(name, _)| name == tool.configured)
    });
    let answers = needed.filter_map(|tool| {
        // Away from the repository, whose files must not configure a program outside the sandbox.
        let mut command = Command::new(tool.question[0]);
        command.args(&tool.question[1..]).current_dir("/").env_clear().stdin(Stdio::null());
        command.envs(["PATH", "HOME"].into_iter().filter_map(|name| Some((name, env.get(name)?))));
        String::from_utf8(command.output().ok()?.stdout).ok()
    });
    answers
        .flat_map(|answer| answer.split_whitespace().map(String::from).collect::<Vec<_>>())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use harness_model::Env;

    use crate::policy::for_sandbox;
    use crate::registries::add_lock_files;

    /// The hosts opened for a repository that holds `file`, with a stand-in for npm.
    fn hosts(file: &str, setting: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        let npm = home.path().join("npm");
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/npm-stand-in.sh"), npm).unwrap();
        let home = home.path().to_str().unwrap();
        let env =
            Env::from_iter([("PATH", home), ("HOME", home), ("NPM_CONFIG_REGISTRY", setting)]);
        let mut policy = for_sandbox(&env, None, &["package-registries".into()], &[]).unwrap();
        add_lock_files(&mut policy, &env, |name| (name == file).then(Vec::new));
        format!("{:?}", policy.network)
    }

    #[test]
    fn a_tool_is_asked_only_for_its_own_manifest_and_when_nothing_configures_it() {
        assert!(hosts("package.json", "").contains("default.example"));
        assert!(!hosts("Cargo.lock", "").contains("default.example"));
        assert!(!hosts("package.json", "https://mirror.example/").contains("default.example"));
    }
}
