//! Placeholders, and where they become secrets.

use super::*;

const SECRET: &str = "canary-3f9a71c0d2";
const FLAGS: [&str; 4] = ["--profile", "profile.yaml", "--provider", "provider.yaml"];

/// A provider that gives the host's `variable` to a server that may be sent anything.
fn provided(server: &Server, variable: &str) -> World {
    let mut world = world();
    world.set(variable, SECRET);
    let profile = format!(
        "id: api\ncredentials: [{{name: key, env_vars: [KEY], header_name: X-Own-Key}}]\n\
         endpoints: [{{host: 127.0.0.1, port: {}, protocol: rest, access: full}}]",
        server.port()
    );
    world.write("profile.yaml", profile);
    world.write(
        "provider.yaml",
        format!("name: mine\ntype: api\ncredentials:\n  KEY: ${{{variable}}}\n  _NOOP: ''\n"),
    );
    world
}

fn bearing(server: &Server, line: &str, body: &str) -> String {
    request_with(server, line, "Authorization: Bearer @KEY@\nContent-Type: application/json", body)
}

#[test]
fn the_sandbox_holds_a_placeholder_and_never_the_secret() {
    let mut world = provided(&server(), "API_KEY");
    world.set("SERVICE_ACCOUNT", format!("{{\n  \"private_key\": \"{SECRET}\"\n}}"));
    let script = "env; cat /proc/*/environ /proc/*/cmdline; grep -r canary $HOME $TMPDIR ${SSL_CERT_FILE%/*}/*.*";
    shell(&world, &FLAGS, script).says("KEY=harness-placeholder-").never_says(SECRET);
}

#[test]
fn a_placeholder_is_swapped_only_in_auth_headers() {
    let server = server();
    let headers = "Authorization: Bearer @KEY@\nX-Api-Key: @KEY@\nX-Own-Key: @KEY@\nX-Note: @KEY@";
    exchange(
        &provided(&server, "API_KEY"),
        &FLAGS,
        &[(request_with(&server, "POST /@KEY@?key=@KEY@", headers, ""), 200)],
    );
    let seen = &server.requests()[0];
    assert_eq!(seen.header("authorization").unwrap(), format!("Bearer {SECRET}"));
    assert_eq!([seen.header("x-api-key"), seen.header("x-own-key")], [Some(SECRET); 2]);
    for text in [seen.header("x-note").unwrap(), &seen.path, &seen.raw_query] {
        assert!(text.contains("harness-placeholder-"), "{text}");
    }
}

#[test]
fn basic_credentials_are_swapped_inside_tls() {
    let server = Server::https(|request| match request.header("authorization") {
        Some("Basic Ym90OmNhbmFyeS0zZjlhNzFjMGQy") => Reply::new(200, ""),
        _ => Reply::new(401, "").header("www-authenticate", "Basic realm=\"git\""),
    });
    let mut world = provided(&server, "API_KEY");
    trust(&mut world, &server);
    shell(&world, &FLAGS, &format!("git ls-remote https://bot:$KEY@127.0.0.1:{}/r", server.port()))
        .ok();
    assert!(server.requests().iter().any(|seen| seen.header("authorization").is_some()));
}

#[test]
fn a_credential_goes_to_no_other_server() {
    let (own, other) = (server(), server());
    let world = provided(&own, "API_KEY");
    world.write("policy.yaml", policy(other.port(), "protocol: rest, access: full"));
    let cases = [(bearing(&other, "GET /", ""), 403), (request(&other, "GET /"), 200)];
    exchange(&world, &[&FLAGS[..], &["--policy", "policy.yaml"]].concat(), &cases);
    assert_eq!(other.requests().len(), 1);
}

#[test]
fn a_credential_is_not_sent_in_the_clear() {
    let server = server();
    let proxy = company_proxy::CompanyProxy::to(server.port());
    let mut world = provided(&server, "API_KEY");
    world.set("HTTP_PROXY", &proxy.url);
    world.write("profile.yaml", world.read("profile.yaml").replace("127.0.0.1", "api.test"));
    let cases = [(bearing(&server, "GET /", "").replace("127.0.0.1", "api.test"), 403)];
    assert!(exchange(&world, &FLAGS, &cases)[0].contains("only over TLS"));
}

#[test]
fn a_forge_token_only_reads_whatever_the_profile_allows() {
    let server = server();
    let fetch = |path| {
        let headers =
            "Authorization: token @KEY@\nContent-Type: application/x-git-upload-pack-request";
        request_with(&server, &format!("POST {path}"), headers, "0000")
    };
    let cases = [
        (bearing(&server, "GET /repos/a/b", ""), 200),
        (bearing(&server, "POST /graphql", r#"{"query": "{ viewer }"}"#), 200),
        (fetch("/a/b.git/git-upload-pack"), 200),
        (bearing(&server, "POST /repos/a/b/issues", "{}"), 403),
        (bearing(&server, "DELETE /repos/a/b", ""), 403),
        (bearing(&server, "POST /graphql", r#"{"query": "mutation { addStar }"}"#), 403),
        (fetch("/a/b.git/git-receive-pack"), 403),
        (fetch("/api/v4/projects/1/repository/files/git-upload-pack"), 403),
    ];
    exchange(&provided(&server, "GITHUB_TOKEN"), &FLAGS, &cases);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_forge_token_stays_with_its_configured_server() {
    let (forge, other) = (server(), server());
    let mut world = provided(&other, "GITHUB_TOKEN");
    world.set("GITHUB_API_URL", forge.url());
    exchange(&world, &FLAGS, &[(bearing(&other, "GET /", ""), 403)]);
}

#[test]
fn a_known_token_passed_as_plain_configuration_becomes_a_placeholder() {
    let mut world = provided(&server(), "API_KEY");
    world
        .set("GH_TOKEN", "forge-canary-1")
        .set("OPENAI_API_KEY", "model-canary-2")
        .set("REGION", "north");
    world.write(
        "provider.yaml",
        "name: mine\ntype: api\nconfig:\n  ALL: ${GH_TOKEN} ${OPENAI_API_KEY} ${REGION}\n",
    );
    let output = shell(&world, &FLAGS, "echo $ALL").ok();
    output.says("harness-placeholder-GH_TOKEN-0 harness-placeholder-OPENAI_API_KEY-0 north");
}

#[test]
fn a_secret_that_the_server_echoes_is_blanked() {
    let server = Server::http(|request| {
        let echo = request.header("authorization").unwrap().to_owned();
        let pieces =
            [&echo[..12], &echo[12..], " and can"].map(|piece| Ok(piece.to_owned().into()));
        Reply::pieces(pieces.into_iter()).header("x-echo", echo)
    });
    let response =
        exchange(&provided(&server, "API_KEY"), &FLAGS, &[(bearing(&server, "GET /", ""), 200)])
            .remove(0);
    assert_eq!(response.matches(&"*".repeat(SECRET.len())).count(), 2, "{response}");
    assert!(!response.contains("canar") && response.ends_with("can\r\n0\r\n\r\n"), "{response}");
}
