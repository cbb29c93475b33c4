//! The only route from a sandbox to a model: it screens each request, checks the budget, adds the
//! credential and meters the answer.

mod answer;
mod cut_input;
mod ledger;
mod meter;
mod recording;
mod refusal;
mod relay;
mod screen;
mod scripted;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use harness_model::agent::RuntimeConfig;
use harness_model::failure::{Category, Failure};
use harness_model::inference::{
    IS_RECORDED_HEADER, Inference, Model, ModelAccess, PLACEHOLDER_KEY, Rates, Script, Wire,
};
use harness_model::usage::{Budget, Usage};
use http::{Method, Request, Response, StatusCode};
use serde_json::json;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use self::answer::Answer;
use self::cut_input::InputCounts;
use self::ledger::Ledger;
pub use self::recording::{Recorder, Recording};
use self::refusal::Refusal;
use self::relay::Relay;
use self::screen::Screened;
use self::scripted::Scripted;
use self::upstream::Upstream;
use crate::client::Outbound;
use crate::{Body, Service, lock};

/// Where the gateway answers on the proxy's address.
pub const PREFIX: &str = "model";

/// The largest request that Anthropic takes.
const MAX_REQUEST_BYTES: usize = 32 << 20;

/// Where answers come from. The agents of one command share one value.
#[derive(Clone, Default)]
pub enum Mode {
    #[default]
    Live,
    Record(Recorder),
    Replay(Recording),
    Script(Script),
}

impl Mode {
    pub fn record(path: &Path) -> Result<Self, GatewayError> {
        Recorder::create(path).map(Self::Record)
    }

    pub fn replay(path: &Path) -> Result<Self, GatewayError> {
        Recording::load(path).map(Self::Replay)
    }

    /// Whether it needs no provider, key or network.
    pub fn is_offline(&self) -> bool {
        matches!(self, Self::Replay(_) | Self::Script(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("cannot use the recording {}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error("{}:{line}: {problem}; make a new recording with --record", path.display())]
    Malformed { path: PathBuf, line: usize, problem: String },
    #[error("the recording has no run of `{0}`; make one with --record")]
    NotRecorded(String),
    #[error("the script has no turns for `{0}`; add them under `agents.{0}.turns`")]
    NotScripted(String),
    #[error("the script has turns for the sub-agent `{name}`, which `{agent}` does not have")]
    UnknownSubAgent { agent: String, name: String },
}

/// The agent that a gateway serves.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub agent: &'a str,
    pub runtime_config: &'a RuntimeConfig,
    /// Those that its runtime speaks.
    pub wires: &'a [Wire],
    pub budget: Budget,
}

pub struct Gateway {
    shared: Arc<Shared>,
    /// An answer is metered to its end even if the client hangs up, until the gateway is dropped.
    exchanges: Mutex<JoinSet<()>>,
}

struct Shared {
    agent: String,
    /// The agent's own comes first.
    models: Vec<Model>,
    /// The name of one of `models`.
    fallback: Option<String>,
    source: Source,
    ledger: Ledger,
    input_counts: InputCounts,
    halted: watch::Sender<Option<Failure>>,
}

enum Source {
    Live(Box<Upstream>, Option<Recorder>),
    Replay(Recording),
    Script(Scripted),
}

impl Gateway {
    /// `inference` is not used if the mode is offline.
    pub fn new(
        caller: Caller<'_>,
        inference: Inference,
        mode: &Mode,
        outbound: Outbound,
    ) -> Result<Self, GatewayError> {
        let live = |recorder: Option<&Recorder>| {
            let models: Vec<Model> = inference.models.iter().map(|(m, _)| m.clone()).collect();
            recorder.map(|recorder| recorder.begin(caller.agent, &models)).transpose()?;
            let upstream = Box::new(Upstream::new(inference, outbound));
            Ok((models, Source::Live(upstream, recorder.cloned())))
        };
        let (models, source) = match mode {
            Mode::Live => live(None)?,
            Mode::Record(recorder) => live(Some(recorder))?,
            Mode::Replay(tape) => (tape.models(caller.agent)?, Source::Replay(tape.clone())),
            Mode::Script(script) => {
                (scripted::models(caller), Source::Script(Scripted::new(script, caller)?))
            }
        };
        let shared = Shared {
            agent: caller.agent.to_owned(),
            models,
            fallback: caller.runtime_config.fallback_model.clone(),
            source,
            ledger: Ledger::new(caller.budget),
            input_counts: InputCounts::default(),
            halted: watch::Sender::new(None),
        };
        Ok(Self { shared: Arc::new(shared), exchanges: Mutex::default() })
    }

    /// How to call the model that the agent's files name so, or with `None` the agent's own.
    /// `address` is the proxy's, as seen inside.
    pub fn access(&self, address: &str, name: Option<&str>) -> Option<ModelAccess> {
        let own = self.access_to(address, name)?;
        let fallback = self.shared.fallback.as_deref();
        let fallback = fallback.and_then(|name| self.access_to(address, Some(name)));
        let fallback = fallback.filter(|other| other.id != own.id).map(Box::new);
        Some(ModelAccess { fallback, ..own })
    }

    fn access_to(&self, address: &str, name: Option<&str>) -> Option<ModelAccess> {
        let mut models = self.shared.models.iter();
        let model = models.find(|model| name.is_none() || model.name.as_deref() == name)?;
        Some(ModelAccess {
            provider: model.provider.clone(),
            id: model.id.clone(),
            wire: *model.wires.first()?,
            base_url: format!("{address}/{PREFIX}"),
            key: PLACEHOLDER_KEY.to_owned(),
            context_tokens: model.context_tokens,
            max_output_tokens: model.max_output_tokens,
            thinking: model.thinking,
            compact_at: model.compact_at,
            cache_seconds: model.cache_seconds,
            has_answered: self.usage().output_tokens > 0,
            is_replayed: matches!(self.shared.source, Source::Replay(_)),
            fallback: None,
        })
    }

    /// The variables by which the makers' SDKs find a model.
    pub fn sandbox_env(&self, address: &str) -> Vec<(String, String)> {
        let mut env = BTreeMap::new();
        for wire in self.shared.models.iter().flat_map(|model| &model.wires) {
            let (maker, version) = match wire {
                Wire::Messages => ("ANTHROPIC", ""),
                Wire::Chat | Wire::Responses => ("OPENAI", "/v1"),
            };
            env.insert(format!("{maker}_BASE_URL"), format!("{address}/{PREFIX}{version}"));
            env.insert(format!("{maker}_API_KEY"), PLACEHOLDER_KEY.to_owned());
        }
        env.extend(self.shared.models.first().map(|own| ("HARNESS_MODEL".into(), own.id.clone())));
        env.into_iter().collect()
    }

    /// What has been spent, with an estimate for answers that are still arriving.
    pub fn usage(&self) -> Usage {
        self.shared.ledger.usage()
    }

    /// The usage, once a request has begun or ended since the last call.
    pub async fn next_usage(&self) -> Usage {
        self.shared.ledger.changed.notified().await;
        self.usage()
    }

    /// The agent's own model, for people to read.
    pub fn describe(&self) -> String {
        let own = self.shared.models.first().map(full_name).unwrap_or_default();
        match self.shared.source {
            Source::Live(..) => own,
            Source::Replay(_) => format!("replay of {own}"),
            Source::Script(_) => "scripted model".to_owned(),
        }
    }

    /// The models that have no listed price, and so are counted at an assumed one.
    pub fn unpriced(&self) -> Vec<String> {
        let unpriced = self.shared.models.iter().filter(|model| model.is_unpriced());
        let mut names: Vec<String> = unpriced.map(full_name).collect();
        names.sort();
        names.dedup();
        names
    }

    /// A sentence for each model that is counted at an assumed price.
    pub fn price_warnings(&self) -> Vec<String> {
        let assumed = self.shared.models.iter().filter(|model| model.price_is_assumed);
        let warning = |model: &Model| {
            let Rates { input, output, .. } = model.rates(0)?;
            Some(format!(
                "{} has no listed price, so it is counted at ${input} for a million tokens in and \
                 ${output} out; list it in providers/prices/",
                full_name(model)
            ))
        };
        assumed.filter_map(warning).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Waits until a request is refused for a reason that no retry can mend, and gives the reason.
    pub async fn halted(&self) -> Failure {
        let mut halted = self.shared.halted.subscribe();
        let reason = halted.wait_for(Option::is_some).await;
        reason.ok().and_then(|reason| reason.clone()).unwrap_or(Category::ModelError.because(""))
    }

    async fn serve(&self, request: Request<Bytes>) -> Result<Response<Body>, Refusal> {
        let path = request.uri().path().strip_prefix("/v1").unwrap_or_default();
        let counting = path == "/messages/count_tokens";
        let wire = Wire::ALL.into_iter().find(|wire| wire.path() == path);
        let wire = wire.or(counting.then_some(Wire::Messages));
        let wire = wire.filter(|_| request.method() == Method::POST).ok_or(Refusal::Path)?;
        let screened = Screened::new(wire, &request, &self.shared.models)?;
        if counting {
            // Answered here, so that nothing reaches a provider without being charged.
            let count = json!({ "input_tokens": screened.input_tokens });
            return Ok(answer::json_response(StatusCode::OK, count.to_string()));
        }
        if request.headers().contains_key(IS_RECORDED_HEADER) {
            let Shared { source, agent, .. } = &*self.shared;
            let has = matches!(source, Source::Replay(tape) if tape.has(agent, &screened));
            return Ok(answer::json_response(StatusCode::OK, has.to_string()));
        }
        let (reply, replied) = oneshot::channel();
        {
            let mut exchanges = lock(&self.exchanges);
            while exchanges.try_join_next().is_some() {}
            exchanges.spawn(self.shared.clone().exchange(screened, reply));
        }
        replied.await.map_err(|_| Refusal::Unreachable("the run has ended".to_owned()))
    }
}

#[async_trait]
impl Service for Gateway {
    fn body_limit(&self) -> usize {
        MAX_REQUEST_BYTES
    }

    async fn call(&self, request: Request<Bytes>) -> Response<Body> {
        self.serve(request).await.unwrap_or_else(|refusal| self.shared.refuse(&refusal))
    }
}

impl Shared {
    async fn exchange(
        self: Arc<Self>,
        mut request: Screened,
        mut reply: oneshot::Sender<Response<Body>>,
    ) {
        let admitted = tokio::select! {
            biased;
            () = reply.closed() => return,
            admitted = self.ledger.admit(&mut request) => admitted,
        };
        let refusal = match admitted {
            Err(refusal) => refusal,
            Ok(ticket) => match self.ask(&request).await {
                Ok(answer) => return Relay::new(&self, &request, ticket).run(answer, reply).await,
                // The provider may have begun to work on a request whose answer was lost.
                Err(refusal @ Refusal::Lost(_)) => refusal,
                Err(refusal) => {
                    ticket.refund();
                    refusal
                }
            },
        };
        reply.send(self.refuse(&refusal)).ok();
    }

    async fn ask(&self, request: &Screened) -> Result<Answer, Refusal> {
        if let Some(reason) = self.halted.borrow().clone() {
            return Err(Refusal::Halt(reason.detail().to_owned()));
        }
        match &self.source {
            Source::Live(upstream, _) => upstream.ask(request).await,
            Source::Replay(recording) => recording.answer(&self.agent, request),
            Source::Script(script) => script.answer(request),
        }
    }

    fn refuse(&self, refusal: &Refusal) -> Response<Body> {
        match refusal {
            Refusal::Spent(_) => self.halt(Category::BudgetSpent, refusal),
            Refusal::Halt(_) => self.halt(Category::ModelError, refusal),
            _ => {}
        }
        refusal.response()
    }

    fn halt(&self, category: Category, reason: &impl ToString) {
        self.halted.send_modify(|first| {
            first.get_or_insert(category.because(reason.to_string()));
        });
    }
}

fn full_name(model: &Model) -> String {
    format!("{}/{}", model.provider, model.id)
}
