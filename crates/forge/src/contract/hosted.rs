//! The stage of the GitHub and GitLab fakes, which are driven through the same handles.

use std::borrow::Borrow;
use std::path::Path;

use harness_model::effect::Board;
use harness_model::tracker::Permission;
use harness_model::{Item, Project};
use harness_testkit::github::GitHub;

use super::{CodeStage, Stage};
use crate::Writers;

pub(super) struct Hosted<F> {
    pub fake: F,
    pub forges: Writers,
    pub project: Project,
}

impl<F: Borrow<GitHub>> Stage for Hosted<F> {
    fn forges(&self) -> &Writers {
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

impl<F: Borrow<GitHub>> Hosted<F> {
    pub(super) async fn finds_and_downloads_artifacts(&self) {
        let (fake, project) = (self.fake.borrow(), &self.project);
        let (repo, files) = (fake.repo(), [("run.json".to_owned(), b"{}".to_vec())]);
        fake.advance(-7200);
        repo.upload("harness-fix.pull.1.old", &files, |_| ());
        fake.advance(7200);
        let first = repo.upload("harness-fix.pull.1.a", &files, |_| ());
        for number in 2..=120 {
            repo.upload(&format!("harness-fix.pull.{number}.a"), &files, |_| ());
        }
        repo.upload("harness-fix.issue.1.a", &files, |_| ());
        repo.upload("coverage.pull.1.a", &files, |_| ());
        repo.upload("harness-fix.pull.1.b", &files, |it| it.from_fork = true);
        repo.upload("harness-fix.pull.1.c", &files, |it| it.expired = true);
        let last = repo.upload("harness review.pull.1 d", &files, |_| ());

        let since = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
        let found = self.code().artifacts(project, &[project.pull(1)], since).await.unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (it.id, it.jobs[0].0))),
            [(last, last), (first, first)]
        );
        let zip = self.code().archive(project, first).await.unwrap();
        assert_eq!(zip, repo.with(|repo| repo.artifacts[1].zip.clone()));
        assert_eq!(zip.len() as u64, found[1].bytes);
    }
}
