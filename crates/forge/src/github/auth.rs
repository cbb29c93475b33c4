//! Tokens: one that we are given, or those that we mint as an App, each with no more than it needs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::join_all;
use harness_model::{Env, Project, Secret};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::api::{Call, Endpoint, Session};
use crate::connect::{Keyring, lock};
use crate::{ForgeError, Result};

/// A token with less time than this left is replaced, so that it outlasts a push.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

pub(super) type Permissions = &'static [(&'static str, &'static str)];

pub(super) const READ: Permissions = &[
    ("actions", "read"),
    ("checks", "read"),
    ("contents", "read"),
    ("issues", "read"),
    ("pull_requests", "read"),
    ("statuses", "read"),
];
pub(super) const ISSUES: Permissions = &[("issues", "write")];
pub(super) const PULLS: Permissions = &[("contents", "read"), ("pull_requests", "write")];
/// Resolving a thread asks as much as merging does.
pub(super) const MERGE: Permissions = &[("contents", "write"), ("pull_requests", "write")];
pub(super) const PUSH: Permissions = &[("contents", "write")];
pub(super) const PUSH_WORKFLOWS: Permissions = &[("contents", "write"), ("workflows", "write")];
pub(super) const STATUSES: Permissions = &[("statuses", "write")];
pub(super) const ACTIONS: Permissions = &[("actions", "write")];
pub(super) const READ_BOARD: Permissions = &[("issues", "read"), ("organization_projects", "read")];
pub(super) const WRITE_BOARD: Permissions =
    &[("issues", "read"), ("organization_projects", "write")];

/// What scripts in one of fullsend's roles need.
pub(super) fn of_role(role: &str) -> Permissions {
    const CODE: (&str, &str) = ("contents", "read");
    const ISSUES: (&str, &str) = ("issues", "write");
    const PULLS: (&str, &str) = ("pull_requests", "write");
    match role {
        "triage" | "scribe" => &[CODE, ISSUES, ("pull_requests", "read")],
        "prioritize" => &[CODE, ISSUES, ("organization_projects", "write")],
        "coder" | "fix" => &[("checks", "read"), ("contents", "write"), ISSUES, PULLS],
        _ => &[("actions", "read"), ("checks", "read"), CODE, ISSUES, PULLS],
    }
}

/// One repository, or all of an owner's.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Reach {
    pub(super) owner: String,
    pub(super) repository: Option<String>,
}

impl Reach {
    pub(super) fn repository(project: &Project) -> Self {
        Self { owner: project.owner().to_owned(), repository: Some(project.name().to_owned()) }
    }

    fn not_installed(&self) -> ForgeError {
        let place =
            self.repository.iter().fold(self.owner.clone(), |owner, name| owner + "/" + name);
        ForgeError::NotFound(format!("{place} does not exist, or the App is not installed there"))
    }

    /// Its address in the REST API.
    pub(super) fn route(&self) -> String {
        match &self.repository {
            Some(name) => format!("/repos/{}/{name}", self.owner),
            None => format!("/orgs/{}", super::api::encode(&self.owner)),
        }
    }
}

pub(super) enum Credentials {
    Token(Arc<Session>),
    App(Box<App>),
}

impl Credentials {
    /// An App wins over a token: a CI job always has a token, whether it means to use it or not.
    pub(super) fn new(env: &Env, endpoint: Endpoint, keyring: &Arc<Keyring>) -> Result<Self> {
        let tokens =
            ["GITHUB_TOKEN", "GH_TOKEN"].map(|name| Some((name, keyring.keep(env.get(name)?))));
        let key = env.get("HARNESS_APP_PRIVATE_KEY").map(|key| keyring.keep(key));
        let problem = match (env.get("HARNESS_APP_ID").map(str::parse), key) {
            (Some(Ok(id)), Some(key)) => {
                return Ok(Self::App(Box::new(App {
                    id,
                    // Settings that hold one line store the line breaks as `\n`.
                    pem: keyring.keep(&key.expose().replace("\\n", "\n")),
                    key: OnceLock::new(),
                    endpoint,
                    keyring: keyring.clone(),
                    installations: tokio::sync::Mutex::default(),
                    minted: Mutex::default(),
                })));
            }
            (Some(Err(_)), _) => {
                "HARNESS_APP_ID is not a number; give the App ID, not the client ID"
            }
            (Some(_), None) => "HARNESS_APP_ID is set, so HARNESS_APP_PRIVATE_KEY is needed too",
            (None, Some(_)) => "HARNESS_APP_PRIVATE_KEY is set, so HARNESS_APP_ID is needed too",
            (None, None) => match tokens.into_iter().flatten().next() {
                Some((source, token))
                    if token.expose().bytes().all(|byte| byte.is_ascii_graphic()) =>
                {
                    return Ok(Self::Token(Arc::new(Session::new(endpoint, token, source))));
                }
                Some(_) => "the GitHub token holds a space or another character that no token has",
                None => "there is no GitHub token; set GITHUB_TOKEN or GH_TOKEN",
            },
        };
        Err(ForgeError::Setup(problem.to_owned()))
    }

    pub(super) async fn session(&self, reach: &Reach, needs: Permissions) -> Result<Arc<Session>> {
        match self {
            Self::Token(session) => Ok(session.clone()),
            Self::App(app) => app.session(reach, needs, None).await,
        }
    }

    /// Another token in place of one that was refused, if we can make one.
    pub(super) async fn renew(
        &self,
        reach: &Reach,
        needs: Permissions,
        refused: &Session,
    ) -> Result<Option<Arc<Session>>> {
        match self {
            Self::Token(_) => Ok(None),
            Self::App(app) => app.session(reach, needs, Some(&refused.token)).await.map(Some),
        }
    }

    pub(super) async fn revoke(&self) {
        let Self::App(app) = self else { return };
        let slots: Vec<_> = lock(&app.minted).drain().map(|(_, slot)| slot).collect();
        join_all(slots.iter().map(|slot| async {
            if let Some((session, _)) = slot.lock().await.take() {
                // One that escapes this expires within the hour.
                session.send(&Call::new(Method::DELETE, "/installation/token")).await.ok();
            }
        }))
        .await;
    }
}

type Slot = Arc<tokio::sync::Mutex<Option<(Arc<Session>, Timestamp)>>>;

pub(super) struct App {
    id: u64,
    pem: Secret,
    key: OnceLock<Option<octocrab::EncodingKey>>,
    endpoint: Endpoint,
    keyring: Arc<Keyring>,
    /// By owner.
    installations: tokio::sync::Mutex<HashMap<String, Installation>>,
    minted: Mutex<HashMap<(Reach, Permissions), Slot>>,
}

#[derive(Clone, Deserialize)]
struct Installation {
    id: u64,
    #[serde(default)]
    permissions: BTreeMap<String, String>,
}

impl App {
    pub(super) async fn login(&self) -> Result<String> {
        let slug: String = self.as_itself()?.json(&Call::new(Method::GET, "/app"), "/slug").await?;
        Ok(super::shapes::bot_login(&slug))
    }

    fn as_itself(&self) -> Result<Session> {
        let parse = || octocrab::EncodingKey::from_rsa_pem(self.pem.expose().as_bytes()).ok();
        let key = self.key.get_or_init(parse).as_ref();
        let jwt = key.and_then(|key| octocrab::auth::create_jwt(self.id.into(), key).ok());
        let jwt = jwt.ok_or_else(|| {
            ForgeError::Setup(
                "HARNESS_APP_PRIVATE_KEY is not an RSA key; give the text of the App's .pem file"
                    .to_owned(),
            )
        })?;
        Ok(Session::new(
            self.endpoint.clone(),
            self.keyring.keep(&jwt),
            "HARNESS_APP_ID or HARNESS_APP_PRIVATE_KEY",
        ))
    }

    async fn session(
        &self,
        reach: &Reach,
        needs: Permissions,
        refused: Option<&Secret>,
    ) -> Result<Arc<Session>> {
        let slot = lock(&self.minted).entry((reach.clone(), needs)).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((session, expires)) = &*slot
            && expires.duration_since(Timestamp::now()) > MARGIN
            && refused != Some(&session.token)
        {
            return Ok(session.clone());
        }
        let (token, expires) = self.mint(reach, needs).await?;
        let session = Arc::new(Session::new(self.endpoint.clone(), token, "the App's token"));
        *slot = Some((session.clone(), expires));
        Ok(session)
    }

    async fn mint(&self, reach: &Reach, needs: Permissions) -> Result<(Secret, Timestamp)> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
            expires_at: Timestamp,
        }

        let app = self.as_itself()?;
        let installation = self.installation(&app, reach).await?;
        // An empty set would be read as "everything".
        let mut permissions = BTreeMap::from([("metadata", "read")]);
        for &(name, level) in needs {
            match (level, installation.permissions.get(name).map(String::as_str)) {
                // To ask for what was not granted fails the whole request, and few reads need all.
                ("read", None) => {}
                // The push is then refused, in GitHub's own words.
                (_, None) if name == "workflows" => {}
                ("write", None | Some("read")) => {
                    return Err(ForgeError::Forbidden(format!(
                        "the App may not write {name} for {}; grant that in the App's settings",
                        reach.owner
                    )));
                }
                _ => drop(permissions.insert(name, level)),
            }
        }
        let mut body = json!({"permissions": permissions});
        if let Some(name) = &reach.repository {
            body["repositories"] = json!([name]);
        }
        let route = format!("/app/installations/{}/access_tokens", installation.id);
        let minted: Minted = match app.json(&Call::new(Method::POST, route).body(body), "").await {
            Err(ForgeError::Rejected(why)) if why.contains("repository") => {
                return Err(reach.not_installed());
            }
            minted => minted?,
        };
        Ok((self.keyring.keep(&minted.token), minted.expires_at))
    }

    async fn installation(&self, app: &Session, reach: &Reach) -> Result<Installation> {
        let mut known = self.installations.lock().await;
        if let Some(installation) = known.get(&reach.owner) {
            return Ok(installation.clone());
        }
        let call = Call::new(Method::GET, format!("{}/installation", reach.route()));
        let installation: Installation =
            super::found(app.json(&call, "").await)?.ok_or_else(|| reach.not_installed())?;
        known.insert(reach.owner.clone(), installation.clone());
        Ok(installation)
    }
}
