//! REST and GraphQL calls: octocrab, over our transport.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use harness_model::Secret;
use http::Method;
use http_body_util::{BodyExt, Full};
use octocrab::{AuthState, FromResponse, OctoBody, Octocrab, OctocrabBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::auth::{Credentials, Permissions, Reach};
use crate::transport::pages::{self, Page, Position};
use crate::transport::{Keep, Network, Repeatable, Response, Transport, header, refusal};
use crate::{ForgeError, Result};

const GRAPHQL: &str = "/graphql";

/// Makes any text one path segment or query value.
pub(super) fn encode(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    match text {
        // As a segment, these would name the parent, however they were escaped once.
        "." | ".." => text.replace('.', "%252E"),
        _ => percent_encoding::utf8_percent_encode(text, RESERVED).to_string(),
    }
}

#[derive(Clone)]
pub(super) struct Endpoint {
    transport: Transport,
    rest: Arc<str>,
    graphql: Arc<str>,
}

impl Endpoint {
    pub(super) fn new(network: Arc<Network>, rest: &Url, graphql: &Url) -> Self {
        Self {
            transport: Transport::new(network, &[rest, graphql], throttled),
            rest: rest.as_str().trim_end_matches('/').into(),
            graphql: graphql.as_str().into(),
        }
    }

    async fn carry(self, request: http::Request<OctoBody>) -> Result<http::Response<Full<Bytes>>> {
        let (mut head, body) = request.into_parts();
        let address = match head.uri.path() {
            GRAPHQL => self.graphql.to_string(),
            _ => format!("{}{}", self.rest, head.uri),
        };
        head.uri = address.parse().map_err(malformed)?;
        let download = head.extensions.get::<Keep>().copied();
        let body = body.collect().await.map_err(malformed)?.to_bytes();
        let request = http::Request::from_parts(head, body);
        let response = match download {
            Some(keep) => self.transport.download(request, keep).await?,
            None => self.transport.send(request).await?,
        };
        Ok(response.map(Full::new))
    }
}

/// GitHub reports a rate limit as a 403 too, and inside a 200 from GraphQL.
fn throttled(response: &Response) -> bool {
    let headers = response.headers();
    let says = |words| String::from_utf8_lossy(response.body()).contains(words);
    match response.status().as_u16() {
        403 => {
            header(headers, "x-ratelimit-remaining") == Some("0")
                || headers.contains_key("retry-after")
                || says("rate limit")
        }
        // Quotes in a user's text are escaped, so that cannot pass for this.
        200 => {
            header(headers, "x-ratelimit-resource") == Some("graphql")
                && says(r#""type":"RATE_LIMIT"#)
        }
        _ => false,
    }
}

pub(super) struct Call {
    method: Method,
    route: String,
    body: Option<Value>,
    creates: bool,
    download: Option<Keep>,
}

impl Call {
    pub(super) fn new(method: Method, route: impl Into<String>) -> Self {
        Self { method, route: route.into(), body: None, creates: false, download: None }
    }

    pub(super) fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    fn name(&self) -> String {
        format!("{} {}", self.method, self.route.split('?').next().unwrap_or_default())
    }

    /// The part of a reply at a JSON pointer.
    fn read<T: DeserializeOwned>(&self, response: &Response, pointer: &str) -> Result<T> {
        let bytes = if response.body().is_empty() { b"null" } else { response.body().as_ref() };
        let parsed = match pointer {
            "" => serde_json::from_slice(bytes),
            _ => serde_json::from_slice(bytes).and_then(|whole| take(whole, pointer)),
        };
        parsed.map_err(|error| {
            let message = format!("{}: the reply is not what GitHub sends: {error}", self.name());
            if self.creates {
                ForgeError::Uncertain(message)
            } else {
                ForgeError::Malformed(message)
            }
        })
    }
}

fn take<T: DeserializeOwned>(mut whole: Value, pointer: &str) -> serde_json::Result<T> {
    serde_json::from_value(whole.pointer_mut(pointer).map(Value::take).unwrap_or_default())
}

/// One token, ready to use.
pub(super) struct Session {
    pub(super) token: Secret,
    /// What to check if GitHub refuses the token.
    source: &'static str,
    endpoint: Endpoint,
    client: OnceLock<Octocrab>,
}

impl Session {
    pub(super) fn new(endpoint: Endpoint, token: Secret, source: &'static str) -> Self {
        Self { token, source, endpoint, client: OnceLock::new() }
    }

    /// Built from nothing, so it has no retries, redirects or connections of its own.
    fn client(&self) -> &Octocrab {
        self.client.get_or_init(|| {
            let endpoint = self.endpoint.clone();
            let Ok(client) = OctocrabBuilder::new_empty()
                .with_service(tower::service_fn(move |request| endpoint.clone().carry(request)))
                .with_auth(AuthState::AccessToken { token: self.token.expose().into() })
                .build();
            client
        })
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Response> {
        let mut request = http::Request::builder()
            .method(call.method.clone())
            .uri(&call.route)
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if !call.creates {
            request = request.extension(Repeatable);
        }
        if let Some(keep) = call.download {
            request = request.extension(keep);
        }
        let request = self.client().build_request(request, call.body.as_ref())?;
        let (head, body) = self.client().execute(request).await?.into_parts();
        let response = Response::from_parts(head, body.collect().await?.to_bytes());
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(explain(call, &response, self.source))
        }
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: &Call, pointer: &str) -> Result<T> {
        call.read(&self.send(call).await?, pointer)
    }
}

impl From<octocrab::Error> for ForgeError {
    fn from(error: octocrab::Error) -> Self {
        // Its own message ends in a backtrace.
        let cause = std::error::Error::source(&error);
        match cause.and_then(|cause| cause.downcast_ref::<Self>()) {
            Some(ours) => ours.clone(),
            None => malformed(cause.map(ToString::to_string).unwrap_or_default()),
        }
    }
}

fn malformed(cause: impl std::fmt::Display) -> ForgeError {
    ForgeError::Malformed(format!("an exchange with GitHub is malformed: {cause}"))
}

fn explain(call: &Call, response: &Response, source: &str) -> ForgeError {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let details = reply["errors"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|error| [error, &error["field"], &error["code"], &error["message"]]);
    let said: Vec<_> =
        [&reply["message"]].into_iter().chain(details).filter_map(Value::as_str).collect();
    let said: String = said.join(": ").chars().take(500).collect();
    let remedy = match response.status().as_u16() {
        300..=399 => "; it has moved, so use its new address".to_owned(),
        401 => format!("; {source} is wrong or has expired"),
        403 if said.contains("not permitted to create") => {
            "; turn on \"Allow GitHub Actions to create and approve pull requests\" in the \
             repository's settings, or use an App"
                .to_owned()
        }
        403 => header(response.headers(), "x-accepted-github-permissions")
            .map_or_else(String::new, |needs| format!("; the token needs {needs}")),
        404 => "; it does not exist, or the token may not see it".to_owned(),
        _ => String::new(),
    };
    let status = response.status();
    refusal(status, format!("{}: GitHub answered {} {said}{remedy}", call.name(), status.as_u16()))
}

/// A page of a GraphQL list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Connection<T> {
    /// Null stands for what the token may not see.
    nodes: Vec<Option<T>>,
    page_info: Option<PageInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl<T> Connection<T> {
    pub(super) fn page(self) -> Page<T> {
        let next =
            self.page_info.filter(|info| info.has_next_page).and_then(|info| info.end_cursor);
        Page { items: self.nodes.into_iter().flatten().collect(), next, last: None }
    }
}

/// Calls about one repository or owner, under a token with certain permissions. A route that does
/// not start with `/` is below that repository.
pub(super) struct Api<'a> {
    credentials: &'a Credentials,
    reach: Reach,
    needs: Permissions,
}

impl<'a> Api<'a> {
    pub(super) fn new(credentials: &'a Credentials, reach: Reach, needs: Permissions) -> Self {
        Self { credentials, reach, needs }
    }

    fn call(&self, method: Method, route: &str) -> Call {
        match route {
            "" => Call::new(method, self.reach.route()),
            _ if route.starts_with('/') => Call::new(method, route),
            _ => Call::new(method, format!("{}/{route}", self.reach.route())),
        }
    }

    async fn send(&self, call: &Call) -> Result<Response> {
        let session = self.credentials.session(&self.reach, self.needs).await?;
        let response = session.send(call).await;
        if matches!(response, Err(ForgeError::Unauthorised(_)))
            && let Some(fresh) = self.credentials.renew(&self.reach, self.needs, &session).await?
        {
            return fresh.send(call).await;
        }
        response
    }

    async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        call.read(&self.send(&call).await?, "")
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.json(self.call(Method::GET, route)).await
    }

    pub(super) async fn download(&self, route: &str, keep: Keep) -> Result<Bytes> {
        let call = Call { download: Some(keep), ..self.call(Method::GET, route) };
        Ok(self.send(&call).await?.into_body())
    }

    /// Sent once.
    pub(super) async fn create<T: DeserializeOwned>(&self, route: &str, body: Value) -> Result<T> {
        self.json(Call { creates: true, ..self.call(Method::POST, route).body(body) }).await
    }

    /// A change that is safe to repeat.
    pub(super) async fn change(&self, method: Method, route: &str, body: Value) -> Result<Value> {
        self.json(self.call(method, route).body(body)).await
    }

    /// Succeeds if the thing is gone already.
    pub(super) async fn delete(&self, route: &str) -> Result<()> {
        super::found(self.send(&self.call(Method::DELETE, route)).await).map(drop)
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        self.list_in(route, "").await
    }

    /// A list that each reply holds at a JSON pointer.
    pub(super) async fn list_in<T: DeserializeOwned>(
        &self,
        route: &str,
        at: &str,
    ) -> Result<Vec<T>> {
        pages::all(route, |position| self.page(route, at, 100, position)).await
    }

    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        route: &str,
        pointer: &str,
        size: usize,
        position: Position,
    ) -> Result<Page<T>> {
        let (path, filters) = route.split_once('?').unwrap_or((route, ""));
        let query = match position {
            Position::First => format!("per_page={size}&{filters}"),
            Position::Number(number) => format!("per_page={size}&page={number}&{filters}"),
            Position::Next(query) => query,
        };
        let call = self.call(Method::GET, &format!("{path}?{}", query.trim_end_matches('&')));
        let response = self.send(&call).await?;
        let items = call.read(&response, pointer)?;
        let links = response.map(|_| Full::from("[]").map_err(|never| match never {}));
        let links = octocrab::Page::<()>::from_response(links).await?;
        // Only the query of a link is used: the server does not choose where a token goes.
        let next = links.next.as_ref().and_then(|link| link.query()).map(str::to_owned);
        Ok(Page { items, next, last: links.number_of_pages() })
    }

    /// A query, or a mutation that is safe to repeat. Gives the data at a JSON pointer.
    pub(super) async fn query<T: DeserializeOwned>(
        &self,
        document: &str,
        variables: Value,
        pointer: &str,
    ) -> Result<T> {
        take(self.graphql(document, variables, false).await?, pointer).map_err(malformed)
    }

    /// A mutation that is sent once.
    pub(super) async fn mutate_once(&self, document: &str, variables: Value) -> Result<Value> {
        self.graphql(document, variables, true).await
    }

    /// Every node of a list, from a document that takes `$after`.
    pub(super) async fn nodes<T: DeserializeOwned>(
        &self,
        document: &str,
        variables: Value,
        pointer: &str,
    ) -> Result<Vec<T>> {
        pages::all(pointer, |position| {
            let mut variables = variables.clone();
            if let Position::Next(cursor) = position {
                variables["after"] = cursor.into();
            }
            async move { self.query(document, variables, pointer).await.map(Connection::page) }
        })
        .await
    }

    async fn graphql(&self, document: &str, variables: Value, creates: bool) -> Result<Value> {
        let body = json!({"query": document, "variables": variables});
        let reply =
            self.json(Call { creates, ..Call::new(Method::POST, GRAPHQL).body(body) }).await;
        let mut reply: Value = super::found(reply)?.ok_or_else(|| {
            ForgeError::Unsupported(
                "this server has no GraphQL API; check GITHUB_GRAPHQL_URL".into(),
            )
        })?;
        let hidden_node = |error: &&Value| {
            let last = error["path"].as_array().and_then(|path| path.last());
            error["type"] == "FORBIDDEN" && last.is_some_and(Value::is_number)
        };
        let mut errors = reply["errors"].as_array().into_iter().flatten();
        let Some(error) = errors.find(|error| !hidden_node(error)) else {
            return Ok(reply.get_mut("data").map(Value::take).unwrap_or_default());
        };
        let message =
            format!("GitHub's GraphQL API: {}", error["message"].as_str().unwrap_or("error"));
        Err(match error["type"].as_str() {
            Some("NOT_FOUND") => ForgeError::NotFound(message),
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => ForgeError::Forbidden(message),
            _ => ForgeError::Rejected(message),
        })
    }
}
