//! Real execution payloads, sealed on the terms that a beacon block sets.

use alloy_consensus::Header;
use alloy_primitives::{B256, Bytes, U256, map::B256Map};
use anyhow::{Context, Result};
use dissent_adapter::Adapter;
use dissent_chain::case::{Block, Calldata, Target, Transaction};
use dissent_chain::{Case, Depth, Fork, Genesis, Schedule};
use dissent_seal::{AddressBook, Linker, Sealer, Terms};
use serde::{Deserialize, Serialize};

pub(crate) struct Payloads {
    case: Case,
    sealer: Sealer,
    executor: Box<dyn Adapter>,
    /// Each block's number in the sealer.
    numbers: B256Map<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Order {
    parent: B256,
    terms: Terms,
}

#[derive(Serialize)]
pub(crate) struct Payload {
    #[serde(flatten)]
    header: Header,
    hash: B256,
    transactions: Vec<Bytes>,
}

impl Payloads {
    pub(crate) fn new(fork: Fork, mut executor: Box<dyn Adapter>) -> Result<Self> {
        let case = Case::empty(Schedule::fixed(fork));
        let genesis = dissent_seal::genesis(&Linker::new(&case, AddressBook::standard()));
        let mut sealer = Sealer::new(genesis, Depth::Import);
        sealer.load(&mut *executor).context("the sealer failed")?;
        let numbers = [(sealer.genesis().header.hash_slow(), 0)].into_iter().collect();
        Ok(Self { case, sealer, executor, numbers })
    }

    pub(crate) fn genesis(&self) -> &Genesis {
        self.sealer.genesis()
    }

    /// Each holds one transfer.
    pub(crate) fn seal(&mut self, Order { parent, terms }: Order) -> Result<Payload> {
        let parent = *self.numbers.get(&parent).context("a payload's parent was never sealed")?;
        let call = Transaction::call(0, Some(Target::Vacant(0)), Calldata::Bytes(Bytes::new()), 0);
        let transactions = vec![Transaction { value: U256::ONE, tip: 1, ..call }];
        let block = Block { transactions, ..Block::default() };
        let linker = Linker::new(&self.case, AddressBook::standard());
        let sealed = self
            .sealer
            .seal_on_terms(&block, parent, Some(terms), &linker, &mut *self.executor)
            .context("the sealer failed")?;
        let raw = sealed.raw.context("a payload was not signed")?;
        self.numbers.insert(raw.hash(), sealed.index);
        Ok(Payload {
            header: raw.decode_header()?,
            hash: raw.hash(),
            transactions: raw.envelopes()?,
        })
    }
}
