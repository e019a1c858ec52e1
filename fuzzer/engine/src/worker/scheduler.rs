//! Picks parents from the corpus: those with rare features more often, and costly ones less.

use dissent_oracle::Cost;
use libafl::corpus::Testcase;
use libafl::feedbacks::MapNoveltiesMetadata;
use libafl::schedulers::{ProbabilitySamplingScheduler, TestcaseScore};
use libafl::state::HasCorpus;
use libafl::{Error, HasMetadata};
use serde::{Deserialize, Serialize};

pub(super) type Scheduler = ProbabilitySamplingScheduler<RarityOverCost>;

/// At 1, entries of equal rarity would get equal time. Costly ones get less, since coverage favours them.
const COST_EXPONENT: f64 = 1.5;

/// How many runs have reached each feature, as estimated from a sample of them.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FeatureCounts {
    counts: Vec<u64>,
    runs: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct EntryCost(u64);

libafl_bolts::impl_serdeany!(FeatureCounts);
libafl_bolts::impl_serdeany!(EntryCost);

impl From<Cost> for EntryCost {
    fn from(Cost(cost): Cost) -> Self {
        Self(cost.max(1))
    }
}

impl FeatureCounts {
    const SAMPLED: u64 = 16;

    pub(super) fn new(features: usize) -> Self {
        Self { counts: vec![0; features], runs: 0 }
    }

    pub(super) fn add_run(&mut self, features: &[u8]) {
        self.runs += 1;
        if self.runs.is_multiple_of(Self::SAMPLED) {
            let reached = self.counts.iter_mut().zip(features);
            reached.for_each(|(count, &mark)| *count += Self::SAMPLED * u64::from(mark > 0));
        }
    }

    /// An entry that added no feature is as common as any.
    fn score(&self, added: &[usize], times_picked: usize, EntryCost(cost): &EntryCost) -> f64 {
        let rarest = added.iter().map(|&feature| self.counts[feature]).min().unwrap_or(self.runs);
        let seen = (rarest + Self::SAMPLED + times_picked as u64) as f64;
        seen.sqrt().recip() * (*cost as f64).powf(-COST_EXPONENT)
    }
}

#[derive(Clone, Debug)]
pub(super) struct RarityOverCost;

impl<Input, State: HasCorpus<Input> + HasMetadata> TestcaseScore<Input, State> for RarityOverCost {
    /// An entry is scored again once it has its cost.
    fn compute(state: &State, entry: &mut Testcase<Input>) -> Result<f64, Error> {
        let Some(cost) = entry.metadata_map().get::<EntryCost>() else { return Ok(0.0) };
        let added = &entry.metadata::<MapNoveltiesMetadata>()?.list;
        Ok(state.metadata::<FeatureCounts>()?.score(added, entry.scheduled_count(), cost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_feature_outweighs_some_cost_until_its_entry_has_had_many_turns() {
        let mut counts = FeatureCounts::new(2);
        (0..16_000).for_each(|_| counts.add_run(&[1, 0]));
        let score = |added: &[usize], picked, cost| counts.score(added, picked, &EntryCost(cost));
        let common = score(&[0], 0, 100);
        assert_eq!((score(&[], 0, 100), score(&[0], 0, 400)), (common, common / 8.0));
        assert!(score(&[0, 1], 0, 400) > 3.0 * common);
        assert!(score(&[0, 1], 1_000, 400) < common);
    }
}
