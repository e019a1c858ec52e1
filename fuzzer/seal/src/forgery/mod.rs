//! Ways to make a block invalid. Each breaks one rule, and leaves the rest properly sealed, so that
//! the block gets past every other check. A correct client rejects them all.
//!
//! To add one, write a function of one of the three [`Stage`]s and list it in [`FORGERIES`]. Its
//! name is stored in corpora and findings, so it must never change.

mod body;
mod encoding;
mod environment;
mod results;
mod rlp_tree;
mod variant;

pub use rlp_tree::overlong;
pub use variant::Variant;

use crate::Key;
use crate::envelope::{Fields, split_type};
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
    /// A node cannot see the fault without running the block.
    pub takes_execution: bool,
    /// How often it is drawn. One with many forms takes more draws to be tried in all of them.
    pub weight: usize,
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
    Forgery {
        name,
        since,
        takes_execution: false,
        weight: if matches!(stage, Stage::Body(_)) { 2 } else { 1 },
        stage,
    }
}

const fn of_execution(name: &'static str, since: Fork, stage: Stage) -> Forgery {
    Forgery { takes_execution: true, ..forgery(name, since, stage) }
}

const fn of_many_forms(name: &'static str, since: Fork, stage: Stage) -> Forgery {
    Forgery { weight: 5, ..forgery(name, since, stage) }
}

pub static FORGERIES: &[Forgery] = {
    use Fork::*;
    use Stage::*;
    &[
        forgery("parent-hash", Paris, Environment(environment::parent_hash)),
        forgery("timestamp", Paris, Environment(environment::timestamp)),
        forgery("number", Paris, Environment(environment::number)),
        forgery("gas-limit", Paris, Environment(environment::gas_limit)),
        forgery("base-fee", Paris, Environment(environment::base_fee)),
        forgery("excess-blob-gas", Cancun, Environment(environment::excess_blob_gas)),
        of_execution("state-root", Paris, Results(results::state_root)),
        of_execution("receipts-root", Paris, Results(results::receipts_root)),
        forgery("transactions-root", Paris, Results(results::transactions_root)),
        forgery("withdrawals-root", Shanghai, Results(results::withdrawals_root)),
        of_execution("requests-hash", Prague, Results(results::requests_hash)),
        of_execution("beacon-root", Cancun, Results(results::beacon_root)),
        forgery("ommers-hash", Paris, Results(results::ommers_hash)),
        of_execution("logs-bloom", Paris, Results(results::logs_bloom)),
        of_execution("gas-used", Paris, Results(results::gas_used)),
        forgery("blob-gas-used", Cancun, Results(results::blob_gas_used)),
        forgery("extra-data", Paris, Results(results::extra_data)),
        forgery("difficulty", Paris, Results(results::difficulty)),
        forgery("nonce", Paris, Results(results::nonce)),
        of_execution("coinbase", Paris, Body(body::coinbase)),
        forgery("header-fields", Paris, Body(encoding::header_fields)),
        of_many_forms("header-field-size", Paris, Body(encoding::header_field_size)),
        of_many_forms("header-rlp", Paris, Body(encoding::header_rlp)),
        of_many_forms("withdrawal-rlp", Shanghai, Body(encoding::withdrawal_rlp)),
        forgery("body-fields", Paris, Body(encoding::body_fields)),
        forgery("ommer", Paris, Body(body::ommer)),
        forgery("other-transactions", Paris, Body(body::other_transactions)),
        forgery("other-withdrawals", Shanghai, Body(body::other_withdrawals)),
        forgery("high-s", Paris, Body(body::high_s)),
        of_many_forms("signature-v", Paris, Body(body::signature_v)),
        forgery("chain-id", Paris, Body(body::chain_id)),
        of_many_forms("transaction-type", Paris, Body(encoding::transaction_type)),
        of_many_forms("transaction-rlp", Paris, Body(encoding::transaction_rlp)),
    ]
};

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

    /// An index. Legacy and typed transactions have a decoder each, so both are as likely.
    fn some_transaction(&self, variant: &mut Variant) -> Option<usize> {
        let (typed, count) = (variant.flag(), self.envelopes.len());
        let is_wanted = |&index: &usize| split_type(&self.envelopes[index]).0.is_empty() != typed;
        let wanted: Vec<_> = (0..count).filter(is_wanted).collect();
        variant.pick(&wanted).or_else(|| (count > 0).then(|| variant.below(count)))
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
    Some(Forging(forgery, Variant::new(forge.variant.into())))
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
