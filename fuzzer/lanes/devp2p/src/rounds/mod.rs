//! The rounds that a script is played in, each on all of a devnet's nodes at once.
//!
//! Each branch of its blocks has a round that holds a `dialogue`, `serve`s the branch, and then reads
//! back the `accepted_chain`. Others `build` a block, hand over a forged block's honest original, or
//! `ask` for blocks and state. A file declares the properties that only it checks.

pub(crate) mod accepted_chain;
pub(crate) mod ask;
pub(crate) mod build;
mod dialogue;
pub(crate) mod serve;
#[cfg(test)]
mod tests;

use crate::devnet::{Devnet, RoundResult};
use crate::node::answers;
use crate::script::{Round, SealedScript};
use anyhow::{Context, Result};
use dissent_live::Steering;
use dissent_oracle::{Check, ClientResult};
use std::sync::Arc;
use std::time::Duration;

/// Fixes each steered turn of the script to the message that was sent.
pub(crate) fn play(
    devnet: &mut Devnet,
    script: &mut SealedScript,
    steering: &mut Steering,
) -> RoundResult {
    devnet.stalls.clear();
    devnet.nodes.iter_mut().for_each(|node| node.peer.honest_version = script.peer.eth);
    let played = play_each(devnet, script, steering);
    for node in &mut devnet.nodes {
        answers::record(node, &devnet.genesis, &devnet.rules, &mut devnet.report);
    }
    played?;
    for (node, ()) in devnet.each(|node| node.check_alive(Duration::ZERO))? {
        devnet.report.note(&node, Check::Liveness, ClientResult::Passed);
    }
    let store = Arc::make_mut(&mut devnet.store);
    let blocks =
        script.recovery_chain.iter().map(|it| store.add(it)).collect::<Result<Vec<_>>>()?;
    devnet.recovery_chain = blocks.first().cloned().zip(blocks.last().cloned());
    Ok(())
}

fn play_each(
    devnet: &mut Devnet,
    script: &mut SealedScript,
    steering: &mut Steering,
) -> RoundResult {
    let blocks = script.blocks.iter().map(|it| devnet.add(it)).collect::<Result<Vec<_>, _>>()?;
    devnet.base = blocks.first().map_or(devnet.base, |block| block.height - 1);
    let block = |at: usize| blocks.get(at).context("a script's round names a block that it lacks");
    for round in &mut script.rounds {
        match round {
            Round::Serve { tip, dialogue } => {
                let branch = devnet.offer(block(*tip)?);
                dialogue::play(devnet, dialogue, script.peer.may_stall, steering)?;
                serve::play_chain(devnet, &branch)?;
            }
            Round::Build { like, builder } => build::play(devnet, block(*like)?, *builder)?,
            Round::Original { of } => {
                block(*of)?;
                serve::play_original(devnet, &script.blocks[*of])?;
            }
            Round::Ask { tip, seed } => ask::play(devnet, block(*tip)?, *seed)?,
        }
    }
    Ok(())
}
