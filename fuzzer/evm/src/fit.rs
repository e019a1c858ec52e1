//! Keeps a case within a campaign's fork, and from growing without bound.

use crate::walk;
use dissent_chain::case::{Block, Gas, Statement, TxKind};
use dissent_chain::{Case, Fork, Schedule};

const MAX_BLOCKS: usize = 6;
const MAX_TRANSACTIONS: usize = 20;
const MAX_PROGRAMS: usize = 32;
const MAX_ACCOUNTS: usize = 32;
const MAX_STATEMENTS: usize = 40;
const MAX_AUTHORIZATIONS: usize = 6;
const MAX_GAS: u64 = 16_000_000;
/// JSON readers refuse deep nesting, and a corpus entry has to open again.
const MAX_NESTING: usize = 5;

pub fn fit(case: &mut Case, fork: Fork) {
    if case.schedule.last() != fork {
        case.schedule = Schedule::fixed(fork);
    }
    case.bare = false;
    case.programs.truncate(MAX_PROGRAMS);
    case.accounts.truncate(MAX_ACCOUNTS);
    case.blocks.truncate(MAX_BLOCKS);
    if case.blocks.is_empty() {
        case.blocks.push(Block::default());
    }
    for program in &mut case.programs {
        // The last statements show the digest and end the frame, so they stay.
        walk::bodies(program, &mut |body| {
            drop(body.drain(..body.len().saturating_sub(MAX_STATEMENTS)))
        });
        flatten(program, MAX_NESTING);
    }
    let mut room = MAX_TRANSACTIONS;
    for block in &mut case.blocks {
        block.transactions.truncate(room);
        room -= block.transactions.len();
        for tx in &mut block.transactions {
            let (Gas::Spare(budget) | Gas::UpToStep { budget, .. }) = &mut tx.gas;
            *budget = MAX_GAS.min(*budget);
            if let TxKind::SetCode(list) = &mut tx.kind {
                list.truncate(MAX_AUTHORIZATIONS);
            }
        }
    }
}

fn flatten(body: &mut Vec<Statement>, levels: usize) {
    body.retain_mut(|statement| match statement {
        Statement::If(..) | Statement::Repeat(..) if levels == 0 => false,
        Statement::If(_, inner) | Statement::Repeat(_, inner) => {
            flatten(inner, levels - 1);
            true
        }
        _ => true,
    });
}

/// Reasons for a rejection are never compared, so a second fault in a forged block would hide a
/// client that does not check for the forgery.
pub(crate) fn isolate_forgeries(case: &mut Case) {
    for block in case.blocks.iter_mut().filter(|block| block.forgery.is_some()) {
        (block.keeps_rejected, block.extends_invalid) = (false, false);
    }
}

/// Drops or repeats transactions until there are exactly `count`.
pub(crate) fn set_transaction_count(case: &mut Case, count: usize) {
    let all: Vec<_> = case.transactions().cloned().collect();
    let mut room = count;
    for block in &mut case.blocks {
        block.transactions.truncate(room);
        room -= block.transactions.len();
    }
    if let Some(last) = case.blocks.last_mut() {
        last.transactions.extend(all.into_iter().cycle().take(room));
    }
}
