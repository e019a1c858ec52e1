//! The vote, with known deviations and the user's baseline set aside.

use crate::{Deviation, Finding, FindingKind, Known, Mismatch, Side};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A client's name without the version or path that follows its `@`.
pub fn bare_name(client: &str) -> &str {
    client.split_once('@').map_or(client, |(bare, _)| bare)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Voter {
    pub version: String,
    /// Clients that share an EVM cast one vote while they agree.
    pub evm: String,
    /// Its side wins a tie.
    pub is_reference: bool,
    pub deviations: Vec<Deviation>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub voters: BTreeMap<String, Voter>,
    /// The ids of findings that the user's baseline accepts.
    pub accepted: BTreeSet<String>,
}

/// What came of one comparison. It says nothing of a client that was not compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VoteResult {
    Agreed,
    /// Each client that differs, with why that is no finding.
    Known(Vec<(String, Known)>),
    Found(Box<Finding>),
}

impl VoteResult {
    pub fn is_finding(&self) -> bool {
        matches!(self, Self::Found(_))
    }
}

impl Rules {
    /// The first of a client's deviations that explains its answer.
    pub fn deviation(
        &self,
        client: &str,
        mismatch: &Mismatch,
        message: &str,
    ) -> Option<&Deviation> {
        self.voters.get(client)?.deviations.iter().find(|it| it.matches(mismatch, message))
    }

    /// A client with a known deviation has no vote. The others must still agree, and one that gives
    /// the same answer as a proven deviation is wrong.
    pub fn judge(&self, mut mismatch: Mismatch) -> VoteResult {
        if !mismatch.has_dissent() {
            return VoteResult::Agreed;
        }
        let deviating = self.sharing_a_proven_deviation(&mismatch);
        let answers = mismatch.sides.iter().flat_map(|side| &side.clients);
        let known = answers.filter_map(|(client, message)| {
            let deviation = self.deviation(client, &mismatch, message)?;
            Some((client.clone(), Known::Deviation(deviation.name.clone())))
        });
        let mut known: Vec<_> = known.collect();
        mismatch.retain(|client| known.iter().all(|(deviant, _)| deviant != client));
        if !mismatch.has_dissent() {
            return VoteResult::Known(known);
        }
        if mismatch.kind == FindingKind::Divergence && mismatch.sides.len() == 1 {
            mismatch.kind = FindingKind::Property;
        }
        let dissenters = self.dissenters(&mismatch.sides);
        let mut finding = Finding::new(mismatch, dissenters);
        if let Some(wrong) = self.overriding_dissenters(&finding, &deviating) {
            finding.reassign_blame(wrong);
        }
        if let Some(id) = finding.ids().find(|id| self.accepted.contains(id)) {
            let accepted = |client: &String| (client.clone(), Known::Accepted(id.clone()));
            known.extend(finding.dissenters.iter().map(accepted));
            return VoteResult::Known(known);
        }
        VoteResult::Found(Box::new(Finding { known, ..finding }))
    }

    /// Why a stored finding or candidate is none under these rules, which may be newer than it is.
    pub fn known(&self, finding: &Finding) -> Option<Vec<(String, Known)>> {
        let accepted = |client: &String| (client.clone(), Known::Accepted(finding.id.clone()));
        match self.judge(finding.mismatch.clone()) {
            _ if self.accepted.contains(&finding.id) => {
                Some(finding.dissenters.iter().map(accepted).collect())
            }
            VoteResult::Known(known) => Some(known),
            _ => None,
        }
    }

    /// The clients of each side that holds a deviation with an input to show it. One without, as in a
    /// baseline, may be wide enough to match its client's right answers too.
    fn sharing_a_proven_deviation(&self, mismatch: &Mismatch) -> BTreeSet<String> {
        let is_proven = |(client, message): (&String, &String)| {
            self.deviation(client, mismatch, message).is_some_and(|it| it.input.is_some())
        };
        let sides = mismatch.sides.iter().filter(|side| side.clients.iter().any(is_proven));
        sides.flat_map(|side| side.clients.keys().cloned()).collect()
    }

    fn overriding_dissenters(
        &self,
        finding: &Finding,
        deviating: &BTreeSet<String>,
    ) -> Option<Vec<String>> {
        let sides = &finding.mismatch.sides;
        let clients = |side: &Side| side.clients.keys().cloned().collect::<Vec<_>>();
        if finding.mismatch.breaks_rule() {
            return None;
        }
        let deviates = |side: &Side| side.clients.keys().any(|it| deviating.contains(it));
        let (wrong, rest): (Vec<_>, Vec<_>) = sides.iter().cloned().partition(deviates);
        if !wrong.is_empty() && !rest.is_empty() {
            return Some(wrong.iter().flat_map(clients).chain(self.dissenters(&rest)).collect());
        }
        let is_reference =
            |client: &String| self.voters.get(client).is_some_and(|it| it.is_reference);
        let (right, others): (Vec<_>, Vec<_>) =
            sides.iter().partition(|side| side.clients.keys().any(is_reference));
        (finding.is_tie() && right.len() == 1)
            .then(|| others.into_iter().flat_map(clients).collect())
    }

    fn dissenters(&self, sides: &[Side]) -> Vec<String> {
        let evm = |client: &String| self.voters.get(client).map_or(client, |it| &it.evm).clone();
        let votes = |side: &Side| side.clients.keys().map(evm).collect::<BTreeSet<_>>().len();
        let total: usize = sides.iter().map(votes).sum();
        let ruled = sides.iter().any(|side| side.breaks_rule);
        let dissents =
            |side: &&Side| if ruled { side.breaks_rule } else { 2 * votes(side) <= total };
        sides.iter().filter(dissents).flat_map(|side| side.clients.keys().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mismatch(answers: &[(&str, u8)], wrong: Option<u8>) -> Mismatch {
        let answers = answers
            .iter()
            .map(|&(client, answer)| (client.into(), answer, format!("answer {answer}")));
        Mismatch {
            kind: FindingKind::Divergence,
            lane: "evm".into(),
            place: String::new(),
            cause: crate::Property::new("opcode", "{}").about("CREATE2").with_text("a cause"),
            sides: Side::group(answers, |&answer| Some(answer) == wrong),
            facts: [(crate::Fact::Opcode, "CREATE2".into())].into(),
            location: crate::Location::default(),
        }
    }

    fn found(rules: &Rules, mismatch: Mismatch) -> Finding {
        match rules.judge(mismatch) {
            VoteResult::Found(finding) => *finding,
            other => panic!("expected a finding, got {other:?}"),
        }
    }

    fn with_deviation(client: &str, fact: &str, text: &str) -> Rules {
        let deviation = toml::from_str(&format!("name = 'quirk'\nwhen.{fact} = '{text}'")).unwrap();
        let voter = Voter {
            version: "1.0.0".into(),
            evm: client.into(),
            deviations: vec![deviation],
            ..Voter::default()
        };
        Rules { voters: [(client.into(), voter)].into(), ..Rules::default() }
    }

    #[test]
    fn the_minority_dissents_and_a_tie_lists_everyone() {
        let rules = Rules::default();
        assert_eq!(
            found(&rules, mismatch(&[("a", 1), ("b", 2), ("c", 1)], None)).dissenters,
            ["b"]
        );
        assert_eq!(found(&rules, mismatch(&[("a", 1), ("b", 2)], None)).dissenters, ["a", "b"]);
        assert_eq!(rules.judge(mismatch(&[("a", 1), ("b", 1)], None)), VoteResult::Agreed);
    }

    #[test]
    fn clients_that_share_an_evm_cast_one_vote() {
        let voter = || Voter { evm: "revm".into(), ..Voter::default() };
        let rules = Rules {
            voters: [("revm".into(), voter()), ("reth".into(), voter())].into(),
            ..Rules::default()
        };
        let finding = found(&rules, mismatch(&[("revm", 1), ("reth", 1), ("geth", 2)], None));
        assert_eq!(finding.dissenters, ["geth", "reth", "revm"]);
    }

    #[test]
    fn a_baseline_names_a_client_with_or_without_its_version() {
        let baseline = tempfile::NamedTempFile::new().unwrap();
        for (name, applies) in [("b", true), ("b@1.0.0", true), ("b@1.0.1", false)] {
            let deviation = "name = 'mine'\nwhen = { cause = 'CREATE2' }";
            let text = format!("version = 1\n[[deviation.'{name}']]\n{deviation}");
            std::fs::write(&baseline, text).unwrap();
            let mut rules = with_deviation("b", "opcode", "CALL");
            rules.read_baseline(baseline.path(), &Default::default()).unwrap();
            let vote = rules.judge(mismatch(&[("a", 1), ("b", 2)], None));
            assert_eq!(matches!(vote, VoteResult::Known(_)), applies, "{name}");
        }
    }

    #[test]
    fn the_reference_wins_a_tie_under_the_same_id_and_loses_to_a_majority() {
        let reference = Voter { evm: "spec".into(), is_reference: true, ..Voter::default() };
        let rules = Rules { voters: [("spec".into(), reference)].into(), ..Rules::default() };
        let tie = || mismatch(&[("a", 1), ("b", 1), ("c", 2), ("spec", 2)], None);
        assert_eq!(found(&rules, tie()).dissenters, ["a", "b"]);
        assert!(found(&rules, tie()).ids().eq(found(&Rules::default(), tie()).ids()));
        let outvoted = mismatch(&[("a", 1), ("b", 1), ("spec", 2)], None);
        assert_eq!(found(&rules, outvoted).dissenters, ["spec"]);
    }

    #[test]
    fn the_answer_of_a_proven_deviation_is_wrong_whoever_else_gives_it() {
        let mut rules = with_deviation("a", "opcode", "CREATE2");
        rules.voters.get_mut("a").unwrap().deviations[0].input = Some("shown.json".into());
        let tie = found(&rules, mismatch(&[("a", 1), ("b", 2), ("c", 1)], None));
        assert_eq!(tie.dissenters, ["c"]);
        assert_eq!(tie.known, [("a".into(), Known::Deviation("quirk".into()))]);
        let majority = mismatch(&[("a", 1), ("b", 2), ("c", 1), ("d", 1)], None);
        assert_eq!(found(&rules, majority).dissenters, ["c", "d"]);
    }

    #[test]
    fn a_broken_rule_outweighs_a_majority() {
        let rules = Rules::default();
        assert_eq!(
            found(&rules, mismatch(&[("a", 1), ("b", 1), ("c", 2)], Some(1))).dissenters,
            ["a", "b"]
        );
        assert_eq!(
            found(&rules, mismatch(&[("a", 1)], Some(1))).mismatch.kind,
            FindingKind::Property
        );
    }

    #[test]
    fn a_deviation_covers_only_its_client_and_only_when_it_matches() {
        let split = || mismatch(&[("a", 1), ("b", 2), ("c", 1)], None);
        assert_eq!(
            with_deviation("b", "opcode", "CREATE2").judge(split()),
            VoteResult::Known(vec![("b".into(), Known::Deviation("quirk".into()))])
        );
        assert_eq!(found(&with_deviation("b", "opcode", "CREATE"), split()).dissenters, ["b"]);
        assert_eq!(found(&with_deviation("b", "forgery", "state-root"), split()).dissenters, ["b"]);
        assert_eq!(
            found(&with_deviation("a", "opcode", "CREATE2"), split()).dissenters,
            ["b", "c"]
        );
    }
}
