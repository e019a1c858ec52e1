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
    let mut has_changed = false;
    loop {
        has_changed |= simplify(reproducer, &mut smallest, &mut finding, &keep_on)?;
        match earlier_sign(reproducer, &smallest, &finding, &keep_on)? {
            Some(earlier) => ((smallest, finding), has_changed) = (earlier, true),
            None => break,
        }
    }
    let is_shrunk = keep_on();
    // One try can take minutes, so none is spent on an input that there was no time to change.
    if !is_shrunk && !has_changed {
        return Ok(original);
    }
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
/// Says whether it kept any.
fn simplify<R: Reproducer>(
    reproducer: &mut R,
    input: &mut R::Input,
    finding: &mut Finding,
    keep_on: impl Fn() -> bool,
) -> Result<bool> {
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
    let (mut nth, mut progressed, mut has_changed) = (0, false, false);
    while keep_on() {
        match reproducer.simplify(input, nth) {
            Some(simpler) if same(reproducer.try_input(&simpler)?.1) => {
                (*input, progressed, has_changed) = (simpler, true, true)
            }
            Some(_) => nth += 1,
            None if progressed => (nth, progressed) = (0, false),
            None => break,
        }
    }
    Ok(has_changed)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Frequency;
    use crate::reproduce::scripted::{Scripted, crash};

    #[test]
    fn without_time_nothing_is_run() {
        let original = TriagedFinding::<Scripted> {
            finding: crash("a", "overflow"),
            flaky: false,
            frequency: Some(Frequency { shown: 2, runs: 2 }),
            is_shrunk: false,
            sequence: vec![1],
            input: 1,
        };
        let mut reproducer = Scripted::default();
        assert!(shrink(&mut reproducer, original, || false).unwrap().can_shrink());
        assert_eq!(reproducer.runs, 0);
    }
}
