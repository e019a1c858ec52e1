//! A node's addresses, and finding free ports for them on loopback.

use alloy_primitives::{B256, B512};
use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// Those of one node, with the p2p address first.
pub(crate) type Addresses = [SocketAddr; 3];

/// Ports that the user chose. For the others, free ones are found.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ports {
    pub p2p: Option<u16>,
    pub http: Option<u16>,
    pub engine: Option<u16>,
}

/// How to reach a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoints {
    pub p2p: SocketAddr,
    /// Its public key.
    pub node_id: B512,
    pub http: SocketAddr,
    pub engine: SocketAddr,
    pub jwt_secret: B256,
}

pub fn listens(address: &SocketAddr) -> bool {
    TcpStream::connect_timeout(address, CONNECT_TIME).is_ok()
}

/// Finds free ports for those that are not given.
pub(crate) fn free_addresses(ports: [Option<u16>; 3]) -> Result<Addresses> {
    // Each is held until all are chosen, so that they differ.
    let held = [reserve(ports[0])?, reserve(ports[1])?, reserve(ports[2])?];
    Ok([held[0].local_addr()?, held[1].local_addr()?, held[2].local_addr()?])
}

fn reserve(port: Option<u16>) -> Result<TcpListener> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)))?;
        // Some nodes open a UDP socket too, even with discovery off.
        UdpSocket::bind(listener.local_addr()?)?;
        Ok(listener)
    };
    bind().map_err(|error| match port {
        Some(port) => anyhow!("port {port} cannot be used: {error}; stop what holds it, or leave it out of the configuration"),
        None => anyhow!("no free port on loopback: {error}"),
    })
}
