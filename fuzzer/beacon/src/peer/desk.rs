//! Answers what a node asks of a fake peer.

use super::codec;
use crate::library::{Block, Library};
use crate::ranges::Forgery;
use alloy_primitives::B256;
use fastrand::Rng;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) const STATUS: &str = "status";
pub(crate) const PING: &str = "ping";
pub(crate) const METADATA: &str = "metadata";
pub(crate) const GOODBYE: &str = "goodbye";
pub(crate) const BY_RANGE: &str = "beacon_blocks_by_range";
pub(crate) const BY_ROOT: &str = "beacon_blocks_by_root";

/// Each with its version. Fulu brought the second status and the third metadata.
pub(super) const PROTOCOLS: [(&str, u8); 12] = [
    (STATUS, 1),
    (PING, 1),
    (METADATA, 2),
    (GOODBYE, 1),
    (BY_RANGE, 2),
    (BY_ROOT, 2),
    (STATUS, 2),
    (METADATA, 3),
    ("blob_sidecars_by_range", 1),
    ("blob_sidecars_by_root", 1),
    ("data_column_sidecars_by_range", 1),
    ("data_column_sidecars_by_root", 1),
];

/// A node asks only a peer that keeps all of them for every data column.
const CUSTODY_GROUPS: u64 = 128;

pub(super) fn protocol_id((name, version): (&str, u8)) -> String {
    format!("/eth2/beacon_chain/req/{name}/{version}/ssz_snappy")
}

pub(crate) struct Desk {
    pub(crate) library: Arc<Mutex<Library>>,
    /// With its seed.
    pub(crate) lie: Option<(&'static Forgery, u32)>,
    pub(crate) blocks_served: AtomicU64,
    pub(crate) lies_served: AtomicU64,
}

impl Desk {
    /// Gives the response's chunks.
    pub(super) fn answer(&self, id: &str, mut request: &[u8]) -> Vec<Vec<u8>> {
        let Some((protocol, version)) = PROTOCOLS.into_iter().find(|&it| protocol_id(it) == id)
        else {
            return Vec::new();
        };
        let library = self.library.lock().unwrap_or_else(PoisonError::into_inner);
        let request = codec::decode(&mut request).unwrap_or_default();
        let blocks: Vec<Block> = match protocol {
            STATUS => return vec![codec::chunk(&[], &library.status.encode(version))],
            METADATA => {
                // A sequence number, and no subnets of either kind.
                let custody = if version > 2 { &CUSTODY_GROUPS.to_le_bytes()[..] } else { &[] };
                return vec![codec::chunk(&[], &[&[0; 17], custody].concat())];
            }
            BY_RANGE => self.range(&library, &request),
            BY_ROOT => {
                let roots = request.as_chunks().0.iter().map(B256::from);
                roots.filter_map(|root| library.blocks.get(&root)).cloned().collect()
            }
            PING | GOODBYE => return vec![codec::chunk(&[], &[0; 8])],
            // No block has blobs, but a node that syncs asks for their sidecars all the same.
            _ => Vec::new(),
        };
        self.blocks_served.fetch_add(blocks.len() as u64, Relaxed);
        blocks.iter().map(|block| codec::chunk(&library.status.digest[..], &block.ssz)).collect()
    }

    fn range(&self, library: &Library, request: &[u8]) -> Vec<Block> {
        let [start, count, _step] = request.as_chunks().0 else { return Vec::new() };
        let (start, count) = (u64::from_le_bytes(*start), u64::from_le_bytes(*count));
        let mut blocks = library.range(start..start.saturating_add(count));
        if let Some((forgery, seed)) = self.lie.filter(|_| !blocks.is_empty()) {
            (forgery.apply)(&mut blocks, library, &mut Rng::with_seed(u64::from(seed) ^ start));
            self.lies_served.fetch_add(1, Relaxed);
        }
        blocks
    }
}
