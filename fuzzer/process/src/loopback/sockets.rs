//! What `/proc` says of IP sockets, and of who holds them.

use procfs::process::{FDTarget, Process, Stat, all_processes};
use procfs::{ProcError, ProcResult, net};
use rustix::process::RawPid;
use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

pub(super) struct IpSocket {
    protocol: &'static str,
    local: SocketAddr,
    /// Unspecified unless it is connected.
    remote: SocketAddr,
}

impl IpSocket {
    fn is_on_loopback(&self) -> bool {
        let [local, remote] = [self.local, self.remote].map(|end| end.ip().to_canonical());
        local.is_loopback() && (remote.is_loopback() || remote.is_unspecified())
    }
}

impl fmt::Display for IpSocket {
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
pub(super) fn off_loopback() -> ProcResult<BTreeMap<u64, IpSocket>> {
    let tcp = net::tcp()?.into_iter().chain(unless_absent(net::tcp6())?);
    let udp = net::udp()?.into_iter().chain(unless_absent(net::udp6())?);
    let tcp = tcp.map(|row| (row.inode, "TCP", row.local_address, row.remote_address));
    let udp = udp.map(|row| (row.inode, "UDP", row.local_address, row.remote_address));
    let mut sockets: BTreeMap<_, _> = tcp
        .chain(udp)
        .map(|(inode, protocol, local, remote)| (inode, IpSocket { protocol, local, remote }))
        .filter(|(_, socket)| !socket.is_on_loopback())
        .collect();
    if !sockets.is_empty() {
        held_by(std::process::id() as RawPid).for_each(|inode| _ = sockets.remove(&inode));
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
pub(super) fn held_by(process: RawPid) -> impl Iterator<Item = u64> {
    let descriptors = Process::new(process).and_then(|process| process.fd());
    descriptors.into_iter().flatten().filter_map(|descriptor| match descriptor.ok()?.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    })
}

/// A group's members but for its leader, which is the watchdog, and their descendants that have
/// left the group.
pub(super) fn members(processes: &[Stat], group: RawPid) -> Vec<RawPid> {
    let in_group = processes.iter().filter(|stat| stat.pgrp == group && stat.pid != group);
    let mut pids: Vec<_> = in_group.map(|stat| stat.pid).collect();
    let mut next = 0;
    while let Some(&parent) = pids.get(next) {
        let children = processes.iter().filter(|stat| stat.ppid == parent && stat.pgrp != group);
        pids.extend(children.map(|stat| stat.pid));
        next += 1;
    }
    pids
}

/// The process that listens on a loopback port, if it is one that this user may look into.
pub fn listening_process(address: SocketAddr) -> Option<u32> {
    let port = address.ip().is_loopback().then(|| address.port())?;
    let mut rows = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let row =
        rows.find(|it| it.local_address.port() == port && it.state == net::TcpState::Listen)?;
    let mut pids = all_processes().ok()?.flatten().map(|process| process.pid);
    pids.find(|&pid| held_by(pid).any(|inode| inode == row.inode)).map(|pid| pid as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_behind_a_port_is_found() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(listening_process(listener.local_addr().unwrap()), Some(std::process::id()));
    }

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
            let socket = IpSocket { protocol: "TCP", local, remote };
            assert_eq!(socket.is_on_loopback(), is_on_loopback, "{socket}");
        }
    }
}
