//! A node that accepted a chain has it as its head, and shows its receipts and its state.

use crate::api::ApiError;
use crate::devnet::{Devnet, Notes, Trouble, passed_if};
use crate::library::Block;
use crate::properties::{Breach, SHOWN_CHAIN, Vote};
use crate::reference::Touched;
use crate::settle::Verdict;
use crate::subject::Subject;
use dissent_adapter::Fault;
use dissent_devnet::Wait;
use dissent_oracle::{Check, Dispute, Fact, Reason, Side};
use std::fmt::Debug;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One thing that a node shows wrongly.
struct Misreading {
    what: &'static str,
    shown: String,
    expected: String,
    /// The call failed, and gave no value.
    is_error: bool,
    /// How many the block has, where its receipts are wrong.
    transactions: Option<usize>,
}

/// What a node showed in the end.
struct Shown {
    disputes: Vec<Dispute>,
    /// How often it had to be told its head again.
    second_looks: u64,
}

impl Devnet {
    pub(super) fn compare_chains(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        votes: &[Vote],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let accepted = |name: &str| votes.contains(&(name.into(), Verdict::Valid));
        if !self.nodes.iter().any(|node| accepted(&node.name)) {
            return Ok(());
        }
        let touched =
            self.reference.touched(tip.hash).map_err(|fault| self.reference_failed(fault))?;
        let (sealer, genesis, rules) =
            (self.sealer().to_owned(), self.genesis.clone(), self.rules.clone());
        // The node accepted the very header that commits to the right value, so this takes no vote.
        let dispute = |node: &str, wrong: &Misreading| {
            let said = [(node, false, &wrong.shown), (&*sealer, true, &wrong.expected)];
            let said = said.map(|(name, is_right, says)| (name.into(), is_right, says.clone()));
            let sides = Side::group(said, |is_right| !is_right);
            let breach = Breach { cause: SHOWN_CHAIN.about(wrong.what), sides };
            let mut dispute = breach.dispute(tip, &genesis);
            dispute
                .facts
                .extend(wrong.transactions.map(|count| (Fact::Transactions, count.into())));
            dispute
        };
        let is_new = |dispute: &Dispute| rules.judge(dispute.clone()).is_finding();
        let shown = self.each(|node| {
            let look = accepted(&node.name).then(|| look(node, fresh, &touched, dispute, is_new));
            look.transpose()
        })?;
        for (node, shown) in shown {
            let Some(Shown { disputes, second_looks }) = shown else { continue };
            notes.tally.add(&["clients", &node, "second_looks"], second_looks);
            let result = passed_if(second_looks == 0, Reason::Unsettled);
            notes.report.note(&node, Check::ShownChain, result);
            disputes.into_iter().for_each(|dispute| self.judge(Check::ShownChain, dispute, notes));
        }
        Ok(())
    }
}

/// A sync that is ending may move the head after `forkchoiceUpdated` has set it, and a consensus
/// client would then repeat that call. A wrong value under a head that stood still needs no second look.
fn look(
    node: &mut Subject,
    fresh: &[Arc<Block>],
    touched: &[Touched],
    dispute: impl Fn(&str, &Misreading) -> Dispute,
    is_new: impl Fn(&Dispute) -> bool,
) -> Result<Shown, Fault> {
    node.base = node.tip.clone();
    let (deadline, mut pause, mut second_looks) = (node.deadline(Wait::Rpc), FIRST_PAUSE, 0);
    loop {
        let is_last_look = deadline.has_passed();
        let (wrong, head_stood) = read(node, fresh, touched).map_err(|error| node.fault(error))?;
        let disputes: Vec<_> = wrong.iter().map(|wrong| dispute(&node.name, wrong)).collect();
        let new: Vec<_> = wrong.iter().zip(&disputes).filter(|(_, it)| is_new(it)).collect();
        let is_firm = head_stood
            && !node.has_synced_and_been_handed_blocks()
            && new.iter().any(|(wrong, _)| !wrong.is_error);
        if new.is_empty() || is_firm || is_last_look {
            return Ok(Shown { disputes, second_looks });
        }
        thread::sleep(pause);
        (pause, second_looks) = (LONGEST_PAUSE.min(pause * 4), second_looks + 1);
        node.aim()?;
    }
}

/// Also says whether the head was right before and after. Under another head, nothing else is read.
fn read(
    node: &Subject,
    fresh: &[Arc<Block>],
    touched: &[Touched],
) -> Result<(Vec<Misreading>, bool), ApiError> {
    let head = || check("head", node.api.head(), &Some(node.tip.hash), "");
    if let Some(wrong) = head()? {
        return Ok((vec![wrong], false));
    }
    let mut wrong = Vec::new();
    // Padding has no receipts.
    let blocks = || fresh.iter().filter(|block| !block.raw.transactions.is_empty());
    for (block, shown) in blocks().zip(node.api.receipts_roots(blocks().map(|it| it.height))?) {
        let expected = block.raw.decode_header().unwrap_or_default().receipts_root;
        let misread = check("receipts", shown, &expected, &format!("block {}: ", block.height))?;
        let transactions = Some(block.raw.transactions.len());
        wrong.extend(misread.map(|misread| Misreading { transactions, ..misread }));
    }
    let wanted: Vec<_> =
        touched.iter().map(|account| (account.address, &account.slots[..])).collect();
    for (Touched { address, slots, expected }, shown) in
        touched.iter().zip(node.api.accounts(&wanted)?)
    {
        wrong.extend(check(
            "state",
            shown,
            expected,
            &format!("{address:#x}, slots {slots:x?}: "),
        )?);
    }
    let head_stood = wrong.is_empty() || head()?.is_none();
    Ok((wrong, head_stood))
}

fn check<T: PartialEq + Debug>(
    what: &'static str,
    shown: Result<T, ApiError>,
    expected: &T,
    place: &str,
) -> Result<Option<Misreading>, ApiError> {
    let (shown, is_error) = match shown {
        Ok(shown) if shown == *expected => return Ok(None),
        Ok(shown) => (format!("{place}{shown:?}"), false),
        Err(error) if error.is_answer() => (format!("{place}{error}"), true),
        Err(unreachable) => return Err(unreachable),
    };
    let expected = format!("{place}{expected:?}");
    Ok(Some(Misreading { what, shown, expected, is_error, transactions: None }))
}
