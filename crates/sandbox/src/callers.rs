//! Finds the programs behind a connection to the supervisor.

use std::fs;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Mutex;

use nix::unistd::Pid;

use crate::processes::descendants;
use crate::socket_table::{self, Protocol, SocketTable};

pub struct Callers {
    keeper: Pid,
    /// Of the sandbox's network.
    table: Mutex<SocketTable>,
}

impl Callers {
    pub(crate) fn new(keeper: Pid, diagnostic: Option<OwnedFd>) -> Self {
        Self { keeper, table: Mutex::new(SocketTable(diagnostic)) }
    }

    /// The distinct executables, as named inside, of the sandbox's processes that hold the `client`
    /// end of a connection. Empty for a connection from anywhere else.
    pub fn programs(&self, client: SocketAddr, server: SocketAddr) -> Vec<PathBuf> {
        let inode = self.table.lock().ok().and_then(|table| table.find(client, server));
        let Some(inode) = inode.or_else(|| self.read_table(client, server)) else {
            return Vec::new();
        };
        let holders = descendants(self.keeper).filter(|p| p.sockets().any(|held| held == inode));
        let executables =
            holders.map(|process| fs::read_link(format!("/proc/{}/exe", process.pid)));
        let mut programs: Vec<PathBuf> = executables.flatten().collect();
        programs.sort();
        programs.dedup();
        programs
    }

    fn read_table(&self, client: SocketAddr, server: SocketAddr) -> Option<u64> {
        let inside = descendants(self.keeper).next()?.pid;
        let mut rows = socket_table::rows(inside, Protocol::Tcp);
        rows.find(|row| row.local == client && row.remote == server).map(|row| row.inode)
    }
}
