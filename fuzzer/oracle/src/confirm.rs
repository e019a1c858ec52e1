//! Repeats a suspect on fresh instances.

use crate::Kind;
use crate::{Finding, Judge, Judgement};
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
    Known(Vec<String>),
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
    let (sealed, mut judgement) = judge.try_input(&input)?;
    let mut sequence = vec![sealed];
    if !judgement.is_finding() && !history.is_empty() {
        judge.refresh();
        judgement = judgement.then(|| judge.replay_while(&history, goes_on))?;
        sequence = history;
    }
    let (finding, flaky) = match judgement {
        Judgement::Known(deviations) => return Ok(Confirmation::Known(deviations)),
        Judgement::Found(repeated) => (*repeated, false),
        Judgement::Agreed => (finding, true),
    };
    Ok(Confirmation::Stands(Box::new(Confirmed {
        finding,
        flaky,
        is_shrunk: false,
        sequence,
        input,
    })))
}
