//! Tells how unusual a case is. A queued client has time for only some of the cases that reach nothing
//! new, and gets the unusual ones more often.

use fastrand::Rng;

/// Features show only part of what a case does, so each has this chance, against the mean's 1.
const LEAST_WEIGHT: f64 = 0.5;
/// About how many cases the mean is over.
const MEMORY: f64 = 256.0;

pub(crate) struct Rarity {
    /// How many cases have reached each feature.
    counts: Vec<u32>,
    mean: f64,
    rng: Rng,
}

impl Rarity {
    pub(crate) fn new() -> Self {
        Self { counts: Vec::new(), mean: 1.0, rng: Rng::with_seed(0) }
    }

    /// From 0 to 1. Taking the highest ranks is a weighted draw (Efraimidis and Spirakis).
    pub(crate) fn rank(&mut self, features: &[u8]) -> f64 {
        const BLOCK: usize = 32;
        self.counts.resize(features.len(), 0);
        let mut rarity = 0.0;
        let blocks = features.chunks(BLOCK).zip(self.counts.chunks_mut(BLOCK));
        for (marks, counts) in
            blocks.filter(|(marks, _)| marks.iter().fold(0, |any, mark| any | mark) > 0)
        {
            for (_, count) in marks.iter().zip(counts).filter(|&(&mark, _)| mark > 0) {
                *count = count.saturating_add(1);
                rarity += f64::from(*count).powi(-2);
            }
        }
        let rarity = f64::sqrt(rarity);
        self.mean += (rarity - self.mean) / MEMORY;
        self.rng.f64().powf((LEAST_WEIGHT + rarity / self.mean.max(f64::MIN_POSITIVE)).recip())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_with_a_rare_feature_ranks_higher_and_a_common_one_still_has_a_chance() {
        let (mut rarity, mut high) = (Rarity::new(), [0, 0]);
        for nth in 0..50_000 {
            let is_rare = nth % 100 == 0;
            high[usize::from(is_rare)] += u32::from(rarity.rank(&[1, is_rare.into()]) > 0.9);
        }
        let [common, rare] = [f64::from(high[0]) / 49_500.0, f64::from(high[1]) / 500.0];
        assert!(common > 0.05 && rare > 5.0 * common, "{common} and {rare}");
    }
}
