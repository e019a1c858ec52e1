//! Decides which mutants each campaign has switched on.
//!
//! Most that can be found fall within seconds, so each gets a short campaign alone. The rest share a
//! whole one, and a finding of that is traced to its mutant by halving. Only a mutant with which a
//! failure repeats alone, and without which it does not, counts as found.

use super::results::{NodeResults, Verdict};
use super::trial::{Failure, Length, MutantNode};
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::time::Duration;

const ALONE: Length = Length::Cut(Duration::from_secs(5));

pub(super) fn run(node: &MutantNode, time: Duration, results: &mut NodeResults) -> Result<()> {
    if results.alone.is_none() {
        eprintln!("Running a campaign of {} with no mutant on", humantime::format_duration(time));
        let all = Vec::from_iter(0..results.verdicts.len());
        for length in [Length::Whole(time), ALONE] {
            results.own_findings.extend(node.without_mutants(length)?);
            all.iter().for_each(|&mutant| results.note_reach(mutant, node.reach(mutant)));
        }
        // One that these campaigns have missed may yet be reached in the next.
        (results.alone, results.groups) = (Some(reached(node, &all)), vec![all]);
        results.save()?;
    }
    while let Some(mutant) = results.alone.as_mut().and_then(Vec::pop) {
        eprintln!("Trying mutant {mutant} alone");
        let ignored = results.own_findings.clone();
        if let Some(failure) = node.campaign(&[mutant], ALONE, &ignored)? {
            blame(node, &failure, &[mutant], &ignored, results)?;
        }
        results.save()?;
    }
    while !results.groups.is_empty() {
        try_last_group(node, time, results)?;
    }
    Ok(())
}

fn reached(node: &MutantNode, mutants: &[usize]) -> Vec<usize> {
    mutants.iter().copied().filter(|&mutant| node.reach(mutant) == Verdict::Reached).collect()
}

/// Until what is left of it has lasted through a campaign, or has been split.
fn try_last_group(node: &MutantNode, time: Duration, results: &mut NodeResults) -> Result<()> {
    let mut unrepeated = BTreeSet::new();
    while let Some(group) = results.groups.last().cloned() {
        eprintln!("Trying {} mutants together", group.len());
        let ignored = &results.own_findings | &unrepeated;
        let Some(failure) = node.campaign(&group, Length::Whole(time), &ignored)? else {
            group.iter().for_each(|&mutant| results.note_reach(mutant, node.reach(mutant)));
            results.groups.pop();
            break;
        };
        match (blame(node, &failure, &reached(node, &group), &ignored, results)?, failure) {
            (Blame::Explained, _) => {}
            (Blame::Clash(mutant), _) => move_apart(mutant, &mut results.groups),
            (Blame::DoesNotRepeat, Failure::Finding(found)) => {
                _ = unrepeated.insert(found.finding.id)
            }
            // No campaign goes on past an error.
            (Blame::DoesNotRepeat, Failure::Error { .. }) => {
                results.groups.pop();
                let halves = group.chunks(group.len().div_ceil(2).max(1)).map(<[usize]>::to_vec);
                results.groups.extend(halves.filter(|_| group.len() > 1));
                break;
            }
        }
        results.save()?;
    }
    results.save()
}

enum Blame {
    /// On a mutant, or on the node itself.
    Explained,
    /// It takes this mutant, and another.
    Clash(usize),
    DoesNotRepeat,
}

fn blame(
    node: &MutantNode,
    failure: &Failure,
    suspects: &[usize],
    ignored: &BTreeSet<String>,
    results: &mut NodeResults,
) -> Result<Blame> {
    let (repeats, (cause, seconds)) =
        (|on: &[usize]| node.repeats(failure, on, ignored), failure.cause());
    if !repeats(suspects)? {
        return Ok(Blame::DoesNotRepeat);
    }
    if repeats(&[])? {
        let Failure::Finding(found) = failure else { bail!("with no mutant on: {cause}") };
        results.own_findings.insert(found.finding.id.clone());
        return Ok(Blame::Explained);
    }
    let (mut passing, mut failing) = (0, suspects.len());
    while failing - passing > 1 {
        let middle = passing.midpoint(failing);
        *(if repeats(&suspects[..middle])? { &mut failing } else { &mut passing }) = middle;
    }
    let Some(&mutant) = suspects[..failing].last() else { return Ok(Blame::DoesNotRepeat) };
    // A rare finding of the node's own could have come and gone by chance.
    match (repeats(&[mutant])?, failing > 1) {
        (true, _) if !repeats(&[])? => {}
        (false, true) => return Ok(Blame::Clash(mutant)),
        _ => return Ok(Blame::DoesNotRepeat),
    }
    eprintln!(
        "  mutant {mutant} is found after {seconds:.0} s: {:.100}",
        dissent_util::printable(&cause)
    );
    results.note_found(mutant, cause, seconds);
    Ok(Blame::Explained)
}

/// From the last group to the one that comes after it.
fn move_apart(mutant: usize, groups: &mut Vec<Vec<usize>>) {
    if groups.len() < 2 {
        groups.insert(0, Vec::new());
    }
    if let [.., next, last] = &mut groups[..] {
        last.retain(|&member| member != mutant);
        next.push(mutant);
    }
}
