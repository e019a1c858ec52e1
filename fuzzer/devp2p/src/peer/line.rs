//! One connection of the fake peer, as both its reader and the script see it.

use crate::rlpx::Writer;
use crate::wire::{self, Capability, eth, snap};
use alloy_primitives::{B512, Bytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Closed,
    /// The keys are agreed, and the node waits for our Hello.
    Shaken,
    /// The node waits for our Status.
    Greeted,
    Ready,
}

#[derive(Default)]
pub(crate) struct Line {
    pub(crate) phase: Phase,
    /// The fake peer's identity on it.
    pub(crate) id: B512,
    /// The version of eth that the fake peer has offered, or else 0.
    pub(crate) eth: u8,
    /// What the node's Hello offers.
    pub(crate) capabilities: Option<Vec<Capability>>,
    pub(crate) status: Option<Bytes>,
    /// What the node has sent since the last exchange began, other than requests.
    pub(crate) inbox: Vec<(u8, Bytes)>,
    pub(crate) exchanges: u32,
    /// The newest block that the fake peer has said it has.
    pub(crate) claimed: u64,
    /// It has carried a forgery, which the node may hold against it.
    pub(crate) tainted: bool,
    pub(crate) writer: Option<Writer>,
}

impl Line {
    fn offers(&self, capability: &Capability) -> bool {
        self.capabilities.iter().flatten().any(|offered| offered == capability)
    }

    pub(crate) fn has_snap(&self) -> bool {
        self.offers(&Capability::snap())
    }

    /// `wanted` if the node speaks it, and else the nearest version that both do.
    pub(crate) fn shared_version(&self, wanted: u8) -> Option<u8> {
        let shared =
            eth::VERSIONS.into_iter().filter(|&version| self.offers(&Capability::eth(version)));
        shared.min_by_key(|version| version.abs_diff(wanted))
    }

    pub(crate) fn hello(&self, version: u8) -> Bytes {
        wire::hello(self.id, &[Capability::eth(version), Capability::snap()])
    }

    /// A failure shows as a closed connection.
    pub(crate) fn send(&mut self, code: u8, payload: &[u8]) {
        let on_wire = code.checked_sub(snap::FIRST).map_or(code, |nth| eth::end(self.eth) + nth);
        if let Some(writer) = &mut self.writer {
            writer.send(on_wire, payload).ok();
        }
    }

    /// The code of a message that has come in, as [`Line::send`] takes it.
    pub(super) fn received_code(&self, on_wire: u8) -> u8 {
        on_wire
            .checked_sub(eth::end(self.eth))
            .map_or(on_wire, |nth| snap::FIRST.saturating_add(nth))
    }

    pub(crate) fn reply(&self, code: u8, wanted: impl Fn(Option<u64>) -> bool) -> Option<&Bytes> {
        let is_it = |(got, payload): &&(u8, Bytes)| {
            *got == code && wanted(wire::split_id(payload).map(|(id, _)| id))
        };
        self.inbox.iter().find(is_it).map(|(_, payload)| payload)
    }
}
