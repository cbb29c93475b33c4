//! GraphQL, JSON-RPC and MCP.

use serde_json::json;

use super::*;

fn graphql(server: &Server, query: &str) -> String {
    post_json(server, "/graphql", &json!({"query": query}).to_string())
}

#[test]
fn read_only_graphql_allows_queries_alone() {
    let server = server();
    let raw = |body| post_json(&server, "/graphql", body);
    let form = "Content-Type: application/x-www-form-urlencoded";
    let cases = [
        (graphql(&server, "# mutation\n{ mutation: viewer(note: \"mutation {\") }"), 200),
        (request(&server, "GET /graphql?query=%7Ba%7D"), 200),
        (raw(r#"[{"query": "{a}"}, {"query": "query B {b}", "variables": {}}]"#), 200),
        (graphql(&server, "#\rmutation { a }"), 403),
        (graphql(&server, "query A { a } mutation B { b }"), 403),
        (graphql(&server, "subscription { a }"), 403),
        (graphql(&server, &"{a".repeat(5000)), 403),
        (request(&server, "GET /graphql?query=mutation%7Ba%7D"), 403),
        (post_json(&server, "/graphql?query=mutation%7Ba%7D", r#"{"query": "{a}"}"#), 403),
        (raw(r#"[{"query": "{a}"}, {"query": "mutation {b}"}]"#), 403),
        (raw(r#"{"query": "mutation {b}", "query": "{a}"}"#), 403),
        (raw(r#"{"query": "{a}", "Query": "mutation {b}"}"#), 403),
        (raw(r#"{"extensions": {"persistedQuery": {"sha256Hash": "00"}}}"#), 403),
        (request_with(&server, "POST /graphql", form, r#"{"query": "{a}"}"#), 403),
    ];
    judged(&server, &policy(server.port(), "protocol: graphql, access: read-only"), &cases);
}

#[test]
fn graphql_rules_see_root_fields_through_aliases_and_fragments() {
    let server = server();
    let keys = "protocol: graphql, graphql_max_body_bytes: 200, deny_rules: [{operation_type: query, fields: [secret]}], \
        rules: [{allow: {operation_type: query}}, {allow: {operation_type: mutation, operation_name: Add*, fields: [add*]}}]";
    let cases = [
        ("mutation AddOne { addStar { secret } }", 200),
        ("mutation Other { addStar }", 403),
        ("mutation AddOne { addStar addAll: deleteAll }", 403),
        ("mutation AddOne { addStar ...F } fragment F on Mutation { deleteAll ...F }", 403),
        ("{ a ... on Query { secret } }", 403),
        (&format!("{{ {} }}", "a ".repeat(100)), 413),
    ];
    judged(
        &server,
        &policy(server.port(), keys),
        &cases.map(|(query, status)| (graphql(&server, query), status)),
    );
}

#[test]
fn a_rest_endpoint_does_not_undo_the_graphql_one_beside_it() {
    let server = server();
    let at = format!("host: 127.0.0.1, port: {}", server.port());
    let policy = policy_of(&format!(
        "{{{at}, protocol: rest, access: read-write}}, {{{at}, protocol: graphql, path: /graphql, access: read-only}}"
    ));
    let mutate = |path, status| (post_json(&server, path, r#"{"query": "mutation {a}"}"#), status);
    let cases = [
        mutate("/issues", 200),
        mutate("/graphql", 403),
        mutate("/GraphQL/", 403),
        (graphql(&server, "{a}"), 200),
    ];
    judged(&server, &policy, &cases);
}

#[test]
fn rpc_rules_name_methods_and_tools() {
    let server = server();
    let call = |method: &str, name: &str, status| {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": name}});
        (post_json(&server, "/", &body.to_string()), status)
    };
    let keys = "protocol: json-rpc, rules: [{allow: {method: get_*}}]";
    judged(
        &server,
        &policy(server.port(), keys),
        &[call("get_block", "", 200), call("send", "", 403)],
    );

    let keys = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, \
        rules: [{allow: {method: tools/call, tool: read_*}}], deny_rules: [{tool: read_secret}]";
    let cases = [
        call("initialize", "", 200),
        (request(&server, "GET /"), 200),
        call("tools/call", "read_file", 200),
        call("tools/call", "write_file", 403),
        call("tools/call", "read_secret", 403),
        call("tools/call", "read_secret ", 403),
        call("unheard/of", "", 403),
    ];
    judged(&server, &policy(server.port(), keys), &cases);
}
