//! The suite on the GitHub client, over HTTP to the fake, with each kind of token.

mod quirks;
mod retries;
mod tokens;

use std::path::Path;

use harness_model::effect::Board;
use harness_model::tracker::Permission;
use harness_model::{Env, ForgeKind, Item, Project};
use harness_testkit::github::{Auth, GitHub, REPO};

use super::{CodeStage, Stage, connect};
use crate::connect::Forges;

struct Hub {
    fake: GitHub,
    forges: Forges,
}

impl Hub {
    fn new(auth: Auth) -> Self {
        Self::with(auth, &[])
    }

    fn with(auth: Auth, more: &[(&str, &str)]) -> Self {
        let fake = GitHub::start();
        fake.repo().with(|repo| {
            repo.visibility = "private".to_owned();
            repo.workflows.insert("ci.yml".to_owned());
        });
        let more = more.iter().map(|&(name, value)| (name, value.to_owned()));
        let env: Env = fake.env(auth).into_iter().chain(more).collect();
        Self { forges: connect(&env).unwrap(), fake }
    }

    /// Each request so far, without the address of the API and the repository.
    fn requests(&self) -> Vec<String> {
        let short = |line: String| line.replace("/api/v3", "").replace("/repos/acme/widgets/", "");
        self.fake.traffic().exchanges().iter().map(|it| short(it.line())).collect()
    }
}

impl Stage for Hub {
    fn forges(&self) -> &Forges {
        &self.forges
    }

    fn project(&self) -> Project {
        Project::new(ForgeKind::GitHub, REPO).unwrap()
    }

    fn grant(&self, login: &str, level: Permission) {
        self.fake.repo().grant(login, &format!("{level:?}").to_lowercase());
    }

    fn open_issue(&self, author: &str, title: &str, body: &str) -> Item {
        self.project().issue(self.fake.repo().open_issue(author, title, body).number)
    }

    fn comment(&self, author: &str, item: &Item, body: &str) -> u64 {
        self.fake.repo().item(item.number).comment(author, body)
    }

    fn add_milestone(&self, title: &str) {
        self.fake.repo().with(|repo| repo.milestones.push(title.to_owned()));
    }

    fn add_board(&self, cards: &[&Item]) -> Board {
        self.fake.add_board("acme", 7, &["Reach", "Effort"]);
        cards.iter().for_each(|item| self.fake.repo().item(item.number).put_on_board(7, &[]));
        Board { owner: "acme".to_owned(), number: 7 }
    }

    fn reactions(&self, item: &Item, comment: Option<u64>) -> usize {
        let issue = self.fake.repo().item(item.number).get();
        let comment = issue.comments.iter().find(|it| Some(it.id) == comment);
        comment.map_or(&issue.reactions, |comment| &comment.reactions).len()
    }

    fn links(&self) -> usize {
        self.fake.repo().issues().iter().map(|it| it.blocked_by.len() + it.sub_issues.len()).sum()
    }
}

impl CodeStage for Hub {
    fn push(&self, checkout: &Path, branch: &str) {
        self.fake.repo().push(checkout, branch);
    }

    fn open_pull(&self, author: &str, branch: &str, body: &str, fork: bool) -> Item {
        let pull = match fork {
            true => self.fake.repo().open_fork_pull(author, branch, "A change", body),
            false => self.fake.repo().open_pull(author, branch, "A change", body),
        };
        self.project().pull(pull.number)
    }

    fn add_failed_job(&self, sha: &str, name: &str, log: &str) {
        self.fake.repo().add_check(sha, name, Some("failure"), log);
    }

    fn require_signed_commits(&self) {
        self.fake.repo().with(|repo| repo.requires_signatures = true);
    }

    fn workflow_runs(&self) -> usize {
        self.fake.repo().with(|repo| repo.dispatches.len())
    }
}

contract!(personal_token, Hub::new(Auth::Personal), tracker, board, code);
contract!(job_token, Hub::new(Auth::Job), tracker, code);
contract!(app, Hub::new(Auth::App), tracker, board, code);
