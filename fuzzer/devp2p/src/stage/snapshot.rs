//! What a node shows of its chain over JSON-RPC, to be held against another node of the same client.

use super::host::Host;
use super::tree::Tree;
use crate::api::{Api, ApiError, code};
use alloy_primitives::{B256, U64, keccak256};
use dissent_faults::Outcome;
use dissent_faults::properties::ENGINE_RESULT;
use dissent_oracle::Reason;
use serde_json::json;
use std::fmt::Debug;

/// Of a long chain, only the ends are read.
const HEIGHTS_AT_EACH_END: u64 = 16;

const STATE: &str = "state";

#[derive(Default)]
pub(super) struct Snapshot(Vec<Reading>);

struct Reading {
    what: &'static str,
    place: String,
    /// Or a refusal, whose wording is not compared: it may hold a time or an id.
    shown: Result<String, String>,
    /// An index that is still being built could show it.
    may_be_lag: bool,
}

pub(super) struct Difference {
    pub(super) what: &'static str,
    pub(super) says: String,
    pub(super) may_be_lag: bool,
}

impl Snapshot {
    pub(super) fn of_state(host: &mut Host) -> Outcome<Self> {
        Self::take(host, Self::read_state)
    }

    pub(super) fn of_chain(host: &mut Host) -> Outcome<Self> {
        Self::take(host, Self::read_chain)
    }

    fn take(host: &mut Host, read: fn(&Api, &Tree) -> Result<Self, ApiError>) -> Outcome<Self> {
        host.read_head()?;
        let tree = host.tree.clone();
        let taken = host.read(move |api| read(api, &tree))?;
        taken.map_err(|error| {
            host.breach(ENGINE_RESULT.about("a batch of reads"), error.to_string())
        })
    }

    fn read_state(api: &Api, tree: &Tree) -> Result<Self, ApiError> {
        let (mut snapshot, watched) = (Self::default(), &tree.chain.watched);
        let wanted: Vec<_> =
            watched.iter().map(|(address, slots)| (*address, &slots[..])).collect();
        let addresses = watched.iter().map(|(address, _)| address);
        snapshot.add(STATE, addresses, api.accounts(&wanted)?, |_| false)?;
        Ok(snapshot)
    }

    /// Transactions are looked up on every branch, since a reorg must take them out of the index too.
    fn read_chain(api: &Api, tree: &Tree) -> Result<Self, ApiError> {
        let (mut snapshot, top) =
            (Self::read_state(api, tree)?, tree.chain.height(tree.chain.head));
        let tags = ["latest", "finalized"];
        snapshot.add("head", tags, tags.map(|tag| api.block_hash(json!(tag))), |_| false)?;
        let heights = || {
            (1..=top + 1).filter(|&height| height.min(top.abs_diff(height)) <= HEIGHTS_AT_EACH_END)
        };
        let hashes = heights().map(|height| api.block_hash(json!(U64::from(height))));
        snapshot.add("canonical chain", heights(), hashes, |_| false)?;
        let with_receipts = || heights().filter(|&height| height <= top);
        snapshot
            .add("receipts", with_receipts(), api.receipts_roots(with_receipts())?, |_| false)?;
        let envelopes =
            tree.blocks.iter().flat_map(|block| block.raw.envelopes().unwrap_or_default());
        let hashes: Vec<_> = envelopes.map(keccak256).collect();
        let is_canonical = |hash| {
            tree.place(hash).is_some_and(|block| tree.chain.descends(tree.chain.head, block))
        };
        let may_be_lag =
            |shown: Option<&Option<B256>>| shown.copied().flatten().is_none_or(is_canonical);
        snapshot.add(
            "block of a transaction",
            &hashes,
            api.transaction_blocks(&hashes)?,
            may_be_lag,
        )?;
        Ok(snapshot)
    }

    fn add<T: Debug>(
        &mut self,
        what: &'static str,
        places: impl IntoIterator<Item: Debug>,
        readings: impl IntoIterator<Item = Result<T, ApiError>>,
        may_be_lag: impl Fn(Option<&T>) -> bool,
    ) -> Result<(), ApiError> {
        for (place, reading) in places.into_iter().zip(readings) {
            let may_be_lag = may_be_lag(reading.as_ref().ok());
            let shown = match reading {
                Ok(value) => Ok(format!("{value:?}")),
                Err(late @ ApiError::Rpc { code: code::TIMED_OUT, .. }) => return Err(late),
                Err(error) if error.is_answer() => Err(error.to_string()),
                Err(unusable) => return Err(unusable),
            };
            self.0.push(Reading { what, place: format!("{place:?}"), shown, may_be_lag });
        }
        Ok(())
    }

    /// Two nodes that refuse every read of their state have shown nothing to agree on.
    pub(super) fn ensure_shows_state(&self) -> Outcome {
        let mut state = self.0.iter().filter(|reading| reading.what == STATE).peekable();
        let shows_none = state.peek().is_some() && state.all(|reading| reading.shown.is_err());
        if shows_none { Err(Reason::NoReads.into()) } else { Ok(()) }
    }

    /// The first that no lag explains, or else the first.
    pub(super) fn difference(&self, other: &Self) -> Option<Difference> {
        let pairs = self.0.iter().zip(&other.0);
        let differing =
            pairs.filter(|(own, other)| own.shown.as_ref().ok() != other.shown.as_ref().ok());
        let difference = |(own, other): (&Reading, &Reading)| {
            let [shown, against] = [own, other].map(|reading| match &reading.shown {
                Ok(value) => value.clone(),
                Err(error) => format!("an error ({error})"),
            });
            let says = format!("for {} it shows {shown}, against {against}", own.place);
            Difference { what: own.what, says, may_be_lag: own.may_be_lag && other.may_be_lag }
        };
        differing.map(difference).min_by_key(|difference| difference.may_be_lag)
    }
}
