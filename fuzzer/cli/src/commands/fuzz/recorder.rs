//! Keeps a campaign's [`RunRecord`] up to date on disk, so that one that is killed has a report too.

use super::plan::Plan;
use crate::runs::{LaneProgress, Participant, RunRecord, Sample, folder_name};
use crate::unchecked::Unchecked;
use anyhow::Result;
use dissent_engine::OutFolder;
use dissent_engine::supervisor::Summary;
use std::time::{Duration, SystemTime};

const SAVING_INTERVAL: Duration = Duration::from_secs(5);
/// Past this many, every other sample is dropped.
const MAX_SAMPLES: usize = 400;

pub(super) struct Recorder {
    run: RunRecord,
    out: OutFolder,
    sampling_s: f64,
    next_saving: Duration,
}

impl Recorder {
    pub(super) fn new(plan: &Plan) -> Self {
        let lanes = plan.lanes();
        let participant = |client: &dissent_clients::Client| {
            let own = lanes.iter().filter(|(_, names)| names.contains(&client.name.as_str()));
            let participant = Participant {
                version: client.version.clone(),
                lanes: own.map(|(lane, _)| lane.to_string()).collect(),
                skipped: plan.why_left_out(client),
            };
            (client.name.clone(), participant)
        };
        let run = RunRecord {
            started: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            seed: plan.seed,
            fork: plan.fork,
            clients: plan.selection.everyone().map(participant).collect(),
            elapsed_s: 0.0,
            ended: false,
            interrupted: false,
            error: None,
            counters: Default::default(),
            results: Default::default(),
            unchecked: Vec::new(),
            findings: Default::default(),
            samples: Vec::new(),
        };
        Self { run, out: plan.out.clone(), sampling_s: 1.0, next_saving: Duration::ZERO }
    }

    pub(super) fn note(&mut self, summary: &Summary) -> Result<()> {
        let last_s = self.run.samples.last().map_or(0.0, |sample| sample.at_s);
        if summary.elapsed.as_secs_f64() >= last_s + self.sampling_s {
            self.sample(summary);
        }
        if summary.elapsed < self.next_saving {
            return Ok(());
        }
        if self.next_saving.is_zero() {
            RunRecord::set_damaged_aside(&self.out)?;
        }
        self.next_saving = summary.elapsed + SAVING_INTERVAL;
        self.update(summary);
        self.run.save(&self.out)
    }

    /// Gives the run even if it could not be saved.
    pub(super) fn end(
        mut self,
        summary: &Summary,
        unchecked: Vec<Unchecked>,
    ) -> (RunRecord, Result<()>) {
        // The time after the workers stopped is no part of any rate.
        let end_s = summary.elapsed.as_secs_f64() - self.sampling_s / 2.0;
        self.run.samples.retain(|sample| sample.at_s < end_s);
        self.sample(summary);
        self.update(summary);
        (self.run.ended, self.run.unchecked) = (true, unchecked);
        let saved = self.run.save(&self.out);
        (self.run, saved)
    }

    fn sample(&mut self, summary: &Summary) {
        let samples = &mut self.run.samples;
        if samples.len() >= MAX_SAMPLES {
            *samples = samples.drain(..).skip(1).step_by(2).collect();
            self.sampling_s *= 2.0;
        }
        let lanes = LaneProgress::of_each_lane(&summary.counters);
        samples.push(Sample { at_s: summary.elapsed.as_secs_f64(), lanes });
    }

    fn update(&mut self, summary: &Summary) {
        let repeating = summary.findings.iter().filter(|found| !found.flaky);
        self.run.findings =
            repeating.map(|found| (folder_name(&found.path), found.finding.clone())).collect();
        self.run.elapsed_s = summary.elapsed.as_secs_f64();
        self.run.error = summary.error.as_ref().map(|error| format!("{error:#}"));
        self.run.results.all.clone_from(&summary.results);
        self.run.results.by_lane.clone_from(&summary.results_by_lane);
        self.run.interrupted = summary.interrupted.is_some();
        self.run.counters.clone_from(&summary.counters);
    }
}
