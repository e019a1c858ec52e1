//! Serving a chain or a twin, and comparing what the nodes make of it.

use crate::devnet::{Devnet, Notes, Stall, Trouble};
use crate::library::Block;
use crate::properties::{self, Answer, Misreading};
use crate::reference::Touched;
use crate::script::SealedBlock;
use crate::settle::{self, Settled, Verdict};

use crate::{LANE, forgeries};
use dissent_oracle::{Fact, Finding, Tally};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// A node's head need not be settled while a sync is ending. A consensus client would repeat
/// `forkchoiceUpdated`, so a node that shows another chain is told its head again after each pause.
const SECOND_LOOKS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

impl Devnet {
    /// `fresh` is the part of the chain that the script adds, oldest first.
    pub(crate) fn serve(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let settled = self.each(|node| {
            let settled = settle::settle(node, fresh)?;
            Ok(Settled {
                verdict: properties::worst_verdict(node, settled.verdict.clone()),
                ..settled
            })
        })?;
        let mut was_reached = false;
        for (name, settled) in &settled {
            let met_forgery = settled.forged > 0 || settled.verdict != Verdict::Undecided;
            self.undecided.extend((!tip.valid && !met_forgery).then(|| name.clone()));
            was_reached |= met_forgery;
            count(&mut notes.tally, name, tip, settled);
            if settled.stalled.is_some() {
                let accepted = settled.verdict == Verdict::Valid;
                self.stalls.push(Stall { node: name.clone(), tip: tip.clone(), accepted });
            }
        }
        let answers: Vec<_> =
            settled.into_iter().map(|(name, settled)| (name, settled.verdict)).collect();
        if let Some(culprit) = tip.culprit().filter(|_| was_reached) {
            let forgery = culprit.forgery.as_deref().unwrap_or(forgeries::INVALID_TRANSACTION);
            let said = || answers.iter().map(|(node, verdict)| (node.as_str(), verdict.name()));
            forgeries::count(&mut notes.tally, forgery, said());
            if culprit.hash != tip.hash {
                forgeries::count(&mut notes.tally, dissent_seal::forgery::INVALID_PARENT, said());
            }
        }
        self.compare_verdicts(tip, fresh, &answers, notes)?;
        self.compare_chains(tip, fresh, &answers, notes)
    }

    /// No valid block is refused, even after its forged twin. The heads stay where they are.
    pub(crate) fn twin(&mut self, forged: &SealedBlock, notes: &mut Notes) -> Result<(), Trouble> {
        let Some(raw) = forged.honest_twin.clone() else { return Ok(()) };
        let twin = self.add(&SealedBlock::honest(raw, forged.parent, forged.requests.clone()))?;
        let fresh = self.offer(&twin);
        let answers = self.each(|node| settle::deliver_all(node, &fresh).map(Verdict::from))?;
        notes.tally.add(&["lanes", LANE, "twins"], 1);
        self.compare_verdicts(&twin, &fresh, &answers, notes)
    }

    pub(super) fn compare_verdicts(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        answers: &[Answer],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        for (node, verdict) in answers {
            notes.tally.add(&["clients", node, "verdicts", verdict.name()], 1);
            self.undecided
                .extend((tip.valid && *verdict == Verdict::Undecided).then(|| node.clone()));
        }
        let mut verdicts = fresh.iter().filter_map(|block| self.followed.get(&block.hash));
        let followed =
            verdicts.find(|&verdict| *verdict != Verdict::Valid).cloned().unwrap_or(Verdict::Valid);
        let sealer = (self.reference.member.client.name.clone(), followed);
        let Some(breach) = properties::verdicts_agree(tip, answers.into(), sealer) else {
            return Ok(());
        };
        let mut dispute = breach.dispute(tip, &self.genesis);
        dispute.facts.insert(Fact::BlocksAdded, fresh.len().into());
        Err(Trouble::Verdicts(dispute.into(), tip.clone()))
    }

    /// Compares what the nodes that accepted a chain show of it.
    pub(super) fn compare_chains(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        answers: &[Answer],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let accepted = |name: &str| {
            answers.iter().any(|(node, verdict)| node == name && *verdict == Verdict::Valid)
        };
        if !self.nodes.iter().any(|node| accepted(&node.name)) {
            return Ok(());
        }
        let touched =
            self.reference.touched(tip.hash).map_err(|fault| self.reference_failed(fault))?;
        let mut pauses = SECOND_LOOKS.into_iter();
        let mut unread: Vec<_> =
            self.nodes.iter().map(|node| node.name.clone()).filter(|name| accepted(name)).collect();
        while let Some(finding) = self.look(&mut unread, fresh, &touched, notes)? {
            thread::sleep(pauses.next().ok_or(Trouble::Found(finding))?);
            unread.iter().for_each(|node| notes.tally.add(&["clients", node, "second_looks"], 1));
            self.each(|node| unread.contains(&node.name).then(|| node.aim()).transpose())?;
        }
        Ok(())
    }

    /// Reads the `unread` nodes, and leaves among them only those that give a finding.
    fn look(
        &mut self,
        unread: &mut Vec<String>,
        fresh: &[Arc<Block>],
        touched: &[Touched],
        notes: &mut Notes,
    ) -> Result<Option<Box<Finding>>, Trouble> {
        let readings = self.each(|node| {
            if !unread.contains(&node.name) {
                return Ok(None);
            }
            node.base = node.tip.clone();
            Ok(Some((node.tip.clone(), properties::shows_the_chain(node, fresh, touched)?)))
        })?;
        let mut first = None;
        for (node, reading) in readings {
            let Some((tip, wrong)) = reading else { continue };
            let sealer = &self.reference.member.client.name;
            let judge =
                |misreading: Misreading| self.judge(misreading.breach(&node, sealer), &tip, notes);
            match wrong.into_iter().try_for_each(judge) {
                Ok(()) => unread.retain(|name| *name != node),
                Err(Trouble::Found(finding)) => first = first.or(Some(finding)),
                Err(other) => return Err(other),
            }
        }
        Ok(first)
    }
}

fn count(tally: &mut Tally, node: &str, tip: &Arc<Block>, settled: &Settled) {
    tally.add(
        &["clients", node, "chains_synced"],
        (tip.valid && settled.gave_up.is_none() && settled.served > 0).into(),
    );
    if let Some(sign) = settled.stalled {
        tally.add(&["clients", node, "stalls", sign], 1);
    }
    tally.add(&["lanes", LANE, "blocks_served"], settled.served);
    tally.add(&["lanes", LANE, "forged"], settled.forged);
}
