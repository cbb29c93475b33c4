//! Seeing why: the log, and the rule to add.

use serde_json::Value;

use super::*;

fn log(world: &World) -> Vec<String> {
    let text = std::fs::read_to_string(world.root().join("audit.jsonl")).unwrap();
    let describe = |line: Value| {
        assert_eq!(line["version"], 1);
        assert!(line["program"].as_str().unwrap().ends_with("/bash"), "{line}");
        let field = |name: &str| line[name].as_str().unwrap_or("-").to_owned();
        let path = field("target").split_once('/').unwrap().1.to_owned();
        format!(
            "{} {} /{path} {} {}",
            field("decision"),
            field("method"),
            field("rule"),
            field("reason")
        )
    };
    text.lines().map(|line| describe(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn every_request_is_logged_with_its_program_and_without_its_query() {
    let (world, enforced, audited) = (world(), server(), server());
    let endpoint = |server: &Server, keys| {
        format!(
            "{{host: 127.0.0.1, port: {}, protocol: rest, access: read-only, {keys}}}",
            server.port()
        )
    };
    world.write(
        "policy.yaml",
        policy_of(&[endpoint(&enforced, ""), endpoint(&audited, "enforcement: audit")].join(",")),
    );
    let cases = [
        (request(&enforced, "GET /a?token=t"), 200),
        (request(&enforced, "PUT /b"), 403),
        (request(&audited, "PUT /c"), 200),
    ];
    exchange(&world, &["--policy", "policy.yaml", "--audit-log", "../audit.jsonl"], &cases);
    let expected = [
        "allowed GET /a test -",
        "refused PUT /b - request-not-listed",
        "audited PUT /c test request-not-listed",
    ];
    assert_eq!(log(&world), expected);
}

#[test]
fn the_rule_in_a_refusal_allows_that_request() {
    let server = server();
    let call = r#"{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "look"}}"#;
    for (keys, request) in [
        ("protocol: rest, access: read-only", request(&server, "DELETE /a%2Fb/c%20[1]*")),
        (
            "protocol: graphql, access: read-only",
            post_json(&server, "/q", r#"{"query": "mutation {a b}"}"#),
        ),
        ("protocol: mcp, rules: [{allow: {method: ping}}]", post_json(&server, "/mcp", call)),
    ] {
        let policy = policy(server.port(), keys);
        let refusal = judged(&server, &policy, &[(request.clone(), 403)]).remove(0);
        let (_, entry) = refusal.split_once("network_policies:\n").unwrap();
        judged(&server, &(policy + entry), &[(request, 200)]);
    }
}

#[test]
fn a_run_ends_with_its_refusals_and_one_block_that_allows_them() {
    let (world, first, second) = (world(), server(), server());
    let cases = |status| [&first, &first, &second].map(|server| (request(server, "GET /"), status));
    exchange(&world, &[], &cases(403));
    let output = shell(&world, &[], CLIENT).says("no rule lists this host and port (2 times)");
    let (_, entries) = output.stderr.split_once("network_policies:\n").unwrap();
    world.write("policy.yaml", format!("version: 1\nnetwork_policies:\n{entries}"));
    exchange(&world, &["--policy", "policy.yaml"], &cases(200));
}
