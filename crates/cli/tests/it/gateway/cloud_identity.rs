//! Keys that are minted outside the sandbox from an AWS web identity.

use std::sync::atomic::{AtomicUsize, Ordering};

use harness_testkit::World;
use harness_testkit::models::Turn;
use harness_testkit::server::{Reply, Server};

use super::*;

const ROLE: &str = "arn:aws:iam::1:role/ci";

struct Rig {
    world: World,
    service: Server,
    fake: FakeModel,
    client: Client,
}

/// The token service answers in turn: with keys that last so many minutes, or with an error.
fn rig(answers: &'static [Result<i64, (u16, &'static str)>], turns: Vec<Turn>) -> Rig {
    let (world, fake) = (crate::world(), FakeModel::new(Api::Bedrock, turns));
    let mut setup = Setup::sonnet(&fake);
    let keys = [
        ("AccessKeyId", "AWS_ACCESS_KEY_ID"),
        ("SecretAccessKey", "AWS_SECRET_ACCESS_KEY"),
        ("SessionToken", "AWS_SESSION_TOKEN"),
    ];
    let keys = keys.map(|(tag, variable)| {
        let element = format!("<{tag}>{}</{tag}>", setup.env.get(variable).unwrap());
        setup.env.set(variable, "");
        element
    });
    let asked = AtomicUsize::new(0);
    let service = Server::http(move |_| match answers[asked.fetch_add(1, Ordering::SeqCst)] {
        Ok(minutes) => {
            let end = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
            let reply = format!(
                "<AssumeRoleWithWebIdentityResponse xmlns='https://sts.amazonaws.com/doc/2011-06-15/'>\
                 <AssumeRoleWithWebIdentityResult><Credentials>{}<Expiration>{end}</Expiration>\
                 </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
                keys.concat()
            );
            Reply::new(200, reply)
        }
        Err((status, code)) => {
            let error = format!("<Code>{code}</Code><Message>Not for first-identity</Message>");
            Reply::new(status, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
        }
    });
    let file = world.write("identity", "first-identity\n");
    setup.env.set("AWS_WEB_IDENTITY_TOKEN_FILE", file.to_str().unwrap());
    setup.env.set("AWS_ROLE_ARN", ROLE);
    setup.env.set("AWS_ENDPOINT_URL_STS", service.url());
    Rig { world, service, fake, client: setup.start() }
}

#[tokio::test]
async fn aws_keys_are_minted_and_then_renewed_from_the_rotated_token() {
    let rig = rig(&[Ok(2), Err((500, "InternalFailure")), Ok(60)], Vec::new());
    assert_eq!(rig.client.hello().await.status, 200);
    rig.world.write("identity", "second-identity");
    // The first renewal fails while the old keys still last.
    for _ in 0..3 {
        assert_eq!(rig.client.hello().await.status, 200);
    }
    assert_eq!(rig.fake.complaints(), [""; 0]);
    let form = |token| {
        format!(
            "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Fci\
             &RoleSessionName=harness&WebIdentityToken={token}-identity"
        )
    };
    let sent: Vec<_> = rig.service.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(sent, ["first", "second", "second"].map(form));
}

#[tokio::test]
async fn minted_aws_keys_are_masked() {
    let quoting = Turn::error(400, &format!("bad {}", harness_testkit::models::KEY));
    let rig = rig(&[Ok(60)], vec![quoting]);
    assert_has(&rig.client.hello().await.text, "bad [REDACTED]");
}

#[tokio::test]
async fn a_refused_web_identity_ends_the_run_and_a_busy_service_does_not() {
    let rig = rig(&[Err((400, "Throttling")), Err((403, "AccessDenied"))], Vec::new());
    assert_eq!((rig.client.hello().await.status, rig.client.halted().await), (502, None));
    rig.client.hello().await;
    assert_eq!(
        rig.client.halted().await.unwrap(),
        "no AWS keys: HTTP 403 AccessDenied Not for [REDACTED]; check AWS_WEB_IDENTITY_TOKEN_FILE \
         and AWS_ROLE_ARN"
    );
    assert!(rig.fake.requests().is_empty());
}
