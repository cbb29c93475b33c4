//! The model gateway, from the stock provider files to a fake of each provider.

mod adapting;
mod budget;
mod choosing;
mod cloud_identity;
mod no_way_out;
mod offline;
mod providers;
mod runs;

use std::time::Duration;

use bytes::Bytes;
use harness_config::Config;
use harness_config::inference::resolve;
use harness_egress::client::Outbound;
use harness_egress::gateway::{Caller, Gateway, Mode};
use harness_egress::{Body, Service};
use harness_model::Env;
use harness_model::agent::{RuntimeConfig, SubAgent};
use harness_model::inference::{Inference, Wire};
use harness_model::usage::Budget;
use harness_testkit::models::{Api, FakeModel};
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

/// Each stock provider with each wire that it speaks, and a model to ask for.
const ROUTES: [(Api, Wire, &str); 19] = [
    (Api::Anthropic, Wire::Messages, "anthropic/sonnet"),
    (Api::Vertex, Wire::Messages, "vertex/claude-haiku-4-5@20251001"),
    (Api::Bedrock, Wire::Messages, "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0"),
    (Api::OpenAi, Wire::Chat, "openai/gpt-5"),
    (Api::OpenAi, Wire::Responses, "openai/gpt-6.2-sol"),
    (Api::OpenRouter, Wire::Messages, "openrouter/sonnet"),
    (Api::OpenRouter, Wire::Chat, "openrouter/openai/gpt-6.2-sol"),
    (Api::OpenRouter, Wire::Responses, "openrouter/openai/gpt-6.2-sol"),
    (Api::OpenCode, Wire::Messages, "opencode/sonnet"),
    (Api::OpenCode, Wire::Chat, "opencode/kimi-k3"),
    (Api::OpenCode, Wire::Responses, "opencode/gpt-6.2-sol"),
    (Api::Cloudflare, Wire::Chat, "cloudflare-workers-ai/@cf/openai/gpt-oss-120b"),
    (Api::Cloudflare, Wire::Responses, "cloudflare-workers-ai/@cf/openai/gpt-oss-120b"),
    (Api::Ollama, Wire::Messages, "ollama/qwen3:8b"),
    (Api::Ollama, Wire::Chat, "ollama/qwen3:8b"),
    (Api::Ollama, Wire::Responses, "ollama/qwen3:8b"),
    (Api::Gemini, Wire::Chat, "gemini/gemini-3.8-flash"),
    (Api::Azure, Wire::Responses, "azure/our-deployment"),
    (Api::Azure, Wire::Chat, "azure/our-deployment"),
];

/// An agent with one sub-agent for each further model.
fn runtime_config(model: Option<&str>, sub_agents: &[&str]) -> RuntimeConfig {
    let sub_agent = |model: &&str| SubAgent {
        name: (*model).to_owned(),
        description: String::new(),
        prompt: format!("You are the {model} helper."),
        model: Some((*model).to_owned()),
        effort: None,
        tools: None,
    };
    let sub_agents = sub_agents.iter().map(sub_agent).collect();
    RuntimeConfig { model: model.map(str::to_owned), sub_agents, ..RuntimeConfig::default() }
}

/// What to make a gateway from.
struct Setup {
    env: Env,
    runtime_config: RuntimeConfig,
    wire: Wire,
    budget: Budget,
    mode: Mode,
}

impl Setup {
    fn new(fake: &FakeModel, wire: Wire, model: &str) -> Self {
        Self {
            env: fake.env().into_iter().collect(),
            runtime_config: runtime_config(Some(model), &[]),
            ..Self::offline(Mode::Live, wire)
        }
    }

    /// Claude Sonnet, at $2 for a million tokens in and $10 out.
    fn sonnet(fake: &FakeModel) -> Self {
        Self::new(fake, Wire::Messages, "sonnet")
    }

    fn offline(mode: Mode, wire: Wire) -> Self {
        Self {
            env: Env::default(),
            runtime_config: RuntimeConfig::default(),
            wire,
            budget: Budget::default(),
            mode,
        }
    }

    fn start(self) -> Client {
        let Self { env, runtime_config, wire, budget, mode } = self;
        let inference = match mode.is_offline() {
            true => Inference::default(),
            false => resolve(&Config::stock(), &env, &runtime_config, &[wire]).unwrap(),
        };
        let caller =
            Caller { agent: "triage", runtime_config: &runtime_config, wires: &[wire], budget };
        let gateway = Gateway::new(caller, inference, &mode, Outbound::new(&env)).unwrap();
        Client { gateway, wire }
    }
}

/// Stands where a program in the sandbox would.
struct Client {
    gateway: Gateway,
    wire: Wire,
}

#[derive(Debug)]
struct Got {
    status: u16,
    headers: HeaderMap,
    text: String,
    cut: bool,
}

impl Client {
    /// A streamed request for up to 1,000 tokens, with `changes` put in.
    fn body(&self, changes: Value) -> Value {
        let hello = json!([{ "role": "user", "content": "Hello" }]);
        let mut body = match self.wire {
            Wire::Messages => json!({ "messages": hello, "max_tokens": 1000 }),
            Wire::Chat => json!({ "messages": hello, "max_completion_tokens": 1000 }),
            Wire::Responses => json!({ "input": hello, "max_output_tokens": 1000 }),
        };
        body["model"] = self.gateway.access("", None).unwrap().id.into();
        body["stream"] = true.into();
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        body
    }

    fn request(&self, changes: Value) -> Request<Bytes> {
        let request = Request::post(format!("/v1{}", self.wire.path()));
        request.body(self.body(changes).to_string().into()).unwrap()
    }

    async fn ask(&self, changes: Value) -> Got {
        self.send(self.request(changes)).await
    }

    async fn hello(&self) -> Got {
        self.ask(json!({})).await
    }

    async fn send(&self, request: Request<Bytes>) -> Got {
        read(self.gateway.call(request).await).await
    }

    /// Why the run must end, if it must.
    async fn halted(&self) -> Option<String> {
        tokio::time::timeout(Duration::ZERO, self.gateway.halted())
            .await
            .ok()
            .map(|failure| failure.detail().to_owned())
    }

    /// Turns, input tokens and output tokens.
    fn counts(&self) -> (u64, u64, u64) {
        let usage = self.gateway.usage();
        (usage.turns, usage.input_tokens, usage.output_tokens)
    }
}

async fn read(response: Response<Body>) -> Got {
    let (head, mut body) = response.into_parts();
    let mut got = Got {
        status: head.status.as_u16(),
        headers: head.headers,
        text: String::new(),
        cut: false,
    };
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => got.text += str::from_utf8(frame.data_ref().unwrap()).unwrap(),
            Err(_) => got.cut = true,
        }
    }
    got
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text}");
}
