//! Killing, stopping, starting and pausing a node, and moving its clock.

use super::{Consensus, FIRST_REMINDER, Host, Readers};
use crate::api::Status;
use dissent_adapter::Fault;
use dissent_devnet::{StartFailure, Stop, Wait};
use dissent_faults::history::Life;
use dissent_faults::properties::{STOP_TIMEOUT, UNCLEAN_STOP};
use dissent_faults::{Event, GENESIS, LANE, Outcome, Power, Trouble};
use std::time::Duration;

/// A node may open its ports before it is ready to be stopped.
const FOUNDATION_PAUSES_MS: [u64; 3] = [0, 500, 5_000];

impl Host {
    /// The drill has not begun, so nothing of this is counted.
    pub(super) fn lay_the_foundation(&mut self) -> Outcome {
        for pause in FOUNDATION_PAUSES_MS.map(Duration::from_millis) {
            self.hand_over(self.tree.chain.foundation())?;
            if !self.client.is_durable() || !self.client.quirks.needs_block_on_disk {
                break;
            }
            self.hurry.sleep(pause)?;
            let was_clean = self.stop()?;
            self.restart(None)?;
            if was_clean {
                break;
            }
        }
        (self.lives, self.tally) = Default::default();
        self.read_head()
    }

    pub(super) fn begin_life(&mut self) {
        self.lives.push(Life::default());
        if self.seat.is_some() {
            self.readers = Readers::start(&self.subject.api, &self.tree);
        }
    }

    /// An open read ends only once the node answers it, or has died.
    pub(in crate::stage) fn end_life(&mut self) {
        self.readers.call_off();
        self.subject.node.launched().into_iter().for_each(|node| node.kill());
        let reads = self.readers.finish();
        self.lives
            .last_mut()
            .into_iter()
            .zip([reads])
            .for_each(|(life, reads)| life.reads.extend(reads));
        self.power = Power::Down;
    }

    /// A verdict counts even if it was the process's last act. It may refuse calls while it shuts down.
    fn hear_last_verdicts(&mut self) -> Outcome {
        while let Some(reply) = self.consensus.reply() {
            if reply.answer.as_ref().is_ok_and(|answer| answer.status != Status::Error) {
                self.judge(reply)?;
            }
        }
        self.consensus = Consensus::start(self.tree.clone(), &self.timer);
        Ok(())
    }

    pub(in crate::stage) fn kill(&mut self) -> Outcome {
        self.hear()?;
        self.end_life();
        self.hear_last_verdicts()?;
        self.lost_state_in_stop = false;
        self.note(Event::Killed);
        Ok(())
    }

    /// Says whether the node shut down by itself. One that promises nothing of a clean stop is killed, and
    /// one that has only just started may die of the signal.
    pub(in crate::stage) fn stop(&mut self) -> Outcome<bool> {
        self.hear()?;
        let mut stopped = Stop::Unheard;
        if self.client.is_durable() {
            self.readers.call_off();
            self.read_head()?;
            let state = self.has_state_of(self.head)?.then_some(self.head);
            stopped = self.subject.node.launched()?.stop();
            let is_clean = matches!(stopped, Stop::Clean);
            self.flushed = is_clean.then_some(Flushed { finalized: self.confirmed, state });
            self.tally.add(&["clients", &self.client.name, "unclean_stops"], (!is_clean).into());
        }
        self.end_life();
        self.hear_last_verdicts()?;
        self.note(Event::Stopped);
        match stopped {
            Stop::Clean => Ok(true),
            Stop::Unheard => Ok(false),
            Stop::Crashed(words) => Err(self.failure(Fault::Crashed(words))),
            Stop::Failed(says) => Err(self.breach(UNCLEAN_STOP.cause(), says)),
            Stop::Late(says) => Err(self.breach(STOP_TIMEOUT.cause(), says)),
        }
    }

    pub(in crate::stage) fn restart(&mut self, tuning: Option<&str>) -> Outcome {
        let skew = self.skew;
        self.set_skew(0)?;
        let started = self.subject.node.restart(tuning).and_then(|()| {
            let deadline = self.timer.deadline(Wait::Start);
            self.subject.meet_again(&self.tree.library).map_err(|fault| {
                let failure =
                    if deadline.has_passed() { StartFailure::Late } else { StartFailure::Failed };
                failure(fault.to_string()).into()
            })
        });
        started.map_err(|error| Trouble::does_not_start(&self.client.name, error))?;
        self.set_skew(skew)?;
        tuning.iter().for_each(|_| self.note(Event::Retuned));
        (self.power, self.confirmed, self.reminder) = (Power::Up, GENESIS, FIRST_REMINDER);
        (self.accepted, self.last_choice, self.has_synced) = Default::default();
        self.begin_life();
        self.tally.add(&["clients", &self.client.name, "restarts"], 1);
        self.keeps_what_was_flushed()
    }

    /// After a kill it may rewind as far as it needs to, even past what an earlier stop had journalled.
    fn keeps_what_was_flushed(&mut self) -> Outcome {
        self.read_head()?;
        let Some(Flushed { finalized, state }) = self.flushed.take() else { return Ok(()) };
        if let Some(block) = state {
            self.lost_state_in_stop |= !self.has_state_of(block)?;
        }
        self.tally.add(&["lanes", LANE, "checks", "finality"], (finalized != GENESIS).into());
        if self.tree.chain.descends(self.head, finalized) {
            Ok(())
        } else {
            Err(self.lost("in a clean stop", finalized))
        }
    }

    pub(in crate::stage) fn set_paused(&mut self, paused: bool) -> Outcome {
        self.subject.node.launched()?.set_paused(paused);
        self.power = if paused { Power::Paused } else { Power::Up };
        self.consensus.silence.restart();
        paused.then(|| self.note(Event::Paused));
        Ok(())
    }

    pub(in crate::stage) fn set_skew(&mut self, seconds: i32) -> Outcome {
        (self.skew, self.widest_skew) = (seconds, self.widest_skew.max(seconds.unsigned_abs()));
        Ok(self.subject.node.launched()?.skew(seconds).map(drop)?)
    }
}

/// What a node had when it was stopped cleanly.
pub(super) struct Flushed {
    finalized: usize,
    /// Its head, if it showed that block's state.
    state: Option<usize>,
}
