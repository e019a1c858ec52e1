//! Feedback from a client in another process: the cases that reached something new in it, and cases
//! that hit the constants with which it compares their numbers.

use crate::runner::EvmJob;
use dissent_adapter::{Adapter, ClientError, Coverage, Reply, Request};
use dissent_chain::Case;
use dissent_generate::numbers::{self, Quantity};
use fastrand::Rng;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// Besides the novel ones, one case in this many has its numbers looked for in the comparisons.
const COMPARED_SHARE: u32 = 8;
/// Each constant is tried this often in each kind of place, and then ever more rarely.
const EAGER_TRIES: u32 = 3;
const MOST_WAITING: usize = 256;

/// A case for the lane to run, and how many counters it is the first to reach.
pub(crate) struct Suggestion {
    pub(crate) case: Case,
    pub(crate) novelty: usize,
}

/// Asks for the coverage along with each whole case, for as long as the client has any.
pub(crate) struct AskingForCoverage {
    adapter: Box<dyn Adapter>,
    last: Rc<RefCell<Option<Coverage>>>,
    has_counters: bool,
}

impl Adapter for AskingForCoverage {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, ClientError> {
        if !self.has_counters || !matches!(batch, [Request::Load(..), _, ..]) {
            return self.adapter.call(batch);
        }
        let mut replies = self.adapter.call(&[batch, &[Request::Coverage]].concat())?;
        if let Some(Reply::Coverage(coverage)) = replies.pop() {
            self.has_counters = !coverage.counters.is_empty();
            self.last.replace(Some(coverage));
        }
        Ok(replies)
    }
}

pub(crate) struct RemoteFeedback {
    last: Rc<RefCell<Option<Coverage>>>,
    /// For each depth, the highest class of each counter so far.
    reached: [Vec<u8>; 2],
    tries: HashMap<(u64, Quantity), u32>,
    rng: Rng,
    pub(crate) suggestions: VecDeque<Suggestion>,
}

impl RemoteFeedback {
    pub(crate) fn new() -> Self {
        Self {
            last: Rc::default(),
            reached: Default::default(),
            tries: HashMap::new(),
            rng: Rng::new(),
            suggestions: VecDeque::new(),
        }
    }

    pub(crate) fn watch(&self, adapter: Box<dyn Adapter>) -> Box<dyn Adapter> {
        Box::new(AskingForCoverage { adapter, last: self.last.clone(), has_counters: true })
    }

    /// For the case that the client has just passed.
    pub(crate) fn learn(&mut self, job: &EvmJob) {
        let Some(Coverage { counters, comparisons }) = self.last.take() else { return };
        let novelty = self.count_new(job.sealed.case().depth() as usize, &counters);
        if novelty > 0 && !job.is_in_corpus.load(Relaxed) {
            self.suggestions.push_front(Suggestion { case: job.input.clone(), novelty });
        }
        if (novelty > 0 || self.rng.u32(..COMPARED_SHARE) == 0)
            && self.suggestions.len() < MOST_WAITING
        {
            self.aim_at_constants(&job.input, &comparisons);
        }
    }

    /// An edge counts again when it is taken 8 times, and 128.
    fn count_new(&mut self, depth: usize, counters: &[u8]) -> usize {
        let reached = &mut self.reached[depth];
        reached.resize(counters.len(), 0);
        let raise = |(reached, &count): (&mut u8, &u8)| {
            let class = u8::from(count > 0) + u8::from(count >= 8) + u8::from(count >= 128);
            usize::from(std::mem::replace(reached, class.max(*reached)) < class)
        };
        reached.iter_mut().zip(counters).map(raise).sum()
    }

    /// A number that equals a compared value may be where that came from.
    fn aim_at_constants(&mut self, case: &Case, comparisons: &[(u64, u64)]) {
        let listed = numbers::list(case);
        // Nearly any case has zeros and ones, which say nothing of where a value came from.
        for &(constant, value) in
            comparisons.iter().filter(|&&(constant, value)| value > 1 && constant != value)
        {
            let matching: Vec<_> =
                (0..listed.len()).filter(|&nth| listed[nth].1 == value).collect();
            let Some(nth) = self.rng.choice(matching) else { continue };
            let tries = self.tries.entry((constant, listed[nth].0)).or_default();
            *tries += 1;
            if *tries <= EAGER_TRIES || tries.is_power_of_two() {
                let mut case = case.clone();
                numbers::set(
                    &mut case,
                    nth,
                    constant.wrapping_add_signed([-1, 0, 1][*tries as usize % 3]),
                );
                self.suggestions.push_back(Suggestion { case, novelty: 0 });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::case::Statement;
    use dissent_chain::{Fork, ForkSchedule};

    #[test]
    fn a_counter_is_new_once_for_each_class_and_depth() {
        let mut feedback = RemoteFeedback::new();
        let runs = [(0, [1, 0]), (0, [7, 0]), (0, [8, 1]), (0, [200, 1]), (0, [1, 1]), (1, [1, 1])];
        assert_eq!(
            runs.map(|(depth, counters)| feedback.count_new(depth, &counters)),
            [1, 0, 2, 1, 0, 2]
        );
    }

    #[test]
    fn a_compared_number_is_moved_to_its_constant_and_to_either_side() {
        let with = |size: u64| {
            let programs = vec![vec![Statement::Op(0x20, vec![5.into(), size.into()])]];
            Case { programs, ..Case::empty(ForkSchedule::fixed(Fork::Bpo2)) }
        };
        let mut feedback = RemoteFeedback::new();
        (0..3).for_each(|_| feedback.aim_at_constants(&with(33), &[(4_096, 33), (99, 34)]));
        let cases: Vec<_> = feedback.suggestions.into_iter().map(|it| it.case).collect();
        assert_eq!(cases, [4_096, 4_097, 4_095].map(with));
    }
}
