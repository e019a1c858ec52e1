//! One block at a time, on a state that the caller keeps, with all that a node would store of it.

use crate::{Revm, execute};
use alloy_consensus::ReceiptEnvelope;
use alloy_primitives::{Address, U256};
use dissent_chain::{Genesis, SealedTx};
use dissent_revm_state::World;
use revm::database::BundleState;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Effects {
    pub receipts: Vec<ReceiptEnvelope>,
    pub senders: Vec<Address>,
    /// Each account that has changed, with its slots that have, in order.
    pub changed: Vec<(Address, Vec<U256>)>,
}

/// An account as a transaction leaves it, with the slots that it has read or written.
pub struct TxAccount {
    pub nonce: u64,
    pub balance: U256,
    pub storage: BTreeMap<U256, U256>,
    pub is_destroyed: bool,
}

impl Effects {
    pub(crate) fn note(&mut self, changes: &BundleState, receipts: &[ReceiptEnvelope]) {
        self.receipts = receipts.into();
        for (&address, change) in &changes.state {
            let mut slots = Vec::from_iter(change.storage.keys().copied());
            slots.sort();
            self.changed.push((address, slots));
        }
        self.changed.sort();
    }
}

impl Revm {
    /// Forgets everything, and makes this state number 0.
    pub fn resume(&mut self, genesis: &Arc<Genesis>, state: &Arc<World>) {
        (self.genesis, self.states) = (Some(genesis.clone()), vec![state.clone()]);
        (self.block, self.effects) = (None, Some(Effects::default()));
    }

    /// The newest state, and what the block since [`Self::resume`] has done.
    pub fn take_last(&mut self) -> Option<(Arc<World>, Effects)> {
        let state = std::mem::take(&mut self.states).pop()?;
        Some((state, self.effects.take().unwrap_or_default()))
    }

    /// Every account that a transaction would use in the open block. None of its effects are kept.
    pub fn accounts_after(&mut self, tx: &SealedTx) -> Option<BTreeMap<Address, TxAccount>> {
        let state = execute(self.executor().ok()?, tx, false).ok()?.result.state;
        let accounts = state.into_iter().map(|(address, account)| {
            let storage = account.storage.iter().map(|(&slot, it)| (slot, it.present_value));
            let left = TxAccount {
                nonce: account.info.nonce,
                balance: account.info.balance,
                storage: storage.collect(),
                is_destroyed: account.is_selfdestructed(),
            };
            (address, left)
        });
        Some(accounts.collect())
    }
}
