//! REST calls: the `gitlab` crate's endpoints, over our transport.

use std::fmt::Display;
use std::sync::Arc;

use gitlab::api::Endpoint;
use gitlab::api::common::path_escaped;
use harness_model::{Item, ItemKind, Project, Secret};
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::transport::pages::{self, Page, Position};
use crate::transport::{Keep, Network, Repeatable, Request, Response, Transport, header, refusal};
use crate::{ForgeError, Result};

/// A [`Call`] to one of the crate's project endpoints, with some of its builder's setters.
macro_rules! on_project {
    ($project:expr, $endpoint:ty $(, $setter:ident($value:expr))* $(,)?) => {
        Call::of(<$endpoint>::builder().project($project.path())$(.$setter($value))*.build())?
    };
}

/// The same, for a pair of endpoints that differ only in the kind of item.
macro_rules! on_item {
    ($item:expr, $issue:ty | $pull:ty $(, $setter:ident($value:expr))* $(,)?) => {
        match $item.kind {
            harness_model::ItemKind::Issue => {
                on_project!($item.project, $issue, issue($item.number) $(, $setter($value))*)
            }
            harness_model::ItemKind::Pull => {
                on_project!($item.project, $pull, merge_request($item.number) $(, $setter($value))*)
            }
        }
    };
}

#[derive(Clone)]
pub(super) struct Call {
    method: Method,
    route: String,
    /// Form-encoded: the query of a `GET`, and otherwise the body.
    parameters: String,
    creates: bool,
}

impl Call {
    pub(super) fn of(built: Result<impl Endpoint, impl Display>) -> Result<Self> {
        let endpoint = built.map_err(malformed)?;
        let parameters = match endpoint.body().map_err(malformed)? {
            Some((_, form)) => String::from_utf8(form).map_err(malformed)?,
            None => {
                let mut url = Url::parse("query:").map_err(malformed)?;
                endpoint.parameters().add_to_url(&mut url);
                url.query().unwrap_or_default().to_owned()
            }
        };
        let (method, route) = (endpoint.method(), endpoint.endpoint().into_owned());
        Ok(Self { method, route, parameters, creates: false })
    }

    /// For a route that the crate lacks, as is `below_item`.
    pub(super) fn below(method: Method, project: &Project, route: impl Display) -> Self {
        let route = format!("projects/{}/{route}", path_escaped(project.path()));
        Self { method, route, parameters: String::new(), creates: false }
    }

    pub(super) fn below_item(method: Method, item: &Item, route: impl Display) -> Self {
        let list = if item.kind == ItemKind::Pull { "merge_requests" } else { "issues" };
        Self::below(method, &item.project, format!("{list}/{}/{route}", item.number))
    }

    pub(super) fn with(self, name: &str, value: impl Display) -> Self {
        self.with_each(name, Some(value))
    }

    pub(super) fn with_each(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        let pairs = values.into_iter().map(|value| (name, value.to_string()));
        form_urlencoded::Serializer::for_suffix(&mut self.parameters, 0).extend_pairs(pairs);
        self
    }

    /// Sent once, whatever becomes of the reply.
    pub(super) fn once(self) -> Self {
        Self { creates: true, ..self }
    }

    fn read<T: DeserializeOwned>(&self, response: &Response) -> Result<T> {
        serde_json::from_slice(response.body()).map_err(|error| {
            let why =
                format!("{} {}: GitLab's reply is malformed: {error}", self.method, self.route);
            if self.creates { ForgeError::Uncertain(why) } else { ForgeError::Malformed(why) }
        })
    }
}

pub(super) struct Api {
    transport: Transport,
    base: String,
    token: Secret,
}

impl Api {
    pub(super) fn new(network: Arc<Network>, server: &Url, token: Secret) -> Self {
        let base = format!("{}/api/v4", server.as_str().trim_end_matches('/'));
        Self { transport: Transport::new(network, &[server], |_| false), base, token }
    }

    fn request(&self, call: &Call) -> Result<Request> {
        let Call { method, route, parameters, creates } = call;
        let request = http::Request::builder().method(method);
        let request = if *creates { request } else { request.extension(Repeatable) };
        // Not PRIVATE-TOKEN: an OAuth token works in this header too.
        let request = request.header("authorization", format!("Bearer {}", self.token.expose()));
        match *method {
            Method::GET => {
                request.uri(format!("{}/{route}?{parameters}", self.base)).body("".into())
            }
            _ => request
                .uri(format!("{}/{route}", self.base))
                .header("content-type", "application/x-www-form-urlencoded")
                .body(parameters.clone().into()),
        }
        .map_err(malformed)
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Response> {
        accepted(call, self.transport.send(self.request(call)?).await?)
    }

    pub(super) async fn download(&self, call: Call, keep: Keep) -> Result<Response> {
        accepted(&call, self.transport.download(self.request(&call)?, keep).await?)
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        call.read(&self.send(&call).await?)
    }

    pub(super) async fn change(&self, call: Call) -> Result<()> {
        self.send(&call).await.map(drop)
    }

    /// A change that GitLab refuses, with one of these words, when it has been made already.
    pub(super) async fn ensure(&self, call: Call, already: &[&str]) -> Result<()> {
        match self.change(call).await {
            Err(ForgeError::Rejected(why) | ForgeError::NotFound(why))
                if already.iter().any(|words| why.contains(words)) =>
            {
                Ok(())
            }
            changed => changed,
        }
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, call: Call) -> Result<Vec<T>> {
        pages::all(&call.route, |position| self.page(&call, 100, position)).await
    }

    /// The crate's own pager stops at a short page, but GitLab drops hidden notes from a page
    /// after it has cut it. Only the headers tell where a list ends.
    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        call: &Call,
        size: usize,
        position: Position,
    ) -> Result<Page<T>> {
        let call = call.clone().with("per_page", size);
        let call = match position {
            Position::First => call,
            Position::Number(number) => call.with("page", number),
            Position::Next(number) => call.with("page", number),
        };
        let response = self.send(&call).await?;
        let number = |name| header(response.headers(), name)?.parse::<u32>().ok();
        Ok(Page {
            items: call.read(&response)?,
            next: number("x-next-page").map(|next| next.to_string()),
            last: number("x-total-pages"),
        })
    }
}

fn accepted(call: &Call, response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let said = ["message", "error", "error_description"].map(|field| match &reply[field] {
        Value::Null => String::new(),
        Value::String(text) => format!(" {text}"),
        other => format!(" {other}"),
    });
    let said: String = said.concat().chars().take(500).collect();
    let remedy = match status.as_u16() {
        300..=399 | 405 => "; if the project has moved, use its new address",
        401 => "; GITLAB_TOKEN is wrong or has expired",
        403 => "; GITLAB_TOKEN needs the `api` scope and the Developer role",
        404 => "; it does not exist, or the token may not see it",
        _ => "",
    };
    let (method, route, code) = (&call.method, &call.route, status.as_u16());
    Err(refusal(status, format!("{method} {route}: GitLab answered {code}{said}{remedy}")))
}

pub(super) fn malformed(cause: impl Display) -> ForgeError {
    ForgeError::Malformed(format!("an exchange with GitLab is malformed: {cause}"))
}
