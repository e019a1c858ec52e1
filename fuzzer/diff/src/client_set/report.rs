//! Gives each client its result for a sealed case. A known deviation must not hide what follows
//! it, so the comparison goes on: without its clients, and without what set it off.

use crate::compare::execute::TRANSACTION_VALIDITY;
use crate::compare::removal::Removal;
use crate::{ClientFailure, ClientSet, check};
use alloy_primitives::{Address, Bytes, U256};
use anyhow::Result;
use dissent_chain::{Blocks, SealedCase};
use dissent_oracle::{ClientResult, Fact, InconclusiveReason, Mismatch, RunReport, VoteResult};
use dissent_seal::TxFields;

/// Each costs several runs of every client, and a case may meet a deviation in each transaction.
const MAX_COMPARISONS: usize = 12;
const NOBODY: Address = Address::repeat_byte(0xe4);

impl ClientSet {
    /// Runs a case on every client that can run it, up to the first finding.
    pub fn report(&mut self, case: &SealedCase) -> Result<RunReport> {
        self.report_after(None, case)
    }

    /// As [`Self::report`], for a lane that gives its clients their results itself.
    pub fn compare_all(&mut self, case: &SealedCase) -> Result<VoteResult> {
        let report = self.report(case)?;
        let known: Vec<_> = report.known().cloned().collect();
        Ok(match report.findings.into_iter().next() {
            Some(finding) => VoteResult::Found(finding.into()),
            None if known.is_empty() => VoteResult::Agreed,
            None => VoteResult::Known(known),
        })
    }

    /// For a case on which a client has just failed, and need not be waited for again.
    pub fn report_after(
        &mut self,
        failure: Option<ClientFailure>,
        case: &SealedCase,
    ) -> Result<RunReport> {
        let asked = self.able(case);
        let mut comparison =
            Comparison { client_set: self, report: RunReport::default(), comparisons: 0 };
        match failure {
            Some(failure) => comparison.failed(failure, &asked, case)?,
            None => comparison.compare(&asked, case)?,
        }
        Ok(comparison.report)
    }
}

struct Comparison<'a> {
    client_set: &'a mut ClientSet,
    report: RunReport,
    comparisons: usize,
}

impl Comparison<'_> {
    fn compare(&mut self, asked: &[String], case: &SealedCase) -> Result<()> {
        if self.report.is_finding() {
            return Ok(());
        }
        self.comparisons += 1;
        if self.comparisons > MAX_COMPARISONS {
            self.note(asked, case, InconclusiveReason::AfterDeviation.into());
            return Ok(());
        }
        match self.client_set.first_difference(asked, case) {
            Ok(Some(mismatch)) => return self.vote_and_record(mismatch, asked, case),
            Err(failure) => return self.failed(failure, asked, case),
            Ok(None) if asked.len() < 2 => self.note(asked, case, InconclusiveReason::Alone.into()),
            Ok(None) => self.note(asked, case, ClientResult::Passed),
        }
        Ok(())
    }

    fn failed(
        &mut self,
        failure: ClientFailure,
        asked: &[String],
        case: &SealedCase,
    ) -> Result<()> {
        let client = failure.client.clone();
        if let Some(mismatch) = self.client_set.blame(failure, case)? {
            return self.vote_and_record(mismatch, asked, case);
        }
        self.report.note(&client, check(case.depth()), InconclusiveReason::TooSlow);
        self.compare(&without(asked, |name| *name == client), case)
    }

    fn vote_and_record(
        &mut self,
        mismatch: Mismatch,
        asked: &[String],
        case: &SealedCase,
    ) -> Result<()> {
        let mut vote = self.client_set.rules.judge(mismatch.clone());
        if let VoteResult::Found(finding) = &mut vote
            && finding.is_tie()
        {
            self.client_set.break_tie(finding, case);
        }
        let VoteResult::Known(known) = &vote else {
            self.report.record_vote(check(case.depth()), asked, vote);
            return Ok(());
        };
        let rest = without(asked, |name| known.iter().any(|(client, _)| client == name));
        self.report.record_vote(check(case.depth()), &rest, vote);
        // These come first, since every client has a vote on them.
        let variants = variants_without(&mismatch, case).unwrap_or_default();
        variants.iter().try_for_each(|variant| self.compare(asked, variant))?;
        // After a crash, nobody has been compared yet.
        if rest.len() > 1 || mismatch.location.block.is_none() {
            self.compare(&rest, case)?;
        } else if variants.is_empty() && mismatch.location.block != Some(case.block_count()) {
            self.note(&rest, case, InconclusiveReason::AfterDeviation.into());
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

/// Variants of the case that lack what the mismatch is about, and between them have all the rest.
/// Imported blocks cannot be changed, since their headers hold their results.
fn variants_without(mismatch: &Mismatch, case: &SealedCase) -> Option<Vec<SealedCase>> {
    let Blocks::Execute(blocks) = &case.blocks else { return None };
    let is_shown = |(fact, value)| mismatch.facts.get(&fact) == Some(&value);
    if let Some(removal) = Removal::ALL.into_iter().find(|it| is_shown(it.fact())) {
        return Some(removal.variants(case, mismatch.location.block?.saturating_sub(1)));
    }
    if mismatch.facts.contains_key(&Fact::SystemContract) {
        return None;
    }
    let (block, index) = (mismatch.location.block? - 1, mismatch.location.transaction?);
    let tx = TxFields::of(&blocks[block].transactions[index])?;
    let with = |tx: TxFields| {
        let mut blocks = blocks.clone();
        blocks[block].transactions[index] = tx.fake_sign();
        let variant = case.with_blocks(Blocks::Execute(blocks));
        (variant != *case).then_some(variant)
    };
    // Where the sealer rejected it, a later transaction has its nonce.
    let later = blocks[block..].iter().flat_map(|block| &block.transactions).skip(index + 1);
    let senders_next = later.filter_map(TxFields::of).find(|it| it.sender == tx.sender);
    let was_rejected = senders_next.is_some_and(|it| it.nonce == tx.nonce);
    let cheap = TxFields {
        fee_cap: blocks[block].env.header.base_fee_per_gas.unwrap_or(0).into(),
        tip: 0,
        blob_fee_cap: tx.blob_fee_cap.min(u64::MAX.into()),
        gas_limit: tx.gas_limit.min(u32::MAX.into()),
        ..tx
    };
    let idle = TxFields {
        to: NOBODY.into(),
        value: U256::ZERO,
        data: Bytes::new(),
        gas_limit: if was_rejected { 0 } else { cheap.gas_limit },
        ..cheap.clone()
    };
    let cheap = with(cheap).filter(|_| mismatch.cause.is(&TRANSACTION_VALIDITY));
    let idle = with(idle).filter(|_| cheap.is_none() || was_rejected);
    Some(cheap.into_iter().chain(idle).collect())
}
