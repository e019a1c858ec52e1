//! The orders in which kinds of message have passed between a node and its peers.

use crate::Model;
use itertools::Itertools;

const LENGTH: usize = 3;

impl Model {
    /// Takes each message as its peer and its kind, and gives the sequences that are new. Peers are
    /// named in the order in which they appear, so swapping two of them makes nothing new.
    pub fn observe_traffic(&mut self, traffic: &[(usize, String)]) -> Vec<String> {
        let name = |window: &[(usize, String)]| {
            let first_use = |peer| window.iter().position(|(other, _)| other == peer).unwrap_or(0);
            window.iter().map(|(peer, kind)| format!("{}{kind}", first_use(peer))).join(" ")
        };
        let sequences = traffic.windows(LENGTH).map(name);
        sequences.filter(|sequence| self.sequences.insert(sequence.clone())).collect()
    }

    pub(crate) fn sequences(&self) -> usize {
        self.sequences.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swapped_peers_are_one_sequence_and_another_split_is_not() {
        let mut model = Model::default();
        let mut is_new = |peers: [usize; 3]| {
            let traffic: Vec<_> =
                peers.into_iter().zip(["a", "b", "c"].map(String::from)).collect();
            !model.observe_traffic(&traffic).is_empty()
        };
        assert!(is_new([0, 1, 0]));
        assert!(!is_new([1, 0, 1]));
        assert!(is_new([0, 0, 1]));
    }
}
