//! Authenticated connections between the machines of a campaign, in a star around the one that listens.
//!
//! A [`Listener`] or a [`Dialer`] runs the [`handshake`], which gives a [`SignedConnection`]. Nothing here
//! blocks: the supervisor polls, so no peer can hold it up. LibAFL's own listener is not used, since it
//! trusts every connection and dies of a malformed one.

pub(crate) mod connection;
pub(crate) mod handshake;
pub(crate) mod secret;
mod stream;
#[cfg(test)]
mod tests;

use crate::{LinkRole, Secret};
use anyhow::{Context, Result};
use connection::SignedConnection;
use dissent_util::bad_input;
use handshake::{Handshake, HandshakeStatus};
use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const REJOIN_INTERVAL: Duration = Duration::from_secs(1);
/// Past this the oldest is dropped, so that idle connections cannot keep a machine out.
const MAX_HANDSHAKES: usize = 128;
/// Few enough for a real handshake to end before a flood pushes it out.
const ACCEPTS_PER_POLL: usize = 8;

/// How this machine connects to others.
#[derive(Clone)]
pub struct LinkConfig {
    pub role: LinkRole,
    pub address: SocketAddr,
    pub secret: Secret,
}

pub(crate) struct Listener {
    listener: TcpListener,
    secret: Secret,
    handshakes: VecDeque<Handshake>,
}

impl Listener {
    pub(crate) fn bind(LinkConfig { address, secret, .. }: LinkConfig) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|error| {
            bad_input(format!("cannot listen on {address}: {error}; change --listen"))
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, secret, handshakes: VecDeque::new() })
    }

    /// The machines that have just proved that they hold the secret. Whatever else connects is dropped.
    pub(crate) fn poll(&mut self) -> Vec<SignedConnection> {
        for stream in self.listener.incoming().map_while(Result::ok).take(ACCEPTS_PER_POLL) {
            self.handshakes.extend(Handshake::start(stream, LinkRole::Listen, &self.secret).ok());
            if self.handshakes.len() > MAX_HANDSHAKES {
                self.handshakes.pop_front();
            }
        }
        let mut accepted = Vec::new();
        for handshake in std::mem::take(&mut self.handshakes) {
            match handshake.poll() {
                Ok(HandshakeStatus::Waiting(handshake)) => self.handshakes.push_back(handshake),
                Ok(HandshakeStatus::Done(connection)) => accepted.push(connection),
                Err(_) => {}
            }
        }
        accepted
    }
}

pub(crate) struct Dialer {
    pub(crate) link: LinkConfig,
    attempt: Option<Attempt>,
    next_attempt: Instant,
}

enum Attempt {
    /// The standard library connects only by blocking.
    Connecting(JoinHandle<io::Result<TcpStream>>),
    Handshaking(Handshake),
}

impl Dialer {
    pub(crate) fn new(link: LinkConfig) -> Self {
        Self { link, attempt: None, next_attempt: Instant::now() }
    }

    /// Call it for as long as a connection is wanted. After an error, it tries again.
    pub(crate) fn poll(&mut self) -> Result<Option<SignedConnection>> {
        let Some(attempt) = self.attempt.take() else {
            let address = self.link.address;
            let connect = move || TcpStream::connect_timeout(&address, CONNECT_TIME);
            let is_due = Instant::now() >= self.next_attempt;
            self.attempt = is_due.then(|| Attempt::Connecting(thread::spawn(connect)));
            return Ok(None);
        };
        self.next_attempt = Instant::now() + REJOIN_INTERVAL;
        self.attempt = Some(match attempt {
            Attempt::Connecting(thread) if thread.is_finished() => {
                let stream = thread.join().ok().context("connecting panicked")?;
                let stream = stream.map_err(handshake::no_campaign)?;
                Attempt::Handshaking(Handshake::start(stream, LinkRole::Join, &self.link.secret)?)
            }
            Attempt::Handshaking(handshake) => match handshake.poll()? {
                HandshakeStatus::Waiting(handshake) => Attempt::Handshaking(handshake),
                HandshakeStatus::Done(connection) => return Ok(Some(connection)),
            },
            connecting => connecting,
        });
        Ok(None)
    }
}
