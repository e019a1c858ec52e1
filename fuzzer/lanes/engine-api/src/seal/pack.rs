//! Turns a block's work into its transactions.

use super::{contracts, keys};
use crate::sequence::{HeaderPlan, Work};
use alloy_primitives::{Bytes, U256};
use dissent_chain::case::{AccountRef, Block, Calldata, Transaction, TxKind};
use dissent_eth_node::{CasePacker, PackedBlock};
use dissent_eth_peer::World;
use dissent_seal::new_account_gas;
use itertools::Itertools;

/// A transaction has to stay under the cap of EIP-7825.
const SLOTS_PER_TRANSACTION: usize = 500;
const ACCOUNTS_PER_TRANSACTION: usize = 250;
const LOGS_PER_TRANSACTION: u16 = 4_000;
const GAS_PER_LOG: u64 = 2_000;
const GAS_PER_SLOT: u64 = 23_000;
const GAS_PER_ACCOUNT: u64 = 46_000;

pub(super) fn pack(
    packer: &mut CasePacker,
    works: &[Work],
    header: HeaderPlan,
    state: &World,
) -> Block {
    let mut block = packer.open(state);
    for (work, sender) in works.iter().zip((1..AccountRef::SENDERS).cycle()) {
        match work {
            Work::Case { label, case } => packer.add_case(&mut block, *label, case),
            other => add(&mut block, other, sender),
        }
    }
    let (packed, accounts) = (packer.close(block), keys::accounts());
    let coinbase = header.coinbase.map(|at| accounts[usize::from(at) % accounts.len()].address);
    Block {
        coinbase: coinbase.map_or(AccountRef::Coinbase, AccountRef::Literal),
        delay: header.delay.map_or(packed.delay, u64::from),
        gas_limit_drift: header.gas_limit_drift,
        free_fields: header.free_fields,
        ..packed
    }
}

fn add(block: &mut PackedBlock, work: &Work, sender: u8) {
    let call = |to, data: Bytes, gas| {
        let tx =
            Transaction::call(sender, Some(AccountRef::Literal(to)), Calldata::Bytes(data), gas);
        Transaction { kind: TxKind::DynamicFee, tip: 1, ..tx }
    };
    // One more entry's gas pays for the log.
    let (fork, account_gas) = (block.fork, new_account_gas(block.fork));
    let gas = |entries: usize, each: u64| fork.gas_for_state((entries as u64 + 1) * each);
    match *work {
        Work::Slots { table, keys, change } => {
            let slots = keys.of(keys::slots(table)).collect_vec();
            block.transactions.extend(slots.chunks(SLOTS_PER_TRANSACTION).map(|slots| {
                let data = contracts::slot_entries(slots, change);
                call(contracts::table(table), data, gas(slots.len(), GAS_PER_SLOT))
            }));
        }
        Work::Accounts { keys, change } => {
            let accounts = keys.of(keys::accounts()).collect_vec();
            block.transactions.extend(accounts.chunks(ACCOUNTS_PER_TRANSACTION).map(|accounts| {
                let data = contracts::account_entries(accounts, change);
                call(contracts::probe(), data, gas(accounts.len(), GAS_PER_ACCOUNT))
            }));
        }
        Work::Transfers(keys) => {
            let pay = |to| Transaction { value: U256::ONE, ..call(to, Bytes::new(), account_gas) };
            block.transactions.extend(keys.of(keys::accounts()).map(|it| pay(it.address)));
        }
        Work::Withdrawals(keys) => {
            // One of nothing touches its account and must not create it.
            let paid = keys.of(keys::accounts()).zip([1, 1, 0].into_iter().cycle());
            block
                .withdrawals
                .extend(paid.map(|(to, gwei)| (AccountRef::Literal(to.address), gwei)));
        }
        Work::Logs { count, topic } => {
            let count = count.min(LOGS_PER_TRANSACTION);
            let code = Calldata::Bytes(contracts::logging_code(count, topic));
            block.transactions.push(Transaction::call(
                sender,
                None,
                code,
                gas(count.into(), GAS_PER_LOG) + account_gas,
            ));
        }
        Work::Case { .. } | Work::Revisit { .. } => {}
    }
}
