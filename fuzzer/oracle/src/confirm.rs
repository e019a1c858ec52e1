//! Repeats a suspect on fresh instances, and shrinks it.

use crate::{Finding, Judge, Judgement, Kind};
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
    /// What to replay. It has more than one entry where the earlier ones are needed.
    pub sequence: Vec<J::Sealed>,
    /// The intent behind the last entry.
    pub input: J::Input,
}

pub enum Confirmation<J: Judge> {
    /// With every client's answer in, it is explained by these deviations.
    Known(Vec<String>),
    Stands(Box<Confirmed<J>>),
}

pub fn confirm<J: Judge>(judge: &mut J, suspect: Suspect<J>) -> Result<Confirmation<J>> {
    let Suspect { finding, input, history } = suspect;
    judge.refresh();
    let (sealed, mut judgement) = judge.try_input(&input)?;
    let mut sequence = vec![sealed];
    if !judgement.is_finding() && !history.is_empty() {
        judge.refresh();
        judgement = judgement.then(|| judge.replay(&history))?;
        sequence = history;
    }
    let (finding, flaky) = match judgement {
        Judgement::Known(deviations) => return Ok(Confirmation::Known(deviations)),
        Judgement::Found(repeated) => (*repeated, false),
        Judgement::Agreed => (finding, true),
    };
    Ok(Confirmation::Stands(Box::new(Confirmed { finding, flaky, sequence, input })))
}

/// Keeps each simplification that gives the same finding, until none does or `keep_on` says to stop.
pub fn shrink<J: Judge>(
    judge: &mut J,
    original: Confirmed<J>,
    keep_on: impl Fn() -> bool,
) -> Result<Confirmed<J>> {
    // Each step that kept a hang would cost a whole time limit.
    if original.flaky || original.sequence.len() > 1 || original.finding.dispute.kind == Kind::Hang
    {
        return Ok(original);
    }
    let same = |judgement: &Judgement| matches!(judgement, Judgement::Found(found) if found.id == original.finding.id);
    let mut smallest = original.input.clone();
    let (mut nth, mut progressed) = (0, false);
    while keep_on() {
        match judge.simplify(&smallest, nth) {
            Some(simpler) if same(&judge.try_input(&simpler)?.1) => {
                (smallest, progressed) = (simpler, true)
            }
            Some(_) => nth += 1,
            None if progressed => (nth, progressed) = (0, false),
            None => break,
        }
    }
    // The instances were reused while shrinking, so the result has to be confirmed again.
    judge.refresh();
    Ok(match judge.try_input(&smallest)? {
        (sealed, Judgement::Found(finding)) if finding.id == original.finding.id => {
            Confirmed { finding: *finding, flaky: false, sequence: vec![sealed], input: smallest }
        }
        _ => original,
    })
}
