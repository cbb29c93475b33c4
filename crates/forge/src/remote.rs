//! Where git finds a repository, and how it signs in. Neither type gives its credential out.

use std::process::Command;

use harness_model::Secret;

#[derive(Debug, Clone)]
pub(crate) struct GitRemote {
    /// A URL with no credential in it, or a directory for the local forge.
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<Secret>,
}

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

    /// For a user's own scripts, which are trusted: they may do whatever the credential permits.
    pub fn for_scripts(self) -> impl Remote {
        PushRemote(self.0)
    }
}

pub trait Remote: Sync {
    /// It holds no credential, and is a directory for the local forge.
    fn url(&self) -> &str;

    /// Lets `git` use [`Self::url`]. It has `count` settings in `GIT_CONFIG_KEY_n` so far; gives
    /// how many it has then.
    fn configure(&self, git: &mut Command, count: usize) -> usize;
}

impl Remote for FetchRemote {
    fn url(&self) -> &str {
        &self.0.url
    }

    fn configure(&self, git: &mut Command, count: usize) -> usize {
        // Git has no such transport, so a push ends before it connects.
        let count = set_git_config(git, count, "url.fetch-only://.pushInsteadOf", self.url());
        sign_in(&self.0, git, count)
    }
}

impl Remote for PushRemote {
    fn url(&self) -> &str {
        &self.0.url
    }

    fn configure(&self, git: &mut Command, count: usize) -> usize {
        sign_in(&self.0, git, count)
    }
}

/// The credential is for that address alone.
fn sign_in(GitRemote { url, authorization }: &GitRemote, git: &mut Command, count: usize) -> usize {
    let Some(authorization) = authorization else { return count };
    let header = format!("Authorization: {}", authorization.expose());
    let count = set_git_config(git, count, &format!("http.{url}.extraHeader"), &header);
    set_git_config(git, count, &format!("http.{url}.followRedirects"), "false")
}

/// In the environment, which other users cannot list as they can arguments.
pub fn set_git_config(git: &mut Command, count: usize, key: &str, value: &str) -> usize {
    git.env(format!("GIT_CONFIG_KEY_{count}"), key)
        .env(format!("GIT_CONFIG_VALUE_{count}"), value)
        .env("GIT_CONFIG_COUNT", (count + 1).to_string());
    count + 1
}
