//! A model as a graph.

use crate::Model;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// An edge names this many of its messages, the most frequent first.
const NAMED: usize = 2;

/// A state, and the message that leads on from it.
type Predecessor<'a> = (&'a str, &'a str);

impl Model {
    /// Each state, the nearest to a start first, with the last step of the shortest way to it.
    pub fn outline(&self) -> Vec<(&str, Option<Predecessor<'_>>)> {
        let mut outline: Vec<_> = self.starts.iter().map(|start| (start.as_str(), None)).collect();
        let mut seen: BTreeSet<_> = self.starts.iter().collect();
        for next in 0.. {
            if next == outline.len() {
                // A node can also come to a state by itself, between two messages.
                let Some(unlinked) = self.states.keys().find(|&state| seen.insert(state)) else {
                    break;
                };
                outline.push((unlinked, None));
            }
            let from = outline[next].0;
            for (message, edges) in self.states.get(from).into_iter().flatten() {
                let new = edges.iter().filter(|edge| seen.insert(&edge.to));
                outline.extend(new.map(|edge| (edge.to.as_str(), Some((from, message.as_str())))));
            }
        }
        outline
    }

    /// For Graphviz. Messages that leave a state as it is are not drawn, since they are most of a model.
    pub(crate) fn to_dot(&self) -> String {
        // Rust quotes a string as Graphviz does.
        let mut lines = vec!["digraph {".into(), "  node [shape=box];".into()];
        lines.extend(self.starts.iter().map(|start| format!("  {start:?} [penwidth=3];")));
        for (from, messages) in &self.states {
            let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (message, edges) in messages {
                for edge in edges.iter().filter(|edge| edge.to != *from) {
                    let text = format!("{message}: {}", edge.reaction);
                    ways.entry(&edge.to).or_default().push((edge.count, text));
                }
            }
            for (to, ways) in ways {
                lines.push(format!("  {from:?} -> {to:?} [xlabel={:?}];", label(ways)));
            }
        }
        lines.join("\n") + "\n}\n"
    }
}

fn label(mut ways: Vec<(u64, String)>) -> String {
    ways.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let more = (ways.len() > NAMED).then(|| format!("and {} more", ways.len() - NAMED));
    ways.into_iter().take(NAMED).map(|(_, way)| way).chain(more).join("\n")
}
