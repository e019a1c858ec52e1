//! Repeats cases with every client in a process of its own, where a crash or a hang costs nothing.

use crate::panel::{Member, Panel};
use crate::{LANE, Setup, export, simplify};
use anyhow::Result;
use dissent_chain::format::Format;
use dissent_chain::{Case, Depth, SealedCase};
use dissent_oracle::{Export, Finding, Judge, Judgement, Tally};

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
        self.imports = true;
    }

    /// Drops the slow clients that only swell the majority.
    fn focus(&mut self, finding: &Finding) {
        self.imports = finding.dispute.facts.get("depth") != Some(&Depth::Execute.to_string());
        let members = &mut self.panel.members;
        let dissents = |member: &Member| finding.dissenters.contains(&member.client.name);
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

    fn try_input(&mut self, case: &Case) -> Result<(SealedCase, Judgement)> {
        let mut at = |depth| -> Result<_> {
            Ok(match self.panel.seal(case, depth)? {
                Ok(sealed) => {
                    let sealed = sealed.import.unwrap_or(sealed.execute);
                    let judgement = self.panel.examine(&sealed)?;
                    (sealed, judgement)
                }
                Err(interrupted) => interrupted,
            })
        };
        let executed = at(Depth::Execute)?;
        if executed.1.is_finding() || !self.imports || !case.is_importable() {
            return Ok(executed);
        }
        let imported = at(Depth::Import)?;
        Ok(if imported.1 == Judgement::Agreed { executed } else { imported })
    }

    fn replay(&mut self, sequence: &[SealedCase]) -> Result<Judgement> {
        let Some((last, earlier)) = sequence.split_last() else { return Ok(Judgement::Agreed) };
        for case in earlier {
            if let found @ Judgement::Found(_) = self.panel.examine(case)? {
                return Ok(found);
            }
        }
        self.panel.examine(last)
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

    fn tally(&self) -> Tally {
        self.panel.tally.clone()
    }
}
