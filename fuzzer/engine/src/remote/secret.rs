//! What the machines of a campaign share, and the keys that come from it.

use hmac::{Hmac, Mac};
use sha2::Sha256;

pub(crate) type Tag = [u8; 32];

/// The default is no secret, which anyone can match.
#[derive(Clone, Default)]
pub struct Secret(Vec<u8>);

impl Secret {
    /// Whoever sees a handshake can test guesses at leisure.
    pub const SHORTEST: usize = 16;

    /// White space around it does not count. Gives nothing if it is too short.
    pub fn new(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        (text.len() >= Self::SHORTEST).then(|| Self(text.into()))
    }

    pub(crate) fn sign(&self, parts: &[&[u8]]) -> Tag {
        self.mac(parts).finalize().into_bytes().into()
    }

    /// In constant time.
    pub(crate) fn verifies(&self, parts: &[&[u8]], tag: &[u8]) -> bool {
        self.mac(parts).verify_slice(tag).is_ok()
    }

    pub(crate) fn derive(&self, parts: &[&[u8]]) -> Self {
        Self(self.sign(parts).into())
    }

    fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        parts.iter().fold(mac, Mac::chain_update)
    }
}
