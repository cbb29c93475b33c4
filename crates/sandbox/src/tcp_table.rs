//! The TCP sockets of a process's network, from /proc.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use nix::unistd::Pid;

pub(crate) struct Row {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    pub(crate) listening: bool,
    pub(crate) inode: u64,
}

pub(crate) fn rows(pid: Pid) -> impl Iterator<Item = Row> {
    ["tcp", "tcp6"].into_iter().flat_map(move |name| {
        let table = fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
        table.lines().filter_map(row).collect::<Vec<_>>()
    })
}

fn row(line: &str) -> Option<Row> {
    let columns: Vec<&str> = line.split_whitespace().collect();
    let inode = columns.get(9)?.parse().ok()?;
    let (local, remote) = (address(columns[1])?, address(columns[2])?);
    Some(Row { local, remote, listening: columns[3] == "0A", inode })
}

/// The address is printed as 32-bit words in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let v6 = bytes.first_chunk::<16>().map(|&octets| IpAddr::from(octets).to_canonical());
    let ip = v6.or_else(|| bytes.first_chunk::<4>().map(|&octets| octets.into()))?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
