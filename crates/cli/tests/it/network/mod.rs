//! The proxy, through `harness sandbox`. The clients are bash's `/dev/tcp` and git.

mod audit;
mod company;
mod company_proxy;
mod credentials;
mod files;
mod operations;
mod registries;
mod rules;
mod streams;

use harness_testkit::server::{Reply, Server};
use harness_testkit::{Output, World};

use crate::world;

/// Sends each file in `requests/` to the proxy, on a connection of its own. `@NAME@` stands for
/// a variable of the sandbox.
const CLIENT: &str = r#"
for file in requests/*; do
  text=$(cat "$file"; echo .); text=${text%.}
  while [[ $text =~ @([A-Z_]+)@ ]]; do name=${BASH_REMATCH[1]}; text=${text//@$name@/${!name}}; done
  exec 3<>"/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}"
  printf %s "$text" >&3
  cat <&3
  printf '\0'
done"#;

fn server() -> Server {
    Server::http(|_| Reply::new(200, "served"))
}

/// A policy with one entry, for a port of this machine.
fn policy(port: u16, keys: &str) -> String {
    policy_of(&format!("{{host: 127.0.0.1, port: {port}, {keys}}}"))
}

fn policy_of(endpoints: &str) -> String {
    format!("version: 1\nnetwork_policies:\n  test:\n    endpoints: [{endpoints}]\n")
}

fn shell(world: &World, flags: &[&str], script: &str) -> Output {
    world.run(&[&["sandbox", "--timeout", "60"], flags, &["--", "bash", "-c", script]].concat())
}

fn under(world: &World, policy: &str, script: &str) -> Output {
    world.write("policy.yaml", policy);
    shell(world, &["--policy", "policy.yaml"], script)
}

/// `line` is a method and a path.
fn request(server: &Server, line: &str) -> String {
    request_with(server, line, "", "")
}

fn request_with(server: &Server, line: &str, headers: &str, body: &str) -> String {
    let (method, path) = line.split_once(' ').unwrap();
    let (port, length) = (server.port(), body.len());
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    format!(
        "{method} http://127.0.0.1:{port}{path} HTTP/1.1\r\nConnection: close\r\n\
         Content-Length: {length}\r\n{headers}\r\n{body}"
    )
}

fn post_json(server: &Server, path: &str, body: &str) -> String {
    request_with(server, &format!("POST {path}"), "Content-Type: application/json", body)
}

/// Sends each request, checks its status, and returns the responses.
#[track_caller]
fn exchange(world: &World, flags: &[&str], cases: &[(String, u16)]) -> Vec<String> {
    std::fs::remove_dir_all(world.path("requests")).ok();
    for (index, (request, _)) in cases.iter().enumerate() {
        world.write(&format!("requests/{index:03}"), request);
    }
    let output = shell(world, flags, CLIENT).ok();
    let responses: Vec<String> = output.stdout.split_terminator('\0').map(String::from).collect();
    assert_eq!(responses.len(), cases.len(), "{output:?}");
    for ((request, status), response) in cases.iter().zip(&responses) {
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{request}\n\n{response}");
    }
    responses
}

/// As `exchange`, and checks that the server saw only the requests that it answered.
#[track_caller]
fn judged(server: &Server, policy: &str, cases: &[(String, u16)]) -> Vec<String> {
    let (world, before) = (world(), server.requests().len());
    world.write("policy.yaml", policy);
    let responses = exchange(&world, &["--policy", "policy.yaml"], cases);
    let allowed = cases.iter().filter(|(_, status)| *status == 200).count();
    assert_eq!(server.requests().len() - before, allowed);
    responses
}

/// Answers `git ls-remote` with one branch, in git's dumb protocol.
fn git_server(names: &[&str]) -> Server {
    Server::https_as(names, |request| match request.path.ends_with("/info/refs") {
        true => Reply::new(200, format!("{}\trefs/heads/served\n", "1".repeat(40))),
        false => Reply::new(404, ""),
    })
}

fn trust(world: &mut World, server: &Server) {
    let path = world.root().join("company-ca.pem");
    std::fs::write(&path, server.ca_pem()).unwrap();
    world.set("SSL_CERT_FILE", path);
}
