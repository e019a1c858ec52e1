//! All the workers of a campaign: their configs, their cores, and the sum of their reports.

use super::campaign::{Campaign, LanePlan};
use super::monitor::{WorkerMonitor, WorkerSpec};
use super::summary::Summary;
use super::triage::Triage;
use crate::WorkerConfig;
use crate::protocol::WorkerReport;
use crate::shmem::WorkerCommand;
use alloy_primitives::keccak256;
use anyhow::Result;
use dissent_oracle::Results;
use dissent_process::cores;
use dissent_util::Counters;
use itertools::Itertools;
use std::collections::BTreeMap;

pub(crate) struct WorkerPool(Vec<WorkerMonitor>);

impl WorkerPool {
    pub(crate) fn start(campaign: &Campaign) -> Result<Self> {
        let pinnable = campaign.lanes.iter().filter(|lane| lane.is_pinnable);
        let mut cores =
            cores_to_pin(pinnable.map(|lane| lane.setups.len()).sum(), cores::allowed()?);
        let mut monitors = Vec::new();
        for lane in &campaign.lanes {
            for index in 0..lane.setups.len() {
                monitors.push(WorkerMonitor::start(WorkerSpec {
                    command: campaign.worker_command.clone(),
                    config: worker_config(campaign, lane, index),
                    limits: campaign.limits,
                    core: if lane.is_pinnable { cores.next() } else { None },
                })?);
            }
        }
        Ok(Self(monitors))
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.iter().any(WorkerMonitor::is_running)
    }

    /// Passes the command on, and hands to triage what the workers found. Gives the first error.
    pub(crate) fn poll(&mut self, command: WorkerCommand, triage: &Triage) -> Result<()> {
        let polled = self.0.iter_mut().map(|monitor| monitor.poll(command)).collect_vec();
        self.submit(triage);
        polled.into_iter().collect()
    }

    /// What the workers have sent by now still goes to triage.
    pub(crate) fn kill(&mut self, triage: &Triage) {
        self.0.iter_mut().for_each(WorkerMonitor::kill);
        self.submit(triage);
    }

    fn submit(&mut self, triage: &Triage) {
        for WorkerMonitor { spec, for_triage, .. } in &mut self.0 {
            for_triage.drain(..).for_each(|input| triage.submit(&spec.config.lane, input));
        }
    }

    /// Counters add up. Gauges describe what a lane's workers share, so the highest stands for all.
    pub(crate) fn report(&self, summary: &mut Summary) {
        let (mut sum, mut by_lane) = (Counters::default(), BTreeMap::<_, Results>::new());
        self.0.iter().for_each(|monitor| sum.raise_to(&monitor.latest.gauges));
        for WorkerMonitor { spec, past, latest, .. } in &self.0 {
            for WorkerReport { counters, results, .. } in [past, latest] {
                by_lane.entry(spec.config.lane.clone()).or_default().merge(results);
                sum.merge(counters);
                for (name, client) in counters.children(&["clients"]) {
                    sum.add(&["lanes", &spec.config.lane, "clients", name], client.get(&["cases"]));
                }
            }
        }
        by_lane.values().for_each(|lane| summary.results.merge(lane));
        (summary.counters, summary.results_by_lane) = (sum, by_lane);
    }
}

/// Pinning would leave cores idle unless the workers take them all, and would make campaigns collide.
fn cores_to_pin(workers: usize, allowed: Vec<usize>) -> impl Iterator<Item = usize> {
    let pinned = if workers.is_multiple_of(allowed.len()) { workers } else { 0 };
    allowed.into_iter().cycle().take(pinned)
}

fn worker_config(campaign: &Campaign, lane: &LanePlan, index: usize) -> WorkerConfig {
    let (name, workers) = (format!("{}-{index}", lane.name), lane.setups.len() as u64);
    let hash = keccak256(format!("{} {name}", campaign.seed));
    WorkerConfig {
        lane: lane.name.into(),
        setup: lane.setups[index].clone(),
        out: campaign.out.clone(),
        seed: u64::from_le_bytes(*hash.first_chunk().expect("a hash is longer")),
        shmem: campaign.out.scratch().join(name),
        cases: lane.cases.map(|cases| (cases + index as u64) / workers),
        shared: workers > 1 || campaign.link.is_some(),
        crashing_inputs: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_pinned_only_if_they_fill_every_core() {
        let pinned = |workers| cores_to_pin(workers, vec![2, 5]).collect_vec();
        assert_eq!(pinned(2), [2, 5]);
        assert_eq!(pinned(4), [2, 5, 2, 5]);
        assert!(pinned(1).is_empty() && pinned(3).is_empty());
    }
}
