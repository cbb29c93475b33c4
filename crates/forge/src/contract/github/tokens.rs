//! Identities, App tokens and set-up.

use std::sync::{Arc, Mutex};

use harness_model::{Env, ForgeKind, Project, Secret};
use harness_testkit::git::commit;
use harness_testkit::github::{Auth, JOB_LOGIN, REPO};
use harness_testkit::traffic::Fault;

use super::Hub;
use crate::contract::code::{Branches, branches, git_with};
use crate::contract::{CodeStage, Stage, connect, strings};
use crate::{ForgeError, Readers};

#[tokio::test]
async fn each_kind_of_token_learns_its_identity_in_one_request() {
    for (auth, request) in
        [(Auth::Personal, "GET /user"), (Auth::Job, "POST /api/graphql"), (Auth::App, "GET /app")]
    {
        let hub = Hub::with(auth, &[("HARNESS_BOT_LOGIN", "fallback")]);
        let us = hub.client().identity().await.unwrap();
        assert_eq!(
            (&*us.user.login, us.user.bot, us.job_token),
            (auth.login(), auth != Auth::Personal, auth == Auth::Job)
        );
        assert_eq!(hub.requests(), [request]);
    }
    let hub = Hub::with(Auth::Job, &[("HARNESS_APPLY_LOGIN", "ours[bot]")]);
    assert_eq!(hub.client().identity().await.unwrap().user.login, "ours[bot]");
    assert!(hub.requests().is_empty());
}

#[tokio::test]
async fn a_configured_login_stands_in_when_the_server_will_not_say() {
    for (configured, expected) in [("ours[bot]", "ours[bot]"), ("", JOB_LOGIN)] {
        let hub = Hub::with(Auth::Job, &[("HARNESS_BOT_LOGIN", configured)]);
        hub.fake.state().no_graphql = true;
        assert_eq!(hub.client().identity().await.unwrap().user.login, expected);
    }
    let hub = Hub::new(Auth::Job);
    hub.fake.traffic().inject(|_| Some(Fault::status(403)));
    assert!(
        hub.client().identity().await.unwrap_err().to_string().contains("set HARNESS_BOT_LOGIN")
    );
}

#[tokio::test]
async fn an_app_reads_with_a_read_only_token_and_mints_the_least_to_write() {
    let hub = Hub::with(Auth::App, &[("GITHUB_TOKEN", "never-used-token")]);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    hub.forges.on_new_secret(move |secret| sink.lock().unwrap().push(secret));
    let (item, Branches { checkout, .. }) = (hub.open_issue("alice", "T", ""), branches(&hub));
    hub.fake.state().app_permissions.remove("checks");
    hub.client().issue(&item).await.unwrap();
    // The token itself cannot push, even when git is let try.
    let remote = crate::PushRemote(hub.code().fetch_remote(&item.project).await.unwrap().0);
    assert!(
        git_with(&remote, &checkout, "push", "HEAD:refs/heads/new").unwrap_err().contains("403")
    );
    let [reading] = hub.fake.state().minted.clone().try_into().unwrap();
    assert!(reading.permissions.unwrap().values().all(|level| level == "read"));

    hub.client().create_comment(&item, "Hi").await.unwrap();
    let writing = hub.fake.state().minted[1].clone();
    let least =
        [("issues", "write"), ("metadata", "read")].map(|(k, v)| (k.to_owned(), v.to_owned()));
    assert_eq!((writing.permissions, writing.repos), (Some(least.into()), Some(strings(&[REPO]))));

    let tokens: Vec<Secret> = hub.fake.state().tokens.keys().map(Secret::new).collect();
    assert!(
        tokens
            .iter()
            .all(|it| heard.lock().unwrap().contains(it) && hub.forges.secrets().contains(it))
    );
    assert!(hub.forges.secrets().contains(&Secret::new("never-used-token")));
    hub.forges.sign_out().await;
    assert_eq!((tokens.len(), hub.fake.state().tokens.len()), (2, 0));
}

#[tokio::test]
async fn only_an_app_mints_a_token_and_it_has_just_what_was_asked_for() {
    use crate::Access::{Read, Write};
    let wanted = crate::Permissions { code: Read, pulls: Write, ..Default::default() };
    let (app, personal) = (Hub::new(Auth::App), Hub::new(Auth::Personal));
    assert_eq!(personal.forges.mint_token(&personal.project(), wanted).await.unwrap(), None);
    let token = app.forges.mint_token(&app.project(), wanted).await.unwrap().unwrap();
    assert!(app.forges.secrets().contains(&token));
    let [minted] = app.fake.state().minted.clone().try_into().unwrap();
    let asked = [("contents", "read"), ("metadata", "read"), ("pull_requests", "write")];
    let asked = asked.map(|(name, level)| (name.to_owned(), level.to_owned()));
    assert_eq!((minted.permissions, minted.repos), (Some(asked.into()), Some(strings(&[REPO]))));
}

#[tokio::test]
async fn an_app_token_is_renewed_when_it_is_old_or_refused() {
    let hub = Hub::new(Auth::App);
    let item = hub.open_issue("alice", "T", "");
    // By our clock, this one has a minute to live.
    hub.fake.advance(-3540);
    let first = hub.code().fetch_remote(&item.project).await.unwrap();
    hub.fake.advance(3540);
    assert_ne!(
        hub.code().fetch_remote(&item.project).await.unwrap().0.authorization,
        first.0.authorization
    );
    hub.client().create_comment(&item, "One").await.unwrap();
    hub.fake.advance(3600);
    hub.client().create_comment(&item, "Two").await.unwrap();
    assert_eq!(hub.client().comments(&item).await.unwrap().len(), 2);
    assert_eq!(hub.fake.state().minted.len(), 5);
}

#[tokio::test]
async fn workflow_files_need_the_workflows_permission() {
    let paths = strings(&[".github/workflows/ci.yml"]);
    let app = Hub::new(Auth::App);
    let project = app.project();
    let checkout = branches(&app).checkout;
    commit(checkout.path(), "CI", &[(&paths[0], "on: push")]);
    let plain = app.code().push_remote(&project, &paths).await.unwrap();
    assert!(
        git_with(&plain, &checkout, "push", "HEAD:topic")
            .unwrap_err()
            .contains("`workflows` permission")
    );

    app.fake.state().app_permissions.insert("workflows".into(), "write".into());
    let granted = connect(&app.fake.env(Auth::App).into_iter().collect()).unwrap();
    let plain = granted.code_client(&project).unwrap().push_remote(&project, &[]).await.unwrap();
    assert!(
        git_with(&plain, &checkout, "push", "HEAD:topic").is_err(),
        "asked for only when needed"
    );
    let remote =
        granted.code_client(&project).unwrap().push_remote(&project, &paths).await.unwrap();
    git_with(&remote, &checkout, "push", "HEAD:topic").unwrap();
    app.fake.repo().with(|repo| repo.protected_branches.insert("main".into()));
    assert!(
        git_with(&remote, &checkout, "push", "HEAD:main").unwrap_err().contains("Protected branch")
    );
}

#[tokio::test]
async fn a_key_on_one_line_works_and_bad_credentials_are_named() {
    let hub = Hub::new(Auth::App);
    let mut env: Env = hub.fake.env(Auth::App).into_iter().collect();
    let key = env.get("HARNESS_APP_PRIVATE_KEY").unwrap().to_owned();
    let identity = async |env: &Env| connect(env)?.client(&hub.project())?.identity().await;
    for saved in [key.replace('\n', "\\n"), key.replace('\n', "\r\n")] {
        env.set("HARNESS_APP_PRIVATE_KEY", saved);
        identity(&env).await.unwrap();
    }
    env.set("HARNESS_APP_PRIVATE_KEY", "key.pem");
    assert!(identity(&env).await.unwrap_err().to_string().contains("not an RSA key"));
    let wrong = Hub::with(Auth::Personal, &[("GITHUB_TOKEN", "ghp_wrong")]);
    let error = wrong.client().identity().await.unwrap_err();
    assert!(
        matches!(&error, ForgeError::Unauthorised(why) if why.contains("GITHUB_TOKEN is wrong"))
    );
}

#[tokio::test]
async fn bad_settings_are_refused_before_any_request() {
    let project = Project::new(ForgeKind::GitHub, REPO).unwrap();
    let token = ("GH_TOKEN", "token");
    for (settings, expected) in [
        (vec![("GITHUB_TOKEN", " ")], "set GITHUB_TOKEN or GH_TOKEN"),
        (vec![("GITHUB_TOKEN", "two words")], "holds a space"),
        (vec![token, ("HARNESS_APP_ID", "1")], "HARNESS_APP_PRIVATE_KEY is needed"),
        (vec![("HARNESS_APP_ID", "Iv1.abc"), ("HARNESS_APP_PRIVATE_KEY", "k")], "not a number"),
        (vec![token, ("GITHUB_API_URL", "http://example.invalid")], "GITHUB_API_URL is plain HTTP"),
        (vec![token, ("GITHUB_GRAPHQL_URL", "http://localhost.invalid")], "loopback alone"),
        (vec![token, ("GITHUB_SERVER_URL", "https://a:b@example.invalid")], "holds credentials"),
        (vec![token, ("GITHUB_API_URL", "https://example.invalid")], "GITHUB_SERVER_URL too"),
        (vec![token, ("HARNESS_FORGE_WAIT_SECONDS", "2m")], "whole number"),
    ] {
        let remote = async {
            connect(&settings.into_iter().collect())?.code(&project)?.fetch_remote(&project).await
        };
        let error = remote.await.unwrap_err();
        assert!(matches!(&error, ForgeError::Setup(why) if why.contains(expected)), "{error:?}");
    }
}
