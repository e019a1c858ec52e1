//! Mutants in a running node. Each `trial` is a real campaign of the node lanes, or the replay of a
//! finding, with some of them switched on. The `search` decides which.

mod report;
mod results;
mod search;
mod trial;

use super::Options;
use super::build::MutantBuild;
use crate::output::print;
use anyhow::Result;
use dissent_chain::Fork;
use results::NodeResults;
use trial::MutantNode;

pub(super) fn run(build: &MutantBuild, fork: Fork, options: &Options) -> Result<()> {
    let folder = build.results.join(format!("node-{fork}-{}ms", options.time.0.as_millis()));
    let mut results = NodeResults::open(folder.join("results.json"), build.mutants.len())?;
    let node = MutantNode::new(build, fork, options.seed, folder);
    search::run(&node, options.time.0, &mut results)?;
    print(match options.json {
        true => report::json(build, fork, &results).to_string(),
        false => report::text(build, fork, &results),
    })
}
