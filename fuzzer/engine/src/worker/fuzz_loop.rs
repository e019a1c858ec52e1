//! The fuzzing loop. LibAFL's state is never saved: it is rebuilt from the corpus on disk.

use super::executor::{Features, LaneExecutor, LaneInput, TrackedFeatures};
use super::mutation::{CostScheduler, mutate};
use crate::protocol::{TICK, WorkerEvent, WorkerReport};
use crate::shmem::WorkerCommand;
use crate::{CorpusDir, WorkerConfig, WorkerShmem};
use alloy_primitives::keccak256;
use anyhow::{Context, Result};
use dissent_oracle::Lane;
use dissent_process::loopback;
use dissent_util::{Phases, resume};
use fastrand::Rng;
use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::feedbacks::{MapFeedbackMetadata, MapNoveltiesMetadata, MaxMapFeedback};
use libafl::inputs::BytesInputConverter;
use libafl::observers::{CanTrack, StdMapObserver};
use libafl::schedulers::QueueScheduler;
use libafl::state::{HasCorpus, HasRand, StdState};
use libafl::{Evaluator, HasMetadata, HasNamedMetadata, NopInputFilter, StdFuzzer};
use libafl_bolts::rands::{Rand, StdRand};
use serde_json::value::to_raw_value;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FEATURES: &str = "features";
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// How often a worker looks for what the others have added to the corpus.
const SHARING_INTERVAL: Duration = Duration::from_secs(5);

/// Inputs from outside the lane's own generator and corpus.
pub struct Sources<Input> {
    /// Run once, at the start.
    pub seeds: Vec<Input>,
    /// Asked first whenever a new input is wanted.
    pub external: InputSource<Input>,
}

pub type InputSource<Input> = Box<dyn FnMut(&mut Rng) -> Option<Input>>;

type MemoryCorpus<L> = InMemoryCorpus<LaneInput<<L as Lane>::Input>>;
type Feedback = MaxMapFeedback<TrackedFeatures, Features>;
/// It only decides what joins the corpus. Parents are picked by the [`CostScheduler`].
type Fuzzer = StdFuzzer<QueueScheduler, Feedback, BytesInputConverter, NopInputFilter, ()>;

struct FuzzLoop<'a, L: Lane> {
    config: &'a WorkerConfig,
    state: StdState<MemoryCorpus<L>, LaneInput<L::Input>, StdRand, MemoryCorpus<L>>,
    fuzzer: Fuzzer,
    scheduler: CostScheduler,
    executor: LaneExecutor<L>,
    corpus_dir: CorpusDir<L::Reproducer>,
    runs: u64,
    phases: Phases,
    reported: Instant,
}

/// Runs until the supervisor says to stop, or the config's cases are done.
pub fn run<L: Lane>(
    lane: L,
    config: &WorkerConfig,
    shmem: Arc<WorkerShmem>,
    sources: Sources<L::Input>,
) -> Result<()> {
    send_skipped_files()?;
    let mut fuzz_loop = FuzzLoop::new(lane, config, shmem)?;
    let fuzzed = fuzz_loop.fuzz(sources);
    let fuzzed = fuzzed.and_then(|()| fuzz_loop.wind_down());
    // Finishing may take longer than an aborted worker has.
    let fuzzed = fuzzed.and(fuzz_loop.report());
    let hurry = fuzzed.is_err() || fuzz_loop.executor.shmem.command() == WorkerCommand::Abort;
    let finished = fuzz_loop.executor.lane.finish(hurry);
    fuzz_loop.report()?;
    fuzzed.and(finished)
}

impl<'a, L: Lane> FuzzLoop<'a, L> {
    fn new(lane: L, config: &'a WorkerConfig, shmem: Arc<WorkerShmem>) -> Result<Self> {
        let features =
            StdMapObserver::owned(FEATURES, vec![0; lane.features().max(1)]).track_novelties();
        let mut feedback = MaxMapFeedback::new(&features);
        // A worker that takes over from a dead one must not repeat its inputs.
        let rand = StdRand::with_seed(config.seed.wrapping_add(shmem.cases() << 32));
        let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
        let state = StdState::new(rand, corpus, solutions, &mut feedback, &mut ())?;

        Ok(Self {
            config,
            state,
            fuzzer: StdFuzzer::new(QueueScheduler::new(), feedback, ()),
            scheduler: CostScheduler::default(),
            executor: LaneExecutor {
                lane,
                observers: (features, ()),
                shmem,
                encoded: Vec::new(),
                is_reloading: false,
                took: Duration::ZERO,
                error: None,
            },
            corpus_dir: CorpusDir::new(config.out.corpus(&config.lane)),
            runs: 0,
            phases: Phases::default(),
            reported: Instant::now(),
        })
    }

    fn fuzz(&mut self, Sources { seeds, mut external }: Sources<L::Input>) -> Result<()> {
        self.reload_new_files()?;
        let (mut seeds, mut shared) = (seeds.into_iter(), Instant::now());
        while self.should_run()
            && self.config.cases.is_none_or(|limit| self.executor.shmem.cases() < limit)
        {
            let (started, mut rng) = (Instant::now(), self.rng());
            let mut input = match seeds.next() {
                Some(seed) => seed,
                None if self.state.corpus().is_empty() || rng.u32(..100) < L::FRESH_PERCENT => {
                    external(&mut rng).unwrap_or_else(|| self.executor.lane.generate(&mut rng))
                }
                None => self.mutant()?,
            };
            self.executor.lane.fit(&mut input);
            self.phases.add("generating", started.elapsed());
            self.run_new(LaneInput(input))?;
            if self.config.shared && shared.elapsed() > SHARING_INTERVAL {
                self.reload_new_files()?;
                shared = Instant::now();
            }
        }
        Ok(())
    }

    fn rng(&mut self) -> Rng {
        Rng::with_seed(self.state.rand_mut().next())
    }

    fn mutant(&mut self) -> Result<L::Input> {
        let parent = CorpusId(self.scheduler.pick(self.state.rand_mut().next_float()));
        let (mut rng, corpus) = (self.rng(), self.state.corpus());
        let LaneInput(mut input) = corpus.cloned_input_for_id(parent)?;
        let donor = corpus.get(CorpusId(rng.usize(..corpus.count())))?.borrow();
        let LaneInput(donor) = donor.input().as_ref().context("a corpus entry has no input")?;
        mutate(self.executor.lane.mutators(), &mut input, donor, &mut rng);
        Ok(input)
    }

    fn wind_down(&mut self) -> Result<()> {
        self.report()?;
        while self.executor.shmem.command() != WorkerCommand::Abort
            && self.executor.lane.wind_down()?
        {
            self.send_updates()?;
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn should_run(&self) -> bool {
        self.executor.shmem.command() == WorkerCommand::Run
    }

    fn has_crashed_before(&self, input: &LaneInput<L::Input>) -> bool {
        let hash = || postcard::to_stdvec(&input.0).map(keccak256);
        !self.config.crashing_inputs.is_empty()
            && hash().is_ok_and(|hash| self.config.crashing_inputs.contains(&hash))
    }

    fn run_new(&mut self, input: LaneInput<L::Input>) -> Result<()> {
        if self.has_crashed_before(&input) {
            return Ok(());
        }
        self.executor.shmem.count_case();
        self.executor.is_reloading = false;
        let started = Instant::now();
        let (executor, events) = (&mut self.executor, &mut NopEventManager::new());
        let (_, added) = self.fuzzer.evaluate_input(&mut self.state, executor, events, &input)?;
        self.runs += 1;
        self.phases.add("feedback", started.elapsed() - self.executor.took);
        self.executor.error.take().map_or(Ok(()), Err)?;
        if let Some(id) = added {
            let started = Instant::now();
            let novelty = self.novelty(id)?;
            self.scheduler.push(self.executor.lane.cost(&input.0));
            let kept = self.executor.lane.as_run(&input.0);
            self.corpus_dir.put(&kept)?;
            self.state.corpus().get(id)?.borrow_mut().set_input(LaneInput(kept));
            self.phases.add("corpus", started.elapsed());
            self.executor.lane.on_added_to_corpus(&input.0, novelty)?;
        }
        self.send_updates()
    }

    fn novelty(&self, id: CorpusId) -> Result<u32> {
        let entry = self.state.corpus().get(id)?.borrow();
        Ok(entry.metadata::<MapNoveltiesMetadata>()?.list.len().try_into()?)
    }

    /// Takes in what an earlier campaign, or another worker, left on disk.
    fn reload_new_files(&mut self) -> Result<()> {
        self.executor.is_reloading = true;
        for path in self.corpus_dir.new_files()? {
            if !self.should_run() {
                break;
            }
            let Some(mut input) = self.corpus_dir.resume(&path)?.map(LaneInput) else {
                send_skipped_files()?;
                continue;
            };
            self.executor.lane.fit(&mut input.0);
            if !self.has_crashed_before(&input) {
                let (executor, events) = (&mut self.executor, &mut NopEventManager::new());
                let id = self.fuzzer.add_input(&mut self.state, executor, events, input.clone())?;
                self.scheduler.push(self.executor.lane.cost(&input.0));
                self.executor.error.take().map_or(Ok(()), Err)?;
                if self.runs == 0 {
                    self.executor.lane.on_resumed_entry(self.novelty(id)?)?;
                }
                self.send_updates()?;
            }
        }
        Ok(())
    }

    fn send_updates(&mut self) -> Result<()> {
        let is_due = self.reported.elapsed() > REPORT_INTERVAL;
        if is_due { self.report() } else { self.send_candidates() }
    }

    fn send_candidates(&mut self) -> Result<()> {
        let candidates = self.executor.lane.candidates();
        loopback::check()?;
        candidates.iter().try_for_each(|it| WorkerEvent::Candidate(to_raw_value(it)?).send())
    }

    fn report(&mut self) -> Result<()> {
        self.send_candidates()?;
        let (lane, name) = (&mut self.executor.lane, self.config.lane.as_str());
        let (mut counters, mut gauges) = (lane.counters(), lane.gauges());
        counters.add(&["lanes", name, "cases"], self.runs);
        self.phases.count_into(&mut counters, name);
        gauges.add(&["lanes", name, "peak_mib"], peak_mib().unwrap_or(0));
        gauges.add(&["lanes", name, "corpus"], self.corpus_dir.count() as u64);
        let reached = self.state.named_metadata::<MapFeedbackMetadata<u8>>(FEATURES)?;
        gauges.add(&["lanes", name, FEATURES], reached.num_covered_map_indexes as u64);
        self.reported = Instant::now();
        WorkerEvent::Report(WorkerReport { counters, gauges, results: lane.results() }).send()
    }
}

fn send_skipped_files() -> Result<()> {
    resume::take_skipped().into_iter().try_for_each(|file| WorkerEvent::Skipped(file).send())
}

/// `getrusage` would also count the parent, from before this program was executed.
fn peak_mib() -> Option<u64> {
    Some(procfs::process::Process::myself().ok()?.status().ok()?.vmhwm? >> 10)
}
