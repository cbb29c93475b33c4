//! A company's proxy and CA.

use super::company_proxy::CompanyProxy;
use super::*;

const READ: &str = "protocol: rest, access: read-only";

#[test]
fn traffic_goes_through_the_hosts_proxy_whose_password_stays_outside() {
    let (mut world, server) = (world(), git_server(&["git.corp.test"]));
    let proxy = CompanyProxy::to(server.port());
    trust(world.set("HTTPS_PROXY", &proxy.url), &server);
    for keys in [READ, "protocol: tcp"] {
        let policy = policy_of(&format!("{{host: GIT.corp.test, port: 443, {keys}}}"));
        let output = under(&world, &policy, "env; git ls-remote https://git.corp.test/r");
        output.ok().says("refs/heads/served").never_says("company-password");
    }
    assert_eq!(proxy.asked(), ["CONNECT git.corp.test:443 HTTP/1.1"; 2]);
    assert!(server.requests().iter().all(|seen| seen.header("proxy-authorization").is_none()));
}

#[test]
fn plain_http_goes_through_the_hosts_proxy_too() {
    let (mut world, server) = (world(), server());
    let proxy = CompanyProxy::to(server.port());
    world.set("http_proxy", &proxy.url);
    world.write("policy.yaml", policy_of(&format!("{{host: wiki.corp.test, port: 80, {READ}}}")));
    let get = |host| format!("GET http://{host}/a HTTP/1.1\r\nConnection: close\r\n\r\n");
    let cases = [(get("wiki.corp.test"), 200), (get("other.corp.test"), 403)];
    exchange(&world, &["--policy", "policy.yaml"], &cases);
    assert_eq!(proxy.asked(), ["GET http://wiki.corp.test:80/a HTTP/1.1"]);
}

#[test]
fn an_exempt_host_is_dialled_directly() {
    let (mut world, server) = (world(), server());
    let (proxy, port) = (CompanyProxy::to(server.port()), server.port());
    world.set("HTTP_PROXY", &proxy.url).set("NO_PROXY", "other.test, .direct.localhost");
    let hosts = ["a.direct.localhost", "a.relayed.localhost"];
    let endpoints = hosts.map(|host| format!("{{host: {host}, port: {port}, {READ}}}"));
    world.write("policy.yaml", policy_of(&endpoints.join(", ")));
    let get =
        |host| (format!("GET http://{host}:{port}/ HTTP/1.1\r\nConnection: close\r\n\r\n"), 200);
    exchange(&world, &["--policy", "policy.yaml"], &hosts.map(get));
    assert_eq!(proxy.asked(), [format!("GET http://a.relayed.localhost:{port}/ HTTP/1.1")]);
}

#[test]
fn a_server_that_the_host_does_not_trust_gets_no_request() {
    let (mut world, server) = (world(), git_server(&["127.0.0.1"]));
    let script = format!("git ls-remote https://127.0.0.1:{}/r", server.port());
    under(&world, &policy(server.port(), READ), &script).exits(128).says("UnknownIssuer");
    assert!(server.requests().is_empty());
    trust(&mut world, &server);
    under(&world, &policy(server.port(), READ), &script).ok().says("refs/heads/served");
}

#[test]
fn the_bundle_holds_the_hosts_roots_only_for_a_tunnel() {
    let (mut world, server) = (world(), git_server(&["127.0.0.1"]));
    trust(&mut world, &server);
    let bundle =
        |keys| under(&world, &policy(server.port(), keys), "cat $SSL_CERT_FILE").ok().stdout;
    assert_eq!(bundle(READ).matches("BEGIN").count(), 1);
    assert!(bundle("protocol: tcp").contains(server.ca_pem().trim()));
}
