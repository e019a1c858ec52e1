//! Killing, stopping, starting and pausing a node, and moving its clock.

use super::{Consensus, FIRST_REMINDER, Host, Readers};
use dissent_adapter::Fault;
use dissent_devnet::Stop;
use dissent_faults::history::Life;
use dissent_faults::{Event, GENESIS, LANE, Outcome, Power, Trouble};
use std::time::Duration;

/// A node may open its ports before it is ready to be stopped.
const FOUNDATION_PAUSES_MS: [u64; 3] = [0, 500, 5_000];

impl Host {
    /// The drill has not begun, so nothing of this is counted.
    pub(super) fn lay_the_foundation(&mut self) -> Outcome {
        for pause in FOUNDATION_PAUSES_MS.map(Duration::from_millis) {
            self.hand_over(self.tree.chain.foundation())?;
            if !self.client.is_durable() {
                break;
            }
            std::thread::sleep(pause);
            let stopped = self.stop()?;
            self.restart(None)?;
            if matches!(stopped, Stop::Clean) {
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
        (self.power, self.consensus) = (Power::Down, Consensus::start(self.tree.clone()));
    }

    pub(in crate::stage) fn kill(&mut self) -> Outcome {
        self.subject.check_alive(Duration::ZERO).map_err(|fault| self.failure(fault))?;
        self.end_life();
        self.note(Event::Killed);
        Ok(())
    }

    /// A node that promises nothing of a clean stop is killed.
    pub(in crate::stage) fn stop(&mut self) -> Outcome<Stop> {
        self.hear()?;
        let mut stopped = Stop::Unheard;
        if self.client.is_durable() {
            self.readers.call_off();
            stopped = self.subject.node.launched()?.stop();
            self.flushed = matches!(stopped, Stop::Clean).then_some(self.confirmed);
            self.tally.add(
                &["clients", &self.client.name, "unclean_stops"],
                self.flushed.is_none().into(),
            );
        }
        self.end_life();
        self.note(Event::Stopped);
        if let Stop::Crashed(words) = stopped {
            Err(self.failure(Fault::Crashed(words)))
        } else {
            Ok(stopped)
        }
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
