//! Recovers intent from a sealed case, so that a standard fixture can seed a campaign.

use alloy_consensus::Transaction as _;
use alloy_primitives::Address;
use dissent_chain::case::{
    Account, AccountRef, Block, Calldata, Code, Statement, SystemContract, Transaction, TxKind,
};
use dissent_chain::{Blocks, Case, ExecuteBlock, SealedCase, SealedTx};
use dissent_seal::system;

/// Accounts keep their addresses, which their code may name. Senders become dissent's own.
pub fn lift(sealed: &SealedCase) -> Case {
    let mut case = Case::empty(sealed.genesis.schedule.clone());
    let is_system = |address: &Address| SystemContract::ALL.map(system::address).contains(address);
    for (&address, account) in
        sealed.genesis.alloc.iter().filter(|(address, _)| !is_system(address))
    {
        let code = match u8::try_from(case.programs.len()) {
            Ok(index) if !account.code.is_empty() => {
                case.programs.push(vec![Statement::Raw(account.code.clone())]);
                Code::Program(index)
            }
            _ => Code::None,
        };
        let (at, nonce, balance) = (AccountRef::Literal(address), account.nonce, account.balance);
        let storage = account.storage.clone().into_iter().collect();
        case.accounts.push(Account { at, nonce, balance, code, storage });
    }
    if let (SealedCase { blocks: Blocks::Execute(blocks), .. }, _) = sealed.at_execute_depth() {
        case.blocks = blocks.iter().map(block).collect();
    }
    case
}

fn block(block: &ExecuteBlock) -> Block {
    let withdrawals = block.env.withdrawals.iter();
    Block {
        coinbase: AccountRef::Literal(block.env.header.beneficiary),
        transactions: block.transactions.iter().filter_map(transaction).collect(),
        withdrawals: withdrawals
            .map(|paid| (AccountRef::Literal(paid.address), paid.amount))
            .collect(),
        ..Block::default()
    }
}

fn transaction(sealed: &SealedTx) -> Option<Transaction> {
    let tx = sealed.decode()?;
    let listed = tx.access_list().into_iter().flat_map(|list| list.flattened());
    let data = Calldata::Bytes(tx.input().clone());
    Some(Transaction {
        kind: tx.blob_count().map_or(TxKind::DynamicFee, |it| TxKind::Blob { blobs: it as u8 }),
        value: tx.value(),
        access_list: listed.map(|(address, slots)| (AccountRef::Literal(address), slots)).collect(),
        ..Transaction::call(
            sealed.sender[0],
            tx.to().map(AccountRef::Literal),
            data,
            tx.gas_limit(),
        )
    })
}
