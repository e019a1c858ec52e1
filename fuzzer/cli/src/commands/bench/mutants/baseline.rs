//! What each case gives with no mutant on, and which mutants and code it reaches.

use super::build::MutantBuild;
use alloy_primitives::B256;
use anyhow::{Result, anyhow};
use dissent_evm::CaseLog;
use dissent_process::cores;
use dissent_util::{ProgressLine, share_out};
use parking_lot::Mutex;

pub(super) struct Baseline {
    /// Without those that the client fails even so. The search starts many processes, so those that
    /// start slowly come last.
    pub(super) cases: Vec<CaseBaseline>,
    /// Whether a mutant runs as the program starts. Any case may then show it.
    pub(super) at_start: Vec<bool>,
    /// Whether each block of code was reached.
    pub(super) covered: Vec<bool>,
}

pub(super) struct CaseBaseline {
    /// In the log.
    pub(super) index: usize,
    pub(super) digest: B256,
    pub(super) starts_slowly: bool,
    /// In order.
    reached: Vec<u16>,
}

impl Baseline {
    pub(super) fn run(build: &MutantBuild, log: &CaseLog) -> Result<Self> {
        let (_, counters) =
            build.start(&[]).run(&[]).map_err(|error| anyhow!("the build with mutants {error}"))?;
        let mut at_start = vec![false; build.mutants.len()];
        build.reached(&counters).for_each(|mutant| at_start[mutant] = true);
        let baseline = Mutex::new(Self {
            cases: Vec::new(),
            at_start,
            covered: vec![false; build.blocks.len()],
        });
        let progress = Mutex::new(ProgressLine::default());
        let processes = cores::allowed()?.into_iter().map(|_| build.start(&[]));
        share_out(log.count(), processes, |process, index| {
            progress
                .lock()
                .show(&format!("Running case {index} of {} with no mutant on", log.count()));
            let Ok((digest, counters)) = process.run(&log.read(index)?.1) else { return Ok(()) };
            let reached = build.reached(&counters).map(|mutant| mutant as u16).collect();
            let starts_slowly = build
                .blocks
                .iter()
                .zip(&counters)
                .any(|(block, &count)| block.starts_slowly && count > 0);
            let mut baseline = baseline.lock();
            baseline.cases.push(CaseBaseline { index, digest, starts_slowly, reached });
            baseline
                .covered
                .iter_mut()
                .zip(&counters)
                .for_each(|(covered, &count)| *covered |= count > 0);
            Ok(())
        })?;
        let mut baseline = baseline.into_inner();
        baseline.cases.sort_by_key(|case| (case.starts_slowly, case.index));
        Ok(baseline)
    }

    pub(super) fn reaches(&self, case: usize, mutant: usize) -> bool {
        self.at_start[mutant] || self.cases[case].reached.binary_search(&(mutant as u16)).is_ok()
    }
}
