//! What policy, profile and provider files may say.

use super::*;

#[track_caller]
fn refused(flag: &str, text: &str, message: &str) {
    let world = world();
    world.write("file.yaml", text);
    let output = shell(&world, &[flag, "file.yaml"], "echo started");
    assert_ne!(output.status, Some(0), "{text}");
    output.says(message).says("file.yaml:").never_says("started");
}

#[test]
fn an_endpoint_that_cannot_be_enforced_is_an_error() {
    for (keys, message) in [
        ("acess: full", "did you mean `access`"),
        ("access: read-only", "opaque tunnel"),
        ("protocol: rest, tls: skip, access: read-only", "remove `tls: skip`"),
        ("protocol: rest", "needs `access` or `rules`"),
        ("protocol: rest, rules: []", "list is empty"),
        ("protocol: rest, access: full, rules: [{allow: {method: GET, path: /}}]", "not both"),
        (
            "protocol: rest, access: full, deny_rules: [{method: DELTE, path: /}]",
            "did you mean `DELETE`",
        ),
        (
            "protocol: rest, access: full, deny_rules: [{method: GET, path: admin}]",
            "starts with `/`",
        ),
        ("protocol: rest, access: full, deny_rules: [{operation_type: mutation}]", "means nothing"),
        ("protocol: mcp, access: full", "takes `rules`"),
        ("protocol: sql", "cannot be enforced"),
        ("credential_signing: sigv4", "cannot be enforced"),
        ("request_body_credential_rewrite: true", "cannot be enforced"),
        ("persisted_queries: allow_registered", "cannot be enforced"),
        ("allowed_ips: [127.0.0.0/24]", "holds loopback"),
        ("allowed_ips: [0.0.0.0/0]", "holds loopback"),
        ("ports: [2]", "either `port` or `ports`"),
    ] {
        refused("--policy", &policy(1, keys), message);
    }
    for (host, message) in [
        ("*", "covers too much"),
        ("*.com", "covers too much"),
        ("a.*.com", "misplaced wildcard"),
        ("https://a.com", "leave out any scheme"),
        ("169.254.0.1", "cannot be opened"),
    ] {
        refused("--policy", &policy_of(&format!("{{host: '{host}', port: 1}}")), message);
    }
}

#[test]
fn other_faults_are_errors_with_their_place() {
    for (flag, text, message) in [
        ("--policy", "version: 2", "file.yaml:1:10"),
        ("--policy", "version: 1\nfilesystem_policy: {read_write: [//]}", "cannot be writable"),
        ("--policy", "version: 1\nfilesystem_policy: {read_only: [/a/../b]}", "must be absolute"),
        ("--policy", "version: 1\nprocess: {run_as_user: root}", "write `sandbox`"),
        ("--policy", "version: 1\nnetwork_middlewares: [{name: a}]", "cannot be enforced"),
        ("--profile", "id: a\ncredentials: [{name: k, query_param: key}]", "outside a header"),
        (
            "--profile",
            "id: a\ncredentials: [{name: k, env_vars: [K], required: true}]",
            "has no value",
        ),
        ("--provider", "name: a\ntype: github", "did you mean `github-ro`"),
        (
            "--provider",
            "name: a\ntype: github-ro\ncredentials: {GH_TOKEN: '${UNSET}'}",
            "UNSET is not set",
        ),
    ] {
        refused(flag, text, message);
    }
}

#[test]
fn a_policy_saved_on_windows_means_the_same() {
    let server = server();
    let policy = policy(server.port(), "protocol: rest, access: read-only").replace('\n', " \r\n");
    let cases = [(request(&server, "GET /"), 200), (request(&server, "PUT /"), 403)];
    judged(&server, &format!("\u{feff}{policy}"), &cases);
}

#[test]
fn the_stock_policies_differ_in_what_runs_and_what_is_written() {
    let world = world();
    world.write("a.txt", "needle\n");
    let script = "git --version && grep needle a.txt | wc -l; tar --version; echo > b.txt";
    shell(&world, &["--policy", "read-only"], script)
        .exits(1)
        .says("git version")
        .says("\n1\n")
        .never_says("tar (");
    assert!(!world.path("b.txt").exists());
    shell(&world, &["--policy", "write"], script).ok().says("tar (");
}
