//! The one retry policy, paging and the transport's limits, seen through the GitHub client.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::try_join3;
use harness_model::{Env, Item};
use harness_testkit::github::Auth;
use harness_testkit::server::{Reply, Server};
use harness_testkit::traffic::Fault;
use jiff::Timestamp;
use serde_json::json;

use super::Hub;
use crate::contract::{Stage, connect, strings};
use crate::{ForgeError, Readers};

fn scene(env: &[(&str, &str)]) -> (Hub, Item) {
    let hub = Hub::with(Auth::Personal, env);
    let item = hub.open_issue("alice", "T", "");
    (hub, item)
}

fn forbidden(message: &str) -> Reply {
    Reply::json(403, &json!({"message": message}))
}

#[tokio::test]
async fn a_creation_is_never_repeated_blindly() {
    for fault in [Fault::LoseReply, Fault::FailAfter(502), Fault::FailAfter(201)] {
        let (hub, item) = scene(&[]);
        hub.fake.traffic().on_write(1, fault);
        let error = hub.client().create_comment(&item, "Once").await.unwrap_err();
        assert!(matches!(error, ForgeError::Uncertain(_)), "{error:?}");
        assert_eq!(hub.requests(), ["POST issues/1/comments"]);
    }
}

#[tokio::test]
async fn other_calls_are_repeated_until_they_get_through() {
    for fault in [Fault::LoseReply, Fault::status(503), Fault::Delay(Duration::from_secs(60))] {
        let (hub, item) = scene(&[("HARNESS_FORGE_TIMEOUT_SECONDS", "1")]);
        hub.fake.traffic().on_write(1, fault);
        hub.client().add_labels(&item, &strings(&["bug"])).await.unwrap();
        assert_eq!(hub.fake.repo().item(1).labels(), ["bug"]);
    }
}

#[tokio::test]
async fn gives_up_on_a_server_that_keeps_failing() {
    let (hub, item) = scene(&[]);
    hub.fake
        .traffic()
        .inject(|_| Some(Fault::Answer(Reply::new(503, "").header("retry-after", 0))));
    let error = hub.client().issue(&item).await.unwrap_err();
    assert!(
        matches!(&error, ForgeError::Unavailable(why) if why.contains("issues/1")),
        "{error:?}"
    );
    assert_eq!(hub.requests().len(), 4);
}

#[tokio::test]
async fn waits_out_a_short_rate_limit_even_for_a_creation() {
    let spent = forbidden("No").header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 1);
    for fault in [Fault::retry_after(0), Fault::Answer(spent)] {
        let (hub, item) = scene(&[]);
        hub.fake.traffic().on_write(1, fault);
        hub.client().create_comment(&item, "Once").await.unwrap();
        assert_eq!((hub.requests().len(), hub.fake.repo().item(1).comments().len()), (2, 1));
    }
}

#[tokio::test]
async fn says_until_when_a_long_rate_limit_lasts() {
    let reset = Timestamp::now().as_second() + 1800;
    let spent =
        |reply: Reply| reply.header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", reset);
    let inside_a_200 = Reply::json(200, &json!({"errors": [{"type": "RATE_LIMITED"}]}));
    let secondary =
        forbidden("You have exceeded a secondary rate limit").header("x-ratelimit-remaining", 9);
    for (reply, wait) in [
        (spent(forbidden("No")), 1800),
        (spent(inside_a_200).header("x-ratelimit-resource", "graphql"), 1800),
        (Reply::new(429, "").header("retry-after", 900), 900),
        (secondary.header("x-ratelimit-reset", reset), 60),
    ] {
        let (hub, item) = scene(&[("HARNESS_FORGE_WAIT_SECONDS", "30")]);
        hub.fake.traffic().once(|_| true, Fault::Answer(reply));
        let Err(ForgeError::RateLimited(until)) = hub.client().linked_pulls(&item).await else {
            panic!()
        };
        assert!(
            (wait - 20..=wait + 1).contains(&until.duration_since(Timestamp::now()).as_secs()),
            "{until}"
        );
    }
}

#[tokio::test]
async fn waits_side_by_side_spend_the_budget_once_and_later_ones_again() {
    let (hub, item) = scene(&[("HARNESS_FORGE_WAIT_SECONDS", "2")]);
    let (client, seen, together) = (hub.client(), AtomicU32::new(0), Barrier::new(3));
    hub.fake.traffic().inject(move |_| {
        (seen.fetch_add(1, Ordering::Relaxed) < 3)
            .then(|| together.wait())
            .map(|_| Fault::retry_after(1))
    });
    try_join3(client.issue(&item), client.comments(&item), client.labels(&item.project))
        .await
        .unwrap();
    hub.fake.traffic().once(|_| true, Fault::retry_after(2));
    assert!(matches!(client.issue(&item).await, Err(ForgeError::RateLimited(_))));
}

#[tokio::test]
async fn a_refusal_is_not_repeated_and_names_the_permission() {
    let (hub, item) = scene(&[]);
    let mut env: Env = hub.fake.env(Auth::Job).into_iter().collect();
    env.set("GITHUB_TOKEN", hub.fake.job_token(&[("issues", "read")]));
    let forges = connect(&env).unwrap();
    let error = forges
        .client(&item.project)
        .unwrap()
        .add_labels(&item, &strings(&["a"]))
        .await
        .unwrap_err();
    assert!(
        matches!(&error, ForgeError::Forbidden(why) if why.contains("needs issues=write")),
        "{error:?}"
    );
    assert_eq!(hub.requests().len(), 1);
}

#[tokio::test]
async fn pages_after_the_first_are_fetched_together() {
    let (hub, item) = scene(&[]);
    for n in 0..450 {
        hub.comment("bob", &item, &n.to_string());
    }
    // No later page is answered until all four have been asked for.
    let together = Barrier::new(4);
    hub.fake
        .traffic()
        .inject(move |call| call.request.query.get("page").map(|_| together.wait()).and(None));
    let comments = hub.client().comments(&item).await.unwrap();
    assert!(comments.iter().map(|it| it.body.parse::<u32>().unwrap()).eq(0..450));
    assert_eq!((hub.requests().len(), hub.fake.traffic().round_trips()), (5, 2));
}

#[tokio::test]
async fn concurrent_askers_share_one_request() {
    let (hub, item) = scene(&[]);
    let reader = hub.forges.tracker(&item.project).unwrap();
    try_join3(reader.issue(&item), reader.issue(&item), reader.issue(&item)).await.unwrap();
    for _ in 0..2 {
        reader.project(&item.project).await.unwrap();
        reader.identity().await.unwrap();
        hub.forges.forget();
    }
    assert_eq!(hub.requests(), ["GET issues/1", "GET /repos/acme/widgets", "GET /user"]);
}

#[tokio::test]
async fn a_token_goes_only_to_its_own_server() {
    let (hub, item) = scene(&[]);
    let other = Server::http(|_| Reply::json(200, &json!([])));
    let link = format!("<{}/elsewhere?page=2>; rel=\"next\"", other.url());
    hub.fake
        .traffic()
        .once(|_| true, Fault::Answer(Reply::json(200, &json!([])).header("link", link)));
    hub.client().comments(&item).await.unwrap();
    hub.fake
        .traffic()
        .once(|_| true, Fault::Answer(Reply::new(301, "").header("location", other.url())));
    assert!(hub.client().issue(&item).await.unwrap_err().to_string().contains("has moved"));
    assert!(other.requests().is_empty());

    hub.fake
        .traffic()
        .once(|_| true, Fault::Answer(Reply::new(302, "").header("location", other.url())));
    hub.forges.code(&item.project).unwrap().job_log(&item.project, 1).await.unwrap();
    assert_eq!(other.requests()[0].header("authorization"), None);
}

#[tokio::test]
async fn endless_replies_and_lists_are_cut_off() {
    let (hub, item) = scene(&[]);
    let endless = Reply::pieces(std::iter::repeat_with(|| Ok(vec![b' '; 1 << 20].into())));
    hub.fake.traffic().once(|_| true, Fault::Answer(endless));
    assert!(hub.client().issue(&item).await.unwrap_err().to_string().contains("limit of 64 MiB"));
    let page = || Reply::json(200, &json!([])).header("link", "</x?page=2>; rel=\"next\"");
    hub.fake.traffic().inject(move |_| Some(Fault::Answer(page())));
    assert!(hub.client().comments(&item).await.unwrap_err().to_string().contains("300 pages"));
}
