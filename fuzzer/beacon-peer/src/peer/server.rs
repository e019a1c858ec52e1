//! Answers what a node asks of a fake peer.

use super::codec;
use crate::ranges::RangeForgery;
use crate::{BeaconBlockStore, SignedBlock};
use alloy_primitives::B256;
use fastrand::Rng;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub const STATUS: &str = "status";
pub const PING: &str = "ping";
pub const METADATA: &str = "metadata";
pub const GOODBYE: &str = "goodbye";
pub const BY_RANGE: &str = "beacon_blocks_by_range";
pub const BY_ROOT: &str = "beacon_blocks_by_root";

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

#[derive(Default)]
pub struct BeaconServer {
    pub store: Arc<Mutex<BeaconBlockStore>>,
    /// With its seed.
    pub forgery: Option<(&'static RangeForgery, u32)>,
    pub blocks_served: AtomicU64,
    pub forgeries_served: AtomicU64,
}

impl BeaconServer {
    /// Gives the response's chunks.
    pub(super) fn answer(&self, id: &str, mut request: &[u8]) -> Vec<Vec<u8>> {
        let Some((protocol, version)) = PROTOCOLS.into_iter().find(|&it| protocol_id(it) == id)
        else {
            return Vec::new();
        };
        let store = self.store.lock();
        let request = codec::decode(&mut request).unwrap_or_default();
        let blocks: Vec<SignedBlock> = match protocol {
            STATUS => return vec![codec::chunk(&[], &store.status.encode(version))],
            METADATA => {
                // A sequence number, and no subnets of either kind.
                let custody = if version > 2 { &CUSTODY_GROUPS.to_le_bytes()[..] } else { &[] };
                return vec![codec::chunk(&[], &[&[0; 17], custody].concat())];
            }
            BY_RANGE => self.range(&store, &request),
            BY_ROOT => {
                let roots = request.as_chunks().0.iter().map(B256::from);
                roots.filter_map(|root| store.blocks.get(&root)).cloned().collect()
            }
            PING | GOODBYE => return vec![codec::chunk(&[], &[0; 8])],
            // No block has blobs, but a node that syncs asks for their sidecars all the same.
            _ => Vec::new(),
        };
        self.blocks_served.fetch_add(blocks.len() as u64, Relaxed);
        blocks.iter().map(|block| codec::chunk(&store.status.digest[..], &block.ssz)).collect()
    }

    fn range(&self, store: &BeaconBlockStore, request: &[u8]) -> Vec<SignedBlock> {
        let [start, count, _step] = request.as_chunks().0 else { return Vec::new() };
        let (start, count) = (u64::from_le_bytes(*start), u64::from_le_bytes(*count));
        let mut blocks = store.range(start..start.saturating_add(count));
        if let Some((forgery, seed)) = self.forgery.filter(|_| !blocks.is_empty()) {
            (forgery.apply)(&mut blocks, store, &mut Rng::with_seed(u64::from(seed) ^ start));
            self.forgeries_served.fetch_add(1, Relaxed);
        }
        blocks
    }
}
