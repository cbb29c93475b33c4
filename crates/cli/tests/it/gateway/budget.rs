//! Turns, tokens and dollars, over every request of a run.

use std::sync::Arc;

use harness_model::inference::TURNS_LEFT_HEADER;
use harness_testkit::models::{Gate, Turn};

use super::*;

fn dollars(max_cost_usd: f64) -> Budget {
    Budget { max_cost_usd, ..Budget::default() }
}

#[track_caller]
fn assert_cost(client: &Client, expected: f64) {
    let cost = client.gateway.usage().cost_usd;
    assert!((cost - expected).abs() < 1e-9, "{cost} is not {expected}");
}

#[tokio::test]
async fn the_budget_is_checked_before_a_request_is_forwarded() {
    for (api, wire, model) in ROUTES {
        let fake = FakeModel::new(api, []);
        let budget = Budget { max_turns: 2, ..Budget::default() };
        let client = Setup { budget, ..Setup::new(&fake, wire, model) }.start();
        for left in ["1", "0"] {
            assert_eq!(client.hello().await.headers[TURNS_LEFT_HEADER], left);
        }
        assert_eq!(client.halted().await, None, "the last turn's tool calls may still run");
        assert_eq!(client.hello().await.status, 402);
        assert_has(&client.halted().await.unwrap(), "raise --max-turns");
        assert_eq!(fake.requests().len(), 2);
    }
}

#[tokio::test]
async fn each_kind_of_token_has_its_price_and_each_sub_agent_its_model() {
    let turns = [
        Turn::say("a").usage(1000, 100).cached(10_000, 2000),
        Turn::say("b").usage(1000, 100),
        Turn::say("c").usage(200_000, 100),
    ];
    let fake = FakeModel::new(Api::Anthropic, turns);
    let client = Setup {
        runtime_config: runtime_config(Some("sonnet"), &["haiku"]),
        ..Setup::sonnet(&fake)
    }
    .start();
    client.hello().await;
    assert_cost(&client, 0.002 + 0.001 + 0.001 + 0.005);
    client.ask(json!({ "model": "haiku" })).await;
    assert_cost(&client, 0.009 + 0.0001 + 0.00005);
    client.ask(json!({ "model": "claude-haiku-5-5" })).await;
    assert_cost(&client, 0.00915 + 0.1 + 0.00025);
    assert_eq!(fake.bodies()[1]["model"], "claude-haiku-5-5");
    assert_eq!(client.ask(json!({ "model": "opus" })).await.status, 403);
}

#[tokio::test]
async fn a_model_with_no_listed_price_is_bound_by_a_cautious_one() {
    for (api, wire, model) in [
        (Api::Anthropic, Wire::Messages, "anthropic/claude-new-9"),
        (Api::OpenAi, Wire::Chat, "openai/home-made"),
        (Api::Azure, Wire::Responses, "azure/our-deployment"),
    ] {
        let fake = FakeModel::with(api, |_| Turn::say("a").usage(4000, 900));
        let client = Setup { budget: dollars(0.17), ..Setup::new(&fake, wire, model) }.start();
        assert_eq!(client.gateway.unpriced(), [model]);
        for status in [200, 200, 402] {
            assert_eq!(client.hello().await.status, status);
        }
        assert_cost(&client, 2.0 * (0.04 + 0.045));
        assert_has(&client.halted().await.unwrap(), "raise --max-cost");
    }
}

#[tokio::test]
async fn a_model_that_costs_nothing_is_bound_by_tokens() {
    let fake = FakeModel::with(Api::Ollama, |_| Turn::say("a").usage(4000, 900));
    let budget = Budget { max_tokens: 10_000, ..dollars(0.01) };
    let client = Setup { budget, ..Setup::new(&fake, Wire::Chat, "ollama/qwen3") }.start();
    assert_eq!(client.gateway.unpriced(), [""; 0]);
    for status in [200, 200, 402] {
        assert_eq!(client.hello().await.status, status);
    }
    assert_has(&client.halted().await.unwrap(), "9800 of 10000 tokens");
}

#[tokio::test]
async fn one_request_cannot_ask_for_more_than_is_left() {
    let fake = FakeModel::new(Api::Anthropic, []);
    let client =
        Setup { budget: dollars(0.02), ..Setup::new(&fake, Wire::Messages, "claude-haiku-4-5") }
            .start();
    let thinking = json!({ "type": "enabled", "budget_tokens": 30_000 });
    assert_eq!(client.ask(json!({ "max_tokens": 64_000, "thinking": thinking })).await.status, 200);
    assert!((3900..4000).contains(&fake.bodies()[0]["max_tokens"].as_u64().unwrap()));

    assert_eq!(client.ask(json!({ "system": "word".repeat(30_000) })).await.status, 402);
    assert_has(&client.halted().await.unwrap(), "raise --max-cost");
    assert_eq!(fake.requests().len(), 1);
}

#[tokio::test]
async fn input_that_the_provider_has_cached_is_expected_at_the_cache_price() {
    let long = json!({ "system": "word".repeat(100_000) });
    for (first, status) in
        [(Turn::say("a").cached(0, 100_000), 200), (Turn::say("a").usage(100_000, 20), 402)]
    {
        let fake = FakeModel::new(Api::Anthropic, [first]);
        let client = Setup { budget: dollars(0.3), ..Setup::sonnet(&fake) }.start();
        client.ask(long.clone()).await;
        assert_eq!(client.ask(long.clone()).await.status, status);
    }
}

/// The statuses of twenty requests that are made at once.
async fn all_at_once(client: &Arc<Client>) -> Vec<u16> {
    let ask = |client: Arc<Client>| async move { client.hello().await.status };
    tokio::task::JoinSet::from_iter((0..20).map(|_| ask(client.clone()))).join_all().await
}

#[tokio::test]
async fn parallel_requests_share_one_budget() {
    for (budget, answered) in [(dollars(0.035), 4), (Budget { max_turns: 3, ..dollars(5.0) }, 3)] {
        let greedy = |body: &Value| Turn::say("a").usage(20, body["max_tokens"].as_u64().unwrap());
        let fake = FakeModel::with(Api::Anthropic, greedy);
        let client = Arc::new(Setup { budget, ..Setup::sonnet(&fake) }.start());
        let statuses = all_at_once(&client).await;
        assert_eq!(statuses.iter().filter(|status| **status == 200).count(), answered);
        assert_eq!(fake.requests().len(), answered);
        assert!(client.gateway.usage().cost_usd <= budget.max_cost_usd);
    }
}

#[tokio::test]
async fn parallel_requests_run_together_while_the_budget_allows() {
    let gate = Gate::default();
    let fake = FakeModel::new(Api::Anthropic, vec![Turn::say("a").held(&gate); 20]);
    let client = Arc::new(Setup::sonnet(&fake).start());
    let opener = std::thread::spawn(move || {
        gate.wait_for(20);
        gate.open();
    });
    assert_eq!(all_at_once(&client).await, [200; 20]);
    opener.join().unwrap();
}

#[tokio::test]
async fn one_large_output_limit_leaves_room_for_other_requests() {
    let fake = FakeModel::new(Api::Anthropic, []);
    for (max_cost_usd, limit) in [(2.0, 32_000), (100.0, 128_000)] {
        let client = Setup { budget: dollars(max_cost_usd), ..Setup::sonnet(&fake) }.start();
        client.ask(json!({ "max_tokens": 128_000 })).await;
        assert_eq!(fake.bodies().last().unwrap()["max_tokens"], limit);
    }
}

#[tokio::test]
async fn hanging_up_does_not_escape_the_meter() {
    let gate = Gate::default();
    let fake = FakeModel::new(Api::OpenAi, [Turn::say("a").usage(100, 900).held(&gate)]);
    let budget = Budget { max_turns: 1, ..Budget::default() };
    let client = Setup { budget, ..Setup::new(&fake, Wire::Responses, "gpt-6.2-sol") }.start();
    drop(client.gateway.call(client.request(json!({}))).await);
    assert!(client.gateway.usage().cost_usd > 0.0, "an open request counts already");
    gate.open();
    assert_eq!(client.hello().await.status, 402);
    assert_eq!(client.counts(), (1, 100, 900));
}

#[tokio::test]
async fn the_header_counts_down_with_the_money() {
    let fake = FakeModel::with(Api::Anthropic, |_| Turn::say("a").usage(25, 1000));
    let client = Setup { budget: dollars(0.055), ..Setup::sonnet(&fake) }.start();
    client.hello().await;
    for left in ["3", "2", "1", "0"] {
        assert_eq!(client.hello().await.headers[TURNS_LEFT_HEADER], left);
    }
}
