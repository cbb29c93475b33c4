//! Finding out which Jira a site is and where it takes our token, and then calling it.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_model::tracker::User;
use harness_model::{Env, Secret};
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::shapes::{self, Listing};
use crate::keyring::Keyring;
use crate::rest::{self, Call, Reply, Rest, Token};
use crate::transport::pages::{Page, Position};
use crate::transport::{Network, Response, address};
use crate::{ForgeError, Result};

/// Pauses before sending again an edit that met someone else's.
const CONFLICT_PAUSES_MS: [u64; 3] = [100, 400, 1600];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Deployment {
    Cloud,
    DataCenter,
}

/// What the environment says.
pub(super) struct Login {
    site: Url,
    api: Option<Url>,
    token: Secret,
    /// The address and the token, encoded for Cloud.
    pair: Option<Secret>,
    open_levels: String,
    network: Arc<Network>,
}

impl Login {
    pub(super) fn new(
        env: &Env,
        site: &Url,
        network: Arc<Network>,
        keyring: &Keyring,
    ) -> Result<Self> {
        let token = env.get("JIRA_TOKEN").or(env.get("JIRA_API_TOKEN")).ok_or_else(|| {
            ForgeError::Setup("set JIRA_TOKEN, and for Jira Cloud JIRA_USER_EMAIL too".into())
        })?;
        let pair = |email| keyring.keep(&BASE64_STANDARD.encode(format!("{email}:{token}")));
        Ok(Self {
            site: site.clone(),
            api: env.get("JIRA_API_URL").map(|it| address("JIRA_API_URL", it)).transpose()?,
            token: keyring.keep(token),
            pair: env.get("JIRA_USER_EMAIL").map(pair),
            open_levels: env.get("JIRA_SECURITY_LEVELS").unwrap_or_default().to_owned(),
            network,
        })
    }

    pub(super) fn site(&self) -> &str {
        self.site.as_str().trim_end_matches('/')
    }

    /// Cloud treats a bad token as none, and then says that issues do not exist. So the token is
    /// tried before anything else.
    pub(super) async fn sign_in(&self) -> Result<Api> {
        let anonymous = self.at(&self.site, Deployment::DataCenter, None);
        let info = match anonymous.get::<Value>("serverInfo", &[]).await {
            // Only Data Center can be set to keep this from strangers.
            Err(
                ForgeError::Unauthorised(_) | ForgeError::Forbidden(_) | ForgeError::NotFound(_),
            ) => Value::Null,
            info => info?,
        };
        let (deployment, scheme, secret) = match (info["deploymentType"].as_str(), &self.pair) {
            (Some("Cloud"), Some(pair)) => (Deployment::Cloud, "Basic", pair),
            (Some("Cloud"), None) => {
                let remedy = "Jira Cloud needs JIRA_USER_EMAIL: the address of the token's owner";
                return Err(ForgeError::Setup(remedy.into()));
            }
            _ => (Deployment::DataCenter, "Bearer", &self.token),
        };
        let token = || Token::new(scheme, secret, "JIRA_TOKEN");
        let greet = |base: &Url| self.at(base, deployment, Some(token())).greet();
        match greet(self.api.as_ref().unwrap_or(&self.site)).await {
            Err(refused @ ForgeError::Unauthorised(_))
                if deployment == Deployment::Cloud && self.api.is_none() =>
            {
                let tenant = anonymous.get::<Value>("/_edge/tenant_info", &[]).await;
                let id = tenant.as_ref().ok().and_then(|tenant| tenant["cloudId"].as_str());
                greet(&id.and_then(|id| gateway(&self.site, id)).ok_or(refused)?).await
            }
            greeted => greeted,
        }
    }

    fn at(&self, base: &Url, deployment: Deployment, token: Option<Token>) -> Api {
        let rest = Rest::new(self.network.clone(), base.as_str(), &[base]);
        Api {
            deployment,
            us: User::default(),
            open_levels: self.open_levels.clone(),
            rest: token.map(|token| rest.signed(token)).unwrap_or(rest),
        }
    }
}

/// Where a scoped token works. Only the token of a site that Atlassian hosts goes there unasked.
fn gateway(site: &Url, cloud_id: &str) -> Option<Url> {
    let hosted = site.scheme() == "https" && site.host_str()?.ends_with(".atlassian.net");
    let plain =
        !cloud_id.is_empty() && cloud_id.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    format!("https://api.atlassian.com/ex/jira/{cloud_id}").parse().ok().filter(|_| hosted && plain)
}

pub(super) struct Api {
    pub(super) deployment: Deployment,
    pub(super) us: User,
    /// The security levels that may be read, with commas between them.
    pub(super) open_levels: String,
    pub(super) rest: Rest<Service>,
}

impl Api {
    async fn greet(mut self) -> Result<Self> {
        self.us = self.get::<shapes::User>("myself", &[]).await?.into();
        Ok(self)
    }

    pub(super) fn is_cloud(&self) -> bool {
        self.deployment == Deployment::Cloud
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> Result<T> {
        self.rest.json(self.query(route, query)).await
    }

    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        self.rest.list(self.query(route, query)).await
    }

    /// A POST that only reads, or that does nothing new when it is repeated.
    pub(super) async fn ask<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        self.rest.json(self.call(Method::POST, route, body)).await
    }

    pub(super) async fn create<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        self.rest.json(self.call(Method::POST, route, body).once()).await
    }

    /// A POST is not repeated when its reply is lost.
    pub(super) async fn change(&self, method: Method, route: &str, body: &Value) -> Result<()> {
        let call = self.call(method.clone(), route, body);
        let call = if method == Method::POST { call.once() } else { call };
        let mut pauses = CONFLICT_PAUSES_MS.into_iter();
        loop {
            let response = self.rest.exchange(&call, None).await?;
            match pauses.next().filter(|_| response.status() == 409) {
                Some(pause) => tokio::time::sleep(Duration::from_millis(pause)).await,
                None => return self.rest.accept(&call, response).map(drop),
            }
        }
    }

    fn query(&self, route: &str, query: &[(&str, &str)]) -> Call {
        let call = self.call(Method::GET, route, &Value::Null);
        query.iter().fold(call, |call, (name, value)| call.with(name, value))
    }

    fn call(&self, method: Method, route: &str, body: &Value) -> Call {
        let api = match self.deployment {
            _ if route.starts_with('/') => "",
            Deployment::Cloud => "/rest/api/3/",
            Deployment::DataCenter => "/rest/api/2/",
        };
        let call = Call::new(method, format!("{api}{route}"));
        if body.is_null() { call } else { call.body(body.clone()) }
    }
}

pub(super) struct Service;

impl rest::Service for Service {
    const NAME: &str = "Jira";
    const HEADERS: &[(&str, &str)] = &[("accept", "application/json")];
    /// Jira may give shorter pages than were asked for.
    const PAGE_SIZE: usize = 1000;

    fn said(body: &Value) -> Vec<String> {
        let general = body["errorMessages"].as_array().into_iter().flatten();
        let by_field = body["errors"].as_object().into_iter().flatten();
        let by_field = by_field.map(|(field, why)| format!("{field}: {why}"));
        general.filter_map(Value::as_str).map(str::to_owned).chain(by_field).collect()
    }

    fn remedy(response: &Response, _: &str) -> Option<String> {
        let remedy = match response.status().as_u16() {
            401 => {
                "check JIRA_BASE_URL, JIRA_TOKEN, which may have expired, and on Cloud \
                 JIRA_USER_EMAIL; for a scoped token, also JIRA_API_URL"
            }
            403 => "give the token's account this permission in the project",
            404 => "Jira says the same of what the token's account may not see",
            413 => "the issue has as many comments or links as Jira allows",
            _ => return None,
        };
        Some(remedy.into())
    }

    fn turn_to(call: Call, size: usize, position: Position) -> Call {
        let start = if let Position::Next(start) = position { start } else { "0".to_owned() };
        call.with("startAt", start).with("maxResults", size)
    }

    fn page<T: DeserializeOwned>(reply: Reply) -> Result<Page<T>> {
        reply.read::<Listing<T>>().map(Page::from)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_site_that_atlassian_hosts_has_a_gateway() {
        let gateway = |site: &str, id| super::gateway(&site.parse().unwrap(), id).map(String::from);
        assert_eq!(
            gateway("https://acme.atlassian.net", "1a-2b").as_deref(),
            Some("https://api.atlassian.com/ex/jira/1a-2b")
        );
        assert_eq!(gateway("https://acme.atlassian.net", "../1a"), None);
        assert_eq!(gateway("https://acme.atlassian.net.example.com", "1a"), None);
    }
}
