//! Keeps one worker running. When it dies or hangs, the monitor blames the embedded client that was
//! running, if any was, and restarts it.

use super::triage::TriageInput;
use crate::protocol::{WorkerEvent, WorkerReport};
use crate::shmem::WorkerCommand;
use crate::{WorkerConfig, WorkerShmem};
use alloy_primitives::keccak256;
use anyhow::{Result, bail};
use dissent_adapter::ClientError;
use dissent_oracle::{
    CallTracker, CandidateSource, Facts, FindingKind, InconclusiveReason, Mismatch, OUTSIDE_SIGNALS,
};
use dissent_process::child::{Death, Process, Spawn};
use dissent_process::{Deadline, Limits, Timer, Wait};
use dissent_util::bad_input;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

/// How long the rest of a killed worker's output may take to be read.
const DRAIN_TIME: Duration = Duration::from_millis(200);

pub(crate) struct WorkerSpec {
    pub(crate) command: Vec<String>,
    pub(crate) config: WorkerConfig,
    pub(crate) limits: Limits,
    pub(crate) core: Option<usize>,
}

pub(crate) struct WorkerMonitor {
    pub(crate) spec: WorkerSpec,
    shmem: WorkerShmem,
    running: Option<RunningWorker>,
    /// The sum over its earlier processes.
    pub(crate) past: WorkerReport,
    pub(crate) latest: WorkerReport,
    pub(crate) for_triage: Vec<TriageInput>,
}

struct RunningWorker {
    process: Process,
    timer: Timer,
    events: Receiver<WorkerEvent>,
    /// How many cases the processes before it had begun.
    earlier_cases: u64,
    /// The call into an embedded client that was last seen, and its deadline.
    call: Option<((String, u64), Deadline)>,
}

impl WorkerMonitor {
    pub(crate) fn start(spec: WorkerSpec) -> Result<Self> {
        let shmem = WorkerShmem::open(&spec.config.shmem)?;
        let (past, latest) = (WorkerReport::default(), WorkerReport::default());
        let mut monitor = Self { spec, shmem, running: None, past, latest, for_triage: Vec::new() };
        monitor.spawn().map(|()| monitor)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Reads the worker's events, and deals with its exit or hang. After an error it is not running.
    pub(crate) fn poll(&mut self, command: WorkerCommand) -> Result<()> {
        self.shmem.set_command(command);
        let Some(mut worker) = self.running.take() else { return Ok(()) };
        loop {
            match worker.events.try_recv() {
                Ok(WorkerEvent::Report(report)) => self.latest = report,
                Ok(WorkerEvent::Finished) => return Ok(()),
                Ok(WorkerEvent::Failed { message, bad_input: true }) => bail!(bad_input(message)),
                Ok(WorkerEvent::Failed { message, .. }) => bail!(message),
                Ok(event) => self.forward(event),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return self.on_exit(worker),
            }
        }
        let (call, last) = (self.shmem.call(), worker.call.take());
        let same_call = last.filter(|(last, _)| Some(last) == call.as_ref());
        if same_call.as_ref().is_some_and(|(_, deadline)| deadline.has_passed()) {
            drop(worker);
            self.blame(
                FindingKind::Hang,
                CandidateSource::WorkerDeath,
                ClientError::Hung.to_string(),
            );
            return self.restart();
        }
        let with_deadline = |call| (call, worker.timer.deadline(Wait::Case { blocks: 1 }));
        worker.call = same_call.or_else(|| call.map(with_deadline));
        self.running = Some(worker);
        Ok(())
    }

    /// The candidates that it had sent are kept.
    pub(crate) fn kill(&mut self) {
        let Some(RunningWorker { process, events, .. }) = self.running.take() else { return };
        drop(process);
        while let Ok(event) = events.recv_timeout(DRAIN_TIME) {
            self.forward(event);
        }
    }

    fn forward(&mut self, event: WorkerEvent) {
        self.for_triage.push(match event {
            WorkerEvent::Candidate(candidate) => TriageInput::Candidate(candidate),
            WorkerEvent::Skipped(file) => TriageInput::Skipped(file),
            _ => return,
        });
    }

    fn spawn(&mut self) -> Result<()> {
        let WorkerSpec { command, config, limits, core } = &self.spec;
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let earlier_cases = self.shmem.cases();
        let spawn = Spawn::new(command)?.memory(limits.memory).pinned_to(*core);
        let process = spawn.with_stdio(their_input, their_output).start()?;
        serde_json::to_writer(io::BufWriter::new(input), config)?;
        let (sender, events) = mpsc::channel();
        let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        // Any other line is something that a client printed.
        let mut parsed = lines.filter_map(|line| serde_json::from_slice(&line).ok());
        thread::spawn(move || parsed.try_for_each(|event| sender.send(event).ok()));
        let timer = Timer::new(*limits);
        timer.watch(process.id());
        self.running = Some(RunningWorker { process, timer, events, earlier_cases, call: None });
        Ok(())
    }

    fn on_exit(&mut self, mut worker: RunningWorker) -> Result<()> {
        let death = worker.process.death_by(&worker.timer.deadline(Wait::Exit));
        drop(worker.process);
        self.assign_blame(death, worker.earlier_cases)?;
        self.restart()
    }

    /// Fails if a restart would only die the same way.
    fn assign_blame(&mut self, death: Option<Death>, earlier_cases: u64) -> Result<()> {
        let signal = death.as_ref().and_then(|death| death.status.signal());
        let was_killed = signal.is_some_and(|signal| OUTSIDE_SIGNALS.contains(&signal));
        let is_out_of_memory = !was_killed && death.as_ref().is_some_and(Death::is_out_of_memory);
        // What a killed worker's log holds is from earlier cases.
        let message =
            death.map(|it| if was_killed { it.status.to_string() } else { it.to_string() });
        let (message, lane) = (message.unwrap_or_default(), &self.spec.config.lane);
        if self.shmem.call().is_some() {
            let source = if is_out_of_memory {
                CandidateSource::WorkerOutOfMemory
            } else {
                CandidateSource::WorkerDeath
            };
            self.blame(FindingKind::Crash, source, message);
        } else if was_killed {
            self.for_triage.push(TriageInput::Death(InconclusiveReason::Killed));
        } else if !is_out_of_memory {
            bail!(
                "the {lane} worker died outside any client, which is a bug in dissent:\n{message}"
            );
        } else if self.shmem.cases() == earlier_cases {
            bail!("the {lane} worker ran out of memory before its first case; raise memory_mib");
        } else {
            // Its clients have used its memory up little by little, and no case is to blame.
            self.for_triage.push(TriageInput::Death(InconclusiveReason::OutOfMemory));
        }
        Ok(())
    }

    /// Reports the client that was running, and has later processes skip the input.
    fn blame(&mut self, kind: FindingKind, source: CandidateSource, message: String) {
        let Some((client, _)) = self.shmem.call() else { return };
        let (input, config) = (self.shmem.input(), &mut self.spec.config);
        config.crashing_inputs.push(keccak256(&input));
        let mismatch = Mismatch::failure(kind, &config.lane, &client, message, Facts::new()).into();
        self.for_triage.push(TriageInput::Crash { mismatch, source, input });
    }

    fn restart(&mut self) -> Result<()> {
        let Self { spec, shmem, past, latest, .. } = self;
        shmem.leave();
        past.counters.merge(&std::mem::take(&mut latest.counters));
        past.results.merge(&std::mem::take(&mut latest.results));
        past.counters.add(&["lanes", &spec.config.lane, "restarts"], 1);
        // The cases since its last report were run too.
        past.counters.set(&["lanes", &spec.config.lane, "cases"], shmem.cases());
        if shmem.command() == WorkerCommand::Run { self.spawn() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OutFolder;
    use serde_json::value::RawValue;
    use std::process::ExitStatus;

    const SIGABRT: i32 = 6;
    const SIGKILL: i32 = 9;
    const NO_MEMORY: &str = "memory allocation of 8 bytes failed";

    /// Its worker reads the config, and then runs the script.
    fn start(script: &str) -> WorkerMonitor {
        let dir = tempfile::tempdir().unwrap();
        let config = WorkerConfig {
            lane: "evm".into(),
            setup: RawValue::NULL.to_owned(),
            out: OutFolder(dir.path().into()),
            shmem: dir.path().join("evm-0"),
            seed: 1,
            cases: None,
            shared: false,
            crashing_inputs: Vec::new(),
        };
        let command = vec!["sh".into(), "-c".into(), format!("cat >/dev/null; {script}")];
        WorkerMonitor::start(WorkerSpec { command, config, limits: Limits::default(), core: None })
            .unwrap()
    }

    fn death(signal: i32, reason: &str) -> Option<Death> {
        Some(Death { status: ExitStatus::from_raw(signal), reason: Some(reason.into()) })
    }

    fn poll_to_the_end(monitor: &mut WorkerMonitor) -> Result<()> {
        while monitor.is_running() {
            monitor.poll(WorkerCommand::Finish)?;
            thread::yield_now();
        }
        Ok(())
    }

    #[test]
    fn a_death_inside_a_client_blames_it_and_its_input() {
        let mut monitor = start("kill -s ABRT $$");
        monitor.shmem.count_case();
        monitor.shmem.set_input(b"input");
        monitor.shmem.enter("revm");
        poll_to_the_end(&mut monitor).unwrap();
        let [TriageInput::Crash { mismatch, source: CandidateSource::WorkerDeath, input }] =
            &monitor.for_triage[..]
        else {
            panic!("no crash")
        };
        assert!(format!("{mismatch:?}").contains("revm") && input == b"input");
        assert_eq!(monitor.spec.config.crashing_inputs, [keccak256(b"input")]);
        assert_eq!(
            ["restarts", "cases"].map(|it| monitor.past.counters.get(&["lanes", "evm", it])),
            [1, 1]
        );
        assert_eq!(monitor.shmem.call(), None);
    }

    #[test]
    fn a_kill_from_outside_is_not_explained_by_the_log() {
        let mut monitor = start("");
        monitor.assign_blame(death(SIGKILL, NO_MEMORY), 0).unwrap();
        monitor.shmem.enter("revm");
        monitor.assign_blame(death(SIGKILL, NO_MEMORY), 0).unwrap();
        monitor.assign_blame(death(SIGABRT, NO_MEMORY), 0).unwrap();
        let [
            TriageInput::Death(InconclusiveReason::Killed),
            TriageInput::Crash { source: killed, .. },
            TriageInput::Crash { source: starved, .. },
        ] = &monitor.for_triage[..]
        else {
            panic!("other inputs")
        };
        assert!(
            matches!(killed, CandidateSource::WorkerDeath)
                && matches!(starved, CandidateSource::WorkerOutOfMemory)
        );
    }

    #[test]
    fn a_death_outside_any_client_is_an_error_unless_memory_ran_out_slowly() {
        let mut monitor = start("");
        let mut error =
            |reason| monitor.assign_blame(death(SIGABRT, reason), 0).unwrap_err().to_string();
        assert!(error("panicked").contains("a bug in dissent"));
        assert!(error(NO_MEMORY).contains("raise memory_mib"));
        monitor.shmem.count_case();
        monitor.assign_blame(death(SIGABRT, NO_MEMORY), 0).unwrap();
        assert!(matches!(
            monitor.for_triage[..],
            [TriageInput::Death(InconclusiveReason::OutOfMemory)]
        ));
    }

    #[test]
    fn events_are_read_among_a_clients_output_and_bad_input_stays_bad_input() {
        let mut monitor = start(
            r#"echo noise; echo '{"Candidate":7}'; echo '{"Failed":{"message":"no","bad_input":true}}'"#,
        );
        assert!(poll_to_the_end(&mut monitor).unwrap_err().is::<dissent_util::BadInput>());
        assert!(matches!(&monitor.for_triage[..], [TriageInput::Candidate(it)] if it.get() == "7"));
    }
}
