//! Puts generated cases into the blocks of a chain that began with the shared genesis.
//!
//! The rich key goes first: it deploys the cases that are new, and funds the senders that have run low.
//! Each case has four senders, which it shares with one case in 63.

use crate::rich_book;
use alloy_primitives::map::HashMap;
use alloy_primitives::{Address, U256, keccak256};
use dissent_chain::case::{Account, AccountRef, Block, Calldata, Code, Transaction, TxKind};
use dissent_chain::opcode::{PUSH1, SELFDESTRUCT};
use dissent_chain::{Case, Fork};
use dissent_eth_peer::World;
use dissent_seal::{AddressBook, Linker, SENDER_BALANCE, deployer, new_account_gas};
use itertools::Itertools;
use std::array;

const GROUPS: u32 = 63;
const DEPLOYMENT_GAS: u64 = 6_000_000;
const MAX_WITHDRAWALS: usize = 16;
/// Senders last as long as the chain, and one transaction's fees must not drain them.
const MAX_FEE: u64 = 1 << 40;
/// After this many, old labels are forgotten, and their cases deployed anew.
const MAX_LABELS: usize = 100_000;

type Contracts = [Address; AccountRef::CONTRACTS as usize];

pub struct CasePacker {
    /// Its first sender is the rich key, and the next three send what is no case's.
    pub book: AddressBook,
    /// Another branch may have other contracts at these addresses, or none.
    deployed: HashMap<u32, Contracts>,
    pub cases: u64,
    fork: Fork,
}

/// A block while it is packed.
pub struct PackedBlock<'a> {
    state: &'a World,
    rich: Address,
    pub fork: Fork,
    deployments: Vec<Transaction>,
    payments: Vec<Transaction>,
    pub transactions: Vec<Transaction>,
    pub withdrawals: Vec<(AccountRef, u64)>,
}

impl CasePacker {
    pub fn new(fork: Fork) -> Self {
        let mut book = AddressBook::standard().clone();
        book.senders[0] = *rich_book().sender(0);
        Self { book, deployed: HashMap::default(), cases: 0, fork }
    }

    /// `state` is its parent's.
    pub fn open<'a>(&self, state: &'a World) -> PackedBlock<'a> {
        let [deployments, payments, transactions] = Default::default();
        let (rich, fork, withdrawals) = (self.book.sender(0).address, self.fork, Vec::new());
        PackedBlock { state, rich, fork, deployments, payments, transactions, withdrawals }
    }

    pub fn close(&self, mut block: PackedBlock) -> Block {
        let senders = block.transactions.iter().map(|tx| tx.sender).sorted().dedup();
        let is_low = |&address: &Address| {
            block.state.account(address, &[]).is_none_or(|it| it.balance < SENDER_BALANCE >> 1)
        };
        let low = senders.map(|sender| self.book.sender(sender).address).filter(is_low);
        block.payments.extend(low.map(|address| pay(address, SENDER_BALANCE, self.fork)));
        block.withdrawals.truncate(MAX_WITHDRAWALS);
        let transactions = [block.deployments, block.payments, block.transactions].concat();
        Block { transactions, withdrawals: block.withdrawals, ..Block::default() }
    }

    /// A case is deployed once for each `label`.
    pub fn add_case(&mut self, block: &mut PackedBlock, label: u32, case: &Case) {
        self.cases += 1;
        if self.deployed.len() >= MAX_LABELS {
            self.deployed.clear();
        }
        let is_new = !self.deployed.contains_key(&label);
        let contracts = *self.deployed.entry(label).or_insert_with(|| block.next_contracts(case));
        let first_sender = AccountRef::SENDERS * (1 + label % GROUPS) as u8;
        let vacant =
            |nth| Address::from_word(keccak256([label, nth as u32].map(u32::to_be_bytes).concat()));
        let book = AddressBook {
            senders: array::from_fn(|nth| *self.book.sender(first_sender + nth as u8)),
            contracts,
            vacant: array::from_fn(vacant),
            coinbase: self.book.coinbase,
        };
        // What a sender creates lies where its nonce on this chain puts it.
        let mut case = case.clone();
        let own_accounts = case.accounts.len();
        case.accounts.extend((0..).zip(&book.senders).map(|(nth, key)| Account {
            at: AccountRef::Sender(nth),
            nonce: block.nonce(key.address),
            balance: U256::ZERO,
            code: Code::None,
            storage: Vec::new(),
        }));
        let linker = Linker::new(&case, &book);
        for account in case.accounts[..own_accounts].iter().filter(|_| is_new) {
            block.set_up(account, &linker);
        }
        let literal = |to: &AccountRef| AccountRef::Literal(linker.address(to));
        let withdrawals = case.blocks.iter().flat_map(|block| &block.withdrawals);
        block.withdrawals.extend(withdrawals.map(|(to, amount)| (literal(to), *amount)));
        block.transactions.extend(case.transactions().map(|tx| resolve(tx, first_sender, &linker)));
    }
}

impl PackedBlock<'_> {
    fn nonce(&self, address: Address) -> u64 {
        self.state.account(address, &[]).map_or(0, |account| account.nonce)
    }

    /// Where the rich key's next creations will put a case's contracts.
    fn next_contracts(&self, case: &Case) -> Contracts {
        let mut contracts = AddressBook::standard().contracts;
        let indices = case.accounts.iter().filter_map(|account| match account.at {
            AccountRef::Contract(index) => Some(usize::from(index % AccountRef::CONTRACTS)),
            _ => None,
        });
        for (nonce, index) in (self.nonce(self.rich) + self.deployments.len() as u64..).zip(indices)
        {
            contracts[index] = self.rich.create(nonce);
        }
        contracts
    }

    fn set_up(&mut self, account: &Account, linker: &Linker) {
        let value = account.balance.min(SENDER_BALANCE);
        if !matches!(account.at, AccountRef::Contract(_)) {
            return self.payments.push(pay(linker.address(&account.at), value, self.fork));
        }
        let init = Calldata::Bytes(deployer(&linker.account(account), linker.case.schedule.last()));
        let gas = self.fork.gas_for_state(DEPLOYMENT_GAS);
        self.deployments.push(Transaction { value, ..Transaction::call(0, None, init, gas) });
    }
}

/// By a contract that destroys itself, since the account may have code that refuses a call.
fn pay(to: Address, value: U256, fork: Fork) -> Transaction {
    let gas = 40_000 + 2 * new_account_gas(fork);
    let init = [&[PUSH1 + 19], to.as_slice(), &[SELFDESTRUCT]].concat();
    Transaction { value, ..Transaction::call(0, None, Calldata::Bytes(init.into()), gas) }
}

/// With addresses and bytes in place of references, so that it can stand among other cases' transactions.
fn resolve(tx: &Transaction, first_sender: u8, linker: &Linker) -> Transaction {
    let mut tx = Transaction { defect: None, ..tx.clone() };
    let literal = |to: &mut AccountRef| *to = AccountRef::Literal(linker.address(to));
    let own = |sender: &mut u8| *sender = first_sender + *sender % AccountRef::SENDERS;
    own(&mut tx.sender);
    tx.to.iter_mut().chain(tx.access_list.iter_mut().map(|(to, _)| to)).for_each(literal);
    if let Calldata::Program(program) = tx.data {
        tx.data = Calldata::Bytes(linker.code(program));
    }
    if let TxKind::SetCode(list) = &mut tx.kind {
        for authorization in list {
            own(&mut authorization.authority);
            authorization.delegate.iter_mut().for_each(literal);
        }
    }
    (tx.tip, tx.headroom) = (tx.tip.min(MAX_FEE), tx.headroom.min(MAX_FEE.into()));
    tx
}
