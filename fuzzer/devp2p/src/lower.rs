//! Seals a script for nodes that are already running.
//!
//! They share one genesis, with one rich key. For each script, a setup block builds the case's
//! pre-state on their head, at addresses that no earlier script has used.

use crate::script::{Round, Script, SealedBlock, SealedScript};
use alloy_primitives::{Address, Bytes, U256};
use dissent_adapter::{Adapter, Fault};
use dissent_chain::case::{Account, Block, Calldata, Code, SystemContract, Target, Transaction};
use dissent_chain::{Case, Depth, Fork, Schedule, SealedCase};
use dissent_seal::{AddressBook, Key, Linker, SENDER_BALANCE, Sealer, deployer};

/// The rich key's balance, and the most that one account gets of it.
const FORTUNE: U256 = U256::from_limbs([0, 0, 0, 1 << 48]);
const MAX_BALANCE: U256 = U256::from_limbs([0, 0, 0, 1 << 32]);
const DEPLOYMENT_GAS: u64 = 6_000_000;

/// Takes out what no transaction can set up. Says whether there was any.
pub(crate) fn make_lowerable(case: &mut Case) -> bool {
    let before = (case.schedule.clone(), case.accounts.clone());
    case.schedule = Schedule::fixed(case.schedule.last());
    case.accounts.retain(|account| match (&account.at, &account.code) {
        (Target::Contract(_), code) => !matches!(code, Code::Delegation(_)),
        (Target::Vacant(_) | Target::Coinbase, code) => *code == Code::None,
        _ => false,
    });
    for account in &mut case.accounts {
        let is_contract = matches!(account.at, Target::Contract(_));
        (account.nonce, account.balance) = (is_contract.into(), account.balance.min(MAX_BALANCE));
        account.storage.retain(|_| is_contract);
    }
    before != (case.schedule.clone(), case.accounts.clone())
}

/// The chain that the running nodes are on.
pub(crate) struct Lowering {
    sealer: Sealer,
    /// The block that the next script builds on.
    head: usize,
    rich: AddressBook,
    rich_nonce: u64,
    pub(crate) scripts: usize,
}

impl Lowering {
    /// A new chain for a script to be the first on.
    pub(crate) fn start(script: &Script) -> Self {
        let rich = AddressBook {
            senders: [Key::derive("dissent rich"); _],
            ..AddressBook::standard().clone()
        };
        let shared = shared_genesis(script.case.schedule.last());
        let linker = if script.own_genesis {
            Linker::new(&script.case, AddressBook::standard())
        } else {
            Linker::new(&shared, &rich)
        };
        let sealer = Sealer::new(dissent_seal::genesis(&linker), Depth::Import);
        Self { sealer, head: 0, rich, rich_nonce: 0, scripts: 0 }
    }

    /// Everything that the executor has been given.
    pub(crate) fn so_far(&self) -> SealedCase {
        self.sealer.so_far()
    }

    pub(crate) fn seal(
        &mut self,
        script: &Script,
        executor: &mut dyn Adapter,
    ) -> Result<SealedScript, Fault> {
        let mut genesis = None;
        if self.scripts == 0 {
            self.sealer.load(executor)?;
            genesis = Some(self.sealer.genesis().clone());
        }
        self.scripts += 1;
        let book = if script.own_genesis {
            AddressBook::standard().clone()
        } else {
            self.fresh_book(&script.case)
        };
        let linker = Linker::new(&script.case, &book);
        let mut blocks = Vec::new();
        if !script.own_genesis {
            blocks.push(self.set_up(&linker, executor)?);
        }
        let (first, root) = (blocks.len(), blocks.last().map_or(self.head, |setup| setup.index));
        blocks.extend(self.sealer.seal_all(&linker, root, executor)?);

        let highest = blocks.iter().filter(|block| block.valid).max_by_key(|block| height(block));
        self.head = highest.map_or(self.head, |block| block.index);
        // Only leaves are served, so a side chain whose last valid block has only invalid children
        // gets a valid one too.
        let children = |parent: usize| blocks.iter().filter(move |child| child.parent == parent);
        let cut_off = |&index: &usize| {
            index != self.head
                && children(index).count() > 0
                && children(index).all(|child| !child.valid)
        };
        let valid = blocks.iter().filter(|block| block.valid).map(|block| block.index);
        for parent in valid.filter(cut_off).collect::<Vec<_>>() {
            blocks.push(self.sealer.seal(&Block::default(), parent, &linker, executor)?);
        }
        // A node may hold a forged block's honest twin as its head. A new block moves it on without
        // asking it to go back to an ancestor, which clients may refuse.
        if blocks.iter().any(|block| !block.valid) {
            blocks.push(self.sealer.seal(&Block::default(), self.head, &linker, executor)?);
            self.head = blocks[blocks.len() - 1].index;
        }
        let rounds = rounds(script, &blocks, first, self.head);
        Ok(SealedScript {
            genesis,
            blocks: blocks.into_iter().filter_map(stored).collect(),
            rounds,
            interrupted: None,
        })
    }

    /// Contracts are where the rich key's next creations will put them.
    fn fresh_book(&self, case: &Case) -> AddressBook {
        let mut book = AddressBook::fresh(&format!("script {}", self.scripts));
        for (nonce, index) in (self.rich_nonce..).zip(contracts(case).map(|(index, _)| index)) {
            book.contracts[usize::from(index % Target::CONTRACTS)] =
                self.rich.sender(0).address.create(nonce);
        }
        book
    }

    fn set_up(
        &mut self,
        linker: &Linker,
        executor: &mut dyn Adapter,
    ) -> Result<dissent_seal::SealedBlock, Fault> {
        let (case, fork) = (linker.case, linker.case.schedule.last());
        let deploy = |(_, account): (u8, &Account)| {
            let init_code = Calldata::Bytes(deployer(&linker.account(account), fork));
            Transaction {
                value: account.balance,
                ..Transaction::call(0, None, init_code, DEPLOYMENT_GAS)
            }
        };
        let pay = |(to, value): (Address, U256)| Transaction {
            value,
            ..Transaction::call(0, Some(Target::Literal(to)), Calldata::Bytes(Bytes::new()), 0)
        };
        let others =
            case.accounts.iter().filter(|account| !matches!(account.at, Target::Contract(_)));
        let balances = others.map(|account| (linker.address(&account.at), account.balance));
        let payments =
            linker.book.senders.iter().map(|key| (key.address, SENDER_BALANCE)).chain(balances);
        let block = Block {
            transactions: contracts(case).map(deploy).chain(payments.map(pay)).collect(),
            ..Block::default()
        };
        let sealed = self.sealer.seal(
            &block,
            self.head,
            &Linker::new(&shared_genesis(fork), &self.rich),
            executor,
        )?;
        self.rich_nonce +=
            sealed.outcome.transactions.iter().filter(|tx| tx.rejection().is_none()).count() as u64;
        Ok(sealed)
    }
}

fn contracts(case: &Case) -> impl Iterator<Item = (u8, &Account)> {
    case.accounts.iter().filter_map(|account| {
        if let Target::Contract(index) = account.at { Some((index, account)) } else { None }
    })
}

/// As a case with no blocks. Naming the deposit contract puts it in the genesis.
fn shared_genesis(fork: Fork) -> Case {
    let account =
        |at, balance| Account { at, nonce: 0, balance, code: Code::None, storage: Vec::new() };
    let accounts = vec![
        account(Target::Sender(0), FORTUNE),
        account(Target::System(SystemContract::Deposits), U256::ZERO),
    ];
    Case { accounts, ..Case::empty(Schedule::fixed(fork)) }
}

fn height(block: &dissent_seal::SealedBlock) -> Option<u64> {
    Some(block.raw.as_ref()?.decode_header().ok()?.number)
}

/// Every branch is served: the invalid ones first, and the one that ends in `head` last. `first`
/// is the index of the case's first block.
fn rounds(
    script: &Script,
    blocks: &[dissent_seal::SealedBlock],
    first: usize,
    head: usize,
) -> Vec<Round> {
    let mut dialogues = script.dialogues.iter().cloned();
    let mut rounds = Vec::new();
    if let Some(builder) =
        script.builder.filter(|_| blocks.get(first).is_some_and(|block| block.forgery.is_none()))
    {
        rounds.extend(first.checked_sub(1).map(|setup| Round::Serve {
            tip: setup,
            dialogue: dialogues.next().unwrap_or_default(),
        }));
        rounds.push(Round::Build { like: first, builder });
    }
    let is_leaf = |&index: &usize| blocks.iter().all(|child| child.parent != blocks[index].index);
    let mut tips: Vec<_> = (0..blocks.len()).filter(is_leaf).collect();
    tips.sort_by_key(|&tip| (blocks[tip].index == head, blocks[tip].valid));
    rounds.extend(
        tips.into_iter()
            .map(|tip| Round::Serve { tip, dialogue: dialogues.next().unwrap_or_default() }),
    );
    rounds
}

fn stored(block: dissent_seal::SealedBlock) -> Option<SealedBlock> {
    let raw = block.raw?;
    Some(SealedBlock {
        requests: block.outcome.verdict.map(|roots| roots.requests).unwrap_or_default(),
        valid: block.valid,
        forgery: block.forgery.map(String::from),
        honest_twin: block.honest_twin.filter(|twin| twin.header == raw.header),
        raw,
    })
}
