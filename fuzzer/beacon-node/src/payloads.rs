//! Real execution payloads, sealed on the terms that a beacon block sets.

use alloy_consensus::Header;
use alloy_primitives::map::B256Map;
use alloy_primitives::{B256, Bytes, U256};
use anyhow::{Context, Result};
use dissent_adapter::Adapter;
use dissent_chain::case::{AccountRef, Block, Calldata, Transaction};
use dissent_chain::{Case, Depth, Fork, ForkSchedule, Genesis};
use dissent_seal::{AddressBook, ChainSealer, ConsensusFields, Linker};
use serde::{Deserialize, Serialize};

pub(crate) struct Payloads {
    case: Case,
    sealer: ChainSealer,
    executor: Box<dyn Adapter + Send>,
    /// Each block's number in the sealer.
    numbers: B256Map<usize>,
}

#[derive(Deserialize)]
pub(crate) struct PayloadRequest {
    parent: B256,
    terms: ConsensusFields,
}

#[derive(Serialize)]
pub(crate) struct SealedPayload {
    #[serde(flatten)]
    header: Header,
    hash: B256,
    transactions: Vec<Bytes>,
}

impl Payloads {
    pub(crate) fn new(fork: Fork, mut executor: Box<dyn Adapter + Send>) -> Result<Self> {
        let case = Case::empty(ForkSchedule::fixed(fork));
        let genesis = dissent_seal::genesis(&Linker::new(&case, AddressBook::standard()));
        let mut sealer = ChainSealer::new(genesis, Depth::Import);
        sealer.load(&mut *executor).context("the sealer failed")?;
        let numbers = [(sealer.genesis().header.hash_slow(), 0)].into_iter().collect();
        Ok(Self { case, sealer, executor, numbers })
    }

    pub(crate) fn genesis(&self) -> &Genesis {
        self.sealer.genesis()
    }

    /// Each holds one transfer.
    pub(crate) fn seal(&mut self, request: PayloadRequest) -> Result<SealedPayload> {
        let PayloadRequest { parent, terms } = request;
        let parent = *self.numbers.get(&parent).context("a payload's parent was never sealed")?;
        let call =
            Transaction::call(0, Some(AccountRef::Vacant(0)), Calldata::Bytes(Bytes::new()), 0);
        let transactions = vec![Transaction { value: U256::ONE, tip: 1, ..call }];
        let block = Block { transactions, ..Block::default() };
        let linker = Linker::new(&self.case, AddressBook::standard());
        let sealed = self
            .sealer
            .seal_with_consensus(&block, parent, Some(terms), &linker, &mut *self.executor)
            .context("the sealer failed")?;
        let raw = sealed.raw.context("a payload was not signed")?;
        self.numbers.insert(raw.hash(), sealed.index);
        let (header, transactions) = (raw.decode_header()?, raw.envelopes()?);
        Ok(SealedPayload { header, hash: raw.hash(), transactions })
    }
}
