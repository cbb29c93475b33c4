//! A strict, stateful Jira, as Cloud or as Data Center.
//!
//! ```text
//! let jira = Jira::start(Deployment::Cloud);
//! jira.connect(&mut world);
//! let key = jira.open_issue("alice", "It crashes", "…");
//! world.run(&["run", "triage", &jira.issue_url(&key)]).ok();
//! assert_eq!(jira.issue(&key).labels, ["bug"]);
//! ```

pub mod adf;
mod issues;
mod render;
mod rest;
mod search;
pub mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

pub use self::adf::generated_markdown;
use self::state::{Issue, State};
use crate::World;
use crate::server::Server;
use crate::traffic::Traffic;

/// The project that is there from the start, beside `OPS`.
pub const PROJECT: &str = "PROJ";
/// Owns the token, and administers every project.
pub const BOT: &str = "harness-bot";
pub const TOKEN: &str = "jira-token-5f0c2a9e7b1d4c38";
const EMAIL: &str = "bot@example.com";
/// Below the fake's own address: the only place where a scoped token works.
pub const GATEWAY: &str = "/ex/jira/1a2b";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Deployment {
    #[default]
    Cloud,
    /// Served below a path, as it often is.
    DataCenter,
}

pub const DEPLOYMENTS: [Deployment; 2] = [Deployment::Cloud, Deployment::DataCenter];

pub struct Jira {
    server: Server,
    state: Arc<Mutex<State>>,
    traffic: Traffic,
}

impl Jira {
    pub fn start(deployment: Deployment) -> Self {
        let (state, traffic) = (Arc::new(Mutex::new(State::new(deployment))), Traffic::default());
        let server = Server::http({
            let (state, traffic) = (state.clone(), traffic.clone());
            move |request| {
                let reads = ["/search", "/search/jql", "/bulkfetch"];
                let write =
                    request.method != "GET" && !reads.iter().any(|it| request.path.ends_with(it));
                traffic.serve(request, write, || rest::serve(&mut state.lock().unwrap(), request))
            }
        });
        Self { server, state, traffic }
    }

    pub fn url(&self) -> String {
        self.server.url() + self.state().context_path()
    }

    pub fn issue_url(&self, key: &str) -> String {
        format!("{}/browse/{key}", self.url())
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The server waits while this is held.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The variables that point a client here.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("JIRA_BASE_URL", self.url()),
            ("JIRA_USER_EMAIL", EMAIL.into()),
            ("JIRA_TOKEN", TOKEN.into()),
        ]
    }

    pub fn connect(&self, world: &mut World) {
        for (name, value) in self.env() {
            world.set(name, value);
        }
    }

    /// Puts a person, or `group:NAME`, in a role of every project.
    pub fn grant(&self, actor: &str, role: &str) {
        self.state().roles.entry(role.to_owned()).or_default().push(actor.to_owned());
    }

    /// Returns its key.
    pub fn open_issue(&self, author: &str, title: &str, text: &str) -> String {
        let mut state = self.state();
        let description = state.typed(text);
        state.open(PROJECT, author, title, description).key.clone()
    }

    pub fn comment(&self, key: &str, author: &str, text: &str) -> u64 {
        let mut state = self.state();
        let body = state.typed(text);
        state.comment(key, author, body, Default::default()).id
    }

    /// Edits an issue as a person would, with the body of a `PUT`.
    pub fn edit(&self, key: &str, editor: &str, request: &Value) {
        assert!(issues::edit(&mut self.state(), key, editor, request).is_ok(), "{request}");
    }

    pub fn close(&self, key: &str, actor: &str) {
        let closed = Issue { status: 2, ..self.issue(key) };
        self.state().save(closed, actor);
    }

    pub fn issue(&self, key: &str) -> Issue {
        self.state().issue(key).clone()
    }

    /// The text of each comment that the token wrote.
    pub fn bot_comments(&self, key: &str) -> Vec<String> {
        let comments = self.issue(key).comments.into_iter().filter(|it| it.author == BOT);
        comments.map(|it| adf::text(&it.body)).collect()
    }
}

/// Leaves the traffic for the conformance tests, as the fake GitHub does.
impl Drop for Jira {
    fn drop(&mut self) {
        if let Some(folder) = std::env::var_os("HARNESS_TEST_TRAFFIC") {
            self.traffic.save(folder.as_ref());
        }
    }
}
