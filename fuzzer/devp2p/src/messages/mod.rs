//! The alphabet of the state model: what the fake peer can send in a dialogue.
//!
//! To add a message, list it in the `MESSAGES` of the module that it belongs to. It must return only
//! once the node has dealt with it, so that the state seen next is the one that it led to. Its name
//! is stored, and must not change.

mod engine;
mod frames;
mod handshake;
mod pool;
mod replies;
mod requests;
mod session;

use crate::peer::{Phase, Seat};
use crate::reaction::Reaction;
use crate::subject::Subject;
use dissent_adapter::Fault;
use dissent_seal::forgery::Variant;

type Sent = Result<Reaction, Fault>;
type Condition = fn(&Subject) -> bool;

pub(crate) struct Message {
    pub(crate) name: &'static str,
    /// What a correct node does with it, if it is a forgery.
    pub(crate) duty: Option<&'static str>,
    /// The reactions that are findings, beside [`Reaction::Failed`]. Any other is the node's own choice.
    pub(crate) forbidden: &'static [Reaction],
    /// The phase of the seat that sends it, if it needs one.
    phase: Option<Phase>,
    possible: Condition,
    /// Where it cannot make the node wait for seconds. Elsewhere, only a rough script sends it.
    gentle: Condition,
    send: fn(&mut Subject, Seat, &mut Variant) -> Sent,
}

pub(crate) fn all() -> impl Iterator<Item = &'static Message> + Clone {
    let families = [
        handshake::MESSAGES,
        frames::MESSAGES,
        session::MESSAGES,
        requests::MESSAGES,
        replies::MESSAGES,
        pool::MESSAGES,
        engine::MESSAGES,
    ];
    families.into_iter().flatten()
}

impl Message {
    const fn new(name: &'static str, send: fn(&mut Subject, Seat, &mut Variant) -> Sent) -> Self {
        Self {
            name,
            duty: None,
            forbidden: &[],
            phase: None,
            possible: |_| true,
            gentle: |_| true,
            send,
        }
    }

    const fn on(self, phase: Phase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    const fn only_if(self, possible: Condition) -> Self {
        Self { possible, ..self }
    }

    const fn gentle_if(self, gentle: Condition) -> Self {
        Self { gentle, ..self }
    }

    const fn rough(self) -> Self {
        self.gentle_if(|_| false)
    }

    const fn forged(self, duty: &'static str) -> Self {
        Self { duty: Some(duty), ..self }
    }

    const fn never(self, forbidden: &'static [Reaction]) -> Self {
        Self { forbidden, ..self }
    }

    /// A forgery on a ready seat. A node that drops its peer in the middle of a sync sleeps.
    const fn hostile(self, duty: &'static str) -> Self {
        self.on(Phase::Ready).gentle_if(Subject::is_idle).forged(duty)
    }

    /// Whether some reaction to it is a finding. After any message, a node must live and recover.
    pub(crate) fn has_a_rule(&self) -> bool {
        !self.forbidden.is_empty()
    }

    pub(crate) fn can_be_sent(&self, node: &Subject, rough: bool) -> bool {
        let has_seat = self.phase.is_none_or(|phase| !node.peer.seats(phase).is_empty());
        has_seat && (self.possible)(node) && (rough || (self.gentle)(node))
    }

    pub(crate) fn send(&self, node: &mut Subject, variant: u32) -> Sent {
        let mut variant = Variant::new(variant);
        // It takes one digit however many seats there are, so that the rest mean the same.
        let (seats, last) = (self.phase.map(|phase| node.peer.seats(phase)), variant.flag());
        let seat = seats.and_then(|seats| if last { seats.last() } else { seats.first() }.copied());
        if let (Some(seat), Some(_)) = (seat, self.duty) {
            node.peer.desk.lock().lines[seat].tainted = true;
        }
        (self.send)(node, seat.unwrap_or_default(), &mut variant)
    }
}
