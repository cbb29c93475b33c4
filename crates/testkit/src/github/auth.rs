//! Tokens, the App, and who may do what.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::rest::{Answer, error, not_found, ok};
use super::state::{Permissions, Repo, State, Token};
use super::{APP_LOGIN, render};
use crate::server::{Reply, Request};

pub(crate) const APP_ID: u64 = 4242;
const INSTALLATION: &str = "77";

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

/// An RSA key in PEM form, made once for each test process.
pub fn private_key() -> String {
    let text = BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref());
    let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    let label = "PRIVATE KEY-----";
    format!("-----BEGIN {label}\n{}\n-----END {label}\n", lines.join("\n"))
}

/// Write access to the usual things and to some more.
pub(crate) fn writable(more: &[&str]) -> Permissions {
    let usual = ["actions", "checks", "contents", "issues", "pull_requests", "statuses"];
    let writable = usual.iter().chain(more).map(|name| ((*name).into(), "write".into()));
    writable.chain([("metadata".into(), "read".into())]).collect()
}

pub(crate) fn issue(state: &mut State, prefix: &str, token: Token) -> String {
    let text = prefix.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(36));
    let text: String = text.collect();
    state.tokens.insert(text.clone(), token);
    text
}

pub(crate) fn bearer(request: &Request) -> Option<&str> {
    let header = request.header("authorization")?;
    header.strip_prefix("Bearer ").or_else(|| header.strip_prefix("token "))
}

pub(crate) fn authenticate(state: &State, text: Option<&str>) -> Result<Token, Reply> {
    let token = text.and_then(|text| state.tokens.get(text));
    let live = token.filter(|token| token.expires.is_none_or(|expires| state.now() < expires));
    live.cloned().ok_or_else(|| error(401, "Bad credentials"))
}

impl Token {
    fn reaches(&self, repo: &Repo) -> bool {
        self.repos.as_ref().is_none_or(|repos| repos.contains(&repo.name))
    }

    pub(crate) fn sees(&self, repo: &Repo) -> bool {
        repo.visibility == "public"
            || self.reaches(repo) && (self.permissions.is_some() || repo.rank(&self.login) > 0)
    }

    pub(crate) fn holds(&self, permission: &str, level: &str) -> bool {
        self.permissions.as_ref().is_none_or(|held| grants(held, permission, level))
    }

    pub(crate) fn may_read(&self, repo: &Repo, permission: &str) -> Result<(), Reply> {
        let public = repo.visibility == "public" && permission != "actions";
        allowed(public || self.holds(permission, "read"), permission, "read")
    }

    /// An integration needs the permission, and a person needs the rank.
    pub(crate) fn may_write(
        &self,
        repo: &Repo,
        permission: &str,
        rank: usize,
    ) -> Result<(), Reply> {
        if self.permissions.is_none() && repo.rank(&self.login) < rank {
            return Err(error(403, "Must have push access to repository"));
        }
        allowed(self.reaches(repo) && self.holds(permission, "write"), permission, "write")
    }
}

fn grants(held: &Permissions, permission: &str, level: &str) -> bool {
    held.get(permission).is_some_and(|held| held == level || held == "write")
}

fn allowed(allowed: bool, permission: &str, level: &str) -> Result<(), Reply> {
    if allowed {
        return Ok(());
    }
    let refusal = error(403, "Resource not accessible by integration");
    Err(refusal.header("x-accepted-github-permissions", format!("{permission}={level}")))
}

/// The routes that take the App's own signature.
pub(crate) fn serve_app(state: &mut State, request: &Request, route: &[&str]) -> Answer {
    let claims = bearer(request).and_then(verified_claims);
    let claims = claims.ok_or_else(|| error(401, "A JSON web token could not be decoded"))?;
    let (now, time) =
        (Timestamp::now().as_second(), |name: &str| claims[name].as_i64().unwrap_or(0));
    if claims["iss"] != APP_ID || time("iat") > now || !(now..=now + 600).contains(&time("exp")) {
        return Err(error(401, "The token's claims are not valid"));
    }
    let installed = || ok(&render::installation(&state.url, INSTALLATION, &state.app_permissions));
    match (request.method.as_str(), route) {
        ("GET", ["app"]) => ok(&render::app(&state.url, APP_LOGIN)),
        ("GET", ["orgs", _, "installation"]) => installed(),
        ("GET", ["repos", owner, name, "installation"]) => {
            state.find_repo(&format!("{owner}/{name}")).ok_or_else(not_found)?;
            installed()
        }
        ("POST", ["app", "installations", INSTALLATION, "access_tokens"]) => {
            mint(state, &request.json())
        }
        _ => Err(not_found()),
    }
}

fn verified_claims(jwt: &str) -> Option<Value> {
    let (signed, signature) = jwt.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
}

fn mint(state: &mut State, body: &Value) -> Answer {
    let asked = serde_json::from_value::<Permissions>(body["permissions"].clone()).ok();
    let permissions =
        asked.filter(|it| !it.is_empty()).unwrap_or_else(|| state.app_permissions.clone());
    if !permissions.iter().all(|(name, level)| grants(&state.app_permissions, name, level)) {
        return Err(error(422, "The permissions requested are not granted to this installation."));
    }
    let repos = body["repositories"].as_array().map(|names| {
        let named = |full: &&String| names.contains(&json!(full.split_once('/').unwrap().1));
        state.repos.keys().filter(named).cloned().collect::<Vec<_>>()
    });
    if repos.as_ref().is_some_and(Vec::is_empty) {
        return Err(error(422, "There is at least one repository that does not exist."));
    }
    let expires = state.now() + SignedDuration::from_hours(1);
    let mut reply = json!({"expires_at": expires, "permissions": permissions});
    let token = Token {
        login: APP_LOGIN.into(),
        permissions: Some(permissions),
        repos,
        expires: Some(expires),
    };
    state.minted.push(token.clone());
    reply["token"] = issue(state, &format!("ghs_{APP_ID}_eyJhbGciOiJFUzI1NiJ9.e30."), token).into();
    Ok(Reply::json(201, &reply))
}
