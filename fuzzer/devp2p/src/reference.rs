//! The sealing client, following the nodes' chain, so that there is something to hold even a single
//! node's state and blocks against.

use crate::api::AccountView;
use alloy_primitives::{Address, B256, U256};
use dissent_adapter::{Fault, Session, Verdict};
use dissent_chain::{Account, Alloc, Decoder, Genesis, RawBlock};
use dissent_evm::{Member, against_header};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Bounds on the time that goes into one comparison. The roots cover the other accounts and slots.
const MAX_ACCOUNTS: usize = 12;
const MAX_SLOTS: usize = 8;

pub(crate) struct Reference {
    pub(crate) member: Member,
    decoder: Decoder,
    /// The state that the nodes were last compared on.
    compared: Alloc,
}

/// An account that changed, with slots that did, and what a node must show for them.
pub(crate) struct Touched {
    pub(crate) address: Address,
    pub(crate) slots: Vec<U256>,
    pub(crate) expected: AccountView,
}

impl Reference {
    pub(crate) fn new(mut member: Member, genesis: &Arc<Genesis>) -> Result<Self, Fault> {
        Session(&mut *member.adapter).load(genesis.clone())?;
        Ok(Self { member, decoder: Decoder::new(genesis), compared: genesis.alloc.clone() })
    }

    pub(crate) fn follow(&mut self, raw: &RawBlock) -> Result<Verdict, Fault> {
        let Some(block) = self.decoder.decode(raw) else {
            return Ok(Err("it does not decode".into()));
        };
        Ok(against_header(Session(&mut *self.member.adapter).execute(&block)?, &block.env.header))
    }

    /// The state after a block.
    pub(crate) fn state(&mut self, block: B256) -> Result<Alloc, Fault> {
        let state = self
            .decoder
            .state(block)
            .ok_or_else(|| Fault::Broken(format!("it has not run block {block}")))?;
        Session(&mut *self.member.adapter).dump(state)
    }

    /// What differs between the state after `block` and the one last asked about.
    pub(crate) fn touched(&mut self, block: B256) -> Result<Vec<Touched>, Fault> {
        let after = self.state(block)?;
        let before = std::mem::replace(&mut self.compared, after);
        let (after, absent) = (&self.compared, Account::default());
        let changed = before
            .keys()
            .chain(after.keys())
            .filter(|&address| before.get(address) != after.get(address));
        let mut changed = Vec::from_iter(changed.collect::<BTreeSet<_>>());
        // Another sample for each block, and the same on replay.
        changed.sort_by_key(|address| address.into_word() ^ B256::left_padding_from(&block[..20]));
        let touched = changed.into_iter().take(MAX_ACCOUNTS).map(|address| {
            let (old, new) =
                (before.get(address).unwrap_or(&absent), after.get(address).unwrap_or(&absent));
            let written = old
                .storage
                .keys()
                .chain(new.storage.keys())
                .filter(|&slot| old.storage.get(slot) != new.storage.get(slot));
            let slots: Vec<_> =
                written.copied().collect::<BTreeSet<_>>().into_iter().take(MAX_SLOTS).collect();
            Touched { address: *address, expected: AccountView::of(new, &slots), slots }
        });
        Ok(touched.collect())
    }
}
