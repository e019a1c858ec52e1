//! A model as a Graphviz graph.

use crate::Model;
use std::collections::BTreeMap;

impl Model {
    pub fn to_dot(&self) -> String {
        let mut edges: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (from, message, to, count) in self.transitions() {
            edges.entry((from, to)).or_default().push(format!("{message} ({count})"));
        }
        // Rust quotes a string as Graphviz does.
        let edge = |((from, to), labels): (_, Vec<String>)| {
            format!("  {from:?} -> {to:?} [label={:?}];\n", labels.join("\n"))
        };
        format!(
            "digraph {{\n  node [shape=box];\n{}}}\n",
            edges.into_iter().map(edge).collect::<String>()
        )
    }
}
