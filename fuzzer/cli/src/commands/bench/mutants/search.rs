//! Finds the first case that shows each mutant.
//!
//! Most mutants fall to the first few cases that reach them. The rest have to be run on all the others,
//! so they are switched on together, and told apart by halving when a case differs. Only a mutant that
//! is on alone ever counts as found.

use super::baseline::Baseline;
use super::build::{MutantBuild, MutantProcess};
use super::results::{SuiteResults, Verdict};
use anyhow::Result;
use dissent_evm::CaseLog;
use dissent_process::cores;
use dissent_util::{ProgressLine, share_out};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

const CASES_ALONE: usize = 24;
/// Progress is saved after each.
const CHUNK: usize = 2_000;

struct Search<'a> {
    build: &'a MutantBuild,
    log: &'a CaseLog,
    baseline: &'a Baseline,
    results: Mutex<&'a mut SuiteResults>,
}

/// Mutants that are on together, in a process that lasts until they change or a case differs.
#[derive(Default)]
struct Group {
    members: Vec<usize>,
    process: Option<MutantProcess>,
}

impl Group {
    fn of(members: &[usize]) -> Self {
        Self { members: members.into(), process: None }
    }

    /// Gives those that it takes out.
    fn remove(&mut self, is_out: impl Fn(usize) -> bool) -> Vec<usize> {
        let removed: Vec<_> = self.members.extract_if(.., |mutant| is_out(*mutant)).collect();
        self.process.take_if(|_| !removed.is_empty());
        removed
    }
}

pub(super) fn run(
    build: &MutantBuild,
    log: &CaseLog,
    baseline: &Baseline,
    results: &mut SuiteResults,
    file: &Path,
) -> Result<()> {
    let (done, cores) = (results.searched_chunks.clone(), cores::allowed()?);
    let search = Search { build, log, baseline, results: Mutex::new(results) };
    let progress = Mutex::new(ProgressLine::default());
    let show = |what: String| {
        progress.lock().show(&format!("{what}; {} found", search.results.lock().found()))
    };

    if done.is_empty() {
        share_out(build.mutants.len(), &cores, |_, mutant| {
            show(format!("Trying mutant {mutant} of {} alone", build.mutants.len()));
            search.try_alone(mutant)
        })?;
    }

    let mut reached: Vec<_> = search.results.lock().verdicts.iter().copied().enumerate().collect();
    reached.retain(|it| it.1 != Verdict::NeverReached);
    // Those that are found soon leave their groups, and should not make the rest take more of them.
    reached.sort_by_key(|it| it.1 != Verdict::Reached);
    let groups = || search.groups(reached.iter().map(|it| it.0));
    let (cases, workers) = (baseline.cases.len(), cores.iter().map(|_| groups()));
    share_out(cases.div_ceil(CHUNK), workers, |groups, chunk| {
        if done.contains(&chunk) {
            return Ok(());
        }
        show(format!("Trying the rest on case {} of {cases}", chunk * CHUNK));
        search.try_groups(groups, chunk * CHUNK..cases.min((chunk + 1) * CHUNK))?;
        let mut results = search.results.lock();
        results.searched_chunks.insert(chunk);
        results.write(file)
    })
}

/// As few groups as keep those of one `place` apart. They could undo each other, as one more and one less do.
fn apart<P: Ord>(
    mutants: impl Iterator<Item = usize>,
    place: impl Fn(usize) -> P,
) -> Vec<Vec<usize>> {
    let (mut groups, mut counts) = (Vec::<Vec<_>>::new(), BTreeMap::new());
    for mutant in mutants {
        let count: &mut usize = counts.entry(place(mutant)).or_default();
        groups.resize_with(groups.len().max(*count + 1), Vec::new);
        groups[*count].push(mutant);
        *count += 1;
    }
    groups
}

impl Search<'_> {
    fn groups(&self, mutants: impl Iterator<Item = usize>) -> Vec<Group> {
        let line = |it: usize| (&self.build.mutants[it].file, self.build.mutants[it].line);
        apart(mutants, line).iter().map(|it| Group::of(it)).collect()
    }

    fn try_alone(&self, mutant: usize) -> Result<()> {
        let mut group = Group::of(&[mutant]);
        for case in (0..self.baseline.cases.partition_point(|case| !case.starts_slowly))
            .filter(|&case| self.baseline.reaches(case, mutant))
            .take(CASES_ALONE)
        {
            if self.run(&mut group, case)?.is_none() {
                return self.confirm(mutant, case);
            }
        }
        Ok(())
    }

    /// Mutants that get in each other's way move on to the next group, for good.
    fn try_groups(&self, groups: &mut Vec<Group>, cases: Range<usize>) -> Result<()> {
        let mut nth = 0;
        while let Some(group) = groups.get_mut(nth) {
            let moved = self.try_group(group, cases.clone())?;
            nth += 1;
            if !moved.is_empty() {
                let rest = if nth < groups.len() { groups.remove(nth).members } else { Vec::new() };
                groups.splice(nth..nth, self.groups(rest.into_iter().chain(moved)));
            }
        }
        Ok(())
    }

    /// Gives the members that have to be tried in another group.
    fn try_group(&self, group: &mut Group, cases: Range<usize>) -> Result<Vec<usize>> {
        // How many more cases reached each mutant than missed it, of those that reach it with none on.
        let (mut balance, mut moved) = (vec![0; self.build.mutants.len()], Vec::new());
        group.remove(|mutant| self.is_found_by(mutant, cases.start));
        for case in cases {
            while group.members.iter().any(|&mutant| self.baseline.reaches(case, mutant)) {
                if let Some(reached) = self.run(group, case)? {
                    let expected = group.members.iter().filter(|&&it| {
                        !self.baseline.at_start[it] && self.baseline.reaches(case, it)
                    });
                    expected.for_each(|&mutant| {
                        balance[mutant] += if reached.contains(&mutant) { 1 } else { -1 }
                    });
                    break;
                }
                self.blame(&group.members, case)?;
                if group.remove(|mutant| self.is_found_by(mutant, case)).is_empty() {
                    if group.members.len() == 1 {
                        break;
                    }
                    let clashing = self.clashing(&group.members, case)?;
                    moved.extend(group.members.drain(clashing));
                }
            }
        }
        // One of them has to stay, so that the next group is smaller.
        let first = group.members.first().copied();
        let is_lone = group.members.iter().all(|&mutant| balance[mutant] < 0);
        moved.extend(
            group.remove(|mutant| balance[mutant] < 0 && !(is_lone && Some(mutant) == first)),
        );
        Ok(moved)
    }

    /// The case differed with all of these on, and with none of them alone. Gives the last of those that
    /// it takes. If it takes what earlier cases left behind, gives half of them.
    fn clashing(&self, mutants: &[usize], case: usize) -> Result<Range<usize>> {
        let (mut agreeing, mut differing) = (1, mutants.len());
        if self.run(&mut Group::of(mutants), case)?.is_some() {
            return Ok(differing / 2..differing);
        }
        while differing - agreeing > 1 {
            let middle = agreeing.midpoint(differing);
            match self.run(&mut Group::of(&mutants[..middle]), case)? {
                Some(_) => agreeing = middle,
                None => differing = middle,
            }
        }
        Ok(differing - 1..differing)
    }

    /// The case differs with all of these on.
    fn blame(&self, mutants: &[usize], case: usize) -> Result<()> {
        if let [mutant] = *mutants {
            return self.confirm(mutant, case);
        }
        let suspects: Vec<_> =
            mutants.iter().copied().filter(|&it| self.baseline.reaches(case, it)).collect();
        for half in suspects.chunks(suspects.len().div_ceil(2).max(1)) {
            if half.len() == 1 || self.run(&mut Group::of(half), case)?.is_none() {
                self.blame(half, case)?;
            }
        }
        Ok(())
    }

    /// Gives the mutants that it reached, or nothing if the case differs, crashes or hangs.
    fn run(&self, group: &mut Group, case: usize) -> Result<Option<BTreeSet<usize>>> {
        let process = group.process.get_or_insert_with(|| self.build.start(&group.members));
        let expected = self.baseline.cases[case].digest;
        let same = process
            .run(&self.log.read(self.baseline.cases[case].index)?.1)
            .ok()
            .filter(|(digest, _)| *digest == expected);
        // What a fault has left in the process must not count against the next case.
        group.process.take_if(|_| same.is_none());
        Ok(same.map(|(_, counters)| self.build.reached(&counters).collect()))
    }

    fn is_found_by(&self, mutant: usize, case: usize) -> bool {
        self.results.lock().first_case(mutant).is_some_and(|first| first <= case)
    }

    /// The case has to differ again in a new process, and not in one without the mutant.
    fn confirm(&self, mutant: usize, case: usize) -> Result<()> {
        if self.run(&mut Group::of(&[mutant]), case)?.is_some()
            || self.run(&mut Group::default(), case)?.is_none()
        {
            return Ok(());
        }
        let (time, _) = self.log.read(self.baseline.cases[case].index)?;
        self.results.lock().note_found(mutant, case, time);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn mutants_of_one_line_are_never_on_together() {
        let lines = [7, 7, 8, 7, 9, 9];
        assert_eq!(super::apart(0..6, |it| lines[it]), [vec![0, 2, 4], vec![1, 5], vec![3]]);
    }
}
