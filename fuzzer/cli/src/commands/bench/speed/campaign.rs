//! A real campaign from an empty corpus, in a folder of its own.

use crate::commands::fuzz;
use crate::commands::fuzz::options::Time;
use crate::commands::fuzz::plan::Plan;
use crate::lanes::LaneName;
use anyhow::{Result, ensure};
use dissent_engine::supervisor::{self, Summary};
use dissent_evm::EvmSetup;
use dissent_registration::LaneRegistration;
use std::ops::ControlFlow;
use std::time::Duration;
use tempfile::TempDir;

pub(super) const EMBEDDED: [&str; 2] = ["revm", "ethrex"];

pub(super) struct BenchCampaign {
    pub(super) plan: Plan,
    _out: TempDir,
}

impl BenchCampaign {
    /// Of one lane, with its setup changed.
    pub(super) fn new<S: LaneRegistration>(
        clients: &[&str],
        time: Duration,
        change: impl FnOnce(&mut S),
    ) -> Result<Self> {
        let out = tempfile::tempdir()?;
        let mut plan = Plan::new(fuzz::Options {
            lane: vec![LaneName::of::<S>()],
            clients: clients.iter().map(ToString::to_string).collect(),
            time: Some(Time(time)),
            seed: Some(1),
            seeds: Some("none".into()),
            out: Some(out.path().into()),
            ..fuzz::Options::default()
        })?;
        change(plan.setup_mut().expect("a plan has each lane that was asked for"));
        Ok(Self { plan, _out: out })
    }

    /// On the embedded clients.
    pub(super) fn evm(time: Duration, change: impl FnOnce(&mut EvmSetup)) -> Result<Self> {
        Self::new(&EMBEDDED, time, change)
    }

    pub(super) fn run(&self) -> Result<Summary> {
        self.run_in_parts::<0>().map(|(summary, [])| summary)
    }

    /// Also gives the evm lane's rate in each of `N` equal parts of its time.
    pub(super) fn run_in_parts<const N: usize>(&self) -> Result<(Summary, [f64; N])> {
        let (time, mut ends) = (self.plan.time().unwrap_or_default(), [(0.0, 0.0); N]);
        let mut summary = supervisor::run(self.plan.campaign()?, |summary| {
            let part = (N as f64 * summary.elapsed.div_duration_f64(time)) as usize;
            ends[part.min(N)..].fill((count(summary, "cases"), summary.elapsed.as_secs_f64()));
            ControlFlow::Continue(())
        })?;
        ensure!(summary.interrupted.is_none(), "the benchmark was interrupted");
        summary.error.take().map_or(Ok(()), Err)?;
        let rate = |part: usize| {
            let start = part.checked_sub(1).map_or((0.0, 0.0), |before| ends[before]);
            (ends[part].0 - start.0) / (ends[part].1 - start.1)
        };
        Ok((summary, std::array::from_fn(rate)))
    }
}

/// One of the evm lane's counters.
pub(super) fn count(summary: &Summary, name: &str) -> f64 {
    summary.counters.get(&["lanes", dissent_diff::LANE, name]) as f64
}

pub(super) fn per_case(summary: &Summary, name: &str) -> f64 {
    count(summary, name) / count(summary, "cases")
}

pub(super) fn per_second(summary: &Summary, name: &str) -> f64 {
    count(summary, name) / summary.elapsed.as_secs_f64()
}
