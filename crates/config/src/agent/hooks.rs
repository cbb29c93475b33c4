//! The keys of a harness file that run a user's scripts or read the host's files.

use std::collections::{BTreeMap, BTreeSet};

use harness_model::hooks::{Hooks, HostFile};

use super::file::{Feedback, HarnessFile, HostFileKeys, RuntimeFetch, Text};
use super::runtime_config::folder;
use crate::layer::normalize;
use crate::yaml::Located;
use crate::{Config, Diagnostic, Diagnostics};

/// What scripts commonly read, besides the folder that they are in.
const BESIDE_SCRIPTS: [&str; 3] = ["scripts", "schemas", "env"];
const DEFAULT_FETCHES: u32 = 10;
const MAX_FETCHES: u32 = 1_000;

/// `None` for an agent that has none of these keys.
pub(super) fn read(
    config: &Config,
    keys: &HarnessFile,
    problems: &mut Diagnostics,
) -> Option<Hooks> {
    let check = keys.validation_loop.as_ref();
    let scripts = [keys.pre_script.as_ref(), check.map(|c| &c.script), keys.post_script.as_ref()];
    let has_scripts = scripts.iter().any(Option::is_some);
    if !has_scripts
        && keys.role.is_none()
        && keys.host_files.is_empty()
        && keys.agent_input.is_none()
        && keys.runtime_fetch.is_none()
    {
        return None;
    }
    let variables: Vec<_> =
        config.converters.iter().filter_map(|it| it.folder_variable()).collect();
    let mut files = Vec::new();
    let [pre, validation, post] = scripts.map(|path| {
        problems.take(path?.place.require_trust("run a script"))?;
        let script = problems.take(config.named(path?))?;
        let folder = script.path().rsplit_once('/').map(|(folder, _)| folder);
        files.extend(folder.into_iter().flat_map(|folder| config.files_in(folder)));
        Some(files.push_mut(script).path().to_owned())
    });
    if has_scripts {
        files.extend(BESIDE_SCRIPTS.iter().flat_map(|folder| config.files_in(folder)));
        files.extend(config.file("config.yaml"));
        let texts = files.iter().filter_map(|file| file.text().ok());
        let texts = texts.chain(keys.env.runner.values().map(|text| text.as_str()));
        let named: BTreeSet<String> = texts.flat_map(|text| mentioned(text, &variables)).collect();
        for name in named {
            files.extend(config.file(&name).into_iter().chain(config.files_in(&name)));
        }
    }
    for text in
        keys.env.sandbox.values().chain(keys.env.runner.values()).filter(|text| text.contains('$'))
    {
        problems.take(text.place.require_trust("read a variable"));
    }
    let mut by_destination = BTreeMap::new();
    for entry in &keys.host_files {
        let inside =
            variables.iter().find_map(|name| entry.src.strip_prefix(&format!("${{{name}}}/")));
        files.extend(config.file(inside.unwrap_or(&entry.src)));
        by_destination.insert(entry.dest.trim(), problems.take(host_file(config, entry)));
    }
    let content = |file: &crate::File| Some((file.path().to_owned(), file.bytes().ok()?.clone()));
    for script in [&pre, &validation, &post].into_iter().flatten() {
        problems.take(config.file(script)?.bytes());
    }
    let has_schema = keys.schema.is_some() || check.is_some_and(|check| check.schema.is_some());
    let lists_effects = post.is_none() && !keys.grant.is_empty();
    let input = keys.agent_input.as_ref().and_then(|path| problems.take(folder(config, path)));
    Some(Hooks {
        role: keys.role.clone().unwrap_or_default(),
        slug: keys.slug.clone().unwrap_or_default(),
        preflight: check.and_then(|check| check.preflight_check.clone()),
        silent: check.is_some_and(|check| check.feedback_mode == Some(Feedback::None)),
        free_form: !has_schema && !lists_effects,
        runner_env: keys
            .env
            .runner
            .iter()
            .map(|(name, text)| (name.clone(), text.value.clone()))
            .collect(),
        host_files: by_destination.into_values().flatten().collect(),
        input: input.unwrap_or_default(),
        fetch: keys.runtime_fetch.as_ref().and_then(|keys| problems.take(fetch(keys))),
        files: files.iter().filter_map(content).collect(),
        pre,
        validation,
        post,
    })
}

/// The names at the top of the configuration folder that a script's text may lead to, by `..` or
/// from one of the `variables` that hold that folder.
fn mentioned(text: &str, variables: &[&str]) -> Vec<String> {
    let uses = |name| ["/", "}/", "}\"/", "\"/"].map(|end| format!("{name}{end}"));
    let starts: Vec<String> = variables.iter().flat_map(uses).chain(["/../".into()]).collect();
    let paths = starts.iter().flat_map(|start| text.split(start.as_str()).skip(1));
    let names = paths
        .filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).next());
    names.filter(|name| name.starts_with(|c: char| c != '.')).map(str::to_owned).collect()
}

fn fetch(keys: &Located<RuntimeFetch>) -> Result<(Vec<String>, u32), Diagnostic> {
    keys.place.require_trust("add an endpoint")?;
    let max = keys.max.unwrap_or(DEFAULT_FETCHES);
    if keys.from.is_empty() || !(1..=MAX_FETCHES).contains(&max) {
        let help =
            format!("list the prefixes that it may use, and allow 1 to {MAX_FETCHES} fetches");
        return Err(keys.error("invalid-value", "the agent could fetch no skill").help(help));
    }
    Ok((keys.from.clone(), max))
}

fn host_file(config: &Config, keys: &HostFileKeys) -> Result<HostFile, Diagnostic> {
    let HostFileKeys { src, dest, expand, optional } = keys;
    if src.contains('$') || src.trim().starts_with('/') {
        src.place.require_trust("read a file of this machine")?;
    } else if !optional || normalize(src).is_none() {
        config.named(src)?;
    }
    if *expand {
        src.place.require_trust("read a variable")?;
    }
    Ok(HostFile {
        src: src.trim().to_owned(),
        dest: destination(dest)?,
        expand: *expand,
        optional: *optional,
    })
}

fn destination(dest: &Text) -> Result<String, Diagnostic> {
    let path = dest.trim().strip_prefix('/').and_then(normalize).map(|path| format!("/{path}"));
    let own = |path: &String| {
        let below = path.strip_prefix("/sandbox/workspace/").unwrap_or_default();
        matches!(below.split('/').next(), Some("target-repo" | "output"))
    };
    let usual = |path: &String| path.starts_with("/sandbox/") || path.starts_with("/tmp/");
    path.filter(|path| usual(path) && !own(path)).ok_or_else(|| {
        dest.error("invalid-path", "no file can be put here")
            .help("choose a path below /sandbox or /tmp, outside the repository and the output")
    })
}
