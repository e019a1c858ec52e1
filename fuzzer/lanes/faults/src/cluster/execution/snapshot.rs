//! What a node shows of its chain over JSON-RPC, to be held against another node of the same client.

use super::node::ClusterNode;
use super::served_chain::ServedChain;
use alloy_primitives::{B256, U64, keccak256};
use anyhow::Result;
use dissent_eth_node::ENGINE_RESULT;
use dissent_eth_peer::{RpcClient, RpcError, code};
use dissent_live::Checked;
use dissent_oracle::InconclusiveReason;
use serde_json::json;
use std::fmt::Debug;

/// Of a long chain, only the ends are read.
const HEIGHTS_AT_EACH_END: u64 = 16;

const STATE: &str = "state";

#[derive(Default)]
pub(crate) struct Snapshot(Vec<Reading>);

struct Reading {
    what: &'static str,
    place: String,
    /// Or a refusal, whose wording is not compared: it may hold a time or an id.
    shown: Result<String, String>,
    /// An index that is still being built could show it.
    may_be_lag: bool,
}

pub(crate) struct SnapshotDifference {
    pub(crate) what: &'static str,
    pub(crate) detail: String,
    pub(crate) may_be_lag: bool,
}

impl Snapshot {
    pub(crate) fn of_state(node: &mut ClusterNode) -> Checked<Self> {
        Self::take(node, Self::read_state)
    }

    pub(crate) fn of_chain(node: &mut ClusterNode) -> Checked<Self> {
        Self::take(node, Self::read_chain)
    }

    fn take(
        node: &mut ClusterNode,
        read: fn(&RpcClient, &ServedChain) -> Result<Self, RpcError>,
    ) -> Checked<Self> {
        node.read_head()?;
        let served = node.served.clone();
        let taken = node.read(move |rpc| read(rpc, &served))?;
        taken.map_err(|error| {
            node.violation(ENGINE_RESULT.about("a batch of reads"), error.to_string())
        })
    }

    fn read_state(rpc: &RpcClient, served: &ServedChain) -> Result<Self, RpcError> {
        let (mut snapshot, watched) = (Self::default(), &served.chain.watched);
        let wanted: Vec<_> =
            watched.iter().map(|(address, slots)| (*address, &slots[..])).collect();
        let addresses = watched.iter().map(|(address, _)| address);
        snapshot.add(STATE, addresses, rpc.accounts(&wanted)?, |_| false)?;
        Ok(snapshot)
    }

    /// Transactions are looked up on every branch, since a reorg must take them out of the index too.
    fn read_chain(rpc: &RpcClient, served: &ServedChain) -> Result<Self, RpcError> {
        let (mut snapshot, top) =
            (Self::read_state(rpc, served)?, served.chain.height(served.chain.head));
        let tags = ["latest", "finalized"];
        snapshot.add("head", tags, tags.map(|tag| rpc.block_hash(json!(tag))), |_| false)?;
        let heights = || {
            (1..=top + 1).filter(|&height| height.min(top.abs_diff(height)) <= HEIGHTS_AT_EACH_END)
        };
        let hashes = heights().map(|height| rpc.block_hash(json!(U64::from(height))));
        snapshot.add("canonical chain", heights(), hashes, |_| false)?;
        let with_receipts = || heights().filter(|&height| height <= top);
        snapshot
            .add("receipts", with_receipts(), rpc.receipts_roots(with_receipts())?, |_| false)?;
        let envelopes =
            served.blocks.iter().flat_map(|block| block.raw.envelopes().unwrap_or_default());
        let hashes: Vec<_> = envelopes.map(keccak256).collect();
        let is_canonical = |hash| {
            served
                .index_of(hash)
                .is_some_and(|block| served.chain.descends(served.chain.head, block))
        };
        let may_be_lag =
            |shown: Option<&Option<B256>>| shown.copied().flatten().is_none_or(is_canonical);
        let blocks = rpc.transaction_blocks(&hashes)?;
        snapshot.add("block of a transaction", &hashes, blocks, may_be_lag)?;
        Ok(snapshot)
    }

    fn add<T: Debug>(
        &mut self,
        what: &'static str,
        places: impl IntoIterator<Item: Debug>,
        readings: impl IntoIterator<Item = Result<T, RpcError>>,
        may_be_lag: impl Fn(Option<&T>) -> bool,
    ) -> Result<(), RpcError> {
        for (place, reading) in places.into_iter().zip(readings) {
            let may_be_lag = may_be_lag(reading.as_ref().ok());
            let shown = match reading {
                Ok(value) => Ok(format!("{value:?}")),
                Err(late @ RpcError::Rpc { code: code::TIMED_OUT, .. }) => return Err(late),
                Err(error) if error.is_answer() => Err(error.to_string()),
                Err(unusable) => return Err(unusable),
            };
            self.0.push(Reading { what, place: format!("{place:?}"), shown, may_be_lag });
        }
        Ok(())
    }

    /// Two nodes that refuse every read of their state have shown nothing to agree on.
    pub(crate) fn ensure_shows_state(&self) -> Checked {
        let mut state = self.0.iter().filter(|reading| reading.what == STATE).peekable();
        let shows_none = state.peek().is_some() && state.all(|reading| reading.shown.is_err());
        if shows_none { Err(InconclusiveReason::NoReads.into()) } else { Ok(()) }
    }

    /// The first that no lag explains, or else the first.
    pub(crate) fn difference(&self, other: &Self) -> Option<SnapshotDifference> {
        let pairs = self.0.iter().zip(&other.0);
        let differing =
            pairs.filter(|(own, other)| own.shown.as_ref().ok() != other.shown.as_ref().ok());
        let difference = |(own, other): (&Reading, &Reading)| {
            let [shown, against] = [own, other].map(|reading| match &reading.shown {
                Ok(value) => value.clone(),
                Err(error) => format!("an error ({error})"),
            });
            let detail = format!("for {} it shows {shown}, against {against}", own.place);
            let may_be_lag = own.may_be_lag && other.may_be_lag;
            SnapshotDifference { what: own.what, detail, may_be_lag }
        };
        differing.map(difference).min_by_key(|difference| difference.may_be_lag)
    }
}
