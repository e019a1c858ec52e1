//! Gives each client its result for a sealed case. A known deviation must not hide what follows
//! it, so the comparison goes on: without its clients, and without what set it off.

use crate::difference::block_count;
use crate::draft::Draft;
use crate::panel::{Failure, Panel, check};
use crate::properties::TRANSACTION_VALIDITY;
use crate::storage_only;
use alloy_primitives::{Address, Bytes, U256};
use anyhow::Result;
use dissent_chain::{Blocks, SealedCase};
use dissent_oracle::{ClientResult, Dispute, Fact, Judgement, Reason, RunReport};

/// Each costs several runs of every client, and a case may meet a deviation in each transaction.
const MAX_COMPARISONS: usize = 12;
const NOBODY: Address = Address::repeat_byte(0xe4);

impl Panel {
    /// Runs a case on every member that can run it, up to the first finding.
    pub fn report(&mut self, case: &SealedCase) -> Result<RunReport> {
        self.report_after(None, case)
    }

    /// As [`Self::report`], for a lane that gives its clients their results itself.
    pub fn examine(&mut self, case: &SealedCase) -> Result<Judgement> {
        let report = self.report(case)?;
        let known: Vec<_> = report.known().cloned().collect();
        Ok(match report.findings.into_iter().next() {
            Some(finding) => Judgement::Found(finding.into()),
            None if known.is_empty() => Judgement::Agreed,
            None => Judgement::Known(known),
        })
    }

    /// For a case on which a member has just failed, and need not be waited for again.
    pub(crate) fn report_after(
        &mut self,
        failure: Option<Failure>,
        case: &SealedCase,
    ) -> Result<RunReport> {
        let asked = self.able(case);
        let mut examination =
            Examination { panel: self, report: RunReport::default(), comparisons: 0 };
        match failure {
            Some(failure) => examination.failed(failure, &asked, case)?,
            None => examination.compare(&asked, case)?,
        }
        Ok(examination.report)
    }
}

struct Examination<'a> {
    panel: &'a mut Panel,
    report: RunReport,
    comparisons: usize,
}

impl Examination<'_> {
    fn compare(&mut self, asked: &[String], case: &SealedCase) -> Result<()> {
        if self.report.is_finding() {
            return Ok(());
        }
        self.comparisons += 1;
        if self.comparisons > MAX_COMPARISONS {
            self.note(asked, case, Reason::AfterDeviation.into());
            return Ok(());
        }
        match self.panel.first_difference(asked, case) {
            Ok(Some(dispute)) => return self.judge(dispute, asked, case),
            Err(failure) => return self.failed(failure, asked, case),
            Ok(None) if asked.len() < 2 => self.note(asked, case, Reason::Alone.into()),
            Ok(None) => self.note(asked, case, ClientResult::Passed),
        }
        Ok(())
    }

    fn failed(&mut self, failure: Failure, asked: &[String], case: &SealedCase) -> Result<()> {
        let client = failure.client.clone();
        if let Some(dispute) = self.panel.blame(failure, case)? {
            return self.judge(dispute, asked, case);
        }
        self.report.note(&client, check(case.depth()), Reason::TooSlow);
        self.compare(&without(asked, |name| *name == client), case)
    }

    fn judge(&mut self, dispute: Dispute, asked: &[String], case: &SealedCase) -> Result<()> {
        let mut judgement = self.panel.rules.judge(dispute.clone());
        if let Judgement::Found(finding) = &mut judgement
            && finding.is_tie()
        {
            self.panel.break_tie(finding, case);
        }
        let Judgement::Known(known) = &judgement else {
            self.report.judge(check(case.depth()), asked, judgement);
            return Ok(());
        };
        let rest = without(asked, |name| known.iter().any(|(client, _)| client == name));
        self.report.judge(check(case.depth()), &rest, judgement);
        // These come first, since every client has a vote on them.
        let variants = past(&dispute, case).unwrap_or_default();
        variants.iter().try_for_each(|variant| self.compare(asked, variant))?;
        // After a crash, nobody has been compared yet.
        if rest.len() > 1 || dispute.spot.block.is_none() {
            self.compare(&rest, case)?;
        } else if variants.is_empty() && dispute.spot.block != Some(block_count(case)) {
            self.note(&rest, case, Reason::AfterDeviation.into());
        }
        Ok(())
    }

    fn note(&mut self, clients: &[String], case: &SealedCase, result: ClientResult) {
        clients.iter().for_each(|name| self.report.note(name, check(case.depth()), result.clone()));
    }
}

fn without(names: &[String], is_out: impl Fn(&String) -> bool) -> Vec<String> {
    names.iter().filter(|name| !is_out(name)).cloned().collect()
}

/// Variants of the case that lack what the dispute is about, and between them have all the rest.
/// Imported blocks cannot be changed, since their headers hold their results.
fn past(dispute: &Dispute, case: &SealedCase) -> Option<Vec<SealedCase>> {
    let Blocks::Execute(blocks) = &case.blocks else { return None };
    if dispute.facts.contains_key(&Fact::CreatesOver) {
        return Some(vec![storage_only::cleared(case)]);
    }
    let (block, index) = (dispute.spot.block? - 1, dispute.spot.transaction?);
    let tx = Draft::of(&blocks[block].transactions[index])?;
    let with = |tx: Draft| {
        let mut blocks = blocks.clone();
        blocks[block].transactions[index] = tx.seal();
        let variant = SealedCase { genesis: case.genesis.clone(), blocks: Blocks::Execute(blocks) };
        (variant != *case).then_some(variant)
    };
    // Where the sealer rejected it, a later transaction has its nonce.
    let later = blocks[block..].iter().flat_map(|block| &block.transactions).skip(index + 1);
    let was_rejected = later
        .filter_map(Draft::of)
        .find(|it| it.sender == tx.sender)
        .is_some_and(|it| it.nonce == tx.nonce);
    let cheap = Draft {
        fee_cap: blocks[block].env.header.base_fee_per_gas.unwrap_or(0).into(),
        tip: 0,
        blob_fee_cap: tx.blob_fee_cap.min(u64::MAX.into()),
        ..tx
    };
    let idle = Draft {
        to: NOBODY.into(),
        value: U256::ZERO,
        input: Bytes::new(),
        gas_limit: if was_rejected { 0 } else { cheap.gas_limit },
        ..cheap.clone()
    };
    let cheap = with(cheap).filter(|_| dispute.cause.is(&TRANSACTION_VALIDITY));
    let idle = with(idle).filter(|_| cheap.is_none() || was_rejected);
    Some(cheap.into_iter().chain(idle).collect())
}
