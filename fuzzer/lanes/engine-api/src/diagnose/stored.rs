//! Reads from a node what a rejected block uses of its parent's state.

use super::RejectedBlock;
use crate::checks::{self, Outcome, state};
use dissent_oracle::Mismatch;
use serde_json::json;

const MOST_READS: usize = 20_000;
const SLOTS_PER_PROOF: usize = 64;

/// Says whether the node shows any of it wrongly. It has accepted the parent, so that takes no vote.
pub(super) fn explain(rejected: &RejectedBlock, mismatch: &mut Mismatch) -> bool {
    let (node, parent, mut reads) = (rejected.node, rejected.parent, Vec::new());
    for (address, slots) in rejected.accessed() {
        for slots in slots.chunks(SLOTS_PER_PROOF).chain(slots.is_empty().then_some(&[][..])) {
            let name = json!({ "blockHash": parent.hash });
            reads.extend(state::of_account(address, slots, &rejected.state, (parent, name), false));
        }
    }
    reads.truncate(MOST_READS);
    let outcomes = checks::read(&node.tested.rpc, &reads).unwrap_or_default().into_iter();
    let wrong = outcomes
        .filter_map(|(_, it)| if let Outcome::Wrong(wrong) = it { Some(wrong) } else { None });
    // A wrong storage trie spoils the proof of every account beside it, so it says the most.
    let Some(wrong) = wrong.min_by_key(|it| it.cause.subject.ends_with("accountProof")) else {
        return false;
    };
    let address = wrong.account.as_ref().map(|it| it.0).unwrap_or_default();
    mismatch.place += &format!(", whose parent's state it holds wrongly for {address}");
    rejected.add_lines(
        mismatch,
        [&wrong.shown, &wrong.expected].map(|it| format!("{}\n{it}", wrong.about)),
    );
    mismatch.sides[0].breaks_rule = true;
    true
}
