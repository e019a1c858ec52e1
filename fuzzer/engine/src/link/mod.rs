//! The connections between the machines of a campaign. They form a star around the one that listens.
//!
//! Nothing here blocks: the supervisor polls, so no peer can hold it up. What arrives is bytes for
//! the exchange, and never reaches the broker, whose messages control this machine's workers. LibAFL's
//! own listener is not used, since it trusts every connection and dies of a malformed one.

mod connection;
mod handshake;
mod secret;
mod socket;

pub(crate) use connection::{Connection, LARGEST_MESSAGE};
pub use secret::Secret;

use anyhow::{Context, Result};
use dissent_oracle::bad_input;
use handshake::{Handshake, Progress};
use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const REJOIN_INTERVAL: Duration = Duration::from_secs(1);
/// Past this the oldest is dropped, so that idle connections cannot keep a machine out.
const MOST_HANDSHAKES: usize = 128;
/// Few enough for a real handshake to end before a flood pushes it out.
const ACCEPTS_PER_POLL: usize = 8;

/// How this machine meets others.
#[derive(Clone)]
pub struct Link {
    pub role: Role,
    pub address: SocketAddr,
    pub secret: Secret,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Listen,
    Join,
}

pub(crate) struct Listener {
    listener: TcpListener,
    secret: Secret,
    handshakes: VecDeque<Handshake>,
}

impl Listener {
    pub(crate) fn bind(Link { address, secret, .. }: Link) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|error| {
            bad_input(format!("cannot listen on {address}: {error}; change --listen"))
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, secret, handshakes: VecDeque::new() })
    }

    /// The machines that have just proved that they hold the secret. Whatever else connects is dropped.
    pub(crate) fn poll(&mut self) -> Vec<Connection> {
        for stream in self.listener.incoming().map_while(Result::ok).take(ACCEPTS_PER_POLL) {
            self.handshakes.extend(Handshake::start(stream, Role::Listen, &self.secret).ok());
            if self.handshakes.len() > MOST_HANDSHAKES {
                self.handshakes.pop_front();
            }
        }
        let mut admitted = Vec::new();
        for handshake in std::mem::take(&mut self.handshakes) {
            match handshake.poll() {
                Ok(Progress::Waiting(handshake)) => self.handshakes.push_back(handshake),
                Ok(Progress::Done(connection)) => admitted.push(connection),
                Err(_) => {}
            }
        }
        admitted
    }
}

pub(crate) struct Dialer {
    link: Link,
    attempt: Option<Attempt>,
    next_attempt: Instant,
}

enum Attempt {
    /// The standard library connects only by blocking.
    Connecting(JoinHandle<io::Result<TcpStream>>),
    Shaking(Handshake),
}

impl Dialer {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, attempt: None, next_attempt: Instant::now() }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.link.address
    }

    /// Call it for as long as a connection is wanted. After an error, it tries again.
    pub(crate) fn poll(&mut self) -> Result<Option<Connection>> {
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
                Attempt::Shaking(Handshake::start(stream, Role::Join, &self.link.secret)?)
            }
            Attempt::Shaking(handshake) => match handshake.poll()? {
                Progress::Waiting(handshake) => Attempt::Shaking(handshake),
                Progress::Done(connection) => return Ok(Some(connection)),
            },
            connecting => connecting,
        });
        Ok(None)
    }
}

#[cfg(test)]
mod tests;
