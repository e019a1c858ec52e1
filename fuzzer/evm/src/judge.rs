//! Repeats cases with every client in a process of its own, where a crash or a hang costs nothing.

use crate::panel::{Member, Panel};
use crate::{LANE, Setup, simplify};
use anyhow::Result;
use dissent_adapter::Session;
use dissent_chain::fixture::export;
use dissent_chain::format::Format;
use dissent_chain::{Case, Depth, Fork, SealedCase};
use dissent_oracle::{Finding, Judge, Judgement, Tally};

pub struct EvmJudge {
    setup: Setup,
    panel: Panel,
}

impl EvmJudge {
    pub fn new(setup: Setup) -> Self {
        let mut judge = Self { panel: Panel::new(Vec::new(), setup.rules.clone()), setup };
        judge.refresh();
        judge
    }

    /// A blockchain test whose expected results are one member's, if that member can seal the case.
    fn fixture(member: &mut Member, case: &Case, name: &str) -> Option<String> {
        let sealed = dissent_seal::seal(case, Depth::Import, &mut *member.adapter).ok()?;
        let head = sealed.valid.iter().rposition(|&valid| valid).map_or(0, |block| block + 1);
        let post_state = Session(&mut *member.adapter).dump(head).ok()?;
        let comment = format!(
            "Found by dissent. Sealed by {} {}.",
            member.client.name, member.client.version
        );
        export::blockchain_test(name, &comment, &sealed.import?, &sealed.valid, &post_state)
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
        if executed.1.is_finding() || case.schedule.first < Fork::Paris {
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
        simplify(case, nth)
    }

    /// Sealed by the majority, or once for each side where there is none.
    fn exports(&mut self, case: &Case, finding: &Finding) -> Result<Vec<(String, String)>> {
        let members = &mut self.panel.members;
        let can_seal = |member: &Member| member.client.offers(Depth::Execute, &case.schedule);
        let in_majority = |member: &Member| {
            let (name, sides) = (&member.client.name, &finding.dispute.sides);
            let took_a_side =
                sides.len() == 1 || sides.iter().any(|side| side.clients.contains_key(name));
            can_seal(member) && took_a_side && !finding.dissenters.contains(name)
        };
        let mut sealers: Vec<usize> = members.iter().position(in_majority).into_iter().collect();
        if sealers.is_empty() {
            let of_side = |side: &dissent_oracle::Side| {
                members.iter().position(|member| {
                    can_seal(member) && side.clients.contains_key(&member.client.name)
                })
            };
            sealers = finding.dispute.sides.iter().filter_map(of_side).collect();
        }
        let fixtures = sealers
            .into_iter()
            .filter_map(|index| Self::fixture(&mut members[index], case, &finding.id));
        let name = |nth: usize| {
            if nth == 1 { "fixture.json".into() } else { format!("fixture-{nth}.json") }
        };
        Ok((1..).map(name).zip(fixtures).collect())
    }

    fn tally(&self) -> Tally {
        self.panel.tally.clone()
    }
}
