//! The shortest message sequences that tell two nodes apart.

use crate::model::Edge;
use crate::{Model, Transition};
use serde::Serialize;
use std::collections::{BTreeSet, VecDeque};

#[derive(Clone, Debug, Serialize)]
pub struct ModelDifference {
    /// The steps that both nodes take alike.
    pub shared: Vec<Transition>,
    /// What each makes of the next message.
    pub last: [Transition; 2],
}

impl Model {
    /// For each message that the nodes take differently, the shortest way to where they do. The
    /// shortest of all comes first.
    ///
    /// Nodes differ only where they have had no outcome in common, so that timing does not count.
    pub fn differences(&self, other: &Self) -> Vec<ModelDifference> {
        let mut seen: BTreeSet<_> = self.starts.intersection(&other.starts).collect();
        let mut queue: VecDeque<_> = seen.iter().map(|&start| (start, Vec::new())).collect();
        let mut differences: Vec<ModelDifference> = Vec::new();
        while let Some((state, shared)) = queue.pop_front() {
            for (message, ours) in self.states.get(state).into_iter().flatten() {
                let theirs = other.edges(state, message);
                let (Some(our), Some(their)) = (usual(ours), usual(theirs)) else { continue };
                let step = |edge: &Edge| Transition {
                    from: state.clone(),
                    message: message.clone(),
                    variant: our.variant,
                    reaction: edge.reaction.clone(),
                    to: edge.to.clone(),
                };
                let in_common = |edge: &Edge| {
                    theirs.iter().any(|their| their.has_outcome(&edge.reaction, &edge.to))
                };
                if their.has_outcome(&our.reaction, &our.to) && seen.insert(&our.to) {
                    queue.push_back((&our.to, [&shared[..], &[step(our)]].concat()));
                } else if !ours.iter().any(in_common)
                    && differences.iter().all(|known| known.last[0].message != *message)
                {
                    let last = [step(our), step(their)];
                    differences.push(ModelDifference { shared: shared.clone(), last });
                }
            }
        }
        differences
    }
}

fn usual(edges: &[Edge]) -> Option<&Edge> {
    edges.iter().max_by_key(|edge| edge.count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::step;

    fn model(at_end: &[&str]) -> Model {
        let mut model = Model::default();
        model.begin("start");
        for (from, message, to) in
            [("start", "a", "far"), ("far", "b", "end"), ("start", "c", "end")]
        {
            model.observe(&step(from, message, "ok", to));
        }
        at_end.iter().for_each(|reaction| _ = model.observe(&step("end", "d", reaction, "end")));
        model
    }

    #[test]
    fn the_shortest_way_to_a_difference_is_given() {
        let [difference] = &model(&["yes"]).differences(&model(&["no"]))[..] else {
            panic!("not one")
        };
        assert_eq!(difference.shared, [step("start", "c", "ok", "end")]);
        assert_eq!(difference.last.clone().map(|step| step.reaction), ["yes", "no"]);
    }

    #[test]
    fn an_outcome_in_common_or_an_untried_message_is_no_difference() {
        assert!(model(&["yes"]).differences(&model(&["no", "no", "yes"])).is_empty());
        assert!(model(&["yes"]).differences(&model(&[])).is_empty());
    }
}
