//! Replays scenarios and drills.

use super::Replayed;
use super::runner::{Runner, compared};
use anyhow::{Context, Result};
use dissent_devnet::Limits;
use dissent_faults::FaultJudge;
use dissent_faults::scenario::Scenario;
use dissent_oracle::{ClientResult, Judge, RunReport};
use std::path::Path;

impl Runner<'_> {
    pub(super) fn under_faults(
        &self,
        limits: Limits,
        path: &Path,
        name: String,
        run: impl FnOnce(&mut FaultJudge) -> Result<RunReport>,
    ) -> Result<Replayed> {
        let mut judge = self.roster.faults_setup(None, limits, self.scratch.path())?.judge();
        let replayed = compared(self.roster, &mut judge, path, name, run);
        Ok(Replayed {
            record: Some(judge.record().clone()),
            ..replayed.with_context(|| path.display().to_string())?
        })
    }

    /// One that needs no nodes runs on the clients' libraries, and on a node only for a client that has none.
    pub(super) fn scenario(
        &mut self,
        path: &Path,
        name: String,
        scenario: &Scenario,
    ) -> Result<Replayed> {
        let (drill, mut setup) = (
            &scenario.drill,
            self.roster.faults_setup(None, Limits::default(), self.scratch.path())?,
        );
        let unmet = scenario.rehearse(&mut *self.roster.sealer.adapter(Limits::default()));
        let unmet = unmet.with_context(|| path.display().to_string())?;
        let mut replayed = if scenario.needs_nodes() {
            self.under_faults(Limits::default(), path, name, |judge| judge.try_each_cast(drill))?
        } else {
            let mut replayed = compared(self.roster, &mut self.evm, path, name.clone(), |judge| {
                Ok(judge.try_input(&drill.case)?.1)
            })?;
            setup.lane.nodes.retain(|node| !node.has_adapter());
            if replayed.finding.is_none() && drill.case.is_importable() {
                let live = compared(self.roster, &mut setup.judge(), path, name, |judge| {
                    judge.try_each_cast(drill)
                })?;
                let ran = live.clients.into_iter().filter(|(_, status)| !status.is_out_of_scope());
                replayed.clients.extend(ran);
                replayed.known.extend(live.known);
                replayed.finding = live.finding;
            }
            replayed
        };
        if let Some(says) = unmet {
            let sealer = &self.roster.sealer.name;
            let agreeing = replayed.clients.iter_mut().filter(|(client, status)| {
                *client == sealer || matches!(status, ClientResult::Passed)
            });
            agreeing.for_each(|(_, status)| *status = ClientResult::Failed(says.clone()));
        }
        Ok(Replayed { scenario: Some(scenario.about.clone()), ..replayed })
    }
}
