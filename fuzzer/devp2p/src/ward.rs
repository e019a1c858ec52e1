//! The stalled nodes that are being given their time to recover, while a campaign goes on without them.

use crate::Devp2pJudge;
use crate::recovery::{Encore, Recovery};
use crate::script::{Script, SealedScript};
use crate::subject::Subject;
use anyhow::{Result, anyhow};
use dissent_oracle::{Check, Results, Rules, RunReport, Suspect, Tally};
use std::thread::{self, JoinHandle};

/// Each holds a node's memory.
const BEDS: usize = 6;

#[derive(Default)]
pub(crate) struct Ward(Vec<Patient>);

struct Patient {
    name: String,
    outcome: JoinHandle<Result<Recovery>>,
    input: Script,
    history: Vec<SealedScript>,
}

impl Ward {
    /// A node for which there is no room is counted as stalled, and never as recovered.
    pub(crate) fn admit(
        &mut self,
        mut node: Subject,
        encore: Encore,
        input: &Script,
        history: &[SealedScript],
    ) {
        if self.0.len() < BEDS {
            let (name, input, history) = (node.name.clone(), input.clone(), history.into());
            self.0.push(Patient {
                name,
                outcome: thread::spawn(move || encore.play(&mut node)),
                input,
                history,
            });
        }
    }

    /// Lets go of those that are done, and gives the suspects among them.
    pub(crate) fn discharge(
        &mut self,
        rules: &Rules,
        tally: &mut Tally,
        results: &mut Results,
    ) -> Result<Vec<Suspect<Devp2pJudge>>> {
        let mut suspects = Vec::new();
        for Patient { name, outcome, input, history } in
            self.0.extract_if(.., |patient| patient.outcome.is_finished())
        {
            let recovery = outcome.join().map_err(|_| {
                anyhow!("watching {name} recover panicked, which is a bug in dissent")
            })??;
            let dispute = recovery.count(&name, tally);
            let finding = dispute.and_then(|dispute| {
                results
                    .count(RunReport::of(Check::ValidChains, [&name], rules.judge(dispute)))
                    .pop()
            });
            suspects.extend(finding.map(|finding| Suspect { finding, input, history }));
        }
        Ok(suspects)
    }
}
