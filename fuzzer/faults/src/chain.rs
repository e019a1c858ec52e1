//! A drill's tree of blocks, sealed. Each of the case's blocks also appends its number to a list in
//! one contract, so that a read of the list tells which chain a node has run.

use crate::{Drill, assembly};
use alloy_primitives::{Address, B256, Bytes, U256, address};
use dissent_adapter::{Adapter, Fault, Session};
use dissent_chain::case::{Block, Calldata, Target, Transaction};
use dissent_chain::{
    Account, Blocks, Depth, Genesis, ImportBlock, RawBlock, SealedCase, ServedBlock,
};
use dissent_seal::{AddressBook, Linker, Sealer};
use serde::{Deserialize, Serialize};
use std::iter::successors;
use std::sync::Arc;

pub const GENESIS: usize = 0;
pub const LIST: Address = address!("0000000000000000000000000000000000115700");
/// With input, it appends that. Without, it returns the block's number and then the whole list.
const LIST_CODE: &str = "
    jumpi(@append, calldatasize())
    mstore(0, number())
    0 next:
    DUP1 sload(0) EQ @done JUMPI
    1 ADD DUP1 SLOAD DUP2 32 MUL MSTORE
    jump(@next)
    done: 1 ADD 32 MUL 0 RETURN
    append: add(sload(0), 1) DUP1 0 SSTORE calldataload(0) SWAP1 SSTORE";
const APPEND_GAS: u64 = 100_000;
/// A node that is handed the tip of this many blocks still needs its peer.
const SHORTEST_SYNC: u64 = 2;
const WATCHED_SLOTS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chain {
    pub genesis: Arc<Genesis>,
    /// From genesis on, each after its parent.
    entries: Vec<Entry>,
    /// The place of the foundation, and then of each of the case's blocks.
    marks: Vec<usize>,
    /// What the healed phase declares. It is higher than any block that a step can name.
    pub head: usize,
    /// Its sibling, with the same transactions in another order that leads to the same state.
    pub reordered: usize,
    /// The accounts at the head, each with some of its slots.
    pub watched: Vec<(Address, Vec<U256>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    block: ServedBlock,
    parent: usize,
    height: u64,
    list: Vec<U256>,
}

impl Chain {
    pub fn blocks(&self) -> impl Iterator<Item = &ServedBlock> {
        self.entries.iter().map(|entry| &entry.block)
    }

    /// The place of a block that a step names. The count wraps around, since a case can lose blocks.
    pub(crate) fn mark(&self, nth: usize) -> usize {
        self.marks[nth % self.marks.len()]
    }

    /// An empty block under all the others, which steps call genesis. Each node starts with it on disk,
    /// as a real one has its past. Geth takes a crash that leaves it only genesis for an unfinished snap sync.
    pub fn foundation(&self) -> usize {
        self.marks[0]
    }

    pub(crate) fn marks(&self) -> usize {
        self.marks.len()
    }

    pub fn height(&self, block: usize) -> u64 {
        self.entries[block].height
    }

    pub fn is_valid(&self, block: usize) -> bool {
        self.entries[block].block.valid
    }

    /// The block, then its parent, and so on to genesis.
    pub fn lineage(&self, block: usize) -> impl Iterator<Item = usize> {
        successors(Some(block), |&block| (block != GENESIS).then(|| self.entries[block].parent))
    }

    /// A block descends from itself too.
    pub fn descends(&self, block: usize, ancestor: usize) -> bool {
        self.lineage(block).find(|&block| block <= ancestor) == Some(ancestor)
    }

    pub(crate) fn common_ancestor(&self, mut first: usize, mut second: usize) -> usize {
        while first != second {
            let later = if first > second { &mut first } else { &mut second };
            *later = self.entries[*later].parent;
        }
        first
    }

    /// The valid blocks on which the list's contract returns this.
    pub(crate) fn showing(&self, words: &[U256]) -> Vec<usize> {
        let shows =
            |entry: &Entry| words.split_first() == Some((&U256::from(entry.height), &entry.list));
        (0..self.entries.len())
            .filter(|&block| self.is_valid(block) && shows(&self.entries[block]))
            .collect()
    }

    /// For the clients' libraries.
    pub(crate) fn without_network(&self) -> SealedCase {
        let import = |block: &ServedBlock| ImportBlock {
            raw: block.raw.encode(),
            forgery: block.forgery.clone(),
        };
        let blocks = Blocks::Import(self.blocks().skip(1).map(import).collect());
        SealedCase { genesis: self.genesis.clone(), blocks }
    }

    pub(crate) fn seal(drill: &Drill, executor: &mut dyn Adapter) -> Result<Self, Fault> {
        let linker = Linker::new(&drill.case, AddressBook::standard());
        let mut grower = Grower::new(&linker, executor)?;
        grower.chain.marks = vec![grower.pad(GENESIS, 1)?];
        for (nth, block) in drill.case.blocks.iter().enumerate() {
            let chain = &grower.chain;
            let mut parent = chain.marks[nth.saturating_sub(block.skip.into())];
            if !block.extends_invalid {
                parent =
                    chain.lineage(parent).find(|&block| chain.is_valid(block)).unwrap_or(GENESIS);
            }
            let parent = grower.pad(parent, drill.gaps.get(nth).map_or(0, |&gap| gap.into()))?;
            let mut block = block.clone();
            block.transactions.push(append(nth + 1));
            let mark = grower.grow(&block, parent)?;
            grower.chain.marks.push(mark);
        }
        grower.crown(drill)
    }
}

fn append(number: usize) -> Transaction {
    let data = Calldata::Bytes(B256::from(U256::from(number)).into());
    Transaction::call(Target::SENDERS - 1, Some(Target::Literal(LIST)), data, APPEND_GAS)
}

struct Grower<'a> {
    chain: Chain,
    sealer: Sealer,
    linker: &'a Linker<'a>,
    executor: &'a mut dyn Adapter,
}

impl<'a> Grower<'a> {
    fn new(linker: &'a Linker<'a>, executor: &'a mut dyn Adapter) -> Result<Self, Fault> {
        let mut genesis = dissent_seal::genesis(linker);
        let code =
            assembly::assemble(LIST_CODE, &Default::default()).expect("the list's code is right");
        genesis.alloc.insert(LIST, Account { nonce: 1, code, ..Account::default() });
        let mut sealer = Sealer::new(genesis, Depth::Import);
        sealer.load(executor)?;
        let genesis = sealer.genesis().clone();
        let block = ServedBlock::honest(RawBlock::empty(&genesis.header), B256::ZERO, Vec::new());
        let entries = vec![Entry { block, parent: GENESIS, height: 0, list: Vec::new() }];
        let (head, reordered, watched) = Default::default();
        let chain = Chain { genesis, entries, marks: vec![GENESIS], head, reordered, watched };
        Ok(Self { chain, sealer, linker, executor })
    }

    fn grow(&mut self, block: &Block, parent: usize) -> Result<usize, Fault> {
        let sealed = self.sealer.seal(block, parent, self.linker, self.executor)?;
        let Entry { height, list, .. } = &self.chain.entries[parent];
        let (index, height, mut list) = (sealed.index, height + 1, list.clone());
        if !block.transactions.is_empty() {
            let mut state = Session(self.executor).dump(index)?;
            let storage = state.remove(&LIST).unwrap_or_default().storage;
            // Slot 0 holds the length, and other code may have appended zeros, which a dump leaves out.
            let slot = |nth: usize| storage.get(&U256::from(nth)).copied().unwrap_or_default();
            list = (1..=slot(0).saturating_to()).map(slot).collect();
        }
        let block = sealed.served().expect("it is sealed for import");
        self.chain.entries.push(Entry { block, parent, height, list });
        Ok(index)
    }

    fn pad(&mut self, parent: usize, count: u64) -> Result<usize, Fault> {
        (0..count).try_fold(parent, |parent, _| self.grow(&Block::default(), parent))
    }

    /// Makes the winning chain the highest, and ends it in two blocks that differ only in order.
    fn crown(mut self, drill: &Drill) -> Result<Chain, Fault> {
        let chain = &self.chain;
        let valid = (0..chain.entries.len()).filter(|&block| chain.is_valid(block));
        let highest = valid.max_by_key(|&block| chain.height(block)).unwrap_or(GENESIS);
        let declared = drill.head.map(|nth| chain.mark(nth)).filter(|&block| chain.is_valid(block));
        let winner = declared.unwrap_or(highest);
        let parent =
            self.pad(winner, chain.height(highest) - chain.height(winner) + SHORTEST_SYNC - 1)?;

        let senders = 0..Target::SENDERS;
        let first_of = |sender| {
            drill.case.transactions().find(|tx| tx.sender == sender && tx.defect.is_none())
        };
        let own: Vec<_> = senders.clone().filter_map(first_of).cloned().collect();
        let pay = |sender| Transaction {
            value: U256::from(sender + 1),
            ..Transaction::call(
                sender,
                Some(Target::Literal(Address::repeat_byte(0xa0 + sender))),
                Calldata::Bytes(Bytes::new()),
                0,
            )
        };
        if own.len() < 2 || !self.commute(own, parent)? {
            self.commute(senders.map(pay).collect(), parent)?;
        }
        let state = Session(self.executor).dump(self.chain.head)?;
        let slots = |account: Account| account.storage.into_keys().take(WATCHED_SLOTS).collect();
        self.chain.watched =
            state.into_iter().map(|(address, account)| (address, slots(account))).collect();
        Ok(self.chain)
    }

    /// Seals transactions in both orders, and says whether they are independent.
    fn commute(&mut self, transactions: Vec<Transaction>, parent: usize) -> Result<bool, Fault> {
        let mut block = Block { transactions, ..Block::default() };
        let head = self.grow(&block, parent)?;
        block.transactions.reverse();
        let reversed = self.grow(&block, parent)?;
        let root = |block: usize| {
            let header = self.chain.entries[block].block.raw.decode_header();
            Some(header.ok()?.state_root).filter(|_| self.chain.is_valid(block))
        };
        let commute = root(head).is_some() && root(head) == root(reversed);
        (self.chain.head, self.chain.reordered) = (head, if commute { reversed } else { head });
        Ok(commute)
    }
}

#[cfg(test)]
impl Chain {
    /// Each block is given by its parent, and appends its own number.
    pub(crate) fn of_parents(parents: &[usize]) -> Self {
        let case =
            dissent_chain::Case::empty(dissent_chain::Schedule::fixed(dissent_chain::Fork::Osaka));
        let genesis = Arc::new(dissent_seal::genesis(&Linker::new(&case, AddressBook::standard())));
        let block = ServedBlock::honest(RawBlock::empty(&genesis.header), B256::ZERO, Vec::new());
        let mut entries =
            vec![Entry { block: block.clone(), parent: GENESIS, height: 0, list: Vec::new() }];
        for &parent in parents {
            let list = [&entries[parent].list[..], &[U256::from(entries.len())]].concat();
            entries.push(Entry { block: block.clone(), parent, height: list.len() as u64, list });
        }
        let (marks, head) = ((0..entries.len()).collect(), parents.len());
        Self { genesis, entries, marks, head, reordered: head, watched: Vec::new() }
    }
}
