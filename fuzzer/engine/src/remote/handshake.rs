//! Each end proves that it holds the secret, without sending it:
//!
//! ```text
//! listener: GREETING, its nonce
//! joiner:   GREETING, its nonce, HMAC(secret, JOINER_PROOF, both nonces)
//! listener: HMAC(secret, LISTENER_PROOF, both nonces), or zeros to refuse
//! ```
//!
//! The listener speaks first, so a wrong service is sent nothing. It proves itself last, so a
//! third party gets nothing to test guesses on.

use super::connection::SignedConnection;
use super::secret::Tag;
use super::stream::NonblockingStream;
use crate::Secret;
use anyhow::{Error, Result, anyhow, bail};
use std::fmt::Display;
use std::net::TcpStream;
use std::time::{Duration, Instant};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const GREETING: &[u8] = b"dissent link 1\n";
const JOINER_PROOF: &[u8] = b"joiner proof";
const LISTENER_PROOF: &[u8] = b"listener proof";
const JOINER_KEY: &[u8] = b"joiner key";
const LISTENER_KEY: &[u8] = b"listener key";
const NONCE_LENGTH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkRole {
    Listen,
    Join,
}

pub(crate) struct Handshake {
    stream: NonblockingStream,
    secret: Secret,
    awaiting: Awaiting,
    own_nonce: [u8; NONCE_LENGTH],
    started: Instant,
}

enum Awaiting {
    ListenerGreeting,
    JoinerGreeting,
    ListenerProof { nonces: Vec<u8> },
}

pub(crate) enum HandshakeStatus {
    Waiting(Handshake),
    Done(SignedConnection),
}

impl Handshake {
    pub(crate) fn start(tcp: TcpStream, role: LinkRole, secret: &Secret) -> Result<Self> {
        let (mut stream, mut own_nonce) = (NonblockingStream::new(tcp)?, [0; NONCE_LENGTH]);
        getrandom::fill(&mut own_nonce).map_err(|error| anyhow!("no randomness: {error}"))?;
        let awaiting = match role {
            LinkRole::Join => Awaiting::ListenerGreeting,
            LinkRole::Listen => {
                stream.queue(&[GREETING, &own_nonce]);
                Awaiting::JoinerGreeting
            }
        };
        Ok(Self { stream, secret: secret.clone(), awaiting, own_nonce, started: Instant::now() })
    }

    pub(crate) fn poll(mut self) -> Result<HandshakeStatus> {
        match &self.awaiting {
            Awaiting::ListenerGreeting => {
                if let Some(theirs) = self.greeting(NONCE_LENGTH)? {
                    let nonces = [&theirs[..], &self.own_nonce].concat();
                    let proof = self.secret.sign(&[JOINER_PROOF, &nonces]);
                    self.stream.queue(&[GREETING, &self.own_nonce, &proof]);
                    self.awaiting = Awaiting::ListenerProof { nonces };
                }
            }
            Awaiting::JoinerGreeting => {
                if let Some(rest) = self.greeting(NONCE_LENGTH + size_of::<Tag>())? {
                    let (theirs, proof) = rest.split_at(NONCE_LENGTH);
                    let nonces = [&self.own_nonce, theirs].concat();
                    if !self.secret.verifies(&[JOINER_PROOF, &nonces], proof) {
                        self.stream.queue(&[&Tag::default()]);
                        self.stream.flush()?;
                        return Err(other_secret());
                    }
                    self.stream.queue(&[&self.secret.sign(&[LISTENER_PROOF, &nonces])]);
                    return Ok(self.finish(&nonces, [LISTENER_KEY, JOINER_KEY]));
                }
            }
            Awaiting::ListenerProof { nonces } => {
                if let Some(proof) = self.stream.take(size_of::<Tag>()).map_err(no_campaign)? {
                    let nonces = nonces.clone();
                    if !self.secret.verifies(&[LISTENER_PROOF, &nonces], &proof) {
                        return Err(other_secret());
                    }
                    return Ok(self.finish(&nonces, [JOINER_KEY, LISTENER_KEY]));
                }
            }
        }
        self.stream.flush().map_err(no_campaign)?;
        if self.started.elapsed() > HANDSHAKE_TIME {
            return Err(no_campaign("what listens there does not answer"));
        }
        Ok(HandshakeStatus::Waiting(self))
    }

    /// The `length` bytes after the greeting.
    fn greeting(&mut self, length: usize) -> Result<Option<Vec<u8>>> {
        let length = GREETING.len() + length;
        let is_greeting = |start: &[u8]| start.iter().zip(GREETING).all(|(a, b)| a == b);
        if !self.stream.fill(length).is_ok_and(is_greeting) {
            bail!(no_campaign("something else answers there, or another release of dissent"));
        }
        let whole = self.stream.take(length).map_err(no_campaign)?;
        Ok(whole.map(|mut whole| whole.split_off(GREETING.len())))
    }

    /// The first label is for what this end sends.
    fn finish(self, nonces: &[u8], labels: [&[u8]; 2]) -> HandshakeStatus {
        let keys = labels.map(|label| self.secret.derive(&[label, nonces]));
        HandshakeStatus::Done(SignedConnection::new(self.stream, keys))
    }
}

pub(crate) fn no_campaign(cause: impl Display) -> Error {
    anyhow!("{cause}; first start a campaign there with --listen")
}

fn other_secret() -> Error {
    anyhow!("the two machines do not hold the same secret; give both the same --secret-file")
}
