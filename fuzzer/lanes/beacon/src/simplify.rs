//! The ways to make a script smaller, the largest steps first.

use crate::BeaconScript;
use dissent_util::spans;

pub(crate) fn simplify(script: &BeaconScript, nth: usize) -> Option<BeaconScript> {
    let mut simpler = Vec::new();
    let mut offer = |change: &dyn Fn(&mut BeaconScript)| {
        let mut changed = script.clone();
        change(&mut changed);
        simpler.push(changed);
    };
    if script.live.opening.is_some() {
        offer(&|script| script.live.opening = None);
    }
    for span in spans(script.live.dialogue.len()) {
        offer(&|script| drop(script.live.dialogue.drain(span.clone())));
    }
    if !script.live.devnet.fork_epochs.is_empty() {
        offer(&|script| script.live.devnet.fork_epochs.clear());
    }
    if script.live.devnet.seed.is_some() {
        offer(&|script| script.live.devnet.seed = None);
    }
    if !script.chain.fork_delays.is_empty() {
        offer(&|script| _ = script.chain.fork_delays.pop());
    }
    for span in spans(script.chain.blocks.len()) {
        offer(&|script| drop(script.chain.blocks.drain(span.clone())));
    }
    for span in spans(script.chain.state_mutations.len()) {
        offer(&|script| drop(script.chain.state_mutations.drain(span.clone())));
    }
    for (index, block) in script.chain.blocks.iter().enumerate() {
        for span in spans(block.operations.len()) {
            offer(&|script| drop(script.chain.blocks[index].operations.drain(span.clone())));
        }
        if block.skipped_slots > 0 {
            offer(&|script| script.chain.blocks[index].skipped_slots = 0);
        }
        if block.voting_percent > 0 {
            offer(&|script| script.chain.blocks[index].voting_percent = 0);
        }
        if block.forged {
            offer(&|script| script.chain.blocks[index].forged = false);
        }
    }
    simpler.into_iter().nth(nth)
}
