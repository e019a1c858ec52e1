//! A block taken apart, for forgeries to change.

use super::variant::Variant;
use crate::{Key, TxFields, transaction::envelope::split_type};
use alloy_consensus::Header;
use alloy_eips::eip4895::Withdrawal;
use alloy_primitives::Bytes;
use alloy_trie::root::ordered_trie_root_encoded;
use dissent_chain::RawBlock;

/// A block that has run, before it is encoded.
#[derive(Clone)]
pub(crate) struct BlockParts {
    pub(crate) chain_id: u64,
    pub(crate) header: Header,
    pub(crate) envelopes: Vec<Bytes>,
    /// What each envelope was made from.
    pub(crate) signers: Vec<(TxFields, Key)>,
    pub(crate) ommers: Vec<Header>,
    pub(crate) withdrawals: Option<Vec<Withdrawal>>,
}

impl BlockParts {
    pub(crate) fn commit_to_transactions(&mut self) {
        self.header.transactions_root = ordered_trie_root_encoded(&self.envelopes);
    }

    /// An index. Legacy and typed transactions have a decoder each, so both are as likely.
    pub(super) fn some_transaction(&self, variant: &mut Variant) -> Option<usize> {
        let (typed, count) = (variant.flag(), self.envelopes.len());
        let is_wanted = |&index: &usize| split_type(&self.envelopes[index]).0.is_empty() != typed;
        let wanted: Vec<_> = (0..count).filter(is_wanted).collect();
        variant.pick(&wanted).or_else(|| (count > 0).then(|| variant.below(count)))
    }

    pub(crate) fn encode(&self) -> RawBlock {
        RawBlock::new(&self.header, &self.envelopes, &self.ommers, self.withdrawals.as_deref())
    }
}
