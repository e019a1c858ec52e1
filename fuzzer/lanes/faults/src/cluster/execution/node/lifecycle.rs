//! Killing, stopping, starting and pausing a node, and moving its clock.

use super::{ClusterNode, FIRST_REPEAT_PAUSE, StateAtStop};
use crate::LANE;
use crate::case::chain::GENESIS;
use crate::cluster::checks::does_not_start;
use crate::cluster::execution::consensus::ConsensusClient;
use crate::cluster::execution::history::ProcessHistory;
use crate::cluster::execution::readers::Readers;
use crate::cluster::interface::ProcessState;
use crate::cluster::timeline::Event;
use dissent_adapter::ClientError;
use dissent_clients::{StartFailure, StopOutcome};
use dissent_eth_node::properties::{STOP_TIMEOUT, UNCLEAN_STOP};
use dissent_eth_peer::BlockStatus;
use dissent_live::Checked;
use dissent_process::Wait;
use std::time::Duration;

/// A node may open its ports before it is ready to be stopped.
const BASE_BLOCK_PAUSES_MS: [u64; 3] = [0, 500, 5_000];

impl ClusterNode {
    /// The fault case has not begun, so nothing of this is counted.
    pub(crate) fn import_base_block(&mut self) -> Checked {
        for pause in BASE_BLOCK_PAUSES_MS.map(Duration::from_millis) {
            self.import_chain(self.served.chain.base_block())?;
            if !self.client.is_durable() || !self.client.quirks.needs_block_on_disk {
                break;
            }
            self.config.cancel.sleep(pause)?;
            let was_clean = self.stop()?;
            self.restart(None)?;
            if was_clean {
                break;
            }
        }
        (self.runs, self.counters) = Default::default();
        self.read_head()
    }

    pub(crate) fn begin_run(&mut self) {
        self.runs.push(ProcessHistory::default());
        if self.index.is_some() {
            self.readers = Readers::start(&self.tested.rpc, &self.served);
        }
    }

    /// An open read ends only once the node answers it, or has died.
    pub(crate) fn end_run(&mut self) {
        self.readers.stop_reading();
        self.tested.process.launched().into_iter().for_each(|node| node.kill());
        let reads = self.readers.finish();
        if let Some(run) = self.runs.last_mut() {
            run.reads.extend(reads);
        }
        self.process_state = ProcessState::Down;
    }

    /// A verdict counts even if the process died right after it. It may refuse calls while it shuts down.
    fn take_last_verdicts(&mut self) -> Checked {
        while let Some(reply) = self.consensus.reply() {
            if reply.answer.as_ref().is_ok_and(|answer| answer.status != BlockStatus::Error) {
                self.check_reply(reply)?;
            }
        }
        self.consensus = ConsensusClient::start(self.served.clone(), &self.timer);
        Ok(())
    }

    pub(crate) fn kill(&mut self) -> Checked {
        self.take_replies()?;
        self.end_run();
        self.take_last_verdicts()?;
        self.lost_state_in_stop = false;
        self.note(Event::Killed);
        Ok(())
    }

    /// Says whether the node shut down by itself. One that promises nothing of a clean stop is killed, and
    /// one that has only just started may die of the signal.
    pub(crate) fn stop(&mut self) -> Checked<bool> {
        self.take_replies()?;
        let mut stopped = StopOutcome::KilledBySignal;
        if self.client.is_durable() {
            self.readers.stop_reading();
            self.read_head()?;
            let state = self.has_state_of(self.head)?.then_some(self.head);
            stopped = self.tested.process.launched()?.stop();
            let is_clean = matches!(stopped, StopOutcome::Clean);
            self.at_stop =
                is_clean.then_some(StateAtStop { finalized: self.answered.confirmed, state });
            self.counters.add(&["clients", &self.client.name, "unclean_stops"], (!is_clean).into());
        }
        self.end_run();
        self.take_last_verdicts()?;
        self.note(Event::Stopped);
        match stopped {
            StopOutcome::Clean => Ok(true),
            StopOutcome::KilledBySignal => Ok(false),
            StopOutcome::Crashed(detail) => Err(self.failure(ClientError::Crashed(detail))),
            StopOutcome::Failed(detail) => Err(self.violation(UNCLEAN_STOP.cause(), detail)),
            StopOutcome::Late(detail) => Err(self.violation(STOP_TIMEOUT.cause(), detail)),
        }
    }

    pub(crate) fn restart(&mut self, tuning: Option<&str>) -> Checked {
        let skew = self.skew;
        self.set_skew(0)?;
        let started = self.tested.process.restart(tuning).and_then(|()| {
            let deadline = self.timer.deadline(Wait::Start);
            self.tested.reconnect(&self.served.store).map_err(|error| {
                let failure =
                    if deadline.has_passed() { StartFailure::Late } else { StartFailure::Failed };
                failure(error.to_string()).into()
            })
        });
        started.map_err(|error| does_not_start(&self.client.name, error))?;
        self.set_skew(skew)?;
        tuning.iter().for_each(|_| self.note(Event::Retuned));
        (self.process_state, self.repeat_pause) = (ProcessState::Up, FIRST_REPEAT_PAUSE);
        self.answered = Default::default();
        self.begin_run();
        self.counters.add(&["clients", &self.client.name, "restarts"], 1);
        self.keeps_what_it_had_at_stop()
    }

    /// After a kill it may rewind as far as it needs to, even past what an earlier stop had journalled.
    fn keeps_what_it_had_at_stop(&mut self) -> Checked {
        self.read_head()?;
        let Some(StateAtStop { finalized, state }) = self.at_stop.take() else { return Ok(()) };
        if let Some(block) = state {
            self.lost_state_in_stop |= !self.has_state_of(block)?;
        }
        self.counters.add(&["lanes", LANE, "checks", "finality"], (finalized != GENESIS).into());
        if self.served.chain.descends(self.head, finalized) {
            Ok(())
        } else {
            Err(self.lost("in a clean stop", finalized))
        }
    }

    pub(crate) fn set_paused(&mut self, paused: bool) -> Checked {
        self.tested.process.launched()?.set_paused(paused);
        self.process_state = if paused { ProcessState::Paused } else { ProcessState::Up };
        self.consensus.silence.restart();
        paused.then(|| self.note(Event::Paused));
        Ok(())
    }

    pub(crate) fn set_skew(&mut self, seconds: i32) -> Checked {
        (self.skew, self.widest_skew) = (seconds, self.widest_skew.max(seconds.unsigned_abs()));
        Ok(self.tested.process.launched()?.skew(seconds).map(drop)?)
    }
}
