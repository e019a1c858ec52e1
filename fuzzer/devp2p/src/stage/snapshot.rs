//! What a node shows of its chain over JSON-RPC, to be held against another node of the same client.

use super::tree::Tree;
use crate::api::{Api, ApiError};
use alloy_primitives::{U64, keccak256};
use serde_json::json;
use std::fmt::Debug;

/// Of a long chain, only the ends are read.
const HEIGHTS_AT_EACH_END: u64 = 16;

#[derive(Clone, Default)]
pub(super) struct Snapshot(Vec<Reading>);

#[derive(Clone, PartialEq, Eq)]
struct Reading {
    what: &'static str,
    place: String,
    /// A refusal's wording may hold a time or an id.
    shown: Option<String>,
}

impl Snapshot {
    pub(super) fn of_state(api: &Api, tree: &Tree) -> Result<Self, ApiError> {
        let (mut snapshot, watched) = (Self::default(), &tree.chain.watched);
        let wanted: Vec<_> =
            watched.iter().map(|(address, slots)| (*address, &slots[..])).collect();
        snapshot.add(
            "state",
            watched.iter().map(|(address, _)| address),
            api.accounts(&wanted)?,
        )?;
        Ok(snapshot)
    }

    /// Transactions are looked up on every branch, since a reorg must take them out of the index too.
    pub(super) fn of_chain(api: &Api, tree: &Tree) -> Result<Self, ApiError> {
        let (mut snapshot, top) = (Self::of_state(api, tree)?, tree.chain.height(tree.chain.head));
        let tags = ["latest", "finalized"];
        snapshot.add("head", tags, tags.map(|tag| api.block_hash(json!(tag))))?;
        let heights = || {
            (1..=top + 1).filter(|&height| height.min(top.abs_diff(height)) <= HEIGHTS_AT_EACH_END)
        };
        snapshot.add(
            "canonical chain",
            heights(),
            heights().map(|height| api.block_hash(json!(U64::from(height)))),
        )?;
        let with_receipts = || heights().filter(|&height| height <= top);
        snapshot.add("receipts", with_receipts(), api.receipts_roots(with_receipts())?)?;
        let envelopes =
            tree.blocks.iter().flat_map(|block| block.raw.envelopes().unwrap_or_default());
        let hashes: Vec<_> = envelopes.map(keccak256).collect();
        snapshot.add("block of a transaction", &hashes, api.transaction_blocks(&hashes)?)?;
        Ok(snapshot)
    }

    fn add<T: Debug>(
        &mut self,
        what: &'static str,
        places: impl IntoIterator<Item: Debug>,
        readings: impl IntoIterator<Item = Result<T, ApiError>>,
    ) -> Result<(), ApiError> {
        for (place, reading) in places.into_iter().zip(readings) {
            let shown = match reading {
                Ok(value) => Some(format!("{value:?}")),
                Err(error) if error.is_answer() => None,
                Err(unreachable) => return Err(unreachable),
            };
            self.0.push(Reading { what, place: format!("{place:?}"), shown });
        }
        Ok(())
    }

    /// What first differs, and how.
    pub(super) fn difference(&self, other: &Self) -> Option<(&'static str, String)> {
        let (own, others) = self.0.iter().zip(&other.0).find(|(own, others)| own != others)?;
        let [shown, against] =
            [own, others].map(|reading| reading.shown.as_deref().unwrap_or("an error"));
        Some((own.what, format!("for {} it shows {shown}, against {against}", own.place)))
    }
}
