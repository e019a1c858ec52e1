//! Makes a finding small, and follows it back to its earliest sign.

use crate::{Confirmed, Finding, Judge, RunReport};
use anyhow::Result;

/// Goes on until nothing is left to try, or `keep_on` says to stop.
///
/// One fault can show in many ways: a wrong balance, and then whatever reads it. If the smallest
/// input still differs with its end cut off, what was cut was only a symptom, and the result is the
/// finding that remains. It may have another id.
pub fn shrink<J: Judge>(
    judge: &mut J,
    original: Confirmed<J>,
    keep_on: impl Fn() -> bool,
) -> Result<Confirmed<J>> {
    if !original.can_shrink() {
        return Ok(original);
    }
    judge.focus(&original.finding);
    let (mut smallest, mut finding) = (original.input.clone(), original.finding.clone());
    loop {
        smallest = simplest(judge, smallest, &mut finding, &keep_on)?;
        match earlier_sign(judge, &smallest, &finding, &keep_on)? {
            Some(earlier) => (smallest, finding) = earlier,
            None => break,
        }
    }
    let is_shrunk = keep_on();
    // The instances were reused while shrinking, so the result has to be confirmed again.
    judge.refresh();
    let (sealed, report) = judge.try_input(&smallest)?;
    Ok(match report.findings.into_iter().find(|again| again.id == finding.id) {
        Some(again) => Confirmed {
            finding: again,
            is_shrunk,
            sequence: vec![sealed],
            input: smallest,
            ..original
        },
        None => original,
    })
}

/// Keeps each simplification that gives the same finding. A tie may rest on a known deviation in the
/// input, which took a vote away, so one that gives a majority on the same cause takes its place.
fn simplest<J: Judge>(
    judge: &mut J,
    mut input: J::Input,
    finding: &mut Finding,
    keep_on: impl Fn() -> bool,
) -> Result<J::Input> {
    let mut same = |report: RunReport| {
        let is_decided = |finding: &Finding| !finding.is_tie() && finding.outvoted.is_empty();
        let settles = |found: &Finding| {
            found.dispute.cause == finding.dispute.cause
                && (is_decided(found) && !is_decided(finding))
                && found.dissenters.iter().all(|client| finding.dissenters.contains(client))
        };
        let kept =
            report.findings.into_iter().find(|found| found.id == finding.id || settles(found));
        kept.map(|kept| *finding = kept).is_some()
    };
    let (mut nth, mut progressed) = (0, false);
    while keep_on() {
        match judge.simplify(&input, nth) {
            Some(simpler) if same(judge.try_input(&simpler)?.1) => {
                (input, progressed) = (simpler, true)
            }
            Some(_) => nth += 1,
            None if progressed => (nth, progressed) = (0, false),
            None => break,
        }
    }
    Ok(input)
}

fn earlier_sign<J: Judge>(
    judge: &mut J,
    input: &J::Input,
    finding: &Finding,
    keep_on: impl Fn() -> bool,
) -> Result<Option<(J::Input, Finding)>> {
    for shorter in judge.beginnings(input).into_iter().take_while(|_| keep_on()) {
        let is_alike = |found: &Finding| {
            (&found.dissenters, found.dispute.kind) == (&finding.dissenters, finding.dispute.kind)
        };
        if let Some(found) = judge.try_input(&shorter)?.1.findings.into_iter().find(is_alike) {
            return Ok(Some((shorter, found)));
        }
    }
    Ok(None)
}

/// The parts of a list to try leaving out: all but the last item, then halves, quarters and so on.
pub fn spans(len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let sizes =
        std::iter::successors(Some(len.div_ceil(2)), |size| (*size > 1).then_some(size / 2));
    let parts = sizes.filter(|&size| size > 0).flat_map(move |size| {
        (0..len).step_by(size).map(move |start| start..len.min(start + size))
    });
    (len > 2).then(|| 0..len - 1).into_iter().chain(parts)
}
