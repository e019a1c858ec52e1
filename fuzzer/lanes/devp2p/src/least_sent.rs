//! Picks the forgery that a worker has sent least, so that none is left out for being hard to reach.

use dissent_util::Counters;
use std::collections::BTreeMap;

/// Some can never be sent to these nodes, so a pick counts too, as this much less than a forgery sent.
const PICKS_PER_SENT: u64 = 4;

#[derive(Default)]
pub(crate) struct LeastSent {
    picks: BTreeMap<&'static str, u64>,
}

impl LeastSent {
    pub(crate) fn take<T: Copy>(
        &mut self,
        mut possible: Vec<T>,
        count: usize,
        name_of: impl Fn(T) -> &'static str,
        counters: &Counters,
    ) -> Vec<T> {
        possible.sort_by_cached_key(|&forgery| {
            let (name, picks) = (name_of(forgery), self.picks.get(name_of(forgery)));
            PICKS_PER_SENT * counters.get(&["forgeries", name, "sent"]) + picks.unwrap_or(&0)
        });
        possible.truncate(count);
        possible.iter().for_each(|&it| *self.picks.entry(name_of(it)).or_default() += 1);
        possible
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forgery_that_is_seldom_sent_catches_up_and_one_that_never_is_takes_only_its_share() {
        let (mut least, mut counters) = (LeastSent::default(), Counters::default());
        let mut is_lucky = false;
        for _ in 0..900 {
            let name = least.take(vec!["easy", "hard", "never"], 1, |it| it, &counters)[0];
            is_lucky ^= name == "hard";
            let is_sent = name == "easy" || name == "hard" && is_lucky;
            counters.add(&["forgeries", name, "sent"], is_sent.into());
        }
        let [easy, hard] = ["easy", "hard"].map(|it| counters.get(&["forgeries", it, "sent"]));
        assert!(easy > 100 && 3 * hard > 2 * easy, "{easy} and {hard}");
    }
}
