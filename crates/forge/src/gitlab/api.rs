//! REST calls: the `gitlab` crate's endpoints, and how GitLab refuses and pages.

use std::fmt::Display;

use gitlab::api::Endpoint;
use gitlab::api::common::path_escaped;
use harness_model::{Item, ItemKind, Project};
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::rest::{self, Call, Reply};
use crate::transport::pages::{Page, Position};
use crate::transport::{Response, header};
use crate::{ForgeError, Result};

/// A [`Call`] to one of the crate's project endpoints, with some of its builder's setters.
macro_rules! on_project {
    ($project:expr, $endpoint:ty $(, $setter:ident($value:expr))* $(,)?) => {
        $crate::gitlab::api::call_to(<$endpoint>::builder().project($project.path())$(.$setter($value))*.build())?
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

pub(super) fn call_to(built: Result<impl Endpoint, impl Display>) -> Result<Call> {
    let endpoint = built.map_err(malformed)?;
    let parameters = match endpoint.body().map_err(malformed)? {
        Some((_, form)) => String::from_utf8(form).map_err(malformed)?,
        None => {
            let mut url = Url::parse("query:").map_err(malformed)?;
            endpoint.parameters().add_to_url(&mut url);
            url.query().unwrap_or_default().to_owned()
        }
    };
    Ok(Call::new(endpoint.method(), endpoint.endpoint()).encoded(parameters))
}

/// For a route that the crate lacks, as is `below_item`.
pub(super) fn below_project(method: Method, project: &Project, route: impl Display) -> Call {
    Call::new(method, format!("projects/{}/{route}", path_escaped(project.path())))
}

pub(super) fn below_item(method: Method, item: &Item, route: impl Display) -> Call {
    let list = if item.kind == ItemKind::Pull { "merge_requests" } else { "issues" };
    below_project(method, &item.project, format!("{list}/{}/{route}", item.number))
}

pub(super) type Api = rest::Rest<Service>;

pub(super) struct Service;

impl rest::Service for Service {
    const NAME: &str = "GitLab";

    fn said(body: &Value) -> Vec<String> {
        let fields = ["message", "error", "error_description"].map(|field| &body[field]);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        fields.into_iter().filter(|value| !value.is_null()).map(text).collect()
    }

    fn remedy(response: &Response, _: &str) -> Option<String> {
        match response.status().as_u16() {
            300..=399 | 405 => Some("if the project has moved, use its new address".into()),
            403 => Some("GITLAB_TOKEN needs the `api` scope and the Developer role".into()),
            _ => None,
        }
    }

    fn turn_to(call: Call, size: usize, position: Position) -> Call {
        let call = call.with("per_page", size);
        match position {
            Position::First => call,
            Position::Number(number) => call.with("page", number),
            Position::Next(number) => call.with("page", number),
        }
    }

    /// The crate's own pager stops at a short page, but GitLab drops hidden notes from a page
    /// after it has cut it. Only the headers tell where a list ends.
    fn page<T: DeserializeOwned>(reply: Reply) -> Result<Page<T>> {
        let number = |name| header(reply.response.headers(), name)?.parse::<u32>().ok();
        Ok(Page {
            items: reply.read()?,
            next: number("x-next-page").map(|next| next.to_string()),
            last: number("x-total-pages"),
        })
    }
}

pub(super) fn malformed(cause: impl Display) -> ForgeError {
    ForgeError::Malformed(format!("an exchange with GitLab is malformed: {cause}"))
}
