//! Each provider's URL, auth and streaming, with errors and cut streams.

use harness_testkit::models::{Gate, KEY, Turn};
use harness_testkit::server::{Reply, Server};

use super::*;

#[tokio::test]
async fn every_provider_answers_streamed_and_whole_and_is_metered() {
    for (api, wire, model) in ROUTES {
        let turn = Turn::say("ééééé, said the model").cached(50, 0);
        let fake = FakeModel::new(api, [turn.clone(), turn]);
        let client = Setup::new(&fake, wire, model).start();
        let streamed = client.hello().await;
        let whole = client.ask(json!({ "stream": false })).await;
        assert_eq!(fake.complaints(), [""; 0], "{api:?} {wire}");
        assert_eq!(streamed.headers["content-type"], "text/event-stream");
        assert_has(&streamed.text, "\"ééééé, s\"");
        assert!(streamed.text.ends_with("\n\n") && !streamed.cut, "{streamed:?}");
        assert_has(&whole.text, "ééééé, said the model");
        assert_eq!(client.counts(), (2, 300, 40), "{api:?} {wire}");
        assert_eq!(client.gateway.usage().cache_read_tokens, 100);
    }
}

#[tokio::test]
async fn events_arrive_before_the_answer_ends() {
    for (api, wire, model) in ROUTES {
        let gate = Gate::default();
        let fake = FakeModel::new(api, [Turn::say("slow").held(&gate)]);
        let client = Setup::new(&fake, wire, model).start();
        let mut response = client.gateway.call(client.request(json!({}))).await;
        response.body_mut().frame().await.unwrap().unwrap();
        assert!(client.counts().2 < 20, "{api:?} {wire}");
        gate.open();
        read(response).await;
        assert_eq!(client.counts(), (1, 100, 20));
    }
}

#[tokio::test]
async fn passing_errors_reach_the_client_and_cost_nothing() {
    for (api, wire, model) in ROUTES {
        let statuses = [400, 429, 500, 529];
        let fake = FakeModel::new(api, statuses.map(|s| Turn::error(s, &format!("busy, {KEY}"))));
        let client = Setup::new(&fake, wire, model).start();
        for status in statuses {
            let got = client.hello().await;
            assert_eq!((got.status, got.headers["retry-after"].as_bytes()), (status, &b"0"[..]));
            let body: Value = serde_json::from_str(&got.text).unwrap();
            assert_has(body["error"]["message"].as_str().unwrap(), "busy");
            assert!(api == Api::Ollama || !got.text.contains(KEY), "{got:?}");
        }
        assert_eq!((client.counts(), client.halted().await), ((0, 0, 0), None));
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_or_fails_is_passed_on_so_and_charged_by_estimate() {
    for (api, wire, model) in ROUTES {
        let long = Turn::say(&"word".repeat(500));
        let fake =
            FakeModel::new(api, [long.clone().cut(), long.failing_in_stream(), Turn::lost()]);
        let client = Setup::new(&fake, wire, model).start();
        assert!(client.hello().await.cut, "{api:?} {wire}");
        let (turns, input, output) = client.counts();
        assert!(turns == 1 && input > 20 && output == 500, "{api:?} {wire}: {:?}", client.counts());
        assert_has(&client.hello().await.text, "Overloaded");
        assert_eq!(client.counts().2, 1000);
        assert_eq!(client.hello().await.status, 502);
        assert_eq!((client.counts().0, client.halted().await), (3, None));
    }
}

#[tokio::test]
async fn a_rejected_key_ends_the_run_after_one_request() {
    for (api, wire, model) in ROUTES.into_iter().filter(|route| route.0 != Api::Ollama) {
        let fake = FakeModel::new(api, []);
        let mut setup = Setup::new(&fake, wire, model);
        let (variable, _) = fake.env().into_iter().find(|(_, value)| value == KEY).unwrap();
        setup.env.set(variable, "a-key-that-was-revoked");
        let client = setup.start();
        for _ in 0..3 {
            let got = client.hello().await;
            assert_eq!(got.headers["x-should-retry"], "false");
            assert!(!got.text.contains("revoked"), "{got:?}");
        }
        let reason = client.halted().await.unwrap();
        assert_has(&reason, "rejected the key");
        assert_has(&reason, variable);
        assert_eq!((fake.requests().len(), reason.lines().count()), (1, 1));
    }
}

#[tokio::test]
async fn no_credit_an_unknown_model_and_a_redirect_each_end_the_run() {
    for (status, remedy) in [(402, "top it up"), (404, "check --model"), (307, "the base URL")] {
        let fake = FakeModel::new(Api::Anthropic, [Turn::error(status, "no\nsuch luck")]);
        let client = Setup::sonnet(&fake).start();
        client.hello().await;
        let reason = client.halted().await.unwrap();
        assert_has(&reason, remedy);
        assert_has(&reason, "no such luck");
    }
}

/// A client of a server that is no proper provider.
fn client_of(url: String) -> Client {
    let env = Env::from_iter([("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", KEY.to_owned())]);
    Setup { env, ..Setup::offline(Mode::Live, Wire::Messages) }.start()
}

#[tokio::test]
async fn a_spent_account_ends_the_run_whatever_status_tells_of_it() {
    for (status, error) in [
        (400, json!({ "message": "Your credit balance is too low to access the Anthropic API." })),
        (400, json!({ "message": "You have reached your specified API usage limits." })),
        (429, json!({ "message": "You have reached your API usage limits" })),
        (429, json!({ "type": "insufficient_quota", "code": "credit_balance_exhausted" })),
    ] {
        let server = Server::http(move |_| Reply::json(status, &json!({ "error": error })));
        let client = client_of(server.url());
        client.hello().await;
        assert_has(&client.halted().await.unwrap(), "top it up");
    }
}

#[tokio::test]
async fn a_spending_limit_is_known_by_its_code_in_a_stream_too() {
    for (api, wire, model) in [ROUTES[0], ROUTES[3], ROUTES[4]] {
        for mut error in [
            json!({ "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } }),
            json!({ "code": "project_spend_limit_exceeded" }),
            json!({ "code": "organization_usage_limit_exceeded" }),
            json!({ "type": "budget_exceeded", "code": "429" }),
        ] {
            error["message"] = "Reworded.".into();
            let failed = Turn::error_body(429, json!({ "error": error }));
            for turn in [failed, Turn::error_in_stream(error)] {
                let fake = FakeModel::new(api, [turn]);
                let client = Setup::new(&fake, wire, model).start();
                assert_has(&client.hello().await.text, "top it up");
                assert_has(&client.halted().await.unwrap(), "Reworded.");
            }
        }
    }
}

#[tokio::test]
async fn a_key_that_has_no_workspace_is_told_one() {
    let needed = "anthropic-workspace-id is required when authenticating with this key";
    let fake = FakeModel::new(Api::Anthropic, [Turn::error(400, needed)]);
    let client = Setup::sonnet(&fake).start();
    client.hello().await;
    assert_has(&client.halted().await.unwrap(), "set ANTHROPIC_WORKSPACE_ID");
    let mut setup = Setup::sonnet(&fake);
    setup.env.set("ANTHROPIC_WORKSPACE_ID", "wrkspc_01");
    setup.start().hello().await;
    let requests = fake.requests();
    let sent = [0, 1].map(|at| requests[at].header("anthropic-workspace-id"));
    assert_eq!(sent, [None, Some("wrkspc_01")]);
}

#[tokio::test]
async fn a_client_is_kept_alive_while_the_provider_is_silent() {
    let wait = |(api, wire, model)| async move {
        let gate = Gate::default();
        let fake = FakeModel::new(api, [Turn::say("slow").held(&gate)]);
        let client = Setup::new(&fake, wire, model).start();
        let mut response = client.gateway.call(client.request(json!({}))).await;
        let body = response.body_mut();
        while !body.frame().await.unwrap().unwrap().data_ref().unwrap().starts_with(b":") {}
        gate.open();
        assert!(!read(response).await.cut);
        assert_eq!(client.counts(), (1, 100, 20));
    };
    tokio::join!(wait(ROUTES[0]), wait(ROUTES[2]), wait(ROUTES[3]), wait(ROUTES[4]));
}

/// A request's changes for a conversation of these turns, the user's first.
fn conversation(wire: Wire, turns: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    let turns =
        turns.iter().zip(roles).map(|(text, role)| json!({ "role": role, "content": text }));
    json!({ if wire == Wire::Responses { "input" } else { "messages" }: turns.collect::<Value>() })
}

#[tokio::test]
async fn input_that_ollama_cuts_in_silence_ends_the_run() {
    let (task, long) = ("long-winded ".repeat(1000), "long-winded ".repeat(2000));
    let (task, long) = (task.as_str(), long.as_str());
    for (api, wire, model) in ROUTES.into_iter().filter(|route| route.0 == Api::Ollama) {
        // The last request's count of input, and whether that shows a cut.
        for (turns, input, is_cut) in [
            (&[long][..], 4096, true),
            (&[long], 1900, true),
            (&[long], 6100, false),
            (&[task, "Hm.", task], 3300, true),
            (&[task, "Hm.", task], 6100, false),
        ] {
            let counts = [3000, input].map(|input| Turn::say("Hm.").usage(input, 20));
            let fake = FakeModel::new(api, counts);
            let client = Setup::new(&fake, wire, model).start();
            client.ask(conversation(wire, &[task])).await;
            let got = client.ask(conversation(wire, turns)).await;
            let reason = client.halted().await.unwrap_or_default();
            for text in [&got.text, &reason] {
                assert_eq!(
                    text.contains("OLLAMA_CONTEXT_LENGTH"),
                    is_cut,
                    "{wire} {input}: {text}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_wrong_base_url_ends_the_run() {
    let site = Server::http(|_| Reply::new(200, "<html>").header("content-type", "text/html"));
    let client = client_of(site.url());
    client.hello().await;
    assert_has(&client.halted().await.unwrap(), "answered with a web page");

    // Bound but not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let client = client_of(format!("http://{}", closed.local_addr().unwrap()));
    for status in [502, 502, 400] {
        assert_eq!(client.hello().await.status, status);
    }
    assert_has(&client.halted().await.unwrap(), "cannot be reached");
    assert_eq!(client.counts(), (0, 0, 0));
}

#[tokio::test]
async fn an_error_inside_a_stream_does_not_quote_the_key() {
    let event = format!("data: {}\n\n", json!({ "error": { "message": format!("bad {KEY}") } }));
    let server = Server::http(move |_| Reply::new(200, event.clone()));
    assert_has(&client_of(server.url()).hello().await.text, "bad [REDACTED]");
}

#[tokio::test]
async fn betas_go_where_each_host_wants_them() {
    let thinking = "interleaved-thinking-2025-05-14";
    let both = format!("claude-code-20250219,{thinking}");
    let expected =
        [(Some(&*both), Value::Null), (Some(thinking), Value::Null), (None, json!([thinking]))];
    for ((api, wire, model), expected) in ROUTES.into_iter().zip(expected) {
        let fake = FakeModel::new(api, []);
        let client = Setup::new(&fake, wire, model).start();
        let mut request = client.request(json!({}));
        request.headers_mut().insert("anthropic-beta", both.parse().unwrap());
        assert_eq!(client.send(request).await.status, 200);
        let sent = &fake.requests()[0];
        assert_eq!(
            (sent.header("anthropic-beta"), sent.json()["anthropic_beta"].clone()),
            expected
        );
    }
}

#[tokio::test]
async fn bedrock_takes_an_arn_and_an_api_key() {
    let arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc";
    let fake = FakeModel::new(Api::Bedrock, []);
    assert_eq!(Setup::new(&fake, Wire::Messages, arn).start().hello().await.status, 200);
    assert_has(&fake.requests()[0].path, "profile%2Fabc/invoke-with-response-stream");

    let mut setup = Setup::sonnet(&fake);
    setup.env.set("AWS_BEARER_TOKEN_BEDROCK", KEY);
    assert_eq!(setup.start().hello().await.status, 200);
    assert_eq!(fake.requests()[1].header("x-amz-date"), None);
}

/// A Vertex client whose credentials file is `file`.
fn with_google_file(fake: &FakeModel, file: &Value) -> Client {
    let world = crate::world();
    let path = world.write("google.json", format!("\u{feff}{file}\r\n"));
    let mut setup = Setup::sonnet(fake);
    setup.env.set("GOOGLE_OAUTH_ACCESS_TOKEN", "");
    setup.env.set("GOOGLE_APPLICATION_CREDENTIALS", path.to_str().unwrap());
    setup.start()
}

#[tokio::test]
async fn a_google_token_is_minted_once_from_a_workload_identity() {
    let tokens = Server::http(|_| {
        let kind = "urn:ietf:params:oauth:token-type:access_token";
        let token = json!({ "access_token": KEY, "expires_in": 3600, "token_type": "Bearer", "issued_token_type": kind });
        Reply::json(200, &token)
    });
    let world = crate::world();
    let fake = FakeModel::new(Api::Vertex, []);
    let client = with_google_file(
        &fake,
        &json!({
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": tokens.url(),
            "credential_source": { "file": world.write("identity", "the-job-identity") },
        }),
    );
    assert_eq!((client.hello().await.status, client.hello().await.status), (200, 200));
    assert_eq!(tokens.requests().len(), 1);
    assert_has(str::from_utf8(&tokens.requests()[0].body).unwrap(), "the-job-identity");
}

fn google_user(tokens: &Server) -> Value {
    json!({
        "type": "authorized_user", "client_id": "id", "client_secret": "the-client-secret",
        "refresh_token": "the-refresh-token", "token_uri": tokens.url(),
    })
}

#[tokio::test]
async fn an_expired_google_token_is_refreshed() {
    let minted = std::sync::atomic::AtomicBool::new(false);
    let tokens = Server::http(move |_| {
        let again = minted.swap(true, std::sync::atomic::Ordering::SeqCst);
        let (token, life) = if again { ("renewed", 3600) } else { (KEY, 0) };
        Reply::json(
            200,
            &json!({ "access_token": token, "expires_in": life, "token_type": "Bearer" }),
        )
    });
    let fake = FakeModel::new(Api::Vertex, []);
    let client = with_google_file(&fake, &google_user(&tokens));
    client.hello().await;
    client.hello().await;
    assert_eq!(fake.requests().last().unwrap().header("authorization"), Some("Bearer renewed"));
}

#[tokio::test]
async fn revoked_google_credentials_end_the_run() {
    let tokens = Server::http(|_| Reply::json(400, &json!({ "error": "invalid_grant" })));
    let fake = FakeModel::new(Api::Vertex, []);
    let client = with_google_file(&fake, &google_user(&tokens));
    client.hello().await;
    assert_has(&client.halted().await.unwrap(), "check GOOGLE_APPLICATION_CREDENTIALS");
    assert!(fake.requests().is_empty());
}
