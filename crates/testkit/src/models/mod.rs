//! Strict fakes of the model providers, written from their documents.
//!
//! ```text
//! let model = FakeModel::new(Api::Anthropic, [Turn::bash("ls"), Turn::result(json!({}))]);
//! model.connect(&mut world);
//! assert_eq!(model.bodies()[1]["messages"][2]["content"][0]["type"], "tool_result");
//! ```

mod anthropic;
mod aws;
mod openai;
mod turn;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::{Value, json};

use self::turn::{Fault, Wire};
pub use self::turn::{Gate, Turn};
use crate::World;
use crate::server::{Reply, Request, Server};

/// The key, token or secret key that every fake accepts.
pub const KEY: &str = "fake-model-key-7f3a9c1e5b2d8046";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    Vertex,
    Bedrock,
    /// Chat Completions and Responses.
    OpenAi,
    OpenRouter,
    OpenCode,
    Cloudflare,
    Ollama,
    /// Its OpenAI-compatible endpoint.
    Gemini,
    Azure,
}

pub struct FakeModel {
    api: Api,
    server: Server,
    complaints: Arc<Mutex<Vec<String>>>,
}

impl FakeModel {
    /// Gives each valid request the next turn, and after the last says "Done.".
    pub fn new(api: Api, turns: impl IntoIterator<Item = Turn>) -> Self {
        let turns = Mutex::new(VecDeque::from_iter(turns));
        Self::with(api, move |_| turns.lock().unwrap().pop_front().unwrap_or(Turn::say("Done.")))
    }

    /// Asks `decide` about the body of each valid request. It may block.
    pub fn with(api: Api, decide: impl Fn(&Value) -> Turn + Send + Sync + 'static) -> Self {
        let complaints = Arc::<Mutex<Vec<String>>>::default();
        let noted = complaints.clone();
        let server = Server::http(move |request| match api.accept(request) {
            Ok(asked) => answer(api, &asked, decide(&asked.body)),
            Err((status, message)) => {
                noted.lock().unwrap().push(format!("{status}: {message}"));
                api.error(status, &message)
            }
        });
        Self { api, server, complaints }
    }

    /// With no path.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The variables that a user of this provider would set, pointed at the fake.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let (address, path, others): (_, _, &[(&str, &str)]) = match self.api {
            Api::Anthropic => ("ANTHROPIC_BASE_URL", "", &[("ANTHROPIC_API_KEY", KEY)]),
            Api::OpenAi => ("OPENAI_BASE_URL", "/v1", &[("OPENAI_API_KEY", KEY)]),
            Api::OpenRouter => ("OPENROUTER_BASE_URL", "/api/v1", &[("OPENROUTER_API_KEY", KEY)]),
            Api::OpenCode => ("OPENCODE_BASE_URL", "/zen/v1", &[("OPENCODE_API_KEY", KEY)]),
            Api::Ollama => ("OLLAMA_HOST", "", &[]),
            Api::Gemini => ("GOOGLE_GEMINI_BASE_URL", "", &[("GEMINI_API_KEY", KEY)]),
            Api::Azure => ("AZURE_OPENAI_ENDPOINT", "/", &[("AZURE_OPENAI_API_KEY", KEY)]),
            Api::Cloudflare => (
                "CLOUDFLARE_BASE_URL",
                "/client/v4",
                &[("CLOUDFLARE_API_KEY", KEY), ("CLOUDFLARE_ACCOUNT_ID", "acct")],
            ),
            Api::Vertex => (
                "ANTHROPIC_VERTEX_BASE_URL",
                "/v1",
                &[("GOOGLE_OAUTH_ACCESS_TOKEN", KEY), ("ANTHROPIC_VERTEX_PROJECT_ID", "proj")],
            ),
            Api::Bedrock => (
                "ANTHROPIC_BEDROCK_BASE_URL",
                "",
                &[
                    ("AWS_ACCESS_KEY_ID", aws::KEY_ID),
                    ("AWS_SECRET_ACCESS_KEY", KEY),
                    ("AWS_SESSION_TOKEN", aws::SESSION_TOKEN),
                    ("AWS_REGION", aws::REGION),
                ],
            ),
        };
        let others = others.iter().map(|(name, value)| (*name, (*value).to_owned()));
        others.chain([(address, self.url() + path)]).collect()
    }

    pub fn connect(&self, world: &mut World) {
        for (name, value) in self.env() {
            world.set(name, value);
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(Request::json).collect()
    }

    /// What was wrong with each request that the provider would have rejected.
    pub fn complaints(&self) -> Vec<String> {
        self.complaints.lock().unwrap().clone()
    }
}

/// A request that the provider would accept.
struct Asked {
    wire: Wire,
    model: String,
    streams: bool,
    body: Value,
}

type Rejection = (u16, String);

fn require(holds: bool, status: u16, message: &str) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err((status, message.to_owned())) }
}

/// Rejects a field that is not in the space-separated list.
fn only_fields(body: &Value, known: &str) -> Result<(), Rejection> {
    let mut names = body.as_object().into_iter().flat_map(|fields| fields.keys());
    let extra = names.find(|name| !known.split(' ').any(|known| known == *name));
    extra.map_or(Ok(()), |name| Err((400, format!("{name}: Extra inputs are not permitted"))))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

impl Api {
    fn accept(self, request: &Request) -> Result<Asked, Rejection> {
        require(request.method == "POST", 405, "method not allowed")?;
        let body = request.json();
        let (wire, model, streams) =
            self.route(&request.path, &body).ok_or((404, "no such path".into()))?;
        let bearer = request.header("authorization") == Some(&format!("Bearer {KEY}"));
        let api_key = request.header("x-api-key") == Some(KEY);
        match self {
            Self::Ollama => {}
            Self::Gemini => require(bearer, 400, "Please pass a valid API key")?,
            Self::Azure if request.header("api-key") == Some(KEY) => {}
            Self::Bedrock if !bearer => aws::verify(request)?,
            Self::OpenCode if model.ends_with("-free") => {}
            Self::OpenCode if wire == Wire::Messages => require(api_key, 401, "invalid x-api-key")?,
            Self::Anthropic => require(api_key || bearer, 401, "invalid x-api-key")?,
            _ => {
                let sent = request.header("authorization").unwrap_or_default();
                require(bearer, 401, &format!("Incorrect API key provided: {sent}"))?;
            }
        }
        let is_json = request.header("content-type") == Some("application/json");
        require(
            is_json && body.is_object() && !model.is_empty(),
            400,
            "not a request for a model",
        )?;
        let asked = Asked { wire, model, streams, body };
        match wire {
            Wire::Messages => anthropic::check(self, request, &asked)?,
            Wire::Chat => openai::check_chat(self, &asked.body)?,
            Wire::Responses => openai::check_responses(&asked.body)?,
        }
        Ok(asked)
    }

    fn route(self, path: &str, body: &Value) -> Option<(Wire, String, bool)> {
        let hosted = |model: &str, method, [whole, streamed]: [&str; 2]| {
            let model = percent_encoding::percent_decode_str(model).decode_utf8_lossy();
            (method == whole || method == streamed)
                .then(|| (Wire::Messages, model.into(), method == streamed))
        };
        let prefix = match self {
            Self::Vertex => {
                let (_, rest) =
                    path.strip_prefix("/v1/projects/proj/locations/")?.split_once('/')?;
                let (model, method) =
                    rest.strip_prefix("publishers/anthropic/models/")?.split_once(':')?;
                return hosted(model, method, ["rawPredict", "streamRawPredict"]);
            }
            Self::Bedrock => {
                let (model, method) = path.strip_prefix("/model/")?.split_once('/')?;
                return hosted(model, method, ["invoke", "invoke-with-response-stream"]);
            }
            Self::Anthropic | Self::OpenAi | Self::Ollama => "/v1/",
            Self::Gemini => "/v1beta/openai/",
            Self::Azure => "/openai/v1/",
            Self::OpenRouter => "/api/v1/",
            Self::OpenCode => "/zen/v1/",
            Self::Cloudflare => "/client/v4/accounts/acct/ai/v1/",
        };
        let wire = match path.strip_prefix(prefix)? {
            "messages" | "responses" if self == Self::Gemini => return None,
            "messages" if matches!(self, Self::OpenAi | Self::Cloudflare | Self::Azure) => {
                return None;
            }
            "messages" => Wire::Messages,
            "chat/completions" if self != Self::Anthropic => Wire::Chat,
            "responses" if self != Self::Anthropic => Wire::Responses,
            _ => return None,
        };
        Some((wire, body["model"].as_str().unwrap_or_default().to_owned(), body["stream"] == true))
    }

    fn error(self, status: u16, message: &str) -> Reply {
        let body = match self {
            Self::Anthropic => anthropic::error(status, message),
            Self::Vertex | Self::Gemini => {
                json!([{ "error": { "code": status, "message": message } }])
            }
            Self::Bedrock => json!({ "message": message }),
            Self::Cloudflare => json!({ "success": false, "errors": [{ "message": message }] }),
            _ => json!({ "error": { "message": message, "type": "api_error", "code": null } }),
        };
        Reply::json(status, &body)
    }
}

fn answer(api: Api, asked: &Asked, mut turn: Turn) -> Reply {
    match &turn.fault {
        Some(Fault::Status(status, message)) => {
            return api.error(*status, message).header("retry-after", 0);
        }
        Some(Fault::Body(status, body)) => return Reply::json(*status, body),
        Some(Fault::Lost) => return Reply::lost(),
        Some(Fault::Cut) if !asked.streams => return Reply::lost(),
        _ => {}
    }
    turn.bind(asked);
    let (whole, mut events) = match asked.wire {
        Wire::Messages => anthropic::answer(asked, &turn),
        Wire::Chat => openai::chat(api, asked, &turn),
        Wire::Responses => openai::response(asked, &turn),
    };
    if !asked.streams || turn.in_one_piece {
        turn.gate.iter().for_each(Gate::pass);
        return Reply::json(200, &whole);
    }
    // Faults and gates come after the content, and before the events that report usage.
    let closing = events.split_off(events.len() - closing_events(asked));
    let encode = |events: &[Value]| -> Vec<io::Result<Bytes>> {
        let encoded = events
            .iter()
            .map(|event| if api == Api::Bedrock { aws::frame(event) } else { sse(event) });
        // Pieces end anywhere, as they do on a network.
        encoded
            .collect::<Vec<_>>()
            .concat()
            .chunks(211)
            .map(|piece| Ok(piece.to_vec().into()))
            .collect()
    };
    let end = match turn.fault {
        Some(Fault::Cut) => vec![Err(io::Error::other("the stream is cut on purpose"))],
        Some(Fault::InStream(error)) if asked.wire == Wire::Messages => {
            let own = error.map(|error| json!({ "type": "error", "error": error }));
            encode(&[own.unwrap_or_else(|| anthropic::error(529, "Overloaded"))])
        }
        Some(Fault::InStream(error)) => encode(&[openai::stream_error(asked.wire, error)]),
        _ => encode(&closing),
    };
    let wait = std::iter::from_fn(move || {
        turn.gate.take().and_then(|gate| {
            gate.pass();
            None
        })
    });
    let kind = if api == Api::Bedrock {
        "application/vnd.amazon.eventstream"
    } else {
        "text/event-stream"
    };
    Reply::pieces(encode(&events).into_iter().chain(wait).chain(end)).header("content-type", kind)
}

fn closing_events(asked: &Asked) -> usize {
    match asked.wire {
        Wire::Messages => 2,
        Wire::Chat => 2 + usize::from(openai::reports_usage(asked)),
        Wire::Responses => 1,
    }
}

fn sse(event: &Value) -> Vec<u8> {
    match (event.as_str(), event["type"].as_str()) {
        (Some(text), _) => format!(": keep-alive\n\ndata: {text}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    }
    .into_bytes()
}

/// A text as the two deltas that it arrives in.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
