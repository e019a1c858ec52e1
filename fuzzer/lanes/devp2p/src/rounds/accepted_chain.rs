//! A node that accepted a chain has it as its head, and shows its receipts and its state.

use crate::LANE;
use crate::devnet::{Branch, Devnet, RoundResult};
use crate::follower::Touched;
use crate::node::verdict::{ChainVerdict, Vote, passed_if};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_eth_node::{NodeUnderTest, Violation};
use dissent_eth_peer::{ChainBlock, RpcClient, RpcError};
use dissent_oracle::{Cause, Check, Fact, InconclusiveReason, Mismatch, Property, Side};
use dissent_process::Wait;
use std::fmt::Debug;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

dissent_oracle::properties! {
    SHOWN_CHAIN = Property::new("shown-chain", "the {} that it shows of an accepted chain");
}

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What is read of a node that has accepted a chain. To add a property, list a check of it here.
pub(crate) const CHAIN_CHECKS: &[ChainCheck] = &[receipts, state];

/// Gives what the node shows wrongly. The error is that of a node which cannot be talked to.
pub(crate) type ChainCheck = fn(&AcceptedChain) -> Result<Vec<WrongValue>, RpcError>;

pub(crate) struct AcceptedChain<'a> {
    pub rpc: &'a RpcClient,
    /// The part of it that the script adds, oldest first.
    pub blocks: &'a [Arc<ChainBlock>],
    /// Some of the accounts that those have changed.
    pub touched: &'a [Touched],
}

pub(crate) struct WrongValue {
    pub cause: Cause,
    shown: String,
    expected: String,
    /// The call failed, and gave no value.
    is_error: bool,
    /// How many the block has, where its receipts are wrong.
    transactions: Option<usize>,
}

impl WrongValue {
    /// Nothing, if the node shows what is expected. `place` begins both values in a finding.
    pub(crate) fn unless_equal<T: PartialEq + Debug>(
        cause: Cause,
        place: &str,
        shown: Result<T, RpcError>,
        expected: &T,
    ) -> Result<Option<Self>, RpcError> {
        let (shown, is_error) = match shown {
            Ok(shown) if shown == *expected => return Ok(None),
            Ok(shown) => (format!("{place}{shown:?}"), false),
            Err(error) if error.is_answer() => (format!("{place}{error}"), true),
            Err(unreachable) => return Err(unreachable),
        };
        let expected = format!("{place}{expected:?}");
        Ok(Some(Self { cause, shown, expected, is_error, transactions: None }))
    }
}

fn receipts(
    AcceptedChain { rpc, blocks, .. }: &AcceptedChain,
) -> Result<Vec<WrongValue>, RpcError> {
    // Padding has no receipts.
    let blocks = || blocks.iter().filter(|block| !block.raw.transactions.is_empty());
    let mut wrong = Vec::new();
    for (block, shown) in blocks().zip(rpc.receipts_roots(blocks().map(|it| it.height))?) {
        let expected = block.header().receipts_root;
        let place = format!("block {}: ", block.height);
        let value =
            WrongValue::unless_equal(SHOWN_CHAIN.about("receipts"), &place, shown, &expected)?;
        let transactions = Some(block.raw.transactions.len());
        wrong.extend(value.map(|value| WrongValue { transactions, ..value }));
    }
    Ok(wrong)
}

fn state(AcceptedChain { rpc, touched, .. }: &AcceptedChain) -> Result<Vec<WrongValue>, RpcError> {
    let wanted: Vec<_> = touched.iter().map(|it| (it.address, &it.slots[..])).collect();
    let mut wrong = Vec::new();
    for (Touched { address, slots, expected }, shown) in touched.iter().zip(rpc.accounts(&wanted)?)
    {
        let place = format!("{address:#x}, slots {slots:x?}: ");
        let cause = SHOWN_CHAIN.about("state");
        wrong.extend(WrongValue::unless_equal(cause, &place, shown, expected)?);
    }
    Ok(wrong)
}

pub(super) fn check(devnet: &mut Devnet, branch: &Branch, votes: &[Vote]) -> RoundResult {
    let Branch { tip, fresh } = branch;
    let accepted = |name: &str| votes.contains(&(name.into(), ChainVerdict::Valid));
    if !devnet.nodes.iter().any(|node| accepted(&node.name)) {
        return Ok(());
    }
    let touched = devnet.follower.touched(tip.hash)?;
    let (sealer, genesis, rules) =
        (devnet.sealer.clone(), devnet.genesis.clone(), devnet.rules.clone());
    // The node accepted the very header that commits to the right value, so this takes no vote.
    let mismatch = |node: &str, wrong: &WrongValue| {
        let said = [(node, false, &wrong.shown), (&*sealer, true, &wrong.expected)];
        let said = said.map(|(name, is_right, detail)| (name.into(), is_right, detail.clone()));
        let sides = Side::group(said, |is_right| !is_right);
        let violation = Violation { cause: wrong.cause.clone(), sides };
        let mut mismatch = violation.mismatch(LANE, tip, &genesis);
        mismatch.facts.extend(wrong.transactions.map(|count| (Fact::Transactions, count.into())));
        mismatch
    };
    let is_new = |mismatch: &Mismatch| rules.judge(mismatch.clone()).is_finding();
    let shown = devnet.each(|node| {
        let look = accepted(&node.name).then(|| look(node, fresh, &touched, mismatch, is_new));
        look.transpose()
    })?;
    for (node, shown) in shown {
        let Some((mismatches, second_looks)) = shown else { continue };
        devnet.counters.add(&["clients", &node, "second_looks"], second_looks);
        let result = passed_if(second_looks == 0, InconclusiveReason::Unsettled);
        devnet.report.note(&node, Check::ShownChain, result);
        mismatches
            .into_iter()
            .for_each(|mismatch| devnet.vote_and_record(Check::ShownChain, mismatch));
    }
    Ok(())
}

/// Gives what the node showed wrongly in the end, and how often it had to be told its head again.
///
/// A sync that is ending may move the head after `forkchoiceUpdated` has set it, and a consensus
/// client would then repeat that call. A wrong value under a head that stood still needs no second look.
fn look(
    node: &mut NodeUnderTest,
    fresh: &[Arc<ChainBlock>],
    touched: &[Touched],
    mismatch: impl Fn(&str, &WrongValue) -> Mismatch,
    is_new: impl Fn(&Mismatch) -> bool,
) -> Result<(Vec<Mismatch>, u64), ClientError> {
    node.chain.base = node.chain.tip.clone();
    let (deadline, mut pause, mut second_looks) = (node.deadline(Wait::Rpc), FIRST_PAUSE, 0);
    loop {
        let is_last_look = deadline.has_passed();
        let (wrong, head_stood) =
            read(node, fresh, touched).map_err(|error| node.client_error(error))?;
        let mismatches: Vec<_> = wrong.iter().map(|wrong| mismatch(&node.name, wrong)).collect();
        let new: Vec<_> = wrong.iter().zip(&mismatches).filter(|(_, it)| is_new(it)).collect();
        let is_firm = head_stood
            && !node.has_synced_and_been_handed_blocks()
            && new.iter().any(|(wrong, _)| !wrong.is_error);
        if new.is_empty() || is_firm || is_last_look {
            return Ok((mismatches, second_looks));
        }
        thread::sleep(pause);
        (pause, second_looks) = (LONGEST_PAUSE.min(pause * 4), second_looks + 1);
        node.set_head_to_tip()?;
    }
}

/// Also says whether the head was right before and after. Under another head, nothing else is read.
fn read(
    node: &NodeUnderTest,
    blocks: &[Arc<ChainBlock>],
    touched: &[Touched],
) -> Result<(Vec<WrongValue>, bool), RpcError> {
    let tip = Some(node.chain.tip.hash);
    let head = || WrongValue::unless_equal(SHOWN_CHAIN.about("head"), "", node.rpc.head(), &tip);
    if let Some(wrong) = head()? {
        return Ok((vec![wrong], false));
    }
    let (chain, mut wrong) = (AcceptedChain { rpc: &node.rpc, blocks, touched }, Vec::new());
    for check in CHAIN_CHECKS {
        wrong.extend(check(&chain)?);
    }
    let head_stood = wrong.is_empty() || head()?.is_none();
    Ok((wrong, head_stood))
}
