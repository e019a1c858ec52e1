//! Seals a case, runs it on a set of clients, and turns any difference into a candidate.

use crate::cost;
use anyhow::Result;
use dissent_adapter::{CaseOutcome, semantics};
use dissent_chain::{BlockOutcome, Case, Depth, SealedCase};
use dissent_diff::{
    CaseReproducer, ClientFailure, ClientHandle, ClientSet, ComparisonSetup, check,
    inconsistent_answers,
};
use dissent_oracle::{Candidate, Check, ClientResult, Results, RunReport};
use dissent_seal::SealOutput;
use dissent_util::Counters;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// How many cases a finding may need before its own. State that leaks further is reported as flaky.
const HISTORY: usize = 16;

pub(crate) struct EvmJob {
    pub(crate) input: Case,
    pub(crate) sealed: SealOutput,
    /// The embedded clients differed, so agreeing with the sealer proves nothing.
    pub(crate) diverged: AtomicBool,
    pub(crate) is_in_corpus: AtomicBool,
    /// Orders the cases that reached nothing new.
    pub(crate) rank: AtomicU64,
    /// In microseconds of a fast client.
    pub(crate) cost: u64,
}

impl EvmJob {
    /// `work` is in nanoseconds.
    pub(crate) fn new(input: Case, sealed: SealOutput, work: u64) -> Self {
        let cost = cost::estimate(&input, sealed.case(), work);
        Self {
            input,
            sealed,
            cost,
            diverged: false.into(),
            is_in_corpus: false.into(),
            rank: 0.into(),
        }
    }

    /// The quick check of the hot path: whether a client gave what the sealer did.
    fn matches_sealer(&self, outcome: &CaseOutcome, root_only: bool) -> bool {
        let SealOutput { outcome: sealers, valid, import, .. } = &self.sealed;
        if root_only {
            let root = |outcome: &CaseOutcome| outcome.blocks.first()?.state_root();
            return root(outcome) == root(sealers);
        }
        if import.is_none() {
            return outcome == sealers;
        }
        let stored = |block: &BlockOutcome| {
            block.verdict.as_ref().ok().map(|it| (it.state_root, it.receipts_root, it.gas_used))
        };
        let expected =
            sealers.blocks.iter().map(stored).zip(valid).map(|(it, &ok)| it.filter(|_| ok));
        outcome.blocks.iter().map(stored).eq(expected)
    }
}

/// The first client that did not give what the sealer did.
pub(crate) enum QuickCheckFailure {
    Differs(String),
    Fails(ClientFailure),
}

/// A campaign's client set. It keeps recent cases, counts results and gathers candidates.
pub(crate) struct DiffRunner {
    pub(crate) client_set: ClientSet,
    pub(crate) candidates: Vec<Candidate<CaseReproducer>>,
    pub(crate) results: Results,
    pub(crate) counters: Counters,
    /// Clients that run elsewhere, and here only vote on a difference.
    extra_voters: Vec<ClientHandle>,
    recent: VecDeque<Arc<EvmJob>>,
    /// What the sealer last reported. It is not observed at `import` depth, where it does the same work.
    work: u64,
}

impl DiffRunner {
    pub(crate) fn new(
        setup: &ComparisonSetup,
        handles: Vec<ClientHandle>,
        extra_voters: Vec<ClientHandle>,
    ) -> Self {
        let mut client_set = ClientSet::with_reference(handles, setup);
        client_set.cache_tie_breaks();
        Self {
            client_set,
            candidates: Vec::new(),
            results: Results::default(),
            counters: Counters::default(),
            extra_voters,
            recent: VecDeque::new(),
            work: 0,
        }
    }

    /// Gives nothing if the sealer crashed.
    pub(crate) fn seal(&mut self, input: &Case, depth: Depth) -> Result<Option<Arc<EvmJob>>> {
        Ok(match self.client_set.seal(input, depth)? {
            Ok(sealed) => {
                semantics::report(|recorder| self.work = recorder.take_work());
                Some(Arc::new(EvmJob::new(input.clone(), sealed, self.work)))
            }
            Err((_, vote)) => {
                self.record(RunReport::of(Check::Execution, [""; 0], vote), input);
                None
            }
        })
    }

    /// Says whether no client differed.
    pub(crate) fn run_and_diagnose(&mut self, job: &Arc<EvmJob>) -> Result<bool> {
        self.run(job).map_or(Ok(true), |found| self.diagnose(job, found).map(|_| false))
    }

    /// Runs a case on each client but the sealer. Unless one differs, they have all passed.
    pub(crate) fn run(&mut self, job: &Arc<EvmJob>) -> Option<QuickCheckFailure> {
        self.remember(job);
        let (case, depth) = (job.sealed.case(), job.sealed.case().depth());
        let (sealer, others) = self.client_set.handles.split_first_mut()?;
        let mut ran = false;
        for handle in others.iter_mut().filter(|handle| handle.client.runs(case)) {
            count_run(&mut self.counters, handle, depth);
            match handle.run(case) {
                Ok(outcome)
                    if job.matches_sealer(&outcome, handle.client.runs_only_state_tests()) =>
                {
                    ran = true
                }
                Ok(_) => return Some(QuickCheckFailure::Differs(handle.client.name.clone())),
                Err(failure) => return Some(QuickCheckFailure::Fails(failure)),
            }
        }
        let sealer = Some(&*sealer).filter(|_| ran);
        for handle in others.iter().filter(|handle| handle.client.runs(case)).chain(sealer) {
            self.results.count_one(&handle.client.name, check(depth), &ClientResult::Passed);
        }
        None
    }

    /// Works out why a client differed on the case that just ran. Says whether that is a finding.
    pub(crate) fn diagnose(&mut self, job: &EvmJob, found: QuickCheckFailure) -> Result<bool> {
        let case = job.sealed.case();
        let report = match found {
            QuickCheckFailure::Fails(failure) => {
                self.client_set.report_after(Some(failure), case)?
            }
            QuickCheckFailure::Differs(client) => {
                let mut report = self.report_with_voters(case)?;
                if !report.is_finding() && report.clients().all(|name| report.passed(name)) {
                    let vote = self.client_set.rules.judge(inconsistent_answers(&client, case));
                    report.record_vote(check(case.depth()), [client], vote);
                }
                report
            }
        };
        let is_finding = report.is_finding();
        self.record(report, &job.input);
        Ok(is_finding)
    }

    /// Runs a case with the extra voters, for a difference that the sealer alone cannot show.
    pub(crate) fn run_with_voters(&mut self, job: &Arc<EvmJob>) -> Result<()> {
        self.remember(job);
        let mut report = self.report_with_voters(job.sealed.case())?;
        // The sealer's result is counted with the other embedded clients'.
        report.retain(|client| client != self.client_set.handles[0].client.name);
        for handle in &self.client_set.handles[1..] {
            count_run(&mut self.counters, handle, job.sealed.case().depth());
        }
        self.record(report, &job.input);
        Ok(())
    }

    /// They have counted their own results.
    fn report_with_voters(&mut self, case: &SealedCase) -> Result<RunReport> {
        let usual = self.client_set.handles.len();
        self.client_set.handles.append(&mut self.extra_voters);
        let report = self.client_set.report(case);
        self.extra_voters = self.client_set.handles.split_off(usual);
        let mut report = report?;
        report.retain(|client| self.extra_voters.iter().all(|voter| voter.client.name != client));
        Ok(report)
    }

    fn remember(&mut self, job: &Arc<EvmJob>) {
        if self.recent.len() > HISTORY {
            self.recent.pop_front();
        }
        self.recent.push_back(job.clone());
    }

    fn record(&mut self, report: RunReport, input: &Case) {
        for finding in self.results.count_and_select(report) {
            let history = self.recent.iter().map(|job| job.sealed.case().clone()).collect();
            self.candidates.push(Candidate { finding, input: input.clone(), history });
        }
    }
}

fn count_run(counters: &mut Counters, ClientHandle { client, .. }: &ClientHandle, depth: Depth) {
    let counts_as_case = depth == Depth::Execute || !client.depths.contains(&Depth::Execute);
    counters.add(&["clients", &client.name, "cases"], counts_as_case.into());
    counters.add(&["clients", &client.name, "imports"], (depth == Depth::Import).into());
}
