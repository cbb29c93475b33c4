//! A company's proxy. It sends every name to one port of this machine.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub(super) struct CompanyProxy {
    /// With a user name and a password.
    pub(super) url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl CompanyProxy {
    pub(super) fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://staff:company-password@{}", listener.local_addr().unwrap());
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let seen = seen.clone();
                thread::spawn(move || relay(client, port, &seen));
            }
        });
        Self { url, heads }
    }

    /// The first line of each connection that had the right password.
    pub(super) fn asked(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn relay(mut client: TcpStream, port: u16, seen: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && from_client.read_line(&mut head)? > 0 {}
    if !head.contains("Basic c3RhZmY6Y29tcGFueS1wYXNzd29yZA==") {
        return client.write_all(b"HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic realm=\"staff\"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    }
    seen.lock().unwrap().extend(head.lines().next().map(String::from));
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else {
        server.write_all(head.as_bytes())?;
    }
    let mut to_server = server.try_clone()?;
    thread::spawn(move || {
        io::copy(&mut from_client, &mut to_server).and(to_server.shutdown(Shutdown::Write))
    });
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Write)
}
