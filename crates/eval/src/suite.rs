//! A suite: one agent's cases, with the judges and thresholds that they share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_config::yaml::Node;
use harness_config::{Diagnostic, Diagnostics, File};

use crate::case::{Case, Reader};
use crate::results::Threshold;
use crate::suite_file::SuiteFile;

const MAX_CASES: usize = 5_000;

pub(crate) struct Suite {
    /// Its folder's name, which reports know it by.
    pub name: String,
    pub file: SuiteFile,
    pub cases: Vec<Arc<Case>>,
}

impl Suite {
    pub(crate) fn agent(&self) -> &str {
        self.file.skill.as_deref().unwrap_or(&self.name)
    }

    pub(crate) fn thresholds(&self) -> BTreeMap<String, Threshold> {
        self.file.thresholds.0.iter().map(|(name, floor)| (name.value.clone(), *floor)).collect()
    }
}

/// The suites that are named, or all of them, with every fault in any of their files.
pub(crate) fn load(root: &Path, named: &[String]) -> Result<Vec<Suite>, Diagnostics> {
    let name = |dir: &Path| dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_named = |dir: &Path, wanted: &str| name(dir).eq_ignore_ascii_case(wanted.trim());
    let mut reader = Reader { root: root.to_owned(), repos: Default::default() };
    let mut dirs = folders(root)?;
    dirs.retain(|dir| dir.join("cases").is_dir() || !matches!(reader.yaml(dir, "eval"), Ok(None)));
    let mut problems = Diagnostics::default();
    for wanted in named.iter().filter(|wanted| !dirs.iter().any(|dir| is_named(dir, wanted))) {
        let problem = format!("{} has no suite `{wanted}`", root.display());
        problems.push(
            Diagnostic::error("suite", problem).suggest(wanted, dirs.iter().map(|dir| name(dir))),
        );
    }
    dirs.retain(|dir| named.is_empty() || named.iter().any(|wanted| is_named(dir, wanted)));

    let mut suites = Vec::new();
    for dir in dirs {
        let path = problems.take(reader.yaml(&dir, "eval")).flatten();
        let node = path.and_then(|path| problems.take(Node::parse(&File::read(&path))));
        let file: SuiteFile = node.and_then(|node| node.salvage(&mut problems)).unwrap_or_default();
        file.check(&mut problems);
        let listed =
            problems.take(folders(&dir.join(file.dataset.path.as_deref().unwrap_or("cases"))));
        if listed.as_ref().is_some_and(Vec::is_empty) {
            let problem = Diagnostic::error("suite", format!("{} has no case", dir.display()));
            problems.push(problem.help("add cases/NAME/input.yaml, or remove the suite"));
        }
        let cases = listed
            .iter()
            .flatten()
            .filter_map(|case| problems.take(reader.case(case, &dir, &file)));
        suites.push(Suite { name: name(&dir), cases: cases.map(Arc::new).collect(), file });
    }
    problems.or(suites)
}

fn folders(parent: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let refuse = |why: String| {
        Diagnostic::error(
            "unreadable",
            format!("cannot read the folder {}: {why}", parent.display()),
        )
        .help("a case is eval/AGENT/cases/NAME/input.yaml; `harness eval import URL` makes some")
    };
    let entries = parent.read_dir().map_err(|error| refuse(error.to_string()))?.flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<PathBuf> = visible
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .take(MAX_CASES + 1)
        .collect();
    folders.sort();
    match folders.len() {
        0..=MAX_CASES => Ok(folders),
        _ => Err(refuse(format!("it holds more than {MAX_CASES} folders"))),
    }
}
