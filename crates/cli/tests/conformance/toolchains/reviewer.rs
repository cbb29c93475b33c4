//! The real `gh` in an ethpandaops agent's sandbox. The fake GitHub answers under github.com's names.

use std::process::Command;

use harness_testkit::github::{Auth, GitHub, MAINTAINER};
use harness_testkit::server::{Reply, Request};

use super::Company;

fn relay(fake: &str, request: &Request) -> Reply {
    let below = match (request.header("host"), request.path.as_str()) {
        (Some("github.com"), _) => "",
        (_, "/graphql") => "/api",
        _ => "/api/v3",
    };
    let (mut curl, body) = (Command::new("/usr/bin/curl"), tempfile::NamedTempFile::new().unwrap());
    curl.args(["-s", "--noproxy", "*", "-X", &request.method]);
    curl.args(["-w", "%{stderr}%{http_code} %{content_type}"]);
    for (name, value) in &request.headers {
        if !["host", "content-length", "accept-encoding"].contains(&name.as_str()) {
            curl.arg("-H").arg(format!("{name}: {}", value.to_str().unwrap()));
        }
    }
    if !request.body.is_empty() {
        std::fs::write(&body, &request.body).unwrap();
        curl.arg("--data-binary").arg(format!("@{}", body.path().display()));
    }
    let url = format!("{fake}{below}{}?{}", request.path, request.raw_query);
    let answer = curl.arg(url).output().unwrap();
    let (status, kind) = str::from_utf8(&answer.stderr).unwrap().split_once(' ').unwrap();
    Reply::new(status.parse().unwrap(), answer.stdout).header("content-type", kind)
}

#[test]
fn gh_only_reads_and_with_a_personal_token_only_the_public_repository_under_review() {
    for (auth, reach) in [(Auth::Job, "acme/other"), (Auth::Personal, "refused")] {
        let github = GitHub::start();
        github.add_repo("acme/other");
        github.repo().commit("topic", "Work", &[("a.txt", "a\n")]);
        let pull = github.repo().open_pull(MAINTAINER, "topic", "Guard the exporter", "");
        let (fake, (name, token)) = (github.url(), github.env(auth).pop().unwrap());
        let Company { mut world, server: _server, proxy: _proxy } =
            Company::new(move |request| relay(&fake, request));
        let line = r#"if gh api 'repos/{owner}/{repo}/issues/1/comments' -f body=Written; then exit 1; fi
            title=$(gh api 'repos/{owner}/{repo}/pulls/1' --jq .title)
            other=$(gh api repos/acme/other --jq .full_name) || other=refused
            printf '```json\n{"summary": "%s, %s."}\n```\n' "$title" "$other""#;
        let set_up = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/ethpandaops");
        let target = "https://github.com/acme/widgets/pull/1";
        world
            .set(name, &token)
            .set("NETWORK_NAME", "devnet")
            .set("ANTHROPIC_API_KEY", "never-sent");
        let run = world.run(&["run", "reviewer", target, "-c", set_up, "--command", line]).ok();
        assert_eq!(run.stderr.contains("may_publish_from"), reach == "refused");
        let [comment] = pull.comments().try_into().unwrap();
        assert!(comment.body.ends_with(&format!("Guard the exporter, {reach}.")), "{comment:?}");
    }
}
