//! Bodies and connections that stay open.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Mutex, mpsc};

use super::*;

#[test]
fn each_piece_of_a_response_arrives_before_the_next_is_sent() {
    let (go_on, told) = mpsc::channel();
    let told = Mutex::new(Some(told));
    let server = Server::http(move |request| {
        if request.path == "/go-on" {
            go_on.send("second\n").unwrap();
            return Reply::new(200, "");
        }
        let rest = told.lock().unwrap().take().unwrap().into_iter().take(1);
        Reply::pieces(["first\n"].into_iter().chain(rest).map(|piece| Ok(piece.into())))
    });
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{0} 4<>/dev/tcp/127.0.0.1/{0}
         printf 'GET /events HTTP/1.1\\r\\nConnection: close\\r\\nHost: 127.0.0.1\\r\\n\\r\\n' >&3
         until [[ $line = first ]]; do read -r line <&3 || exit 1; done
         printf 'GET /go-on HTTP/1.1\\r\\nHost: 127.0.0.1\\r\\n\\r\\n' >&4; cat <&3",
        server.port()
    );
    under(&world(), &policy(server.port(), "protocol: rest, access: read-only"), &script)
        .ok()
        .says("second");
}

#[test]
fn every_request_on_a_connection_is_judged() {
    let server = server();
    let first = request(&server, "GET /").replace("Connection: close\r\n", "");
    let upload =
        first.replace("GET", "PUT").replace("Content-Length: 0", "Transfer-Encoding: chunked");
    let all = format!("{first}{upload}3\r\nabc\r\n0\r\n\r\n{}", request(&server, "DELETE /"));
    let world = world();
    world.write("policy.yaml", policy(server.port(), "protocol: rest, access: read-write"));
    assert!(
        exchange(&world, &["--policy", "policy.yaml"], &[(all, 200)])[0].contains("HTTP/1.1 403")
    );
    let seen: Vec<_> = server.requests().into_iter().map(|seen| (seen.method, seen.body)).collect();
    assert_eq!(seen, [("GET".into(), "".into()), ("PUT".into(), "abc".into())]);
}

/// Sends a text frame and then a binary one, and returns the bytes that reach the server.
fn frames_that_arrive(access: &str) -> Vec<u8> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
        let accept = "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";
        stream.get_mut().write_all(accept.as_bytes()).unwrap();
        stream.take(14).bytes().flatten().collect()
    });
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port}
         printf 'GET / HTTP/1.1\\r\\nHost: 127.0.0.1\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n' >&3
         until [[ $line = $'\\r' ]]; do read -r line <&3; echo $line; done
         printf '\\x81\\x81maskT\\x82\\x81maskB' >&3; cat <&3"
    );
    under(&world(), &policy(port, &format!("protocol: websocket, access: {access}")), &script)
        .says("101");
    server.join().unwrap()
}

#[test]
fn a_websocket_carries_only_the_messages_that_its_access_allows() {
    assert_eq!(frames_that_arrive("read-only"), b"");
    assert_eq!(frames_that_arrive("read-write"), b"\x81\x81maskT");
    assert_eq!(frames_that_arrive("full"), b"\x81\x81maskT\x82\x81maskB");
}

#[test]
fn no_other_protocol_opens_a_websocket() {
    let server = server();
    let cases = [(request_with(&server, "GET /?query=%7Ba%7D", "Upgrade: websocket", ""), 403)];
    for protocol in ["rest", "graphql"] {
        judged(
            &server,
            &policy(server.port(), &format!("protocol: {protocol}, access: full")),
            &cases,
        );
    }
}
