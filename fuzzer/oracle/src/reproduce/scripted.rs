//! For tests: a reproducer that gives the reports that it was told to, and then passes.

use crate::{
    Check, Export, Finding, FindingKind, Known, Mismatch, Property, Reproducer, Rules, RunReport,
    Side, VoteResult, Voter,
};
use anyhow::Result;
use dissent_util::Format;
use std::collections::VecDeque;

const CLIENTS: [&str; 3] = ["a", "b", "c"];

#[derive(Default)]
pub(crate) struct Scripted {
    reports: VecDeque<RunReport>,
    pub(crate) runs: u32,
}

impl Scripted {
    pub(crate) fn gives(&mut self, report: RunReport) -> &mut Self {
        self.reports.push_back(report);
        self
    }

    pub(crate) fn passes(&mut self) -> &mut Self {
        self.gives(report(VoteResult::Agreed))
    }

    pub(crate) fn finds(&mut self, finding: &Finding) -> &mut Self {
        self.gives(report(VoteResult::Found(finding.clone().into())))
    }
}

impl Reproducer for Scripted {
    type Input = u8;
    type Sealed = u8;

    const LANE: &'static str = "scripted";
    const INPUT: Format = Format { name: "byte", version: 1 };

    fn refresh(&mut self) {}

    fn try_input(&mut self, input: &u8) -> Result<(u8, RunReport)> {
        Ok((*input, self.replay(&[*input])?))
    }

    fn replay(&mut self, _: &[u8]) -> Result<RunReport> {
        self.runs += 1;
        Ok(self.reports.pop_front().unwrap_or_else(|| report(VoteResult::Agreed)))
    }

    fn replay_while(&mut self, sequence: &[u8], goes_on: &dyn Fn() -> bool) -> Result<RunReport> {
        if goes_on() { self.replay(sequence) } else { Ok(RunReport::default()) }
    }

    fn simplify(&self, _: &u8, _: usize) -> Option<u8> {
        None
    }

    fn exports(&mut self, _: &u8, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}

fn report(vote: VoteResult) -> RunReport {
    RunReport::of(Check::Execution, CLIENTS, vote)
}

pub(crate) fn known(client: &str, deviation: &str) -> RunReport {
    report(VoteResult::Known(vec![(client.into(), Known::Deviation(deviation.into()))]))
}

/// The client `b` has the deviation `sloppy-sub`, which needs a fact that no mismatch here has.
pub(crate) fn rules() -> Rules {
    let deviation = "name = 'sloppy-sub'\nwhen = { cause = 'opcode:SUB', differs_in = 'gas' }";
    let deviations = vec![toml::from_str(deviation).unwrap()];
    let voter = Voter { version: "1.0.0".into(), evm: "b".into(), deviations, is_reference: false };
    Rules { voters: [("b".into(), voter)].into(), ..Rules::default() }
}

fn voted_on(mismatch: Mismatch) -> Finding {
    let VoteResult::Found(finding) = Rules::default().judge(mismatch) else { panic!("no finding") };
    *finding
}

pub(crate) fn failure(kind: FindingKind, client: &str, message: &str) -> Finding {
    voted_on(Mismatch::failure(kind, Scripted::LANE, client, message.into(), [].into()))
}

pub(crate) fn crash(client: &str, message: &str) -> Finding {
    failure(FindingKind::Crash, client, message)
}

pub(crate) fn differs(opcode: &str, sides: &[&[&str]]) -> Finding {
    let side = |clients: &&[&str]| Side {
        clients: clients.iter().map(|&client| (client.into(), "an answer".into())).collect(),
        breaks_rule: false,
    };
    voted_on(Mismatch {
        kind: FindingKind::Divergence,
        cause: Property::new("opcode", "{}").about(opcode),
        sides: sides.iter().map(side).collect(),
        ..crash("a", "").mismatch
    })
}
