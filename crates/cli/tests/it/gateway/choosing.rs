//! From a name and the environment to a provider. Nothing here makes a request.

use harness_config::{Layer, Trust};
use harness_model::Files;
use harness_model::inference::Thinking;

use super::*;

/// `NAME=value` pairs; a bare name gets a value.
fn env(pairs: &str) -> Env {
    pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap_or((pair, "a-key"))).collect()
}

fn chosen(
    config: &Config,
    pairs: &str,
    runtime_config: &RuntimeConfig,
    wires: &[Wire],
) -> Result<Inference, String> {
    resolve(config, &env(pairs), runtime_config, wires).map_err(|error| error.to_string())
}

fn stock(pairs: &str, name: &str) -> Result<Inference, String> {
    chosen(&Config::stock(), pairs, &runtime_config(Some(name), &[]), &Wire::ALL)
}

fn names(inference: &Inference) -> String {
    let names =
        inference.models.iter().map(|(model, _)| format!("{}/{}", model.provider, model.id));
    names.collect::<Vec<_>>().join(" ")
}

const VERTEX: &str = "GOOGLE_OAUTH_ACCESS_TOKEN GOOGLE_CLOUD_PROJECT=p";
const AZURE: &str = "AZURE_OPENAI_API_KEY AZURE_OPENAI_ENDPOINT=https://a.test/";
const BEDROCK: &str = "AWS_BEARER_TOKEN_BEDROCK AWS_REGION=us-east-1";

#[test]
fn the_provider_whose_key_is_set_is_used() {
    let both = "ANTHROPIC_API_KEY OPENAI_API_KEY";
    for (pairs, name, expected) in [
        ("OPENAI_API_KEY ANTHROPIC_API_KEY=", "", "openai/gpt-6.2-sol"),
        ("OPENAI_API_KEY", "opus", "openai/gpt-6.2-sol"),
        (both, "", "anthropic/claude-sonnet-5-6"),
        (both, " Opus ", "anthropic/claude-opus-5-6"),
        (both, "gpt-5.5", "openai/gpt-5.5"),
        (both, "OpenAI/org/Some-Model", "openai/org/Some-Model"),
        ("OPENROUTER_API_KEY", "haiku", "openrouter/anthropic/claude-haiku-5.5"),
        ("CLOUDFLARE_API_KEY CLOUDFLARE_ACCOUNT_ID", "@cf/a/b", "cloudflare-workers-ai/@cf/a/b"),
        ("", "opencode/deepseek-v4-flash-free", "opencode/deepseek-v4-flash-free"),
        ("GEMINI_API_KEY", "", "gemini/gemini-3.8-flash"),
        ("GEMINI_API_KEY OPENAI_API_KEY", "gemini-5-pro", "gemini/gemini-5-pro"),
        (AZURE, "ours", "azure/ours"),
        (&format!("{AZURE} AZURE_OPENAI_DEPLOYMENT=ours"), "", "azure/ours"),
        ("ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN", "", "anthropic/claude-sonnet-5-6"),
        (BEDROCK, "opus", "bedrock/global.anthropic.claude-opus-5-5"),
        (&format!("{both} {VERTEX} CLAUDE_CODE_USE_VERTEX=1"), "", "vertex/claude-sonnet-5-6"),
    ] {
        assert_eq!(names(&stock(pairs, name).unwrap()), expected, "{pairs} {name}");
    }
    let for_codex = chosen(&Config::stock(), both, &RuntimeConfig::default(), &[Wire::Responses]);
    assert_eq!(names(&for_codex.unwrap()), "openai/gpt-6.2-sol");
}

#[test]
fn a_sub_agents_alias_stays_with_the_agents_provider() {
    for (own, expected) in [
        ("opus", "anthropic/claude-opus-5-6 anthropic/claude-haiku-5-5 anthropic/claude-opus-5-6"),
        ("ollama/qwen3", "ollama/qwen3 ollama/qwen3 ollama/qwen3"),
    ] {
        let runtime_config = runtime_config(Some(own), &["haiku", "inherit", "haiku"]);
        let inference = chosen(&Config::stock(), "ANTHROPIC_API_KEY", &runtime_config, &Wire::ALL);
        assert_eq!(names(&inference.unwrap()), expected);
    }
}

#[test]
fn each_provider_has_its_documented_address() {
    let vertex = |host, region| {
        format!("https://{host}/v1/projects/p/locations/{region}/publishers/anthropic/models")
    };
    let in_region = |region| format!("{VERTEX} CLOUD_ML_REGION={region}");
    for (pairs, name, expected) in [
        ("ANTHROPIC_API_KEY", "", "https://api.anthropic.com/v1"),
        ("ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL=https://a.test/x/", "", "https://a.test/x/v1"),
        ("ANTHROPIC_API_KEY ANTHROPIC_BASE_URL=https://a.test/v1", "", "https://a.test/v1"),
        ("OPENAI_API_KEY", "", "https://api.openai.com/v1"),
        ("OPENROUTER_API_KEY", "", "https://openrouter.ai/api/v1"),
        ("OPENCODE_API_KEY", "", "https://opencode.ai/zen/v1"),
        (
            "CLOUDFLARE_API_KEY CLOUDFLARE_ACCOUNT_ID=7",
            "",
            "https://api.cloudflare.com/client/v4/accounts/7/ai/v1",
        ),
        ("GEMINI_API_KEY", "", "https://generativelanguage.googleapis.com/v1beta/openai"),
        (AZURE, "", "https://a.test/openai/v1"),
        (&format!("{AZURE}openai"), "", "https://a.test/openai/v1"),
        (&format!("{AZURE}openai/v1/"), "", "https://a.test/openai/v1"),
        ("", "ollama/m", "http://127.0.0.1:11434/v1"),
        ("OLLAMA_HOST=localhost", "ollama/m", "http://localhost:11434/v1"),
        (BEDROCK, "", "https://bedrock-runtime.us-east-1.amazonaws.com/"),
        (VERTEX, "", &vertex("aiplatform.googleapis.com", "global")),
        (&in_region("eu"), "", &vertex("aiplatform.eu.rep.googleapis.com", "eu")),
        (&in_region("us-east5"), "", &vertex("us-east5-aiplatform.googleapis.com", "us-east5")),
    ] {
        assert_eq!(stock(pairs, name).unwrap().models[0].1.base_url.as_str(), expected);
    }
}

#[test]
fn bad_input_gets_one_line_with_the_remedy() {
    for (pairs, name, expected) in [
        ("", "", "no model key is set; set one of ANTHROPIC_API_KEY, OPENAI_API_KEY"),
        ("OPENAI_API_KEY", "anthropic/opus", "needs a key; set ANTHROPIC_API_KEY"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "", "subscriptions are not supported"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "anthropic/opus", "subscriptions are not supported"),
        ("AZURE_OPENAI_API_KEY", "", "set AZURE_OPENAI_ENDPOINT"),
        ("", "antropic/opus", "unknown model provider `antropic`; use one of: "),
        ("", "github/openai/gpt-4.1", "retired on 2026-07-30"),
        ("", "github/openai/gpt-4.1", "anthropic, openai"),
        ("", "openai/", "write it as PROVIDER/ID"),
        (BEDROCK, "bedrock/../x", "write it as PROVIDER/ID"),
        ("OPENROUTER_API_KEY", "openrouter/a/b:online", "a way out"),
        ("CLOUDFLARE_API_KEY", "", "set CLOUDFLARE_ACCOUNT_ID"),
        ("GOOGLE_CLOUD_PROJECT", "vertex/opus", "set GOOGLE_APPLICATION_CREDENTIALS"),
        ("GOOGLE_CLOUD_PROJECT GOOGLE_APPLICATION_CREDENTIALS", "", "path of a JSON credentials"),
        ("AWS_REGION", "bedrock/opus", "set AWS_BEARER_TOKEN_BEDROCK or AWS_ACCESS_KEY_ID"),
        ("AWS_ACCESS_KEY_ID AWS_REGION", "", "set AWS_SECRET_ACCESS_KEY"),
        ("AWS_BEARER_TOKEN_BEDROCK AWS_REGION=a.test/", "", "only letters, digits and hyphens"),
        ("OPENAI_API_KEY OPENAI_BASE_URL=http://a.test/v1", "", "loopback alone"),
        (
            "OPENAI_API_KEY OPENAI_BASE_URL=https://u:a-key@a.test",
            "",
            "take the user and password out",
        ),
    ] {
        let error = stock(pairs, name).unwrap_err();
        assert_has(&error, expected);
        assert!(!error.contains('\n') && !error.contains("a-key"), "{error}");
    }
    let error = chosen(
        &Config::stock(),
        "ANTHROPIC_API_KEY",
        &RuntimeConfig::default(),
        &[Wire::Responses],
    );
    assert_has(&error.unwrap_err(), "choose another --model or --runtime");
}

#[test]
fn a_price_is_found_under_each_spelling_of_an_id() {
    let pairs = format!("{VERTEX} {BEDROCK} OPENROUTER_API_KEY OPENAI_API_KEY");
    let input_price =
        |name| stock(&pairs, name).unwrap().models[0].0.rates(0).map(|rates| rates.input);
    for (_, _, name) in &ROUTES[1..3] {
        assert_eq!(input_price(name), Some(1.0), "{name}");
    }
    assert_eq!(input_price("openrouter/anthropic/claude-haiku-4.5"), Some(1.0));
    assert_eq!(input_price("openai/gpt-4o-2024-08-06"), Some(2.5));
    assert!(stock(&pairs, "openai/gpt-5.5-pro").unwrap().models[0].0.is_unpriced());
    assert_eq!(input_price("openai/gpt-5.5-pro"), Some(30.0));
}

#[test]
fn a_model_that_is_not_listed_thinks_as_its_family_does() {
    let pairs = format!("{BEDROCK} {AZURE} ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY");
    for (name, thinking) in [
        ("claude-sonnet-6", Thinking::Adaptive),
        ("bedrock/us.anthropic.claude-opus-6-v1:0", Thinking::Adaptive),
        ("claude-sonnet-4-20250514", Thinking::Budget),
        ("claude-3-5-haiku-latest", Thinking::None),
        ("gpt-7", Thinking::Reasoning),
        ("gpt-4.1-nano", Thinking::None),
        ("gemini-5-pro", Thinking::Reasoning),
        ("azure/our-deployment", Thinking::Reasoning),
        ("azure/gpt-4o", Thinking::None),
        ("openai/home-made", Thinking::None),
    ] {
        assert_eq!(stock(&pairs, name).unwrap().models[0].0.thinking, thinking, "{name}");
    }
}

#[test]
fn every_stock_default_and_alias_has_a_price() {
    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY"];
    let others =
        [VERTEX, BEDROCK, AZURE, "GEMINI_API_KEY", "CLOUDFLARE_API_KEY CLOUDFLARE_ACCOUNT_ID"];
    for pairs in keys.into_iter().chain(others) {
        let runtime_config = runtime_config(None, &["opus", "sonnet", "haiku"]);
        let inference = chosen(&Config::stock(), pairs, &runtime_config, &Wire::ALL).unwrap();
        assert!(inference.models.iter().all(|(model, _)| !model.is_unpriced()), "{pairs}");
    }
}

fn with_file(path: &str, text: &str, trust: Trust) -> Result<Inference, String> {
    let files = Files::from_iter([(path.to_owned(), text.as_bytes().to_vec().into())]);
    let config = Config::new([Layer::from_files(".harness", files, trust)]);
    chosen(&config, "ANTHROPIC_API_KEY ACME_KEY", &RuntimeConfig::default(), &Wire::ALL)
}

#[test]
fn users_add_providers_and_prices_in_trusted_files_only() {
    let provider = "keys: [{variable: ACME_KEY}]\ndefault_model: big\n\
                    endpoints: [{url: 'https://acme.test/v1', wires: [chat]}]";
    let prices = "version: 1\nmodels: {claude-sonnet-5-6: {input: 1, output: 3}}";
    let files = [("providers/models/acme.yaml", provider), ("providers/prices/ours.yaml", prices)];
    let [added, repriced] =
        files.map(|(path, text)| with_file(path, text, Trust::Trusted).unwrap());
    assert_eq!(names(&added), "acme/big");
    let model = &repriced.models[0].0;
    assert_eq!((model.rates(0).unwrap().output, model.context_tokens), (3.0, 1_000_000));
    for (path, text) in files {
        assert_has(&with_file(path, text, Trust::Untrusted).unwrap_err(), "--config");
    }
    for (bad, expected) in [
        ("input: -1, output: 1", "negative"),
        ("input: 1", "half of a price"),
        ("inptu: 1", "`input`"),
    ] {
        let text = format!("version: 1\nmodels:\n  m: {{{bad}}}");
        let error = with_file(files[1].0, &text, Trust::Trusted).unwrap_err();
        assert_has(&error, expected);
        assert_has(&error, "ours.yaml:3:");
    }
}
