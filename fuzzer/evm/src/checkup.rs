//! Proves that an adapter drives its client, on a case so plain that no release should get it wrong.

use crate::panel::Member;
use alloy_primitives::{Bytes, U256};
use dissent_adapter::{Adapter, Fault, Session, rehearse, run};
use dissent_chain::case::{
    Account, Block, Calldata, Code, Defect, Expr, Forge, Statement, Target, Transaction,
};
use dissent_chain::opcode::*;
use dissent_chain::{Case, Depth, Fork, Schedule};
use dissent_devnet::Client;
use dissent_oracle::{ClientResult, Reason};
use dissent_seal::{Sealed, seal};

/// Says how the client differs from the sealer, if it does.
type Comparison = fn(&mut dyn Adapter, &mut dyn Adapter, &Case) -> Result<Option<String>, Fault>;

pub struct Check {
    pub name: &'static str,
    applies: fn(&Client, &Schedule) -> bool,
    compare: Comparison,
}

pub const CHECKS: [Check; 6] = [
    Check { name: "execute", applies: runs_blocks, compare: execute },
    Check { name: "dump", applies: runs_blocks, compare: dump },
    Check { name: "trace", applies: |client, _| client.gives_traces(), compare: trace },
    Check { name: "seal", applies: |client, _| client.can_seal(), compare: sealing },
    Check {
        name: "state test",
        applies: |client, _| client.can_seal() || client.runs_only_state_tests(),
        compare: state_test,
    },
    Check {
        name: "import",
        applies: |client, schedule| client.offers(Depth::Import, schedule),
        compare: import,
    },
];

impl Check {
    pub fn run(&self, member: &mut Member, sealer: &mut Member, fork: Fork) -> ClientResult {
        let case = plain_case(fork);
        if !member.client.knows(fork) {
            return ClientResult::out_of_scope(format!("it does not know {fork}"));
        }
        if !sealer.client.knows(fork) {
            return ClientResult::out_of_scope(format!(
                "{}, which it is held against, does not know {fork}",
                sealer.client.name
            ));
        }
        if !(self.applies)(&member.client, &case.schedule) {
            return ClientResult::out_of_scope("it does not offer this");
        }
        match (self.compare)(&mut *member.adapter, &mut *sealer.adapter, &case) {
            Ok(Some(difference)) if fork.is_experimental() => ClientResult::Inconclusive(
                Reason::OtherDraft,
                Some(format!(
                    "of an experimental fork, against {}: {difference}",
                    sealer.client.name
                )),
            ),
            Ok(difference) => difference.map_or(ClientResult::Passed, ClientResult::Failed),
            Err(fault) => ClientResult::Failed(fault.to_string()),
        }
    }
}

/// Storage, a log, a nested call, a creation, a rejected transaction, a withdrawal and a side chain.
pub fn plain_case(fork: Fork) -> Case {
    let op = |opcode, operands: &[Expr]| Statement::Op(opcode, operands.into());
    let parent = Expr::Op(SUB, vec![Expr::Op(NUMBER, Vec::new()), 1.into()]);
    let inner = vec![
        op(BLOCKHASH, &[parent]),
        op(MSTORE, &[0.into(), Expr::Digest]),
        op(LOG0 + 1, &[0.into(), 32.into(), 7.into()]),
        Statement::Record(0),
        op(RETURN, &[0.into(), 32.into()]),
    ];
    let outer = vec![
        op(CALL, &[Expr::Op(GAS, Vec::new()), Expr::Address(Target::Contract(0)), 1.into()]),
        op(RETURNDATASIZE, &[]),
        Statement::Record(1),
    ];
    let contract = |index| Account {
        at: Target::Contract(index),
        nonce: 1,
        balance: U256::from(9),
        code: Code::Program(index),
        storage: vec![(U256::ONE, U256::ONE)],
    };
    let call = Transaction {
        tip: 1,
        ..Transaction::call(0, Some(Target::Contract(1)), Calldata::Bytes(Bytes::new()), 2_000_000)
    };
    let creation = Transaction::call(1, None, Calldata::Program(0), 2_000_000);
    let rejected = Transaction { defect: Some(Defect::NonceTooHigh), ..call.clone() };
    let block = |transactions: &[Transaction]| Block {
        transactions: transactions.into(),
        ..Block::default()
    };
    let blocks = vec![
        Block {
            withdrawals: vec![(Target::Vacant(0), 5)],
            ..block(&[call.clone(), rejected, creation])
        },
        block(&[call.clone(), call.clone()]),
        Block { skip: 1, ..block(&[call]) },
    ];
    Case {
        programs: vec![inner, outer],
        accounts: vec![contract(0), contract(1)],
        blocks,
        ..Case::empty(Schedule::fixed(fork))
    }
}

fn runs_blocks(client: &Client, schedule: &Schedule) -> bool {
    client.offers(Depth::Execute, schedule) && !client.runs_only_state_tests()
}

fn sealed(case: &Case, depth: Depth, sealer: &mut dyn Adapter) -> Result<Sealed, Fault> {
    seal(case, depth, sealer).map_err(|interrupted| interrupted.fault)
}

fn differs<T: PartialEq + std::fmt::Debug>(got: T, expected: T) -> Option<String> {
    (got != expected).then(|| format!("it gives {got:?}, expected {expected:?}"))
}

fn execute(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    let Sealed { execute, outcome: expected, .. } = sealed(case, Depth::Execute, sealer)?;
    let got = run(client, &execute)?;
    let in_block = || {
        got.blocks.iter().zip(&expected.blocks).find_map(|(got, expected)| differs(got, expected))
    };
    Ok(differs(got.genesis_root, expected.genesis_root).or_else(in_block))
}

fn dump(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    run(client, &sealed(case, Depth::Execute, sealer)?.execute)?;
    let (got, expected) = (Session(client).dump(2)?, Session(sealer).dump(2)?);
    Ok(got
        .keys()
        .chain(expected.keys())
        .find_map(|at| differs((at, got.get(at)), (at, expected.get(at)))))
}

fn trace(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    let case = sealed(case, Depth::Execute, sealer)?.execute;
    let steps = |adapter: &mut dyn Adapter| -> Result<Vec<_>, Fault> {
        Ok(rehearse(adapter, &case, |_, _| true)?
            .into_iter()
            .flat_map(|trace| trace.steps)
            .collect())
    };
    let (got, expected) = (steps(client)?, steps(sealer)?);
    let odd = got.iter().zip(&expected).find(|(got, expected)| got.difference(expected).is_some());
    Ok(match odd {
        Some((got, expected)) => Some(format!("it gives {got}, expected {expected}")),
        None => differs(got.len(), expected.len())
            .map(|counts| format!("for the number of steps, {counts}")),
    })
}

fn sealing(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    let same =
        sealed(case, Depth::Import, client)?.import == sealed(case, Depth::Import, sealer)?.import;
    Ok((!same).then(|| "it seals other blocks".into()))
}

fn state_test(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    let alone = case.state_test(0).expect("the plain case has transactions");
    let Sealed { execute, outcome: expected, .. } = sealed(&alone, Depth::Execute, sealer)?;
    let [got, expected] = [run(client, &execute)?, expected]
        .map(|mut outcome| outcome.blocks.remove(0).verdict.map(|roots| roots.state_root));
    Ok(differs(got, expected))
}

/// The last block is forged, so that an adapter which only echoes headers fails.
fn import(
    client: &mut dyn Adapter,
    sealer: &mut dyn Adapter,
    case: &Case,
) -> Result<Option<String>, Fault> {
    let mut case = case.clone();
    case.blocks.push(Block {
        forgery: Some(Forge { name: "state-root".into(), variant: 0 }),
        ..Block::default()
    });
    let Sealed { import, outcome, valid, .. } = sealed(&case, Depth::Import, sealer)?;
    let got = run(client, &import.expect("it was sealed for this depth"))?.blocks;
    let mut blocks = got.into_iter().zip(outcome.blocks).zip(valid);
    Ok(blocks.find_map(|((got, expected), valid)| match (got.verdict, expected.verdict) {
        (Ok(_), _) if !valid => Some("it accepts a block with a wrong state root".into()),
        (Ok(got), Ok(expected)) => differs(
            (got.state_root, got.receipts_root, got.gas_used),
            (expected.state_root, expected.receipts_root, expected.gas_used),
        ),
        (Err(reason), _) | (_, Err(reason)) => {
            valid.then(|| format!("a valid block is rejected: {reason}"))
        }
    }))
}
