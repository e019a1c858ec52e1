//! The ways to make a script smaller, the largest steps first.

use crate::script::{Block, Script};
use dissent_oracle::spans;

pub(crate) fn simplify(script: &Script, nth: usize) -> Option<Script> {
    let mut simpler = Vec::new();
    let mut offer = |change: &dyn Fn(&mut Script)| {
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
    for span in spans(script.chain.blocks.len()) {
        offer(&|script| drop(script.chain.blocks.drain(span.clone())));
    }
    for span in spans(script.chain.oddities.len()) {
        offer(&|script| drop(script.chain.oddities.drain(span.clone())));
    }
    for (index, Block { skipped_slots, voting_percent, forged, operations, .. }) in
        script.chain.blocks.iter().enumerate()
    {
        for span in spans(operations.len()) {
            offer(&|script| drop(script.chain.blocks[index].operations.drain(span.clone())));
        }
        if *skipped_slots > 0 {
            offer(&|script| script.chain.blocks[index].skipped_slots = 0);
        }
        if *voting_percent > 0 {
            offer(&|script| script.chain.blocks[index].voting_percent = 0);
        }
        if *forged {
            offer(&|script| script.chain.blocks[index].forged = false);
        }
    }
    simpler.into_iter().nth(nth)
}
