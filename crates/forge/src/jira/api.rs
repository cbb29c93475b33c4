//! Finding out which Jira a site is and where it takes our token, and then calling it.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_model::tracker::User;
use harness_model::{Env, Secret, text};
use http::{HeaderValue, Method};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::shapes::{self, Listing};
use crate::connect::Keyring;
use crate::transport::pages::{self, Page, Position};
use crate::transport::{Network, Repeatable, Request, Response, Transport, address, refusal};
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
        let (deployment, authorization) = match (info["deploymentType"].as_str(), &self.pair) {
            (Some("Cloud"), Some(pair)) => (Deployment::Cloud, format!("Basic {}", pair.expose())),
            (Some("Cloud"), None) => {
                let remedy = "Jira Cloud needs JIRA_USER_EMAIL: the address of the token's owner";
                return Err(ForgeError::Setup(remedy.into()));
            }
            _ => (Deployment::DataCenter, format!("Bearer {}", self.token.expose())),
        };
        let mut authorization = HeaderValue::try_from(authorization).map_err(|_| {
            ForgeError::Setup("JIRA_TOKEN holds a character that no token has".into())
        })?;
        authorization.set_sensitive(true);
        let greet = |base: &Url| self.at(base, deployment, Some(authorization.clone())).greet();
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

    fn at(&self, base: &Url, deployment: Deployment, authorization: Option<HeaderValue>) -> Api {
        Api {
            deployment,
            us: User::default(),
            open_levels: self.open_levels.clone(),
            base: base.as_str().trim_end_matches('/').to_owned(),
            authorization,
            transport: Transport::new(self.network.clone(), &[base], |_| false),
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
    base: String,
    authorization: Option<HeaderValue>,
    pub(super) transport: Transport,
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
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let route = if query.is_empty() { route.to_owned() } else { format!("{route}?{query}") };
        self.json(self.request(Method::GET, &route, &Value::Null)?).await
    }

    /// A whole list that is paged by offset. Jira may give shorter pages than were asked for.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let fetch = |position| async move {
            let start = if let Position::Next(start) = position { start } else { "0".to_owned() };
            let query = [query, &[("startAt", &*start), ("maxResults", "1000")]].concat();
            Ok(Page::from(self.get::<Listing<T>>(route, &query).await?))
        };
        pages::all(route, fetch).await
    }

    /// A POST that only reads, or that does nothing new when it is repeated.
    pub(super) async fn ask<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        let mut request = self.request(Method::POST, route, body)?;
        request.extensions_mut().insert(Repeatable);
        self.json(request).await
    }

    pub(super) async fn create<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        match self.json(self.request(Method::POST, route, body)?).await {
            // Jira said yes, so it may well have been created.
            Err(ForgeError::Malformed(why)) => Err(ForgeError::Uncertain(why)),
            answered => answered,
        }
    }

    pub(super) async fn change(&self, method: Method, route: &str, body: &Value) -> Result<()> {
        let mut pauses = CONFLICT_PAUSES_MS.into_iter();
        loop {
            let request = self.request(method.clone(), route, body)?;
            let name = name(&request);
            let response = self.transport.send(request).await?;
            match pauses.next().filter(|_| response.status() == 409) {
                Some(pause) => tokio::time::sleep(Duration::from_millis(pause)).await,
                None => return accepted(&name, &response),
            }
        }
    }

    fn request(&self, method: Method, route: &str, body: &Value) -> Result<Request> {
        let api = match self.deployment {
            _ if route.starts_with('/') => "",
            Deployment::Cloud => "/rest/api/3/",
            Deployment::DataCenter => "/rest/api/2/",
        };
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{}{api}{route}", self.base))
            .header("accept", "application/json")
            .header("content-type", "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let body = if body.is_null() { String::new() } else { body.to_string() };
        request.body(body.into()).map_err(|error| ForgeError::Setup(error.to_string()))
    }

    async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let name = name(&request);
        let response = self.transport.send(request).await?;
        accepted(&name, &response)?;
        let body = if response.body().is_empty() { b"null" } else { &response.body()[..] };
        serde_json::from_slice(body).map_err(|error| {
            ForgeError::Malformed(format!("{name}: the reply is not what Jira sends ({error})"))
        })
    }
}

fn name(request: &Request) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

fn accepted(name: &str, response: &Response) -> Result<()> {
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let general = reply["errorMessages"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let by_field = reply["errors"].as_object().into_iter().flatten();
    let by_field = by_field.map(|(field, why)| format!(" {field}: {why}"));
    let said: String = general.map(|it| format!(" {it}")).chain(by_field).collect();
    let remedy = match status.as_u16() {
        401 => {
            " Check JIRA_BASE_URL, JIRA_TOKEN, which may have expired, and on Cloud \
             JIRA_USER_EMAIL; for a scoped token, also JIRA_API_URL."
        }
        403 => " Give the token's account this permission in the project.",
        404 => " Jira says the same of what the token's account may not see.",
        413 => " The issue has as many comments or links as Jira allows.",
        _ => "",
    };
    let said = text::truncate(&said, 500);
    Err(refusal(status, format!("{name}: Jira answered {status}.{said}{remedy}")))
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
