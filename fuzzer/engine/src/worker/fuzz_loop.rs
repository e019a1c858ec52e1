//! The fuzzing loop. LibAFL's state is never saved: it is rebuilt from the corpus on disk.

use super::executor::{Features, LaneExecutor, LaneInput, TrackedFeatures};
use super::mutation::{LaneGenerator, LaneMutator};
use super::scheduler::{EntryCost, FeatureCounts, Scheduler};
use crate::protocol::{TICK, WorkerEvent, WorkerReport};
use crate::shmem::WorkerCommand;
use crate::{CorpusDir, WorkerConfig, WorkerShmem};
use anyhow::Result;
use dissent_oracle::Lane;
use dissent_process::loopback;
use dissent_util::{Phases, resume};
use fastrand::Rng;
use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus, Testcase};
use libafl::events::NopEventManager;
use libafl::feedbacks::{MapFeedbackMetadata, MapNoveltiesMetadata, MaxMapFeedback};
use libafl::inputs::BytesInputConverter;
use libafl::observers::{CanTrack, StdMapObserver};
use libafl::schedulers::RemovableScheduler;
use libafl::stages::generation::GenStage;
use libafl::stages::{Stage, StdMutationalStage};
use libafl::state::{HasCorpus, HasRand, StdState};
use libafl::{
    Evaluator, Fuzzer as _, HasMetadata, HasNamedMetadata, HasScheduler, NopInputFilter, StdFuzzer,
};
use libafl_bolts::rands::{Rand, StdRand};
use libafl_bolts::tuples::tuple_list;
use serde_json::value::to_raw_value;
use std::cell::{RefCell, RefMut};
use std::num::NonZeroUsize;
use std::rc::Rc;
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
type State<L> = StdState<MemoryCorpus<L>, LaneInput<<L as Lane>::Input>, StdRand, MemoryCorpus<L>>;
type Fuzzer = StdFuzzer<Scheduler, Feedback, BytesInputConverter, NopInputFilter, ()>;

struct FuzzLoop<'a, L: Lane> {
    config: &'a WorkerConfig,
    state: State<L>,
    fuzzer: Fuzzer,
    executor: LaneExecutor<L>,
    corpus_dir: CorpusDir<L::Reproducer>,
    /// The entry whose score is brought up to date next.
    next_scored: usize,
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
    let finished = fuzz_loop.lane().finish(hurry);
    fuzz_loop.report()?;
    fuzzed.and(finished)
}

impl<'a, L: Lane> FuzzLoop<'a, L> {
    fn new(lane: L, config: &'a WorkerConfig, shmem: Arc<WorkerShmem>) -> Result<Self> {
        let size = lane.features().max(1);
        let features = StdMapObserver::owned(FEATURES, vec![0; size]).track_novelties();
        let mut feedback = MaxMapFeedback::new(&features);
        // A worker that takes over from a dead one must not repeat its inputs.
        let rand = StdRand::with_seed(config.seed.wrapping_add(shmem.cases() << 32));
        let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
        let mut state = StdState::new(rand, corpus, solutions, &mut feedback, &mut ())?;
        state.add_metadata(FeatureCounts::new(size));

        Ok(Self {
            config,
            state,
            fuzzer: StdFuzzer::new(Scheduler::new(), feedback, ()),

            executor: LaneExecutor {
                lane: Rc::new(RefCell::new(lane)),
                crashing_inputs: config.crashing_inputs.clone(),
                runs: 0,
                began: Instant::now(),
                observers: (features, ()),
                shmem,
                encoded: Vec::new(),
                is_reloading: false,
                took: Duration::ZERO,
                error: None,
            },
            corpus_dir: CorpusDir::new(config.out.corpus(&config.lane)),
            next_scored: 0,
            phases: Phases::default(),
            reported: Instant::now(),
        })
    }

    /// Each turn runs one input, so that the supervisor is heard and told between any two.
    fn fuzz(&mut self, Sources { seeds, external }: Sources<L::Input>) -> Result<()> {
        self.reload_new_files()?;
        let lane = self.executor.lane.clone();
        let mut generation = GenStage::new(LaneGenerator { lane: lane.clone(), external });
        let mut mutation = tuple_list!(StdMutationalStage::with_max_iterations(
            LaneMutator(lane),
            NonZeroUsize::MIN
        ));
        let (mut seeds, mut shared, events) =
            (seeds.into_iter(), Instant::now(), &mut NopEventManager::new());
        while self.should_run()
            && self.config.cases.is_none_or(|limit| self.executor.shmem.cases() < limit)
        {
            let (started, entries) = (Instant::now(), self.state.corpus().count());
            let mut given = seeds.next().or_else(|| self.lane().suggested());
            given.iter_mut().for_each(|input| self.lane().fit(input));
            let is_fresh =
                entries == 0 || self.state.rand_mut().coinflip(f64::from(L::FRESH_PERCENT) / 100.0);
            let Self { fuzzer, executor, state, .. } = self;
            executor.is_reloading = false;
            match given {
                Some(input) => {
                    _ = fuzzer.evaluate_input(state, executor, events, &LaneInput(input))?
                }
                None if is_fresh => generation.perform(fuzzer, executor, state, events)?,
                None => _ = fuzzer.fuzz_one(&mut mutation, executor, state, events)?,
            }
            self.phases.add("generating", self.executor.began - started);
            self.after_run(entries)?;
            if self.config.shared && shared.elapsed() > SHARING_INTERVAL {
                self.reload_new_files()?;
                shared = Instant::now();
            }
        }
        Ok(())
    }

    fn lane(&self) -> RefMut<'_, L> {
        self.executor.lane.borrow_mut()
    }

    fn wind_down(&mut self) -> Result<()> {
        self.report()?;
        while self.executor.shmem.command() != WorkerCommand::Abort && self.lane().wind_down()? {
            self.send_updates()?;
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn should_run(&self) -> bool {
        self.executor.shmem.command() == WorkerCommand::Run
    }

    /// The corpus had this many entries before it.
    fn after_run(&mut self, entries: usize) -> Result<()> {
        self.executor.error.take().map_or(Ok(()), Err)?;
        self.state.metadata_mut::<FeatureCounts>()?.add_run(self.executor.observers.0.as_ref());
        // Rarity changes slowly, so one entry for each run keeps up with it.
        if entries > 0 {
            self.next_scored = (self.next_scored + 1) % entries;
            self.score(CorpusId(self.next_scored))?;
        }
        self.phases.add("feedback", self.executor.began.elapsed() - self.executor.took);
        if self.state.corpus().count() > entries {
            let (id, started) = (CorpusId(entries), Instant::now());
            let LaneInput(input) = self.state.corpus().cloned_input_for_id(id)?;
            self.note_cost(id, &input)?;
            let kept = self.lane().as_run(&input);
            self.corpus_dir.put(&kept)?;
            self.state.corpus().get(id)?.borrow_mut().set_input(LaneInput(kept));
            self.phases.add("corpus", started.elapsed());
            self.lane().on_added_to_corpus(&input, self.novelty(id)?)?;
        }
        self.send_updates()
    }

    /// Of the entry that just ran.
    fn note_cost(&mut self, id: CorpusId, input: &L::Input) -> Result<()> {
        let cost = EntryCost::from(self.lane().cost(input));
        self.state.corpus().get(id)?.borrow_mut().add_metadata(cost);
        self.score(id)
    }

    fn score(&mut self, id: CorpusId) -> Result<()> {
        let scheduler = HasScheduler::<_, State<L>>::scheduler_mut(&mut self.fuzzer);
        Ok(scheduler.on_replace(&mut self.state, id, &Testcase::default())?)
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
            self.lane().fit(&mut input.0);
            if !self.executor.has_crashed_before(&input)? {
                let (executor, events) = (&mut self.executor, &mut NopEventManager::new());
                let id = self.fuzzer.add_input(&mut self.state, executor, events, input.clone())?;
                self.note_cost(id, &input.0)?;
                self.executor.error.take().map_or(Ok(()), Err)?;
                if self.executor.runs == 0 {
                    self.lane().on_resumed_entry(self.novelty(id)?)?;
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
        let candidates = self.lane().candidates();
        loopback::check()?;
        candidates.iter().try_for_each(|it| WorkerEvent::Candidate(to_raw_value(it)?).send())
    }

    fn report(&mut self) -> Result<()> {
        self.send_candidates()?;
        let (lane, name) = (&mut *self.executor.lane.borrow_mut(), self.config.lane.as_str());
        let (mut counters, mut gauges) = (lane.counters(), lane.gauges());
        counters.add(&["lanes", name, "cases"], self.executor.runs);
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
