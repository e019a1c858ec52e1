//! Repeats a suspect on fresh instances.

use crate::Kind;
use crate::{Finding, Judge, Known};
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A difference that has been seen once.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Suspect<J: Judge> {
    pub finding: Finding,
    pub input: J::Input,
    /// What the same instances ran, ending with this input. A worker that died leaves none.
    pub history: Vec<J::Sealed>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Confirmed<J: Judge> {
    pub finding: Finding,
    /// It did not show again.
    pub flaky: bool,
    /// Shrinking ran until nothing was left to try.
    #[serde(default)]
    pub is_shrunk: bool,
    /// What to replay. It has more than one entry where the earlier ones are needed.
    pub sequence: Vec<J::Sealed>,
    /// The intent behind the last entry.
    pub input: J::Input,
}

impl<J: Judge> Confirmed<J> {
    pub fn can_shrink(&self) -> bool {
        // Each step that kept a hang would cost a whole time limit.
        !self.is_shrunk
            && !self.flaky
            && self.sequence.len() == 1
            && self.finding.dispute.kind != Kind::Hang
    }
}

pub enum Confirmation<J: Judge> {
    /// With every client's answer in, it is explained by these deviations.
    Known(Vec<(String, Known)>),
    Stands(Box<Confirmed<J>>),
}

pub fn confirm<J: Judge>(judge: &mut J, suspect: Suspect<J>) -> Result<Confirmation<J>> {
    confirm_while(judge, suspect, &|| true)
}

/// A suspect whose history is given up is flaky, and keeps that history for a later replay.
pub fn confirm_while<J: Judge>(
    judge: &mut J,
    suspect: Suspect<J>,
    goes_on: &dyn Fn() -> bool,
) -> Result<Confirmation<J>> {
    let Suspect { finding, input, history } = suspect;
    judge.refresh();
    let (sealed, mut report) = judge.try_input(&input)?;
    let mut sequence = vec![sealed];
    if !report.is_finding() && !history.is_empty() {
        judge.refresh();
        report = report.then(|| judge.replay_while(&history, goes_on))?;
        sequence = history;
    }
    let known: Vec<_> = report.known().cloned().collect();
    let (finding, flaky) = match report.findings.into_iter().next() {
        Some(repeated) => (repeated, false),
        None if known.is_empty() => (finding, true),
        None => return Ok(Confirmation::Known(known)),
    };
    Ok(Confirmation::Stands(Box::new(Confirmed {
        finding,
        flaky,
        is_shrunk: false,
        sequence,
        input,
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Check, Dispute, Export, Judgement, RunReport};
    use dissent_chain::format::Format;

    fn crash() -> Finding {
        let dispute = Dispute::failure(Kind::Crash, "sums", "a", "overflow".into(), [].into());
        Finding::new(dispute, vec!["a".into()])
    }

    /// Its client adds up what it is given, and crashes past a byte.
    struct Sums(u8);

    impl Judge for Sums {
        type Input = u8;
        type Sealed = u8;

        const LANE: &'static str = "sums";
        const INPUT: Format = Format { name: "sum", version: 1 };

        fn refresh(&mut self) {
            self.0 = 0;
        }

        fn try_input(&mut self, input: &u8) -> Result<(u8, RunReport)> {
            Ok((*input, self.replay(&[*input])?))
        }

        fn replay(&mut self, sequence: &[u8]) -> Result<RunReport> {
            self.replay_while(sequence, &|| true)
        }

        fn replay_while(
            &mut self,
            sequence: &[u8],
            goes_on: &dyn Fn() -> bool,
        ) -> Result<RunReport> {
            let mut terms = sequence.iter().take_while(|_| goes_on());
            let sum = terms.try_fold(self.0, |sum, &term| sum.checked_add(term));
            self.0 = sum.unwrap_or(0);
            let judgement = sum.map_or(Judgement::Found(crash().into()), |_| Judgement::Agreed);
            Ok(RunReport::of(Check::Execution, ["a"], judgement))
        }

        fn simplify(&self, _: &u8, _: usize) -> Option<u8> {
            None
        }

        fn exports(&mut self, _: &u8, _: &Finding) -> Result<Vec<Export>> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn a_history_that_is_given_up_leaves_a_flaky_finding_that_keeps_it() {
        for has_time in [true, false] {
            let suspect = Suspect { finding: crash(), input: 100, history: vec![200, 100] };
            let confirmation = confirm_while(&mut Sums(0), suspect, &|| has_time).unwrap();
            let Confirmation::Stands(confirmed) = confirmation else { panic!("nothing is known") };
            assert_eq!((confirmed.flaky, confirmed.sequence), (!has_time, vec![200, 100]));
        }
    }
}
