//! Ways to make a block invalid. Each breaks one rule, and leaves the rest properly sealed, so that
//! the block gets past every other check. A correct client rejects them all.
//!
//! To add one, write a function of one of the three [`Stage`]s and list it in [`FORGERIES`]. Its
//! name is stored in corpora and findings, so it must never change.

mod body;
mod environment;
mod results;
mod rlp_tree;

use crate::Key;
use crate::envelope::Fields;
use alloy_consensus::Header;
use alloy_eips::eip4895::Withdrawal;
use alloy_primitives::Bytes;
use alloy_trie::root::ordered_trie_root_encoded;
use dissent_chain::{Fork, RawBlock, case::Forge};

/// Stands in for a forgery's name on a sound block whose parent is invalid.
pub const INVALID_PARENT: &str = "invalid-parent";

pub struct Forgery {
    pub name: &'static str,
    /// The first fork that has what it spoils.
    pub since: Fork,
    stage: Stage,
}

/// Each gives nothing where it does not apply, and then leaves the block honest.
enum Stage {
    /// Changes the header before the block runs, given its parent.
    Environment(fn(&mut Header, &Header, &mut Variant) -> Option<()>),
    /// Changes the header after the block has run.
    Results(fn(&mut Header, &mut Variant) -> Option<()>),
    /// Changes the body or the encoding.
    Body(fn(&mut Draft, &mut Variant) -> Option<RawBlock>),
}

const fn forgery(name: &'static str, since: Fork, stage: Stage) -> Forgery {
    Forgery { name, since, stage }
}

pub static FORGERIES: &[Forgery] = {
    use Fork::*;
    use Stage::*;
    &[
        forgery("timestamp", Paris, Environment(environment::timestamp)),
        forgery("number", Paris, Environment(environment::number)),
        forgery("gas-limit", Paris, Environment(environment::gas_limit)),
        forgery("base-fee", Paris, Environment(environment::base_fee)),
        forgery("excess-blob-gas", Cancun, Environment(environment::excess_blob_gas)),
        forgery("state-root", Paris, Results(results::state_root)),
        forgery("receipts-root", Paris, Results(results::receipts_root)),
        forgery("transactions-root", Paris, Results(results::transactions_root)),
        forgery("withdrawals-root", Shanghai, Results(results::withdrawals_root)),
        forgery("requests-hash", Prague, Results(results::requests_hash)),
        forgery("ommers-hash", Paris, Results(results::ommers_hash)),
        forgery("logs-bloom", Paris, Results(results::logs_bloom)),
        forgery("gas-used", Paris, Results(results::gas_used)),
        forgery("blob-gas-used", Cancun, Results(results::blob_gas_used)),
        forgery("extra-data", Paris, Results(results::extra_data)),
        forgery("difficulty", Paris, Results(results::difficulty)),
        forgery("nonce", Paris, Results(results::nonce)),
        forgery("header-fields", Paris, Body(body::header_fields)),
        forgery("body-fields", Paris, Body(body::body_fields)),
        forgery("ommer", Paris, Body(body::ommer)),
        forgery("other-transactions", Paris, Body(body::other_transactions)),
        forgery("other-withdrawals", Shanghai, Body(body::other_withdrawals)),
        forgery("high-s", Paris, Body(body::high_s)),
        forgery("signature-v", Paris, Body(body::signature_v)),
        forgery("chain-id", Paris, Body(body::chain_id)),
        forgery("transaction-type", Paris, Body(body::transaction_type)),
        forgery("transaction-rlp", Paris, Body(body::transaction_rlp)),
    ]
};

/// A number from which a forgery draws its choices, as digits in mixed bases.
#[derive(Clone, Copy)]
struct Variant(usize);

impl Variant {
    fn below(&mut self, bound: usize) -> usize {
        let choice = self.0 % bound.max(1);
        self.0 /= bound.max(1);
        choice
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.below(choices.len())).cloned()
    }
}

/// A block that has run, before it is encoded.
#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) header: Header,
    pub(crate) envelopes: Vec<Bytes>,
    /// What each envelope was made from.
    pub(crate) signers: Vec<(Fields, Key)>,
    pub(crate) ommers: Vec<Header>,
    pub(crate) withdrawals: Option<Vec<Withdrawal>>,
}

impl Draft {
    pub(crate) fn commit_to_transactions(&mut self) {
        self.header.transactions_root = ordered_trie_root_encoded(&self.envelopes);
    }

    pub(crate) fn encode(&self) -> RawBlock {
        RawBlock::new(&self.header, &self.envelopes, &self.ommers, self.withdrawals.as_deref())
    }
}

/// One use of a forgery.
pub(crate) struct Forging(&'static Forgery, Variant);

pub(crate) fn start(forge: &Forge, fork: Fork) -> Option<Forging> {
    let forgery =
        FORGERIES.iter().find(|forgery| forgery.name == forge.name && forgery.since <= fork)?;
    Some(Forging(forgery, Variant(forge.variant.into())))
}

impl Forging {
    pub(crate) fn name(&self) -> &'static str {
        self.0.name
    }

    /// Says whether it changed the header.
    pub(crate) fn before_execution(&self, header: &mut Header, parent: &Header) -> bool {
        matches!(self.0.stage, Stage::Environment(forge) if forge(header, parent, &mut { self.1 }).is_some())
    }

    /// Gives the forged block, if this is the forgery's stage and it applies.
    pub(crate) fn after_execution(&self, draft: &Draft) -> Option<RawBlock> {
        let (mut forged, mut variant) = (draft.clone(), self.1);
        let raw = match self.0.stage {
            Stage::Environment(_) => None,
            Stage::Results(forge) => {
                forge(&mut forged.header, &mut variant).map(|()| forged.encode())
            }
            Stage::Body(forge) => forge(&mut forged, &mut variant),
        };
        raw.filter(|raw| *raw != draft.encode())
    }
}
