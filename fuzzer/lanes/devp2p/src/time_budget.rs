//! Shares a campaign's time among kinds of script. Some take fifty times as long as others, by
//! amounts that depend on the nodes, and would crowd the rest out.

use crate::{Padding, PeerRole, Script};
use std::time::{Duration, Instant};

struct ScriptKind {
    /// The most of the time that it gets.
    share: f64,
    includes: fn(&Script) -> bool,
    /// Makes a script one of a cheaper kind.
    downgrade: fn(&mut Script),
}

/// A script is of the first kind that includes it. The time that is left goes to plain valid chains.
const KINDS: [ScriptKind; 4] = [
    ScriptKind {
        share: 0.15,
        includes: |script| script.own_genesis || script.padding.blocks() > 0,
        downgrade: |script| (script.own_genesis, script.padding) = (false, Padding::default()),
    },
    ScriptKind {
        share: 0.15,
        includes: |script| script.peer.may_stall,
        downgrade: |script| script.peer.may_stall = false,
    },
    ScriptKind {
        share: 0.25,
        includes: Script::has_invalid_block,
        downgrade: Script::make_blocks_valid,
    },
    ScriptKind {
        share: 0.20,
        includes: |script| {
            script.builder.is_some() || script.dialogues.iter().any(|dialogue| !dialogue.is_empty())
        },
        downgrade: |script| (script.builder, script.dialogues) = (None, Vec::new()),
    },
];

pub(crate) struct TimeBudget {
    started: Instant,
    /// What the shares are multiplied by.
    scale: f64,
    spent: [Duration; KINDS.len()],
}

impl TimeBudget {
    pub(crate) fn new(role: PeerRole) -> Self {
        let shares: f64 = KINDS.iter().map(|kind| kind.share).sum();
        let scale = match role {
            PeerRole::Both | PeerRole::Honest => 1.0,
            PeerRole::Hostile => shares.recip(),
            PeerRole::Forger => (KINDS[0].share + KINDS[2].share).recip(),
        };
        Self { started: Instant::now(), scale, spent: Default::default() }
    }

    pub(crate) fn downgrade(&self, script: &mut Script) {
        for (kind, spent) in KINDS.iter().zip(self.spent) {
            match (kind.includes)(script) {
                true if spent <= self.started.elapsed().mul_f64(self.scale * kind.share) => return,
                true => (kind.downgrade)(script),
                false => {}
            }
        }
    }

    pub(crate) fn charge(&mut self, script: &Script, time: Duration) {
        if let Some(kind) = KINDS.iter().position(|kind| (kind.includes)(script)) {
            self.spent[kind] += time;
        }
    }
}
