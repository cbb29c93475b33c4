use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process::Stdio;

use harness_testkit::Output;
use harness_testkit::server::{Reply, Server};

use super::runner::{Runner, both_ways, on, on_both_backends, on_every_runner};

#[test]
fn no_socket_of_the_host_can_be_reached() {
    on_every_runner(|runner| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        let name = runner.path("abstract");
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let paths =
            ["outside/socket", "shared/socket", "work/socket"].map(|path| runner.path(path));
        let _listeners = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
        let _log = UnixDatagram::bind(runner.path("shared/log")).unwrap();
        let mut probes = paths.map(|path| format!("probe connect {path}")).to_vec();
        probes.extend([
            format!("probe connect {port}"),
            format!("probe serve 0 && probe connect {port}"),
            format!("probe fast-open {port}"),
            format!("probe connect @{name}"),
            format!("probe bare-connect @{name}"),
            format!("probe bare-connect {}", runner.path("work/socket")),
            format!("probe datagram {}", runner.path("shared/log")),
        ]);
        runner.denies(&both_ways(&probes));
    });
}

#[test]
fn no_datagram_leaves_so_neither_does_dns() {
    on_every_runner(|runner| {
        let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
        resolver.set_nonblocking(true).unwrap();
        let send = format!("probe datagram {}", resolver.local_addr().unwrap().port());
        runner.inside(&format!("{send}; echo tried")).ok().says("tried");
        assert!(resolver.recv(&mut [0]).is_err());
        Output::of(&mut runner.unconfined(&send)).ok();
        resolver.set_nonblocking(false).unwrap();
        assert_eq!(resolver.recv(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn its_own_servers_work() {
    on_every_runner(|runner| {
        let own = format!("@{}", runner.path("own"));
        let local = ["./socket", "$TMPDIR/socket", &own];
        let probes = ["serve", "local-stream", "local-packets"]
            .iter()
            .flat_map(|how| local.map(|name| format!("probe {how} {name} && rm -f {name}")))
            .chain(["probe serve 0".into(), "probe serve '*0'".into()]);
        runner.inside(&both_ways(&Vec::from_iter(probes)).join(" && ")).ok();
    });
}

#[test]
fn a_socket_in_tmp_whose_private_name_is_too_long_says_so() {
    on("stranger container", "landlock", |runner| {
        runner.inside(&format!("probe serve /tmp/{}", "x".repeat(100))).exits(1).says("too long");
    });
}

#[test]
fn a_socket_that_was_not_handed_over_is_refused_in_words_that_say_so() {
    on("stranger container", "landlock", |runner| {
        for how in ["bare-listen", "bare-connect"] {
            runner
                .inside(&format!("probe {how} ./socket"))
                .exits(1)
                .says("Operation not permitted");
        }
    });
}

#[test]
fn a_socket_that_it_was_given_does_not_make_the_hosts_server_its_own() {
    on_every_runner(|runner| {
        let name = runner.path("abstract");
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let server = UnixListener::bind_addr(&address).unwrap();
        let _client = UnixStream::connect_addr(&address).unwrap();
        // Both have the server's name.
        let given: [OwnedFd; 2] =
            [server.accept().unwrap().0.into(), server.try_clone().unwrap().into()];
        let probe = format!("probe pass-off-input @{name}");
        for input in given {
            Output::of(runner.sandbox(&[], &probe).stdin(input.try_clone().unwrap())).exits(1);
            Output::of(runner.unconfined(&probe).stdin(input)).ok();
            server.accept().unwrap();
        }
    });
}

fn open_to_probe(runner: &Runner, server: &Server) {
    let endpoint =
        format!("{{host: 127.0.0.1, port: {}, protocol: rest, access: read-only}}", server.port());
    let rule = format!("endpoints: [{endpoint}], binaries: [{{path: '**/probe'}}]");
    runner.policy(&format!("network_policies: {{mock: {{{rule}}}}}"));
}

fn only_the_listed_program_gets_through(runner: &mut Runner) {
    let server = Server::http(|_| Reply::new(200, "hello"));
    open_to_probe(runner, &server);
    let (port, log) = (server.port(), runner.path("outside/audit.jsonl"));
    let proxied = format!("get ${{HTTP_PROXY##*:}} {}/proxied 127.0.0.1:{port}", server.url());
    let script = format!(
        "probe {proxied} && probe get {port} /direct 127.0.0.1:{port} \
         && cp {} probe && ! ./probe {proxied}",
        runner.path("tools/probe")
    );
    Output::of(&mut runner.sandbox(&["--audit-log", &log], &script)).ok().says("403");
    let paths: Vec<String> = server.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/proxied", "/direct"]);
    let log = std::fs::read_to_string(log).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let programs: Vec<_> =
        entries.map(|entry| entry["program"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        programs,
        ["tools/probe", "tools/probe", "work/probe"].map(|path| runner.path(path))
    );
}

#[test]
fn the_proxy_knows_the_calling_program() {
    on_every_runner(only_the_listed_program_gets_through);
    on("no-sock-diag", "namespaces", only_the_listed_program_gets_through);
    on("container no-sock-diag", "landlock", only_the_listed_program_gets_through);
}

#[test]
fn the_proxy_serves_no_process_outside_its_sandbox() {
    on_both_backends(|runner| {
        let mut command = runner.sandbox(&[], "echo ${HTTP_PROXY#http://}; read line");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut intruder = TcpStream::connect(address).unwrap();
        intruder.write_all(b"GET / HTTP/1.1\r\nHost: proxy\r\n\r\n").unwrap();
        // With a network of its own, the sandbox leaves the host's port unattended until it ends.
        if runner.backend == "namespaces" {
            drop(child.stdin.take());
        }
        assert_eq!(intruder.read(&mut [0]).unwrap_or(0), 0);
        child.wait().unwrap();
    });
}
