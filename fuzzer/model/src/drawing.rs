//! A model as a Graphviz graph.

use crate::Model;
use std::collections::BTreeMap;

/// An edge names this many of its messages, the most frequent first.
const NAMED: usize = 2;

impl Model {
    /// Messages that leave a state as it is are not drawn, since they are most of a model.
    pub fn to_dot(&self) -> String {
        // Rust quotes a string as Graphviz does.
        let mut lines = vec!["digraph {".into(), "  node [shape=box];".into()];
        lines.extend(self.starts.iter().map(|start| format!("  {start:?} [penwidth=3];")));
        for (from, messages) in &self.states {
            let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (message, edges) in messages {
                for edge in edges.iter().filter(|edge| edge.to != *from) {
                    ways.entry(&edge.to)
                        .or_default()
                        .push((edge.count, format!("{message}: {}", edge.reaction)));
                }
            }
            lines.extend(
                ways.into_iter()
                    .map(|(to, ways)| format!("  {from:?} -> {to:?} [xlabel={:?}];", label(ways))),
            );
        }
        lines.join("\n") + "\n}\n"
    }
}

fn label(mut ways: Vec<(u64, String)>) -> String {
    ways.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let more = (ways.len() > NAMED).then(|| format!("and {} more", ways.len() - NAMED));
    ways.into_iter().take(NAMED).map(|(_, way)| way).chain(more).collect::<Vec<_>>().join("\n")
}
