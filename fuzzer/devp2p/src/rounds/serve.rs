//! Serving a chain or a twin, and comparing the nodes' verdicts.

use crate::devnet::{Devnet, Notes, Stall, Trouble, passed_if};
use crate::hand_over;
use crate::library::Block;
use crate::properties::{self, Breach, NO_VERDICT, Vote};
use crate::script::SealedBlock;
use crate::settle::{self, Settled, Verdict};
use crate::subject::Subject;
use crate::{LANE, forgeries};
use alloy_primitives::B256;
use dissent_oracle::{Check, ClientResult, Fact, Reason, Tally};
use std::sync::Arc;

impl Devnet {
    /// `fresh` is the part of the chain that the script adds, oldest first.
    pub(crate) fn serve(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let settled = self.each(|node| settle::settle(node, fresh))?;
        for (node, (name, settled)) in self.nodes.iter_mut().zip(&settled) {
            count(&mut notes.tally, name, tip, settled);
            // After a hostile peer a node may take its time, and then has to recover.
            if !node.provoked && node.is_behind() {
                let result = passed_if(settled.stalled.is_none(), Reason::Stalled);
                notes.report.note(name, Check::Sync, result);
            }
            if let Some(is_rejected) = settled.payload_rejected {
                let result = passed_if(is_rejected, Reason::NoVerdict);
                notes.report.note(name, Check::InvalidPayloads, result);
            }
            if settled.stalled.is_some() {
                node.has_stalled = true;
                let accepted = settled.verdict == Verdict::Valid;
                self.stalls.push(Stall { node: name.clone(), tip: tip.clone(), accepted });
            }
            notes.report.note(name, check_of(tip), result_of(tip, settled));
        }
        let was_reached = settled.iter().any(|(_, settled)| settled.met_forgery);
        let votes: Vec<_> =
            settled.into_iter().map(|(name, settled)| (name, settled.verdict)).collect();
        if let Some(culprit) = tip.culprit().filter(|_| was_reached) {
            let forgery = culprit.forgery.as_deref().unwrap_or(forgeries::INVALID_TRANSACTION);
            let said = || votes.iter().map(|(node, verdict)| (node.as_str(), verdict.name()));
            notes.sent_forgeries.insert(forgery.into());
            forgeries::count(&mut notes.tally, forgery, said());
            if culprit.hash != tip.hash {
                forgeries::count(&mut notes.tally, dissent_seal::forgery::INVALID_PARENT, said());
            }
        }
        self.compare_verdicts(tip, fresh, &votes, notes)?;
        self.compare_valid_part(tip, fresh, notes)?;
        self.compare_chains(tip, fresh, &votes, notes)
    }

    /// To reject an invalid chain for one of its valid blocks is no right verdict.
    fn compare_valid_part(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let valid: Vec<_> = fresh.iter().take_while(|block| block.valid).cloned().collect();
        let rejection = |node: &Subject| {
            Some((node.name.clone(), Verdict::Invalid(node.rejection_of_a_valid_block()?)))
        };
        let votes: Vec<_> = self.nodes.iter().filter_map(rejection).collect();
        match valid.last() {
            Some(last) if !tip.valid && !votes.is_empty() => {
                self.compare_verdicts(last, &valid, &votes, notes)
            }
            _ => Ok(()),
        }
    }

    /// No valid block is refused, even after its forged twin.
    pub(crate) fn twin(&mut self, forged: &SealedBlock, notes: &mut Notes) -> Result<(), Trouble> {
        let Some(raw) = forged.honest_twin.clone() else { return Ok(()) };
        let twin = self.add(&SealedBlock::honest(raw, forged.parent, forged.requests.clone()))?;
        let fresh = self.offer(&twin);
        let votes = self.each(|node| hand_over::deliver_all(node, &fresh))?;
        notes.tally.add(&["lanes", LANE, "twins"], 1);
        self.compare_verdicts(&twin, &fresh, &votes, notes)
    }

    pub(super) fn compare_verdicts(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        votes: &[Vote],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let check = check_of(tip);
        for (node, verdict) in votes {
            notes.tally.add(&["clients", node, "verdicts", verdict.name()], 1);
            match verdict {
                Verdict::Withheld(hash) => self.withheld(node, *hash, notes),
                Verdict::Undecided(reason) if tip.valid => notes.report.note(node, check, *reason),
                Verdict::Undecided(_) => {}
                _ => {
                    notes.report.note(node, check, ClientResult::Passed);
                    notes.report.note(self.sealer(), check, ClientResult::Passed);
                }
            }
        }
        let rejection =
            fresh.iter().find_map(|block| Some((block, self.rejected.get(&block.hash)?)));
        let followed = rejection.map_or(Verdict::Valid, |(_, why)| Verdict::Invalid(why.clone()));
        let sealer = (self.sealer().into(), followed);
        let Some(breach) = properties::verdicts_agree(tip, votes.into(), sealer) else {
            return Ok(());
        };
        let mut dispute = breach.dispute(tip, &self.genesis);
        dispute.facts.insert(Fact::BlocksAdded, fresh.len().into());
        let is_rejected = |block: &&Arc<Block>| {
            !block.valid
                || self.rejected.contains_key(&block.hash)
                || self.nodes.iter().any(|node| node.has_rejected(block.hash))
        };
        let block = fresh.iter().find(is_rejected).unwrap_or(tip).clone();
        Err(Trouble::Verdicts { check, dispute: dispute.into(), block })
    }

    fn withheld(&self, node: &str, hash: B256, notes: &mut Notes) {
        let Some(block) = self.library.get(hash) else { return };
        let cause = NO_VERDICT.about(if block.valid { "a valid" } else { "an invalid" });
        let says =
            "newPayload stays SYNCING or ACCEPTED, while forkchoiceUpdated calls the parent VALID";
        let dispute = Breach::by(node, cause, says).dispute(block, &self.genesis);
        self.judge(check_of(block), dispute, notes);
    }
}

fn check_of(tip: &Block) -> Check {
    if tip.valid { Check::ValidChains } else { Check::InvalidChains }
}

/// Before the verdicts are compared.
fn result_of(tip: &Arc<Block>, settled: &Settled) -> ClientResult {
    match (&settled.verdict, tip.culprit()) {
        (_, Some(_)) if !settled.met_forgery => Reason::NotReached.into(),
        (Verdict::Undecided(_), Some(culprit)) if !culprit.can_get_a_verdict() => {
            ClientResult::Passed
        }
        (Verdict::Undecided(reason), _) => (*reason).into(),
        _ => ClientResult::Passed,
    }
}

fn count(tally: &mut Tally, node: &str, tip: &Arc<Block>, settled: &Settled) {
    tally.add(
        &["clients", node, "chains_synced"],
        (tip.valid && settled.gave_up.is_none() && settled.served > 0).into(),
    );
    if let Some(sign) = settled.stalled {
        tally.add(&["clients", node, "stalls", sign.name()], 1);
    }
    tally.add(&["lanes", LANE, "blocks_served"], settled.served);
    tally.add(&["lanes", LANE, "forged"], settled.forged);
}
