//! The suite on the GitHub client, over HTTP to the fake, with each kind of token.

mod quirks;
mod retries;
mod tokens;

use harness_model::{Env, ForgeKind, Project};
use harness_testkit::github::{Auth, GitHub, REPO};

use super::connect;
use super::hosted::Hosted;

type Hub = Hosted<GitHub>;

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
        let project = Project::new(ForgeKind::GitHub, REPO).unwrap();
        Self { forges: connect(&env).unwrap(), fake, project }
    }

    /// Each request so far, without the address of the API and the repository.
    fn requests(&self) -> Vec<String> {
        let short = |line: String| line.replace("/api/v3", "").replace("/repos/acme/widgets/", "");
        self.fake.traffic().exchanges().iter().map(|it| short(it.line())).collect()
    }
}

contract!(personal_token, Hub::new(Auth::Personal), tracker, board, code);
contract!(job_token, Hub::new(Auth::Job), tracker, code);
contract!(app, Hub::new(Auth::App), tracker, board, code);

#[tokio::test]
async fn finds_and_downloads_artifacts() {
    for auth in [Auth::Personal, Auth::Job, Auth::App] {
        Hub::new(auth).finds_and_downloads_artifacts().await;
    }
}
