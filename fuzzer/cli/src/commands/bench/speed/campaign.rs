//! A real campaign from an empty corpus, in a folder of its own.

use crate::commands::fuzz::{self, LaneName, Plan, Time};
use anyhow::{Result, ensure};
use dissent_engine::supervisor::{self, Summary};
use std::ops::ControlFlow;
use std::time::Duration;
use tempfile::TempDir;

pub(super) const EMBEDDED: [&str; 2] = ["revm", "ethrex"];

pub(super) struct Campaign {
    pub(super) plan: Plan,
    _out: TempDir,
}

impl Campaign {
    pub(super) fn new(lane: LaneName, clients: &[&str], time: Duration) -> Result<Self> {
        let out = tempfile::tempdir()?;
        let plan = Plan::new(fuzz::Options {
            lane: vec![lane],
            clients: clients.iter().map(ToString::to_string).collect(),
            time: Some(Time(time)),
            seed: Some(1),
            seeds: Some("none".into()),
            out: Some(out.path().into()),
            ..fuzz::Options::default()
        })?;
        Ok(Self { plan, _out: out })
    }

    /// On the embedded clients, with its setup changed.
    pub(super) fn evm(time: Duration, change: impl FnMut(&mut dissent_evm::Setup)) -> Result<Self> {
        let mut campaign = Self::new(LaneName::Evm, &EMBEDDED, time)?;
        campaign.plan.evm.iter_mut().for_each(change);
        Ok(campaign)
    }

    pub(super) fn run(&self) -> Result<Summary> {
        self.watch(|_| {})
    }

    /// Also gives the evm lane's rate in each of `N` equal parts of its time.
    pub(super) fn run_in_parts<const N: usize>(&self) -> Result<(Summary, [f64; N])> {
        let (time, mut ends) = (self.plan.time().unwrap_or_default(), [(0.0, 0.0); N]);
        let summary = self.watch(|summary| {
            let part = (N as f64 * summary.elapsed.div_duration_f64(time)) as usize;
            ends[part.min(N)..].fill((count(summary, "cases"), summary.elapsed.as_secs_f64()));
        })?;
        let rate = |part: usize| {
            let start = part.checked_sub(1).map_or((0.0, 0.0), |before| ends[before]);
            (ends[part].0 - start.0) / (ends[part].1 - start.1)
        };
        Ok((summary, std::array::from_fn(rate)))
    }

    fn watch(&self, mut watch: impl FnMut(&Summary)) -> Result<Summary> {
        let mut summary = supervisor::run(self.plan.campaign()?, |summary| {
            watch(summary);
            ControlFlow::Continue(())
        })?;
        ensure!(summary.interrupted.is_none(), "the benchmark was interrupted");
        summary.error.take().map_or(Ok(summary), Err)
    }
}

/// One of the evm lane's counters.
pub(super) fn count(summary: &Summary, name: &str) -> f64 {
    summary.tally.get(&["lanes", dissent_evm::LANE, name]) as f64
}

pub(super) fn per_case(summary: &Summary, name: &str) -> f64 {
    count(summary, name) / count(summary, "cases")
}

pub(super) fn per_second(summary: &Summary, name: &str) -> f64 {
    count(summary, name) / summary.elapsed.as_secs_f64()
}
