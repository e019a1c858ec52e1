//! What `/proc` says of IP sockets, and of who holds them.

use libc::pid_t;
use procfs::process::{FDTarget, Process, all_processes};
use procfs::{ProcError, ProcResult, net};
use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

pub(super) struct Socket {
    protocol: &'static str,
    local: SocketAddr,
    /// Unspecified unless it is connected.
    remote: SocketAddr,
}

impl Socket {
    fn is_on_loopback(&self) -> bool {
        let [local, remote] = [self.local, self.remote].map(|end| end.ip().to_canonical());
        local.is_loopback() && (remote.is_loopback() || remote.is_unspecified())
    }
}

impl fmt::Display for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { protocol, local, remote } = self;
        if remote.ip().is_unspecified() {
            write!(f, "a {protocol} socket bound to {local}")
        } else {
            write!(f, "a {protocol} socket from {local} to {remote}")
        }
    }
}

/// By inode, those in dissent's network namespace. Its own are left out: a child may have been
/// handed one that dissent itself inherited.
pub(super) fn off_loopback() -> ProcResult<BTreeMap<u64, Socket>> {
    let tcp = net::tcp()?.into_iter().chain(unless_absent(net::tcp6())?);
    let udp = net::udp()?.into_iter().chain(unless_absent(net::udp6())?);
    let tcp = tcp.map(|row| (row.inode, "TCP", row.local_address, row.remote_address));
    let udp = udp.map(|row| (row.inode, "UDP", row.local_address, row.remote_address));
    let mut sockets: BTreeMap<_, _> = tcp
        .chain(udp)
        .map(|(inode, protocol, local, remote)| (inode, Socket { protocol, local, remote }))
        .filter(|(_, socket)| !socket.is_on_loopback())
        .collect();
    if !sockets.is_empty() {
        held_by(std::process::id() as pid_t).for_each(|inode| _ = sockets.remove(&inode));
    }
    Ok(sockets)
}

/// A kernel without IPv6 has no tables for it.
fn unless_absent<Row>(table: ProcResult<Vec<Row>>) -> ProcResult<Vec<Row>> {
    match table {
        Err(ProcError::NotFound(_)) => Ok(Vec::new()),
        table => table,
    }
}

/// The inodes of a process's sockets. One that has just ended has none.
pub(super) fn held_by(process: pid_t) -> impl Iterator<Item = u64> {
    let descriptors = Process::new(process).and_then(|process| process.fd());
    descriptors.into_iter().flatten().filter_map(|descriptor| match descriptor.ok()?.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    })
}

pub(super) struct Processes(Vec<procfs::process::Stat>);

impl Processes {
    pub(super) fn list() -> ProcResult<Self> {
        Ok(Self(all_processes()?.filter_map(|process| process.ok()?.stat().ok()).collect()))
    }

    /// A group's members but for its leader, which is the watchdog, and their descendants that have
    /// left the group.
    pub(super) fn of_group(&self, group: pid_t) -> Vec<pid_t> {
        let in_group = self.0.iter().filter(|stat| stat.pgrp == group && stat.pid != group);
        let mut members: Vec<_> = in_group.map(|stat| stat.pid).collect();
        let mut next = 0;
        while let Some(&parent) = members.get(next) {
            let children = self.0.iter().filter(|stat| stat.ppid == parent && stat.pgrp != group);
            members.extend(children.map(|stat| stat.pid));
            next += 1;
        }
        members
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_on_loopback_only_if_both_its_ends_are() {
        for (local, remote, is_on_loopback) in [
            ("127.0.0.1:1", "0.0.0.0:0", true),
            ("127.0.0.1:1", "127.9.9.9:2", true),
            ("[::1]:1", "[::]:0", true),
            ("[::ffff:127.0.0.1]:1", "[::ffff:127.0.0.2]:2", true),
            ("0.0.0.0:1", "0.0.0.0:0", false),
            ("[::]:1", "[::]:0", false),
            ("192.0.2.1:1", "0.0.0.0:0", false),
            ("127.0.0.1:1", "192.0.2.1:2", false),
            ("[::ffff:192.0.2.1]:1", "[::ffff:127.0.0.1]:2", false),
        ] {
            let (local, remote) = (local.parse().unwrap(), remote.parse().unwrap());
            let socket = Socket { protocol: "TCP", local, remote };
            assert_eq!(socket.is_on_loopback(), is_on_loopback, "{socket}");
        }
    }
}
