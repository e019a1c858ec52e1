//! How long each kind of wait may last. Every time limit that can fail a client is in this table.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Loading the KZG setup, in the first block that checks a proof.
const KZG_SETUP: Duration = Duration::from_secs(4);
/// Loading a runtime and opening a database do not get faster with a short `hang_time`.
const START: Duration = Duration::from_secs(80);
const EXIT: Duration = Duration::from_secs(2);
/// Each block adds this part of `hang_time`.
const BLOCKS_PER_HANG_TIME: u32 = 200;

/// What dissent is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// An answer that takes no running of blocks, over HTTP or to a peer.
    Rpc,
    /// An adapter's or a tool's answer to a batch of this many blocks.
    Case { blocks: usize },
    /// A node's answer that may take running this many blocks.
    Import { blocks: usize },
    /// A node fetching this many blocks from an honest peer, and running them.
    Sync { blocks: usize },
    /// The same after faults or a hostile peer, which it may first have to give up on.
    Recover { blocks: usize },
    /// The next sign of work from a node that has been offered this many blocks and need not act.
    /// It is too short to fault a node by: when it passes, dissent only moves on.
    Idle { blocks: usize },
    /// The same from a node that a hostile peer may have left waiting. A busy machine stretches it
    /// only a little, since it passes so often.
    Silence { blocks: usize },
    /// A new beacon node's first request to a peer. When it passes, dissent only moves on.
    FirstRequest,
    /// A beacon node passing a valid message on. A finding is confirmed with a longer wait.
    Forward,
    /// A new process's first answer.
    Start,
    /// A clean shutdown.
    Stop,
    /// The end of a process that has dropped a connection, and may be dying.
    Exit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budgets {
    pub hang_time: Duration,
    pub slowness: u32,
    pub timeouts: Timeouts,
}

impl Budgets {
    /// Each is a sum, so that no allowance multiplies another.
    pub(crate) fn of(&self, wait: Wait) -> Duration {
        let one = self.hang_time.saturating_mul(self.slowness);
        let running = |blocks: usize| {
            (one / BLOCKS_PER_HANG_TIME).saturating_mul(blocks.try_into().unwrap_or(u32::MAX))
        };
        let Timeouts { start, stop, peer } = self.timeouts;
        let parts: &[Duration] = match wait {
            Wait::Rpc => &[one],
            Wait::Case { blocks } => &[one, running(blocks)],
            Wait::Import { blocks } => &[one, running(blocks), KZG_SETUP],
            Wait::Sync { blocks } => &[one.saturating_mul(2), running(blocks), KZG_SETUP],
            // It may wait for each of the two fake peers in turn.
            Wait::Recover { blocks } => {
                &[one.saturating_mul(6), running(blocks), KZG_SETUP, peer, peer]
            }
            Wait::Idle { blocks } | Wait::Silence { blocks } => &[one / 32, running(blocks) / 8],
            Wait::FirstRequest => &[one / 2, peer],
            Wait::Forward => &[one / 12],
            Wait::Start => &[one, START, start],
            Wait::Stop => &[one.saturating_mul(3), stop],
            Wait::Exit => &[EXIT],
        };
        parts.iter().copied().fold(Duration::ZERO, Duration::saturating_add)
    }
}

/// Time that a node needs on top of what every client gets.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    #[serde(with = "duration")]
    pub start: Duration,
    #[serde(with = "duration")]
    pub stop: Duration,
    /// How long it may wait for a peer that has gone, before it turns to another.
    #[serde(with = "duration")]
    pub peer: Duration,
}

/// A duration as in `"90s"`.
mod duration {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use std::{result::Result, time::Duration};

    pub(super) fn serialize<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(*time))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        humantime::parse_duration(&String::deserialize(from)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifests_timeout_is_added_to_its_own_wait_and_slowness_does_not_multiply_it() {
        let minute = Duration::from_secs(60);
        let plain = Budgets { hang_time: minute, slowness: 3, timeouts: Timeouts::default() };
        let waiting = Budgets { timeouts: Timeouts { peer: minute, ..plain.timeouts }, ..plain };
        let recover = Wait::Recover { blocks: 7 };
        assert_eq!(waiting.of(recover) - plain.of(recover), 2 * minute);
        assert_eq!(waiting.of(Wait::Rpc), 3 * minute);
    }
}
