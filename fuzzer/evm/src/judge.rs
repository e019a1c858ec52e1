//! Repeats cases with every client in a process of its own, where a crash or a hang costs nothing.

use crate::panel::{Member, Panel};
use crate::reference::Reference;
use crate::{LANE, Setup, export, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_chain::{Case, Depth, SealedCase};
use dissent_oracle::{Check, Export, Fact, Finding, Judge, Kind, RunReport};

pub struct EvmJudge {
    setup: Setup,
    panel: Panel,
    /// Whether a case that shows nothing at `execute` depth goes on to the other.
    imports: bool,
}

impl EvmJudge {
    pub fn new(setup: Setup) -> Self {
        let mut judge =
            Self { panel: Panel::new(Vec::new(), setup.rules.clone()), setup, imports: true };
        judge.refresh();
        judge
    }
}

impl Judge for EvmJudge {
    type Input = Case;
    type Sealed = SealedCase;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-case", version: 1 };

    fn refresh(&mut self) {
        self.panel.members = self
            .setup
            .clients
            .iter()
            .map(|client| Member::in_own_process(client, self.setup.limits))
            .collect();
        self.panel.reference = Reference::of(&self.setup);
        self.imports = true;
    }

    /// Drops the slow clients that only swell the majority.
    fn focus(&mut self, finding: &Finding) {
        self.imports = finding.dispute.facts.get(&Fact::Depth) != Some(&Depth::Execute.into());
        self.panel.reference.remember();
        let members = &mut self.panel.members;
        let dissents = |member: &Member| {
            finding
                .dissenters
                .iter()
                .chain(&finding.outvoted)
                .any(|name| *name == member.client.name)
        };
        let took_a_side = |member: &Member| {
            finding.dispute.sides.iter().any(|side| side.clients.contains_key(&member.client.name))
        };
        let majority =
            members.iter().filter(|member| took_a_side(member) && !dissents(member)).count();
        let mut spare = majority.saturating_sub(finding.dissenters.len() + 1);
        for index in (1..members.len()).rev() {
            let (member, votes) = (&members[index], took_a_side(&members[index]));
            if member.client.embedded.is_none() && !dissents(member) && (!votes || spare > 0) {
                spare -= usize::from(votes);
                members.remove(index);
            }
        }
    }

    /// An import shows only that a block is refused, and a second answer only that something leaks.
    fn explains(suspect: &Finding, found: &Finding) -> bool {
        let is_at = |finding: &Finding, depth: Depth| {
            finding.dispute.kind == Kind::Divergence
                && finding.dispute.sides.iter().all(|side| !side.breaks_rule)
                && finding.dispute.facts.get(&Fact::Depth) == Some(&depth.into())
        };
        suspect.dispute.cause.code == "depends-on-history" && found.dispute.kind == Kind::Divergence
            || is_at(suspect, Depth::Import) && is_at(found, Depth::Execute)
    }

    fn try_input(&mut self, case: &Case) -> Result<(SealedCase, RunReport)> {
        let mut at = |depth| -> Result<_> {
            Ok(match self.panel.seal(case, depth)? {
                Ok(sealed) => {
                    let sealed = sealed.import.unwrap_or(sealed.execute);
                    let report = self.panel.report(&sealed)?;
                    (sealed, report)
                }
                Err((so_far, judgement)) => {
                    (so_far, RunReport::of(Check::Execution, [""; 0], judgement))
                }
            })
        };
        let mut executed = at(Depth::Execute)?;
        if executed.1.is_finding() || !self.imports || !case.is_importable() {
            return Ok(executed);
        }
        let imported = at(Depth::Import)?;
        if imported.1.is_finding() {
            executed.0 = imported.0;
        }
        executed.1.merge(imported.1);
        Ok(executed)
    }

    fn replay(&mut self, sequence: &[SealedCase]) -> Result<RunReport> {
        sequence
            .iter()
            .try_fold(RunReport::default(), |so_far, case| so_far.then(|| self.panel.report(case)))
    }

    fn simplify(&self, case: &Case, nth: usize) -> Option<Case> {
        simplify::simplify(case, nth)
    }

    fn beginnings(&self, case: &Case) -> Vec<Case> {
        simplify::beginnings(case)
    }

    fn exports(&mut self, case: &Case, finding: &Finding) -> Result<Vec<Export>> {
        export::fixtures(&mut self.panel, case, finding)
    }
}
