//! The nodes that have been replaced. Each has to follow an honest chain before it is stopped, on a
//! thread of its own, since a stalled one may take minutes.

use crate::recovery::Encore;
use crate::script::{Script, SealedScript};
use crate::subject::Subject;
use anyhow::{Result, anyhow};
use dissent_oracle::{Check, ClientResult, Probe, Reason, Rules, RunReport, Tally};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Each holds a node's memory.
const BEDS: usize = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Ward {
    patients: Vec<Patient>,
    /// A campaign's. Nothing is waited for once that is in a hurry.
    pub(crate) probe: Option<Rc<dyn Probe>>,
}

/// What a node has been through.
#[derive(Clone)]
pub(crate) struct Past {
    /// The last script. A replay has none.
    pub(crate) input: Option<Script>,
    pub(crate) history: Vec<SealedScript>,
}

struct Patient {
    name: String,
    has_stalled: bool,
    past: Arc<Past>,
    outcome: JoinHandle<Result<RunReport>>,
}

impl Ward {
    /// Waits for room, if there is none.
    pub(crate) fn admit(
        &mut self,
        mut node: Subject,
        encore: &Encore,
        rules: &Arc<Rules>,
        past: &Arc<Past>,
    ) {
        self.wait_for(BEDS - 1);
        let (name, encore, rules) = (node.name.clone(), encore.clone(), rules.clone());
        let has_stalled = node.has_stalled;
        let outcome = thread::spawn(move || encore.check(&mut node, &rules));
        self.patients.push(Patient { name, has_stalled, past: past.clone(), outcome });
    }

    /// Waits until no more than this many are still being checked.
    pub(crate) fn wait_for(&self, most: usize) {
        while self.patients.iter().filter(|patient| !patient.outcome.is_finished()).count() > most
            && !self.probe.as_ref().is_some_and(|probe| probe.is_hurried())
        {
            thread::sleep(POLL_INTERVAL);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patients.is_empty()
    }

    /// Lets go of those that are done.
    pub(crate) fn discharge(&mut self, tally: &mut Tally) -> Result<Vec<(RunReport, Arc<Past>)>> {
        let done: Vec<_> = self.patients.extract_if(.., |it| it.outcome.is_finished()).collect();
        let discharge = |Patient { name, has_stalled, past, outcome }| {
            let panicked =
                |_| anyhow!("watching {name} recover panicked, which is a bug in dissent");
            let report = outcome.join().map_err(panicked)??;
            count(tally, &name, has_stalled, &report);
            Ok((report, past))
        };
        done.into_iter().map(discharge).collect()
    }

    /// Gives up on those that are left.
    pub(crate) fn abandon(&mut self) -> Vec<RunReport> {
        let unchecked = |patient: Patient| {
            let mut report = RunReport::default();
            report.note(&patient.name, Check::Following, Reason::Interrupted);
            report
        };
        self.patients.drain(..).map(unchecked).collect()
    }
}

pub(crate) fn count(tally: &mut Tally, node: &str, has_stalled: bool, report: &RunReport) {
    let counter = match report.checked(node, Check::Following) {
        Some(ClientResult::Passed) if has_stalled => "recoveries",
        Some(ClientResult::Inconclusive(Reason::SnapSync, _)) => "snap_syncs",
        Some(ClientResult::Inconclusive(Reason::DeepReorg, _)) => "deep_reorgs",
        _ => return,
    };
    tally.add(&["clients", node, counter], 1);
}
