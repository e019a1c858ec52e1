//! Killing, stopping, starting and pausing a node, and moving its clock.

use super::{Consensus, FIRST_REMINDER, Host, Readers};
use dissent_adapter::Fault;
use dissent_faults::history::Life;
use dissent_faults::{Event, GENESIS, LANE, Outcome, Power, Trouble};
use std::time::Duration;

/// A clean stop may take this many times the time limit.
const STOPPING_TIME: u32 = 3;

impl Host {
    /// The drill has not begun, so nothing of this is counted.
    pub(super) fn lay_the_foundation(&mut self) -> Outcome {
        self.hand_over(self.tree.chain.foundation())?;
        if self.client.is_durable() {
            self.stop().and_then(|_| self.restart(None))?;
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
        (self.power, self.consensus) = (Power::Down, Consensus::start(self.tree.clone()));
    }

    pub(in crate::stage) fn kill(&mut self) -> Outcome {
        self.subject.check_alive(Duration::ZERO).map_err(|fault| self.failure(fault))?;
        self.end_life();
        self.note(Event::Killed);
        Ok(())
    }

    /// Says whether the stop was clean. A node that promises nothing of one is killed, and so is one that takes too long.
    pub(in crate::stage) fn stop(&mut self) -> Outcome<bool> {
        self.hear()?;
        if self.client.is_durable() {
            self.readers.call_off();
            let stopped = self.subject.node.launched()?.stop(self.limits.time * STOPPING_TIME);
            let was_clean = stopped.map_err(|words| self.failure(Fault::Crashed(words)))?;
            self.tally.add(&["clients", &self.client.name, "unclean_stops"], (!was_clean).into());
            self.flushed = was_clean.then_some(self.confirmed);
        }
        self.end_life();
        self.note(Event::Stopped);
        Ok(self.flushed.is_some())
    }

    pub(in crate::stage) fn restart(&mut self, tuning: Option<&str>) -> Outcome {
        let skew = self.skew;
        self.set_skew(0)?;
        let started = self.subject.node.restart(tuning).map_err(|error| format!("{error:#}"));
        let answers = started.and_then(|()| {
            self.subject.meet_again(&self.tree.library).map_err(|fault| fault.to_string())
        });
        answers.map_err(|says| Trouble::does_not_start(&self.client.name, says))?;
        self.set_skew(skew)?;
        tuning.iter().for_each(|_| self.note(Event::Retuned));
        (self.power, self.confirmed, self.reminder) = (Power::Up, GENESIS, FIRST_REMINDER);
        self.accepted.clear();
        self.begin_life();
        self.tally.add(&["clients", &self.client.name, "restarts"], 1);
        self.keeps_what_was_flushed()
    }

    /// After a kill it may rewind as far as it needs to, even past what an earlier stop had journalled.
    fn keeps_what_was_flushed(&mut self) -> Outcome {
        self.subject
            .api
            .head()
            .map_err(|error| self.subject.fault(error))
            .map_err(|fault| self.failure(fault))?;
        self.read_head()?;
        let Some(flushed) = self.flushed.take().filter(|&block| block != GENESIS) else {
            return Ok(());
        };
        self.tally.add(&["lanes", LANE, "checks", "finality"], 1);
        if self.tree.chain.descends(self.head, flushed) {
            Ok(())
        } else {
            Err(self.lost("in a clean stop", flushed))
        }
    }

    pub(in crate::stage) fn set_paused(&mut self, paused: bool) -> Outcome {
        self.subject.node.launched()?.set_paused(paused);
        self.power = if paused { Power::Paused } else { Power::Up };
        self.consensus.last_sign = std::time::Instant::now();
        paused.then(|| self.note(Event::Paused));
        Ok(())
    }

    pub(in crate::stage) fn set_skew(&mut self, seconds: i32) -> Outcome {
        self.skew = seconds;
        Ok(self.subject.node.launched()?.skew(seconds).map(drop)?)
    }
}
