//! The suite on the local forge.

use std::path::{Path, PathBuf};

use harness_model::effect::Board;
use harness_model::tracker::Permission;
use harness_model::{Env, ForgeKind, Item, Project};
use harness_testkit::git::{git, write};

use super::{CodeStage, Stage, connect, strings};
use crate::Writers;
use crate::local::LocalForge;
use crate::write::ForgeWrite;

struct Local {
    root: tempfile::TempDir,
    forge: LocalForge,
    forges: Writers,
}

impl Local {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let forge = LocalForge::create(root.path()).unwrap();
        forge.add_project("acme/widgets", None).unwrap();
        let env = Env::from_iter([("HARNESS_LOCAL_FORGE", root.path().to_str().unwrap())]);
        Self { forges: connect(&env).unwrap(), root, forge }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root.path().join("acme/widgets").join(name)
    }

    fn count(&self, name: &str, text: &str) -> usize {
        std::fs::read_to_string(self.file(name)).unwrap().matches(text).count()
    }
}

impl Stage for Local {
    fn forges(&self) -> &Writers {
        &self.forges
    }

    fn project(&self) -> Project {
        Project::new(ForgeKind::Local, "acme/widgets").unwrap()
    }

    fn grant(&self, login: &str, level: Permission) {
        self.forge.grant(&self.project(), login, level).unwrap();
    }

    fn open_issue(&self, author: &str, title: &str, body: &str) -> Item {
        self.forge.as_user(author).open_issue(&self.project(), title, body, &[]).unwrap()
    }

    fn comment(&self, author: &str, item: &Item, body: &str) -> u64 {
        self.forge.as_user(author).comment(item, body).unwrap().id
    }

    /// Any name will do here.
    fn add_milestone(&self, _: &str) {}

    fn add_board(&self, cards: &[&Item]) -> Board {
        let cards: String = cards.iter().map(|item| format!("  {item}:\n")).collect();
        write(&self.file("../board-7.yaml"), format!("fields: [Reach, Effort]\ncards:\n{cards}"));
        Board { owner: "acme".to_owned(), number: 7 }
    }

    fn reactions(&self, item: &Item, comment: Option<u64>) -> usize {
        let post = comment.map(|id| format!("/{id}")).unwrap_or_default();
        self.count(&format!("issues/{}{post}.md", item.number), "reaction:")
    }

    fn links(&self) -> usize {
        self.count("issues/1.md", "relation:")
    }
}

impl CodeStage for Local {
    fn push(&self, checkout: &Path, branch: &str) {
        let repository = self.forge.repository(&self.project());
        if !repository.exists() {
            self.forge.add_project("acme/widgets", Some(checkout)).unwrap();
        }
        git(
            checkout,
            &[
                "push",
                "--quiet",
                repository.to_str().unwrap(),
                &format!("+HEAD:refs/heads/{branch}"),
            ],
        );
    }

    fn open_pull(&self, author: &str, branch: &str, body: &str, fork: bool) -> Item {
        let (project, user) = (self.project(), self.forge.as_user(author));
        if !fork {
            return user.open_pull(&project, branch, "A change", body).unwrap();
        }
        let pull =
            project.pull(self.file("pulls").read_dir().map_or(1, |all| all.count() as u64 + 1));
        write(
            &user.path(&pull),
            format!("---\nauthor: {author}\nhead: {branch}\nfork: true\n---\nA change\n{body}"),
        );
        pull
    }

    fn add_failed_job(&self, sha: &str, name: &str, log: &str) {
        write(
            &self.file(&format!("checks/{sha}.yaml")),
            format!("- {{name: {name}, state: failure, job: 5}}"),
        );
        write(&self.file("logs/5.log"), log);
    }

    fn require_signed_commits(&self) {
        write(&self.file("project.yaml"), "require_signed_commits: true");
    }

    fn workflow_runs(&self) -> usize {
        self.count("workflow-runs.yaml", "ci.yml")
    }
}

contract!(on_disk, Local::new(), tracker, board, code);

#[test]
fn concurrent_writers_lose_nothing() {
    let stage = Local::new();
    let item = stage.open_issue("alice", "Busy", "");
    let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let (stage, item) = (&stage, &item);
            scope.spawn(move || {
                for name in (0..5).map(|n| format!("{writer}-{n}")) {
                    stage.comment("bob", item, &name);
                    stage.open_issue("bob", &name, "");
                    runtime().block_on(stage.forge.add_labels(item, &strings(&[&name]))).unwrap();
                }
            });
        }
    });
    runtime().block_on(async {
        assert_eq!(stage.client().comments(&item).await.unwrap().len(), 40);
        assert_eq!(stage.client().issue(&item).await.unwrap().labels.len(), 40);
        assert!(stage.client().issue(&item.project.issue(41)).await.is_ok());
    });
}

#[tokio::test]
async fn threads_of_a_review_that_was_never_written_stay_unseen() {
    let stage = Local::new();
    let (pull, _) = super::code::their_pull(&stage);
    write(&stage.file("pulls/1/2.md"), "---\nreview: 1\npath: a.txt\n---\nLeft by a run that died");
    assert_eq!(stage.comment("bob", &pull, "Hi"), 3);
    assert!(stage.code().threads(&pull).await.unwrap().is_empty());
}
