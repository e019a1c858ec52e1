//! Known deviations, the user's baseline, and the vote.

use crate::{Dispute, Finding, Kind, Side, Tally, bad_input, files};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const BASELINE_VERSION: u32 = 1;

/// A client's name without the version or path that follows its `@`.
pub fn bare_name(client: &str) -> &str {
    client.split_once('@').map_or(client, |(bare, _)| bare)
}

/// A real difference that needs no new finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deviation {
    pub name: String,
    /// Where it is public. A manifest must give one.
    #[serde(default)]
    pub link: String,
    #[serde(default)]
    pub reason: String,
    /// Each fact must contain its text. `cause` counts as a fact, and `says` is the client's answer.
    pub when: BTreeMap<String, String>,
}

impl Deviation {
    pub fn matches(&self, dispute: &Dispute, says: &str) -> bool {
        let kind = dispute.kind.to_string();
        let fact = |name: &str| match name {
            "says" => Some(says),
            "cause" => Some(dispute.cause.as_str()),
            "lane" => Some(dispute.lane.as_str()),
            "kind" => Some(kind.as_str()),
            _ => dispute.facts.get(name).map(String::as_str),
        };
        !self.when.is_empty()
            && self
                .when
                .iter()
                .all(|(name, text)| fact(name).is_some_and(|fact| fact.contains(text)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Voter {
    pub version: String,
    /// Clients that share an EVM cast one vote while they agree.
    pub evm: String,
    pub deviations: Vec<Deviation>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub voters: BTreeMap<String, Voter>,
    /// The ids of findings that the user's baseline accepts.
    pub accepted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Judgement {
    Agreed,
    /// Explained by these deviations, each as `client: name`, or by `baseline: id`.
    Known(Vec<String>),
    Found(Box<Finding>),
}

impl Judgement {
    pub fn is_finding(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Goes on to `next` unless this is a finding. A known deviation must not hide one.
    pub fn then(self, next: impl FnOnce() -> Result<Self>) -> Result<Self> {
        if self.is_finding() {
            return Ok(self);
        }
        Ok(match next()? {
            Self::Agreed => self,
            other => other,
        })
    }

    /// Counts a deviation or a sighting. Gives the finding on its first sighting, and again each time
    /// the count doubles: with more clients asked, a later one may turn out to be another finding.
    pub fn count(self, tally: &mut Tally) -> Option<Finding> {
        match self {
            Self::Agreed => None,
            Self::Known(names) => {
                names.iter().for_each(|name| tally.add(&["known_deviations", name], 1));
                None
            }
            Self::Found(finding) => {
                tally.add(&["sightings", &finding.id], 1);
                tally.get(&["sightings", &finding.id]).is_power_of_two().then_some(*finding)
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Baseline {
    version: u32,
    #[serde(default)]
    accept: Vec<String>,
    /// By client, with or without its version.
    #[serde(default)]
    deviation: BTreeMap<String, Vec<Deviation>>,
}

impl Rules {
    pub fn read_baseline(&mut self, path: &Path) -> Result<()> {
        let Baseline { version, accept, deviation } = files::read_toml(path)?;
        if version > BASELINE_VERSION {
            return Err(files::unreadable(
                path,
                format!("baseline version {version} needs a newer dissent"),
            ));
        }
        if let Some(vague) =
            deviation.values().flatten().find(|deviation| deviation.when.is_empty())
        {
            let (path, name) = (path.display(), &vague.name);
            return Err(bad_input(format!(
                "{path}: {name:?} has an empty `when`; copy facts from the finding's README"
            )));
        }
        self.accepted.extend(accept);
        for (name, voter) in &mut self.voters {
            let bare = bare_name(name);
            let names = [name.clone(), bare.into(), format!("{bare}@{}", voter.version)];
            let listed = deviation.iter().filter(|(client, _)| names.contains(client));
            voter.deviations.extend(listed.flat_map(|(_, deviations)| deviations.clone()));
        }
        Ok(())
    }

    /// The first of a client's deviations that explains its answer.
    pub fn deviation(&self, client: &str, dispute: &Dispute, says: &str) -> Option<&Deviation> {
        let verbatim = dispute.with_build_folders();
        let matches = |deviation: &&Deviation| {
            [dispute].into_iter().chain(&verbatim).any(|dispute| deviation.matches(dispute, says))
        };
        self.voters.get(client)?.deviations.iter().find(matches)
    }

    /// A client with a known deviation has no vote. The others must still agree.
    pub fn judge(&self, mut dispute: Dispute) -> Judgement {
        if !dispute.is_contested() {
            return Judgement::Agreed;
        }
        let mut known = Vec::new();
        let mut sides = dispute.sides.clone();
        for side in &mut sides {
            side.clients.retain(|client, says| {
                let deviation = self.deviation(client, &dispute, says);
                known.extend(deviation.map(|deviation| format!("{client}: {}", deviation.name)));
                deviation.is_none()
            });
        }
        sides.retain(|side| !side.clients.is_empty());
        dispute.sides = sides;
        if !dispute.is_contested() {
            return Judgement::Known(known);
        }
        if dispute.kind == Kind::Divergence && dispute.sides.len() == 1 {
            dispute.kind = Kind::Property;
        }
        let dissenters = self.dissenters(&dispute.sides);
        let finding = Finding::new(dispute, dissenters);
        let mut ids = [finding.id.clone()].into_iter().chain(finding.id_with_build_folders());
        if ids.any(|id| self.accepted.contains(&id)) {
            return Judgement::Known(vec![format!("baseline: {}", finding.id)]);
        }
        Judgement::Found(Box::new(finding))
    }

    fn dissenters(&self, sides: &[Side]) -> Vec<String> {
        let votes = |side: &Side| {
            let evms = side
                .clients
                .keys()
                .map(|client| self.voters.get(client).map_or(client, |voter| &voter.evm));
            evms.collect::<BTreeSet<_>>().len()
        };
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

    fn dispute(answers: &[(&str, u8)], wrong: Option<u8>) -> Dispute {
        let answers = answers
            .iter()
            .map(|&(client, answer)| (client.into(), answer, format!("answer {answer}")));
        Dispute {
            kind: Kind::Divergence,
            lane: "evm".into(),
            place: String::new(),
            cause: "a cause".into(),
            sides: Side::group(answers, |&answer| Some(answer) == wrong),
            facts: [("opcode".into(), "CREATE2".into())].into(),
            spot: crate::Spot::default(),
        }
    }

    #[test]
    fn a_baseline_made_from_a_cause_with_build_folders_still_matches() {
        let words = "panicked at /home/me/.cargo/registry/src/mirror/evm-1.0.0/src/call.rs";
        let crash = Dispute::failure(Kind::Crash, "evm", "a", words.into(), Default::default());
        let verbatim = Dispute { cause: crate::generalise(words), ..crash.clone() };
        let id = Finding::new(verbatim, vec!["a".into()]).id;
        assert_ne!(found(&Rules::default(), crash.clone()).id, id);
        let by_cause = "[[deviation.a]]\nname = 'known'\nwhen = { cause = 'home me cargo' }";
        for entry in [&format!("accept = ['{id}']"), by_cause] {
            let (file, mut rules) = (tempfile::NamedTempFile::new().unwrap(), Rules::default());
            rules.voters.insert(
                "a".into(),
                Voter { version: "1".into(), evm: "a".into(), deviations: Vec::new() },
            );
            std::fs::write(&file, format!("version = 1\n{entry}")).unwrap();
            rules.read_baseline(file.path()).unwrap();
            assert!(!rules.judge(crash.clone()).is_finding(), "{entry}");
        }
    }

    fn found(rules: &Rules, dispute: Dispute) -> Finding {
        match rules.judge(dispute) {
            Judgement::Found(finding) => *finding,
            other => panic!("expected a finding, got {other:?}"),
        }
    }

    fn excusing(client: &str, fact: &str, text: &str) -> Rules {
        let when = [(fact.into(), text.into())].into();
        let deviation =
            Deviation { name: "quirk".into(), link: String::new(), reason: String::new(), when };
        let voter =
            Voter { version: "1.0.0".into(), evm: client.into(), deviations: vec![deviation] };
        Rules { voters: [(client.into(), voter)].into(), ..Rules::default() }
    }

    #[test]
    fn the_minority_dissents_and_a_tie_lists_everyone() {
        let rules = Rules::default();
        assert_eq!(found(&rules, dispute(&[("a", 1), ("b", 2), ("c", 1)], None)).dissenters, ["b"]);
        assert_eq!(found(&rules, dispute(&[("a", 1), ("b", 2)], None)).dissenters, ["a", "b"]);
        assert_eq!(rules.judge(dispute(&[("a", 1), ("b", 1)], None)), Judgement::Agreed);
    }

    #[test]
    fn clients_that_share_an_evm_cast_one_vote() {
        let voter =
            || Voter { version: "1.0.0".into(), evm: "revm".into(), deviations: Vec::new() };
        let rules = Rules {
            voters: [("revm".into(), voter()), ("reth".into(), voter())].into(),
            ..Rules::default()
        };
        let finding = found(&rules, dispute(&[("revm", 1), ("reth", 1), ("geth", 2)], None));
        assert_eq!(finding.dissenters, ["geth", "reth", "revm"]);
    }

    #[test]
    fn a_baseline_names_a_client_with_or_without_its_version() {
        let baseline = tempfile::NamedTempFile::new().unwrap();
        for (name, applies) in [("b", true), ("b@1.0.0", true), ("b@1.0.1", false)] {
            let deviation = "name = 'mine'\nwhen = { cause = 'a cause' }";
            let text = format!("version = 1\n[[deviation.'{name}']]\n{deviation}");
            std::fs::write(&baseline, text).unwrap();
            let mut rules = excusing("b", "opcode", "CALL");
            rules.read_baseline(baseline.path()).unwrap();
            let judgement = rules.judge(dispute(&[("a", 1), ("b", 2)], None));
            assert_eq!(matches!(judgement, Judgement::Known(_)), applies, "{name}");
        }
    }

    #[test]
    fn a_broken_rule_outweighs_a_majority() {
        let rules = Rules::default();
        assert_eq!(
            found(&rules, dispute(&[("a", 1), ("b", 1), ("c", 2)], Some(1))).dissenters,
            ["a", "b"]
        );
        assert_eq!(found(&rules, dispute(&[("a", 1)], Some(1))).dispute.kind, Kind::Property);
    }

    #[test]
    fn a_deviation_excuses_only_its_client_and_only_when_it_matches() {
        let split = || dispute(&[("a", 1), ("b", 2), ("c", 1)], None);
        assert_eq!(
            excusing("b", "opcode", "CREATE").judge(split()),
            Judgement::Known(vec!["b: quirk".into()])
        );
        assert_eq!(found(&excusing("b", "opcode", "CALL"), split()).dissenters, ["b"]);
        assert_eq!(found(&excusing("b", "forgery", ""), split()).dissenters, ["b"]);
        assert_eq!(found(&excusing("a", "opcode", "CREATE"), split()).dissenters, ["b", "c"]);
    }
}
