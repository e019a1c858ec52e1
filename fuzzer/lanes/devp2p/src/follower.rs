//! The sealer imports the nodes' chain too, as a reference for their state and blocks, even for one node.

use alloy_primitives::{Address, B256, U256};
use anyhow::Result;
use dissent_adapter::{ClientError, Session, Verdict};
use dissent_chain::{Account, Alloc, Decoder, Genesis, RawBlock};
use dissent_diff::{ClientFailure, ClientHandle, against_header};
use dissent_eth_peer::AccountView;
use itertools::Itertools;
use std::sync::Arc;

/// Bounds on the time that goes into one comparison. The roots cover the other accounts and slots.
const MAX_ACCOUNTS: usize = 12;
const MAX_SLOTS: usize = 8;

pub(crate) struct Follower {
    handle: ClientHandle,
    decoder: Decoder,
    /// The state that the nodes were last compared on.
    compared: Alloc,
}

/// An account that changed, with slots that did, and what a node must show for them.
pub(crate) struct Touched {
    pub address: Address,
    pub slots: Vec<U256>,
    pub expected: AccountView,
}

impl Follower {
    pub(crate) fn new(
        mut handle: ClientHandle,
        genesis: &Arc<Genesis>,
    ) -> Result<Self, ClientError> {
        Session(&mut *handle.adapter).load(genesis.clone())?;
        Ok(Self { handle, decoder: Decoder::new(genesis), compared: genesis.alloc.clone() })
    }

    pub(crate) fn follow(&mut self, raw: &RawBlock) -> Result<Verdict, ClientFailure> {
        let Some(block) = self.decoder.decode(raw) else {
            return Ok(Err("it does not decode".into()));
        };
        let outcome = Session(&mut *self.handle.adapter).execute(&block);
        Ok(against_header(outcome.map_err(|it| self.handle.failure(it))?, &block.env.header))
    }

    /// The state after a block.
    pub(crate) fn state(&mut self, block: B256) -> Result<Alloc, ClientFailure> {
        let unknown = || ClientError::Broken(format!("it has not run block {block}"));
        let state = self.decoder.state(block).ok_or_else(unknown);
        let dump = state.and_then(|state| Session(&mut *self.handle.adapter).dump(state));
        dump.map_err(|error| self.handle.failure(error))
    }

    /// What differs between the state after `block` and the one last asked about.
    pub(crate) fn touched(&mut self, block: B256) -> Result<Vec<Touched>, ClientFailure> {
        let after = self.state(block)?;
        let before = std::mem::replace(&mut self.compared, after);
        let (after, absent) = (&self.compared, Account::default());
        let addresses = before.keys().merge(after.keys()).dedup();
        let mut changed = addresses.filter(|&it| before.get(it) != after.get(it)).collect_vec();
        // Another sample for each block, and the same on replay.
        changed.sort_by_key(|address| address.into_word() ^ B256::left_padding_from(&block[..20]));
        let touched = changed.into_iter().take(MAX_ACCOUNTS).map(|address| {
            let [old, new] = [&before, after].map(|state| state.get(address).unwrap_or(&absent));
            let slots = old.storage.keys().merge(new.storage.keys()).dedup();
            let written = slots.filter(|&slot| old.storage.get(slot) != new.storage.get(slot));
            let slots = written.copied().take(MAX_SLOTS).collect_vec();
            Touched { address: *address, expected: AccountView::of(new, &slots), slots }
        });
        Ok(touched.collect())
    }
}
