//! Hands a node a forged block, which it must not accept.

use super::{ChainNode, Stop};
use dissent_chain::ServedBlock;
use dissent_eth_node::properties::{NO_VERDICT, TRIES};
use dissent_eth_node::{Violation, forgeries};
use dissent_eth_peer::{BlockStatus, ChainBlock};
use dissent_oracle::{Check, ClientResult, FORGED_BLOCK, Fact, InconclusiveReason};

impl ChainNode {
    /// A forgery that no payload can carry is left to the devp2p lane. One that the node accepts never
    /// becomes its head, so the chain goes on.
    pub(super) fn refuse(&mut self, forged: &ServedBlock) -> Result<(), Stop> {
        let parent = self.block(forged.parent)?;
        let block = ChainBlock::new(forged, parent.height + 1, None);
        let Some(payload) = block.payload() else { return Ok(()) };
        let (name, fork) =
            (forged.forgery.as_deref().unwrap_or_default(), self.tested.chain.fork(&block));
        let is_owed = parent == self.canonical.head() && block.follows_its_parent();
        let mut answer = self.new_payload(&payload, fork)?;
        for _ in (1..TRIES).filter(|_| is_owed) {
            if answer.status == BlockStatus::Undecided {
                self.tested.pause();
                answer = self.new_payload(&payload, fork)?;
            }
        }
        let said = match answer.status {
            BlockStatus::Valid => "valid",
            BlockStatus::Invalid(_) | BlockStatus::Refused(_) => "invalid",
            _ => forgeries::UNDECIDED,
        };
        forgeries::count(
            &mut self.progress.counters,
            name,
            [(&*self.client.name, said)].into_iter(),
        );
        self.count(&["forged"], 1);
        match answer.status {
            BlockStatus::Valid => {
                let violation =
                    Violation::by(&self.client.name, FORGED_BLOCK.about(name), "accepted");
                let mut mismatch = self.mismatch(violation, parent);
                mismatch.place = format!("a child of {}", mismatch.place);
                mismatch.facts.insert(Fact::Forgery, name.into());
                self.record(Check::InvalidPayloads, self.judge(mismatch));
            }
            BlockStatus::Undecided if is_owed => {
                let detail = "newPayload stays SYNCING or ACCEPTED, while forkchoiceUpdated calls the parent VALID";
                self.blame(Check::InvalidPayloads, NO_VERDICT.about("an invalid"), detail, parent);
            }
            // It need not look at a side chain, and may look for the parent of a wrong number in vain.
            BlockStatus::Undecided => {
                let why = "it need give no verdict on a block that is not on its head";
                self.note(Check::InvalidPayloads, ClientResult::out_of_scope(why));
            }
            BlockStatus::Invalid(_) | BlockStatus::Refused(_) => {
                self.note(Check::InvalidPayloads, ClientResult::Passed);
            }
            BlockStatus::Error | BlockStatus::TooDeep => {
                self.note(Check::InvalidPayloads, InconclusiveReason::NoVerdict);
            }
        }
        self.judge_answer(forged, parent, &answer)
    }
}
