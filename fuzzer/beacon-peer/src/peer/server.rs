//! Answers what a node asks of a fake peer.

use super::codec;
use super::query::{Item, Query};
use crate::ranges::RangeForgery;
use crate::{BeaconBlockStore, SignedBlock};
use alloy_primitives::Bytes;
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
pub const BLOBS_BY_RANGE: &str = "blob_sidecars_by_range";
pub const BLOBS_BY_ROOT: &str = "blob_sidecars_by_root";
pub const COLUMNS_BY_RANGE: &str = "data_column_sidecars_by_range";
pub const COLUMNS_BY_ROOT: &str = "data_column_sidecars_by_root";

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
    (BLOBS_BY_RANGE, 1),
    (BLOBS_BY_ROOT, 1),
    (COLUMNS_BY_RANGE, 1),
    (COLUMNS_BY_ROOT, 1),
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
    /// The sequence number of the last metadata that it has served.
    pub served_metadata: Mutex<Option<u64>>,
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
        let sequence = store.status.sequence_number();
        match protocol {
            STATUS => vec![codec::chunk(&[], &store.status.encode(version))],
            METADATA => {
                *self.served_metadata.lock() = Some(sequence);
                let custody = if version > 2 { &CUSTODY_GROUPS.to_le_bytes()[..] } else { &[] };
                let no_subnets = &[0; 9][..];
                vec![codec::chunk(&[], &[&sequence.to_le_bytes(), no_subnets, custody].concat())]
            }
            PING => vec![codec::chunk(&[], &sequence.to_le_bytes())],
            GOODBYE => vec![codec::chunk(&[], &[0; 8])],
            _ => Query::decode(protocol, &request).map_or(Vec::new(), |it| self.serve(&store, &it)),
        }
    }

    fn serve(&self, store: &BeaconBlockStore, query: &Query) -> Vec<Vec<u8>> {
        let mut blocks = query.blocks(store);
        if query.item == Item::Block {
            let forgery = self.forgery.filter(|_| !blocks.is_empty());
            if let (Some((forgery, seed)), Some(slots)) = (forgery, query.slots()) {
                let mut rng = Rng::with_seed(u64::from(seed) ^ slots.start);
                (forgery.apply)(&mut blocks, store, &mut rng);
                self.forgeries_served.fetch_add(1, Relaxed);
            }
            self.blocks_served.fetch_add(blocks.len() as u64, Relaxed);
            return blocks
                .iter()
                .map(|block| codec::chunk(&block.digest[..], &block.ssz))
                .collect();
        }
        let sidecars =
            blocks.iter().flat_map(|block| query.items(block).map(move |it| (block, it)));
        let chunk = |(block, honest): (&SignedBlock, &Bytes)| {
            let ssz = self.forgery.map_or(Some(honest.clone()), |(it, _)| (it.sidecar)(honest))?;
            Some(codec::chunk(&block.digest[..], &ssz))
        };
        sidecars.filter_map(chunk).collect()
    }
}
