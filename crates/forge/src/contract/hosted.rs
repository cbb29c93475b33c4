//! The stage of the GitHub and GitLab fakes, which are driven through the same handles.

use std::borrow::Borrow;
use std::path::Path;

use harness_model::effect::Board;
use harness_model::tracker::Permission;
use harness_model::{Item, Project};
use harness_testkit::github::GitHub;

use super::{CodeStage, Stage};
use crate::connect::Forges;

pub(super) struct Hosted<F> {
    pub fake: F,
    pub forges: Forges,
    pub project: Project,
}

impl<F: Borrow<GitHub>> Stage for Hosted<F> {
    fn forges(&self) -> &Forges {
        &self.forges
    }

    fn project(&self) -> Project {
        self.project.clone()
    }

    fn grant(&self, login: &str, level: Permission) {
        self.fake.borrow().repo().grant(login, &format!("{level:?}").to_lowercase());
    }

    fn open_issue(&self, author: &str, title: &str, body: &str) -> Item {
        self.project().issue(self.fake.borrow().repo().open_issue(author, title, body).number)
    }

    fn comment(&self, author: &str, item: &Item, body: &str) -> u64 {
        self.fake.borrow().repo().item(item.number).comment(author, body)
    }

    fn add_milestone(&self, title: &str) {
        self.fake.borrow().repo().with(|repo| repo.milestones.push(title.to_owned()));
    }

    fn add_board(&self, cards: &[&Item]) -> Board {
        self.fake.borrow().add_board("acme", 7, &["Reach", "Effort"]);
        cards
            .iter()
            .for_each(|item| self.fake.borrow().repo().item(item.number).put_on_board(7, &[]));
        Board { owner: "acme".to_owned(), number: 7 }
    }

    fn reactions(&self, item: &Item, comment: Option<u64>) -> usize {
        let issue = self.fake.borrow().repo().item(item.number).get();
        let comment = issue.comments.iter().find(|it| Some(it.id) == comment);
        comment.map_or(&issue.reactions, |comment| &comment.reactions).len()
    }

    fn links(&self) -> usize {
        self.fake
            .borrow()
            .repo()
            .issues()
            .iter()
            .map(|it| it.blocked_by.len() + it.sub_issues.len())
            .sum()
    }
}

impl<F: Borrow<GitHub>> CodeStage for Hosted<F> {
    fn push(&self, checkout: &Path, branch: &str) {
        self.fake.borrow().repo().push(checkout, branch);
    }

    fn open_pull(&self, author: &str, branch: &str, body: &str, fork: bool) -> Item {
        let pull = match fork {
            true => self.fake.borrow().repo().open_fork_pull(author, branch, "A change", body),
            false => self.fake.borrow().repo().open_pull(author, branch, "A change", body),
        };
        self.project().pull(pull.number)
    }

    fn add_failed_job(&self, sha: &str, name: &str, log: &str) {
        self.fake.borrow().repo().add_check(sha, name, Some("failure"), log);
    }

    fn require_signed_commits(&self) {
        self.fake.borrow().repo().with(|repo| repo.requires_signatures = true);
    }

    fn workflow_runs(&self) -> usize {
        self.fake.borrow().repo().with(|repo| repo.dispatches.len())
    }
}
