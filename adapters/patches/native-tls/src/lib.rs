//! The part of `native-tls`'s interface that `reqwest` names, refusing every TLS connection.
//!
//! `ethrex-rpc` depends on `reqwest` with its default features, which would make OpenSSL's headers
//! a requirement for building dissent. A node on a loopback devnet never speaks TLS.

use std::convert::Infallible;
use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this build has no TLS; use an http:// address")
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Tlsv10,
    Tlsv11,
    Tlsv12,
}

#[derive(Clone)]
pub struct Certificate(Infallible);

impl Certificate {
    pub fn from_der(_: &[u8]) -> Result<Self> {
        Err(Error)
    }
    pub fn from_pem(_: &[u8]) -> Result<Self> {
        Err(Error)
    }
    pub fn to_der(&self) -> Result<Vec<u8>> {
        match self.0 {}
    }
}

#[derive(Clone, Debug)]
pub struct TlsConnector;

impl TlsConnector {
    pub fn new() -> Result<Self> {
        Ok(Self)
    }
    pub fn builder() -> TlsConnectorBuilder {
        TlsConnectorBuilder
    }
    pub fn connect<S>(&self, _: &str, _: S) -> Handshake<S> {
        Err(HandshakeError::Failure(Error))
    }
}

pub struct TlsConnectorBuilder;

impl TlsConnectorBuilder {
    pub fn add_root_certificate(&mut self, _: Certificate) {}
    pub fn danger_accept_invalid_certs(&mut self, _: bool) {}
    pub fn danger_accept_invalid_hostnames(&mut self, _: bool) {}
    pub fn disable_built_in_roots(&mut self, _: bool) {}
    pub fn max_protocol_version(&mut self, _: Option<Protocol>) {}
    pub fn min_protocol_version(&mut self, _: Option<Protocol>) {}
    pub fn use_sni(&mut self, _: bool) {}
    pub fn build(&self) -> Result<TlsConnector> {
        TlsConnector::new()
    }
}

#[derive(Clone)]
pub struct TlsAcceptor(Infallible);

impl TlsAcceptor {
    pub fn accept<S>(&self, _: S) -> Handshake<S> {
        match self.0 {}
    }
}

type Handshake<S> = std::result::Result<TlsStream<S>, HandshakeError<S>>;

pub enum HandshakeError<S> {
    Failure(Error),
    WouldBlock(MidHandshakeTlsStream<S>),
}

pub type MidHandshakeTlsStream<S> = TlsStream<S>;

/// No value of this type can exist.
#[derive(Debug)]
pub struct TlsStream<S>(Infallible, S);

impl<S> TlsStream<S> {
    pub fn get_ref(&self) -> &S {
        &self.1
    }
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.1
    }
    pub fn handshake(self) -> Handshake<S> {
        match self.0 {}
    }
    pub fn peer_certificate(&self) -> Result<Option<Certificate>> {
        match self.0 {}
    }
    pub fn shutdown(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}

impl<S> io::Read for TlsStream<S> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }
}

impl<S> io::Write for TlsStream<S> {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        match self.0 {}
    }
    fn flush(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}
