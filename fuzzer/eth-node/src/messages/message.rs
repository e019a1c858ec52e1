//! One kind of message: when it can be sent, and which reactions to it are findings.

use crate::NodeUnderTest;
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_eth_peer::{PeerSlot, Phase, Reaction};
use dissent_seal::forgery::Variant;

pub(super) type Sent = Result<Reaction, ClientError>;

pub(super) type SendFn = fn(&mut NodeUnderTest, PeerSlot, &mut Variant) -> Sent;
type Precondition = fn(&NodeUnderTest) -> bool;

pub struct Message {
    pub name: &'static str,
    /// What a correct node does with it, if it is a forgery.
    pub expected_behaviour: Option<&'static str>,
    /// The reactions that are findings, beside [`Reaction::Failed`]. Any other is the node's own choice.
    pub(crate) forbidden: &'static [Reaction],
    /// The phase of the slot that sends it, if it needs one.
    phase: Option<Phase>,
    possible: Precondition,
    /// Where it cannot make the node wait for seconds. Elsewhere, only a script that may stall sends it.
    never_stalls: Precondition,
    send: SendFn,
}

impl Message {
    pub(super) const fn new(name: &'static str, send: SendFn) -> Self {
        Self {
            name,
            expected_behaviour: None,
            forbidden: &[],
            phase: None,
            possible: |_| true,
            never_stalls: |_| true,
            send,
        }
    }

    pub(super) const fn on(self, phase: Phase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    pub(super) const fn only_if(self, possible: Precondition) -> Self {
        Self { possible, ..self }
    }

    pub(super) const fn never_stalls_if(self, never_stalls: Precondition) -> Self {
        Self { never_stalls, ..self }
    }

    pub(super) const fn may_stall(self) -> Self {
        self.never_stalls_if(|_| false)
    }

    pub(super) const fn forged(self, expected_behaviour: &'static str) -> Self {
        Self { expected_behaviour: Some(expected_behaviour), ..self }
    }

    pub(super) const fn never(self, forbidden: &'static [Reaction]) -> Self {
        Self { forbidden, ..self }
    }

    /// A forgery on a ready slot. A node that drops its peer in the middle of a sync sleeps.
    pub(super) const fn hostile(self, expected_behaviour: &'static str) -> Self {
        self.on(Phase::Ready).never_stalls_if(NodeUnderTest::is_idle).forged(expected_behaviour)
    }

    /// Whether some reaction to it is a finding. After any message, a node must live and recover.
    pub fn has_a_rule(&self) -> bool {
        !self.forbidden.is_empty()
    }

    pub fn can_be_sent(&self, node: &NodeUnderTest, may_stall: bool) -> bool {
        let has_slot = self.phase.is_none_or(|phase| !node.peer.slots(phase).is_empty());
        has_slot && (self.possible)(node) && (may_stall || (self.never_stalls)(node))
    }

    pub fn send(&self, node: &mut NodeUnderTest, variant: u32) -> Sent {
        let mut variant = Variant::new(variant);
        // It takes one digit however many slots there are, so that the rest mean the same.
        let (slots, last) = (self.phase.map(|phase| node.peer.slots(phase)), variant.flag());
        let slot = slots.and_then(|slots| if last { slots.last() } else { slots.first() }.copied());
        if let (Some(slot), Some(_)) = (slot, self.expected_behaviour) {
            node.peer.server.lock().connections[slot].sent_forgery = true;
        }
        (self.send)(node, slot.unwrap_or_default(), &mut variant)
    }
}
