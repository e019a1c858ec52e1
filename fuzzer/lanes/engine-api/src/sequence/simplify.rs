//! The ways to make a sequence smaller, the boldest first. Each try starts a node, so they are few.

use super::{BlockPlan, ChainStart, HeaderPlan, Keys, Restart, Sequence, Step, Work};
use dissent_generate::walk::NthPicker;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::mem::discriminant;

/// The sequence after its `nth` simplification, or nothing if it has fewer.
pub(crate) fn simplify(sequence: &Sequence, nth: usize) -> Option<Sequence> {
    let mut edit = OneEdit { picker: NthPicker::nth(nth), sequence: sequence.clone() };
    edit.kinds_of_work();
    edit.kinds_of_step();
    edit.runs_of_steps();
    edit.details();
    edit.cases();
    edit.picker.has_picked().then_some(edit.sequence)
}

/// Its last steps, the fewest first. Each is tried with pauses before it is tried without.
pub(crate) fn suffixes(sequence: &Sequence) -> Vec<Sequence> {
    let Sequence { start, steps } = sequence;
    let counts = [16, 80].into_iter().filter(|count| 2 * count <= steps.len());
    let last = |(count, is_paced)| {
        let (skipped, kept) = steps.split_at(steps.len() - count);
        let mut start = ChainStart { is_paced, ..start.clone() };
        skipped.iter().for_each(|step| start.skip(step));
        Sequence { start, steps: kept.into() }
    };
    counts.chain([steps.len()]).cartesian_product([true, false]).map(last).collect()
}

/// Is offered every possible edit in turn, and makes one.
struct OneEdit {
    picker: NthPicker,
    sequence: Sequence,
}

/// What a work acts on: a table, the accounts, or a case's contracts.
fn target(work: &Work) -> u16 {
    match work {
        Work::Slots { table, .. } => (*table).into(),
        Work::Accounts { .. } | Work::Transfers(_) | Work::Withdrawals(_) => 0x100,
        Work::Case { .. } | Work::Revisit { .. } => 0x101,
        Work::Logs { .. } => 0x102,
    }
}

fn set<T: PartialEq>(picker: &mut NthPicker, value: &mut T, simple: T) {
    if *value != simple && picker.picks() {
        *value = simple;
    }
}

/// Each half, then each quarter, and so on down to each item.
fn runs(length: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let sizes = std::iter::successors(Some(length), |&it| (it > 1).then(|| it.div_ceil(2)));
    let of_size = move |size: usize| {
        (0..length).step_by(size.max(1)).map(move |at| at..length.min(at + size))
    };
    sizes.skip((length > 1).into()).flat_map(of_size)
}

impl OneEdit {
    fn plans(&mut self) -> impl Iterator<Item = &mut BlockPlan> {
        self.sequence.steps.iter_mut().filter_map(Step::plan_mut)
    }

    fn retain_work(&mut self, is_kept: impl Fn(&Work) -> bool) {
        self.sequence.start.fill.retain(&is_kept);
        self.plans().for_each(|plan| plan.work.retain(&is_kept));
    }

    fn kinds_of_work(&mut self) {
        let targets = self.sequence.work().map(target).sorted().rev().dedup().collect_vec();
        if targets.len() > 1 && self.picker.picks() {
            self.retain_work(|_| false);
        }
        for run in runs(targets.len()) {
            if self.picker.picks() {
                self.retain_work(|work| !targets[run.clone()].contains(&target(work)));
            }
        }
        set(&mut self.picker, &mut self.sequence.start.fill, Vec::new());
        set(&mut self.picker, &mut self.sequence.start.crosses_fork, false);
    }

    fn kinds_of_step(&mut self) {
        let others = self.sequence.steps.iter().filter(|step| !matches!(step, Step::Block(_)));
        for kind in
            others.sorted_by_key(|&it| <&str>::from(it)).map(discriminant).dedup().collect_vec()
        {
            if self.picker.picks() {
                self.sequence.steps.retain(|step| discriminant(step) != kind);
            }
        }
        let edits: [fn(&mut BlockPlan) -> bool; 4] = [
            |plan| plan.forgery.take().is_some(),
            |plan| plan.alteration.take().is_some(),
            |plan| std::mem::take(&mut plan.is_held),
            |plan| std::mem::take(&mut plan.header) != HeaderPlan::default(),
        ];
        for edit in edits {
            if self.plans().any(|plan| edit(&mut plan.clone())) && self.picker.picks() {
                self.plans().for_each(|plan| _ = edit(plan));
            }
        }
    }

    /// A long run may be needed only for its length, and then becomes one step of empty blocks.
    fn runs_of_steps(&mut self) {
        let steps = &mut self.sequence.steps;
        for run in runs(steps.len()) {
            if self.picker.picks() {
                return drop(steps.drain(run));
            }
            let blocks = |step: &Step| match step {
                Step::Empty(count) => *count,
                other => matches!(other, Step::Block(_)).into(),
            };
            let count = steps[run.clone()].iter().map(blocks).fold(0, u16::saturating_add);
            if run.len() >= 4 && count > 0 && self.picker.picks() {
                return drop(steps.splice(run, [Step::Empty(count)]));
            }
        }
    }

    fn details(&mut self) {
        let picker = &mut self.picker;
        set(picker, &mut self.sequence.start.tuning, None);
        for step in &mut self.sequence.steps {
            match step {
                Step::Block(plan) | Step::Build(plan) => {
                    let run = runs(plan.work.len()).find(|_| picker.picks());
                    run.into_iter().for_each(|run| drop(plan.work.drain(run)));
                    set(picker, &mut plan.forgery, None);
                    set(picker, &mut plan.alteration, None);
                    set(picker, &mut plan.has_blob, false);
                }
                Step::Empty(count) | Step::Fork(count) if *count > 1 => {
                    for fewer in [*count / 2, *count - (*count / 8).max(1)].into_iter().dedup() {
                        set(picker, count, fewer);
                    }
                }
                Step::Restart(restart) => set(picker, restart, Restart::default()),
                Step::Sync(plan) => set(picker, &mut plan.forgeries, None),
                _ => {}
            }
        }
        let plans = self.sequence.steps.iter_mut().filter_map(Step::plan_mut);
        for work in plans.flat_map(|plan| &mut plan.work) {
            if let Work::Logs { count, .. } = work {
                set(picker, count, count.div_ceil(2));
            }
            if let Work::Slots { keys, .. }
            | Work::Accounts { keys, .. }
            | Work::Transfers(keys)
            | Work::Withdrawals(keys) = work
                && keys.count > 1
            {
                let (Keys { first, count, step }, half) = (*keys, keys.count / 2);
                let later = first.wrapping_add(half.wrapping_mul(step));
                set(picker, keys, Keys { first, count: half, step });
                set(picker, keys, Keys { first: later, count: count - half, step });
            }
        }
    }

    /// A case that comes up again changes everywhere at once, since only its first coming deploys it.
    fn cases(&mut self) {
        let labelled = |work: &Work| match work {
            Work::Case { label, case } => Some((*label, case.clone())),
            _ => None,
        };
        let cases: BTreeMap<_, _> = self.sequence.work().filter_map(labelled).collect();
        for (label, case) in cases {
            if self.picker.has_picked() {
                return;
            }
            let mut simpler =
                (0..).map_while(|nth| dissent_generate::simplify::simplify(&case, nth));
            let Some(simpler) = simpler.find(|_| self.picker.picks()) else { continue };
            let simpler = Work::Case { label, case: simpler.into() };
            let all = self.plans().flat_map(|plan| &mut plan.work);
            all.filter(|work| labelled(work).is_some_and(|it| it.0 == label))
                .for_each(|work| *work = simpler.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sequence::generate::{self, Allowance};
    use dissent_chain::Fork;
    use fastrand::Rng;

    #[test]
    fn a_long_sequence_shrinks_to_the_steps_that_matter_in_few_tries() {
        let rng = &mut Rng::with_seed(1);
        let steps = (0..12)
            .flat_map(|_| generate::sequence(Fork::Osaka, &Allowance::BLOCKS_ONLY, rng).steps);
        let mut sequence = Sequence::of(steps.collect_vec());
        sequence.steps.insert(40, Step::Restart(Restart::default()));
        let shows = |sequence: &Sequence| {
            let mut steps = sequence.steps.iter();
            let has_slots = |plan: &BlockPlan| plan.work.iter().any(|it| target(it) < 0x100);
            steps.any(|step| matches!(step, Step::Restart(_)))
                && steps.any(|step| matches!(step, Step::Block(plan) if has_slots(plan)))
        };
        let (mut nth, mut tries, mut has_progressed) = (0, 0, false);
        loop {
            tries += 1;
            match simplify(&sequence, nth) {
                Some(simpler) if shows(&simpler) => (sequence, has_progressed) = (simpler, true),
                Some(_) => nth += 1,
                None if has_progressed => (nth, has_progressed) = (0, false),
                None => break,
            }
        }
        assert_eq!((sequence.steps.len(), sequence.work().count()), (2, 1), "{sequence:?}");
        assert!(tries < 100, "{tries}");
    }
}
