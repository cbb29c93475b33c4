//! Where git finds a repository, and how it signs in. Neither type gives its credential out.

use std::process::Command;

use harness_model::pull::GitRemote;

/// What readers get. On a forge with one token that token could write, so git is set up to refuse
/// a push.
#[derive(Debug, Clone)]
pub struct FetchRemote(pub(crate) GitRemote);

/// Only [`Writers`](crate::Writers) leads to one.
#[derive(Debug, Clone)]
pub struct PushRemote(pub(crate) GitRemote);

impl FetchRemote {
    /// A repository that needs no credential.
    pub fn anonymous(url: String) -> Self {
        Self(GitRemote { url, authorization: None })
    }

    /// It holds no credential, and is a directory for the local forge.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// Lets `git` fetch from [`Self::url`]. It has `count` settings in `GIT_CONFIG_KEY_n` so far;
    /// gives how many it has then.
    pub fn configure(&self, git: &mut Command, count: usize) -> usize {
        // Git has no such transport, so the push ends before it connects.
        let count = set(git, count, "url.fetch-only://.pushInsteadOf", self.url());
        sign_in(&self.0, git, count)
    }
}

impl PushRemote {
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// As [`FetchRemote::configure`], and lets it push too.
    pub fn configure(&self, git: &mut Command, count: usize) -> usize {
        sign_in(&self.0, git, count)
    }
}

impl From<PushRemote> for GitRemote {
    fn from(remote: PushRemote) -> Self {
        remote.0
    }
}

/// The credential is for that address alone.
fn sign_in(GitRemote { url, authorization }: &GitRemote, git: &mut Command, count: usize) -> usize {
    let Some(authorization) = authorization else { return count };
    let header = format!("Authorization: {}", authorization.expose());
    let count = set(git, count, &format!("http.{url}.extraHeader"), &header);
    set(git, count, &format!("http.{url}.followRedirects"), "false")
}

/// In the environment, which other users cannot list as they can arguments.
fn set(git: &mut Command, count: usize, key: &str, value: &str) -> usize {
    git.env(format!("GIT_CONFIG_KEY_{count}"), key)
        .env(format!("GIT_CONFIG_VALUE_{count}"), value)
        .env("GIT_CONFIG_COUNT", (count + 1).to_string());
    count + 1
}
