//! Shrinks a finding's input, and tries its prefixes for an earlier difference.

use crate::{Finding, Reproducer, RunReport, TriagedFinding};
use anyhow::Result;

/// Goes on until nothing is left to try, or `keep_on` says to stop.
///
/// One fault can show in many ways: a wrong balance, and then whatever reads it. If the smallest
/// input still differs with its end cut off, what was cut was only a symptom, and the result is the
/// finding that remains. It may have another id.
pub fn shrink<R: Reproducer>(
    reproducer: &mut R,
    original: TriagedFinding<R>,
    keep_on: impl Fn() -> bool,
) -> Result<TriagedFinding<R>> {
    if !original.can_shrink() {
        return Ok(original);
    }
    reproducer.focus(&original.finding);
    let (mut smallest, mut finding) = (original.input.clone(), original.finding.clone());
    loop {
        smallest = simplest(reproducer, smallest, &mut finding, &keep_on)?;
        match earlier_sign(reproducer, &smallest, &finding, &keep_on)? {
            Some(earlier) => (smallest, finding) = earlier,
            None => break,
        }
    }
    let is_shrunk = keep_on();
    // The instances were reused while shrinking, so the result has to be confirmed again.
    for _ in 0..R::TRIES {
        reproducer.refresh();
        let (sealed, report) = reproducer.try_input(&smallest)?;
        if let Some(finding) = report.findings.into_iter().find(|again| again.id == finding.id) {
            let (sequence, input) = (vec![sealed], smallest);
            return Ok(TriagedFinding { finding, is_shrunk, sequence, input, ..original });
        }
    }
    Ok(original)
}

/// Keeps each simplification that gives the same finding. A tie may rest on a known deviation in the
/// input, which took a vote away, so one that gives a majority on the same cause takes its place.
fn simplest<R: Reproducer>(
    reproducer: &mut R,
    mut input: R::Input,
    finding: &mut Finding,
    keep_on: impl Fn() -> bool,
) -> Result<R::Input> {
    let mut same = |report: RunReport| {
        let is_decided = |finding: &Finding| !finding.is_tie() && finding.outvoted.is_empty();
        let settles = |found: &Finding| {
            found.mismatch.cause == finding.mismatch.cause
                && (is_decided(found) && !is_decided(finding))
                && found.dissenters.iter().all(|client| finding.dissenters.contains(client))
        };
        let kept =
            report.findings.into_iter().find(|found| found.id == finding.id || settles(found));
        kept.map(|kept| *finding = kept).is_some()
    };
    let (mut nth, mut progressed) = (0, false);
    while keep_on() {
        match reproducer.simplify(&input, nth) {
            Some(simpler) if same(reproducer.try_input(&simpler)?.1) => {
                (input, progressed) = (simpler, true)
            }
            Some(_) => nth += 1,
            None if progressed => (nth, progressed) = (0, false),
            None => break,
        }
    }
    Ok(input)
}

fn earlier_sign<R: Reproducer>(
    reproducer: &mut R,
    input: &R::Input,
    finding: &Finding,
    keep_on: impl Fn() -> bool,
) -> Result<Option<(R::Input, Finding)>> {
    for shorter in reproducer.prefixes(input).into_iter().take_while(|_| keep_on()) {
        let is_alike = |found: &Finding| {
            (&found.dissenters, found.mismatch.kind) == (&finding.dissenters, finding.mismatch.kind)
        };
        if let Some(found) = reproducer.try_input(&shorter)?.1.findings.into_iter().find(is_alike) {
            return Ok(Some((shorter, found)));
        }
    }
    Ok(None)
}
