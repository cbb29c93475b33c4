//! One case, read from its folder.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use harness_config::yaml::{self, Entries, Located, Node};
use harness_config::{Diagnostic, Diagnostics, File, inference};
use harness_model::inference::Script;
use harness_model::pull::{CheckState, Verdict};
use harness_model::tracker::{Permission, State, Visibility};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expect::Expect;
use crate::suite_file::SuiteFile;
use crate::tree::{Edit, Tree, is_below};

pub(crate) const BUNDLE: &str = "repo.bundle";
/// These would let a case read the host's files or its Drive.
const HOST_SETTINGS: [&str; 2] = ["notes", "search_query"];

pub(crate) struct Case {
    pub name: String,
    pub input: Input,
    /// The seeds and then the fixture, each with its number.
    pub items: Vec<(u64, Item)>,
    pub has_fixture: bool,
    pub code: Code,
    pub expect: Expect,
    /// The expectations as they were written, for the suite's judges.
    pub annotations: Value,
    /// What is laid over the resulting branch before its tests run.
    pub hidden: Tree,
    pub script: Option<Script>,
}

pub(crate) enum Code {
    Files(Tree),
    Bundle(PathBuf),
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Input {
    pub description: String,
    /// Every case runs on a local forge, whichever it was written for.
    #[serde(rename = "forge")]
    _forge: String,
    repo: Option<Located<String>>,
    files: Vec<Edit>,
    seed_issues: Vec<Located<Item>>,
    fixture: Option<Located<Item>>,
    prior_review: Option<PriorReview>,
    pub human_instruction: Option<String>,
    pub labels: Vec<String>,
    pub members: BTreeMap<String, Permission>,
    pub visibility: Option<Visibility>,
    pub settings: Entries<Value>,
    pub board: bool,
    pub notes: Entries<String>,
    pub needs: Vec<String>,
}

/// How fullsend's cases give the fixture an earlier review.
#[derive(Deserialize, schemars::JsonSchema)]
struct PriorReview {
    body: String,
    #[serde(default)]
    provenance: String,
}

#[derive(Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    #[default]
    Issue,
    PullRequest,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Item {
    #[serde(rename = "type")]
    kind: Kind,
    number: Option<u32>,
    pub title: String,
    pub body: String,
    pub author: Option<String>,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub created: Option<String>,
    pub state: Option<State>,
    #[schemars(with = "Vec<Comment>")]
    pub comments: Vec<Post>,
    files: Vec<Edit>,
    followup_files: Vec<Edit>,
    pub commit_message: Option<String>,
    head_branch: Option<String>,
    base: Option<String>,
    pub draft: bool,
    pub fork: bool,
    pub checks: Vec<Check>,
    #[serde(skip)]
    pub changes: Tree,
    /// A second commit, which the comments have not seen.
    #[serde(skip)]
    pub followup: Option<Tree>,
}

#[derive(schemars::JsonSchema)]
#[schemars(untagged)]
#[allow(dead_code, reason = "it only describes the forms that the reader unfolds")]
enum Comment {
    Body(String),
    Whole(Post),
}

/// It serialises as the front matter of a post on the local forge.
#[derive(Default, Deserialize, Serialize, schemars::JsonSchema)]
pub(crate) struct Post {
    #[serde(skip_serializing)]
    pub body: String,
    #[serde(skip_serializing)]
    pub agent: Option<String>,
    author: Option<String>,
    created: Option<String>,
    pub verdict: Option<Verdict>,
    pub path: Option<String>,
    line: Option<u64>,
    #[serde(default)]
    resolved: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct Check {
    pub name: String,
    pub state: CheckState,
    pub summary: Option<String>,
    pub log: Option<String>,
}

impl Item {
    /// A pull request's head and base.
    pub(crate) fn branches(&self, number: u64) -> Option<(String, &str)> {
        let head = self.head_branch.clone().unwrap_or_else(|| format!("change-{number}"));
        (self.kind == Kind::PullRequest).then(|| (head, self.base.as_deref().unwrap_or("main")))
    }

    fn fault(&self, number: u64, code: &Code) -> Option<(&'static str, &'static str)> {
        let is_plain = |c: char| c.is_alphanumeric() || "/-_.".contains(c);
        let is_name = |name: &str| is_below(name) && name.chars().all(is_plain);
        Some(match (self.branches(number), code) {
            _ if self.title.trim().is_empty() => ("this item has no title", "add `title:`"),
            (None, _) if !self.files.is_empty() => {
                ("an issue has no files", "add `type: pull_request`")
            }
            (Some((head, base)), _) if !is_name(&head) || !is_name(base) || head == base => (
                "these branches cannot be used",
                "give two different names, of letters, digits and `/-_.`",
            ),
            (Some(_), Code::Files(_)) if self.files.is_empty() => {
                ("this pull request changes nothing", "add `files:`")
            }
            (Some(_), Code::Bundle(_)) if !self.files.is_empty() => (
                "a bundle brings its own branches",
                "name one as `head_branch`, and remove `files`",
            ),
            _ => return None,
        })
    }
}

/// Reads cases, and each repository that they share only once.
pub(crate) struct Reader {
    /// The folder of all suites.
    pub root: PathBuf,
    pub repos: HashMap<PathBuf, Tree>,
}

impl Reader {
    pub(crate) fn case(
        &mut self,
        dir: &Path,
        suite_dir: &Path,
        suite: &SuiteFile,
    ) -> Result<Case, Diagnostics> {
        let mut problems = Diagnostics::default();
        let input = self.yaml(dir, "input")?.unwrap_or_else(|| dir.join("input.yaml"));
        let mut node = Node::parse(&File::read(&input))?;
        let mut part = |key: &str, stem: &str| match (node.remove(key), self.yaml(dir, stem)?) {
            (Some(inline), Some(path)) => Err(inline
                .error("twice", format!("there is also {}", path.display()))
                .help("keep one of the two")),
            either => Ok(either),
        };
        let script = match part("script", "script")? {
            (Some(inline), _) => problems.take(inference::script_of_turns(&inline)),
            (None, path) => path.and_then(|path| problems.take(inference::script(&path))),
        };
        let expected = match part("expect", "annotations")? {
            (None, Some(path)) => problems.take(Node::parse(&File::read(&path))),
            (inline, _) => inline,
        };
        let annotations = expected.as_ref().and_then(|node| problems.take(node.to::<Value>()));
        let annotations = annotations.filter(Value::is_object).unwrap_or(serde_json::json!({}));
        let expect = expected.and_then(|node| suite.expectations(node, &mut problems));
        let expect = expect.unwrap_or_default();

        spell_out_comments(&mut node);
        let Some(mut input) = node.salvage::<Input>(&mut problems) else { return Err(problems) };
        check_names(&input, &mut problems);
        let Some(code) = self.code(dir, suite_dir, &input, &mut problems) else {
            return Err(problems);
        };
        let has_fixture = input.fixture.is_some();
        let items = numbered(&mut input, &code, &mut problems);

        let folder = Some(dir.join("hidden")).filter(|folder| folder.exists());
        let hidden =
            folder.and_then(|folder| problems.take(self.tree(&folder))).unwrap_or_default();
        let edits = expect.tests.as_ref().map_or(&[][..], |tests| &tests.files);
        let hidden = hidden.clone().with(&hidden.changes(edits, &mut problems));
        let name = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        problems.or(Case {
            name,
            input,
            items,
            has_fixture,
            code,
            expect,
            annotations,
            hidden,
            script,
        })
    }

    fn code(
        &mut self,
        dir: &Path,
        suite_dir: &Path,
        input: &Input,
        problems: &mut Diagnostics,
    ) -> Option<Code> {
        let tree = match &input.repo {
            Some(name) => {
                let shared = [suite_dir, &self.root].map(|dir| dir.join("repos").join(&name.value));
                match shared.iter().find(|folder| folder.exists()) {
                    Some(folder) => self.tree(folder),
                    None => Err(name
                        .error("missing-file", format!("there is no repository `{}`", name.value))
                        .help(format!("put its files in {}", shared[1].display()))),
                }
            }
            None if dir.join(BUNDLE).exists() && input.files.is_empty() => {
                return problems.take(self.inside(&dir.join(BUNDLE))).map(Code::Bundle);
            }
            None if dir.join("repo").symlink_metadata().is_ok() => self.tree(&dir.join("repo")),
            None => Ok(Tree::of("README.md", "# widgets\n")),
        };
        let tree = problems.take(tree)?;
        let changes = tree.changes(&input.files, problems);
        Some(Code::Files(tree.with(&changes)))
    }

    /// `STEM.yaml` or `STEM.yml` in any letter case. Overlooked expectations would pass every run.
    pub(crate) fn yaml(&self, dir: &Path, stem: &str) -> Result<Option<PathBuf>, Diagnostic> {
        let is_it = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default();
            ["yaml", "yml"].iter().any(|end| name.eq_ignore_ascii_case(format!("{stem}.{end}")))
        };
        let entries = dir.read_dir().into_iter().flatten().flatten();
        let mut found = entries.map(|entry| entry.path()).filter(is_it);
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => {
                let problem = format!("there are both {} and {}", one.display(), other.display());
                Err(Diagnostic::error("twice", problem).help("keep one of the two"))
            }
            (path, _) => path.map(|path| self.inside(&path).map(|_| path)).transpose(),
        }
    }

    fn tree(&mut self, folder: &Path) -> Result<Tree, Diagnostic> {
        let folder = self.inside(folder)?;
        if !self.repos.contains_key(&folder) {
            self.repos.insert(folder.clone(), Tree::read(&folder)?);
        }
        Ok(self.repos[&folder].clone())
    }

    /// A suite may come from a pull request, so no link may hand the host's files to a model.
    fn inside(&self, path: &Path) -> Result<PathBuf, Diagnostic> {
        let real = path.canonicalize().ok().zip(self.root.canonicalize().ok());
        real.filter(|(real, root)| real.starts_with(root)).map(|(real, _)| real).ok_or_else(|| {
            let (path, root) = (path.display(), self.root.display());
            Diagnostic::error("unreadable", format!("{path} leads to nothing inside {root}"))
                .help(format!("keep a suite's files, and what its links lead to, under {root}"))
        })
    }
}

/// A comment may be written as its body alone.
fn spell_out_comments(node: &mut Node) {
    match &mut node.value {
        yaml::Value::List(items) => items.iter_mut().for_each(spell_out_comments),
        yaml::Value::Map(entries) => {
            for (key, child) in entries {
                let ("comments", yaml::Value::List(posts)) = (key.as_str(), &mut child.value)
                else {
                    spell_out_comments(child);
                    continue;
                };
                for post in
                    posts.iter_mut().filter(|it| matches!(it.value, yaml::Value::Scalar(..)))
                {
                    let key = Located { value: "body".to_owned(), place: post.place.clone() };
                    post.value = yaml::Value::Map(vec![(key, post.clone())]);
                }
            }
        }
        _ => {}
    }
}

fn check_names(input: &Input, problems: &mut Diagnostics) {
    for (key, _) in &input.settings.0 {
        if HOST_SETTINGS.contains(&key.to_lowercase().as_str()) {
            let problem = key.error("untrusted", format!("a case may not set `{}`", key.value));
            problems.push(problem.help("write the notes under the case's own `notes`"));
        }
    }
    for (name, _) in input.notes.0.iter().filter(|(name, _)| name.contains('/') || !is_below(name))
    {
        problems.push(
            name.error("invalid-value", "this is no file name")
                .help("write it as `2026-03-02-sync.md`"),
        );
    }
}

/// Numbers the items and works out their commits. A merged one moves the default branch on.
fn numbered(input: &mut Input, code: &Code, problems: &mut Diagnostics) -> Vec<(u64, Item)> {
    let mut main = if let Code::Files(tree) = code { tree.clone() } else { Tree::default() };
    let mut items: Vec<(u64, Item)> = Vec::new();
    if let Some((PriorReview { body, provenance }, fixture)) =
        input.prior_review.take().zip(input.fixture.as_mut())
    {
        let agent = provenance.ends_with("-verified").then(|| "review".to_owned());
        fixture.value.comments.push(Post { body, agent, ..Post::default() });
    }
    for Located { value: mut item, place } in
        input.seed_issues.drain(..).chain(input.fixture.take())
    {
        let next = items.last().map_or(1, |(number, _)| number + 1);
        let number = item.number.map_or(next, u64::from);
        let order = (number < next).then_some(("this number is too low", "let the numbers rise"));
        if let Some((problem, help)) = order.or(item.fault(number, code)) {
            problems.push(place.error("item", problem).help(help));
        }
        item.changes = main.changes(&item.files, problems);
        if !item.followup_files.is_empty() {
            item.followup =
                Some(main.clone().with(&item.changes).changes(&item.followup_files, problems));
        }
        if item.state == Some(State::Merged) {
            main = item.followup.iter().fold(main.with(&item.changes), Tree::with);
        }
        items.push((number, item));
    }
    items
}
