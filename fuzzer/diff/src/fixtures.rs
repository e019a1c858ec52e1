//! Holds one client to a standard fixture's expected results.

use crate::compare::difference::PartialMismatch;
use crate::compare::{import, storage_only, system_contracts};
use crate::handle::OrFailure;
use crate::{ClientFailure, ClientHandle};
use anyhow::Result;
use dissent_adapter::{ClientError, Verdict};
use dissent_chain::fixture::{Expected, ExpectedBlock, ExpectedChain, Test};
use dissent_chain::{SealedCase, state_root};
use dissent_oracle::{Cause, ClientResult, Fact, InconclusiveReason, Known, Mismatch, Rules};

/// A client without `import` depth is asked about an invalid block only if its exceptions all start
/// like these, which running the block shows.
const SHOWN_BY_EXECUTION: [&str; 12] = [
    "TransactionException.INSUFFICIENT_",
    "TransactionException.INTRINSIC_GAS_",
    "TransactionException.NONCE_",
    "TransactionException.GAS_ALLOWANCE_EXCEEDED",
    "TransactionException.PRIORITY_GREATER_THAN_MAX_FEE_PER_GAS",
    "TransactionException.SENDER_NOT_EOA",
    "TransactionException.TYPE_4_EMPTY_AUTHORIZATION_LIST",
    "BlockException.INVALID_DEPOSIT_EVENT_LAYOUT",
    "BlockException.INVALID_GAS_USED",
    "BlockException.INVALID_RECEIPTS_ROOT",
    "BlockException.INVALID_REQUESTS",
    SYSTEM_CALL_FAILED,
];
const SYSTEM_CALL_FAILED: &str = "BlockException.SYSTEM_CONTRACT_CALL_FAILED";

/// An error means that the client could not be driven. The `tracer` traces a test that fails, to
/// see whether a known deviation applies.
pub fn check(
    handle: &mut ClientHandle,
    tracer: &mut ClientHandle,
    test: &Test,
    rules: &Rules,
) -> Result<ClientResult> {
    let (case, client) = (&test.case, handle.client.name.clone());
    let known_or_failed =
        |mismatch: &Mismatch, why: String| match rules.deviation(&client, mismatch, &why) {
            Some(known) => ClientResult::Known(Known::Deviation(known.name.clone())),
            None => ClientResult::Failed(why),
        };
    let mut wrong_block = None;
    // The draft that counts is the fixture's, whichever the sealer follows.
    let sealers = handle.client.wanted_draft.take();
    handle.client.wanted_draft = test.draft.clone().or(sealers.clone());
    let result = run(handle, test, &mut wrong_block);
    handle.client.wanted_draft = sealers;
    Ok(match result {
        Ok(ClientResult::Failed(why)) => known_or_failed(&mismatch(tracer, test, wrong_block), why),
        Ok(result) => result,
        Err(ClientFailure { error: ClientError::Hung, .. })
            if tracer.gas_used(case).is_some_and(|gas| handle.client.may_time_out_on(gas)) =>
        {
            InconclusiveReason::TooSlow.into()
        }
        Err(failure) => {
            let why = failure.error.to_string();
            known_or_failed(&handle.mismatch(failure, case)?, why)
        }
    })
}

/// As [`check`], with no known deviations. It notes the index of the first block that is wrong.
pub fn run(
    handle: &mut ClientHandle,
    test: &Test,
    wrong_block: &mut Option<usize>,
) -> OrFailure<ClientResult> {
    let case = &test.case;
    if let Some(why) =
        handle.client.why_unsupported(case).filter(|_| !handle.client.can_vote_on(case))
    {
        return Ok(ClientResult::out_of_scope(why));
    }
    let root_only = handle.client.runs_only_state_tests();

    match &test.expected {
        Expected::Chain(expected) => check_chain(handle, case, expected, wrong_block),
        Expected::State { root, logs_hash, exception } => handle.run(case).map(|outcome| {
            *wrong_block = Some(0);
            let block = &outcome.blocks[0];
            let results = block.verdict.as_ref().map(|roots| (roots.state_root, roots.logs_hash));
            let rejection = block.transactions.first().and_then(|tx| tx.rejection());
            ClientResult::from(match (rejection, exception, results) {
                (.., Ok((state, _))) if root_only => expect("state root", state, *root),
                (Some(reason), None, _) => Err(format!("it rejects the transaction: {reason}")),
                (None, Some(exception), _) => {
                    Err(format!("it includes the transaction, despite {exception}"))
                }
                (.., Err(reason)) => Err(format!("it rejects the block: {reason}")),
                (.., Ok((state, logs))) => {
                    expect("state root", state, *root).and(expect("logs hash", logs, *logs_hash))
                }
            })
        }),
    }
}

fn expect<T: PartialEq + std::fmt::Display>(what: &str, got: T, expected: T) -> Result<(), String> {
    if got == expected { Ok(()) } else { Err(format!("{what} is {got}, expected {expected}")) }
}

fn executable(block: &ExpectedBlock) -> bool {
    match block {
        ExpectedBlock::Valid { .. } => true,
        ExpectedBlock::Invalid { exception } => exception
            .split('|')
            .all(|one| SHOWN_BY_EXECUTION.iter().any(|prefix| one.starts_with(prefix))),
    }
}

fn check_chain(
    handle: &mut ClientHandle,
    case: &SealedCase,
    expected: &ExpectedChain,
    wrong_block: &mut Option<usize>,
) -> OrFailure<ClientResult> {
    let verdicts = import::verdicts(handle, case, |index| executable(&expected.blocks[index]))?;
    let status = ClientResult::from(compare_chain(case, expected, &verdicts));
    let is_wrong = |(verdict, block)| compare_block(verdict, block).is_err();
    *wrong_block = verdicts.iter().zip(&expected.blocks).position(is_wrong);

    let has_no_verdict = !verdicts.is_empty() && verdicts.iter().all(Option::is_none);
    if status == ClientResult::Passed && has_no_verdict {
        return Ok(ClientResult::out_of_scope(
            "it has no import depth, and only a header or a body is at fault",
        ));
    }
    Ok(status)
}

fn compare_chain(
    case: &SealedCase,
    expected: &ExpectedChain,
    verdicts: &[Option<Verdict>],
) -> Result<(), String> {
    let genesis_root = state_root(&case.genesis.alloc);
    expect("the genesis state root", genesis_root, expected.genesis_root)?;
    expect("the genesis state root", genesis_root, case.genesis.header.state_root)?;
    let mut state_roots = vec![Some(genesis_root)];
    for (number, (verdict, block)) in (1..).zip(verdicts.iter().zip(&expected.blocks)) {
        compare_block(verdict, block).map_err(|why| format!("block {number}: {why}"))?;
        state_roots.push(verdict.as_ref().and_then(|it| Some(it.as_ref().ok()?.state_root)));
    }
    let head_root = expected.head.and_then(|head| state_roots[head]);
    let head_root = head_root.ok_or("lastblockhash names no valid block")?;
    expected.post_state_root.map_or(Ok(()), |root| expect("the last state root", head_root, root))
}

fn compare_block(verdict: &Option<Verdict>, block: &ExpectedBlock) -> Result<(), String> {
    match (verdict, block) {
        (Some(Ok(roots)), ExpectedBlock::Valid { state_root, receipts_root, gas_used }) => {
            expect("state root", roots.state_root, *state_root)
                .and(expect("receipts root", roots.receipts_root, *receipts_root))
                .and(expect("gas used", roots.gas_used, *gas_used))
        }
        (Some(Ok(_)), ExpectedBlock::Invalid { exception }) => {
            Err(format!("accepted, despite {exception}"))
        }
        (Some(Err(reason)), ExpectedBlock::Valid { .. }) => Err(format!("rejected: {reason}")),
        (None, ExpectedBlock::Valid { .. }) => Err("it does not decode, or has no parent".into()),
        (Some(Err(_)) | None, ExpectedBlock::Invalid { .. }) => Ok(()),
    }
}

fn expects_failed_system_call(test: &Test, block: usize) -> bool {
    let Expected::Chain(chain) = &test.expected else { return false };
    matches!(&chain.blocks[block], ExpectedBlock::Invalid { exception } if exception.split('|').any(|one| one == SYSTEM_CALL_FAILED))
}

/// The facts that a deviation can match. A failed fixture has no cause: it is not traced to one.
fn mismatch(tracer: &mut ClientHandle, test: &Test, wrong_block: Option<usize>) -> Mismatch {
    let case = &test.case;
    let mut difference = PartialMismatch::new(Cause::default(), Vec::new());
    let Some(index) = wrong_block else { return difference.mismatch(case) };
    import::note_block(&mut difference.facts, case, index);
    if storage_only::is_tried(tracer, case, |block, _| block == index) {
        difference.facts.extend([storage_only::fact()]);
    }
    let (executable, blocks) = case.at_execute_depth();
    let block = blocks.iter().position(|&block| block == index);
    let flaw = block.and_then(|it| system_contracts::flaw(tracer, &executable, it));
    // A tracer that gives a system call too much gas does not see it run out.
    let flaw = flaw.or_else(|| expects_failed_system_call(test, index).then_some(Fact::CALL_FAILS));
    let sees = block.is_some_and(|it| system_contracts::may_see_withdrawals(&executable, it));
    let flaw = flaw.or(sees.then_some(Fact::SEES_WITHDRAWALS));
    difference.facts.extend(flaw.map(|flaw| (Fact::SystemContract, flaw.into())));
    difference.in_block(index).mismatch(case)
}
