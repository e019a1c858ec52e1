//! The fuzzing loop. LibAFL's state is never saved: it is rebuilt from the corpus on disk.

use super::parts::{ByCost, Entry, Features, LaneExecutor, Stacked, Tracked, rng};
use super::send;
use crate::board::Order;
use crate::keeper::TICK;
use crate::protocol::Event;
use crate::{Board, Orders, Shelf};
use alloy_primitives::keccak256;
use anyhow::Result;
use dissent_oracle::{Lane, Phases, resume};
use fastrand::Rng;
use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::feedbacks::{MapFeedbackMetadata, MapNoveltiesMetadata, MaxMapFeedback};
use libafl::inputs::BytesInputConverter;
use libafl::mutators::Mutator;
use libafl::observers::{CanTrack, StdMapObserver};
use libafl::schedulers::Scheduler;
use libafl::state::{HasCorpus, StdState};
use libafl::{Evaluator, HasMetadata, HasNamedMetadata, HasScheduler, NopInputFilter, StdFuzzer};
use libafl_bolts::rands::StdRand;

use std::rc::Rc;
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
    pub inflow: Inflow<Input>,
}

pub type Inflow<Input> = Box<dyn FnMut(&mut Rng) -> Option<Input>>;

type Memory<L> = InMemoryCorpus<Entry<<L as Lane>::Input>>;
type State<L> = StdState<Memory<L>, Entry<<L as Lane>::Input>, StdRand, Memory<L>>;
type Fuzzer =
    StdFuzzer<ByCost, MaxMapFeedback<Tracked, Features>, BytesInputConverter, NopInputFilter, ()>;

struct Campaign<'a, L: Lane> {
    orders: &'a Orders,
    state: State<L>,
    fuzzer: Fuzzer,
    executor: LaneExecutor<L>,
    shelf: Shelf<L::Judge>,
    runs: u64,
    phases: Phases,
    reported: Instant,
}

/// Runs until the supervisor says to stop, or the orders' cases are done.
pub fn run<L: Lane>(
    lane: L,
    orders: &Orders,
    board: Rc<Board>,
    sources: Sources<L::Input>,
) -> Result<()> {
    send_skipped_files()?;
    let mut campaign = Campaign::new(lane, orders, board)?;
    let fuzzed = campaign.fuzz(sources);
    let fuzzed = fuzzed.and_then(|()| campaign.wind_down());
    // Finishing may take longer than a hurried worker has.
    let fuzzed = fuzzed.and(campaign.report());
    let hurry = fuzzed.is_err() || campaign.executor.board.order() == Order::Hurry;
    let finished = campaign.executor.lane.finish(hurry);
    campaign.report()?;
    fuzzed.and(finished)
}

impl<'a, L: Lane> Campaign<'a, L> {
    fn new(lane: L, orders: &'a Orders, board: Rc<Board>) -> Result<Self> {
        let features =
            StdMapObserver::owned(FEATURES, vec![0; lane.features().max(1)]).track_novelties();
        let mut feedback = MaxMapFeedback::new(&features);
        // A worker that takes over from a dead one must not walk the same path to the same death.
        let rand = StdRand::with_seed(orders.seed.wrapping_add(board.cases() << 32));
        let state = StdState::new(
            rand,
            InMemoryCorpus::new(),
            InMemoryCorpus::new(),
            &mut feedback,
            &mut (),
        )?;

        Ok(Self {
            orders,
            state,
            fuzzer: StdFuzzer::new(ByCost::default(), feedback, ()),
            executor: LaneExecutor {
                lane,
                observers: (features, ()),
                board,
                encoded: Vec::new(),
                recalling: false,
                took: Duration::ZERO,
                error: None,
            },
            shelf: Shelf::new(orders.out.corpus(&orders.lane)),
            runs: 0,
            phases: Phases::default(),
            reported: Instant::now(),
        })
    }

    fn fuzz(&mut self, Sources { seeds, mut inflow }: Sources<L::Input>) -> Result<()> {
        self.recall_arrivals()?;
        let (mut seeds, mut shared) = (seeds.into_iter(), Instant::now());
        let mut mutator = Stacked(self.executor.lane.mutators());
        while self.goes_on()
            && self.orders.cases.is_none_or(|limit| self.executor.board.cases() < limit)
        {
            let (started, mut rng) = (Instant::now(), rng(&mut self.state));
            let mut input = if let Some(seed) = seeds.next() {
                Entry(seed)
            } else if self.state.corpus().is_empty() || rng.u32(..100) < L::FRESH_PERCENT {
                Entry(inflow(&mut rng).unwrap_or_else(|| self.executor.lane.generate(&mut rng)))
            } else {
                let parent = scheduler::<L>(&mut self.fuzzer).next(&mut self.state)?;
                let mut input = self.state.corpus().cloned_input_for_id(parent)?;
                mutator.mutate(&mut self.state, &mut input)?;
                input
            };
            self.executor.lane.fit(&mut input.0);
            self.phases.add("generating", started.elapsed());
            self.try_new(input)?;
            if self.orders.shared && shared.elapsed() > SHARING_INTERVAL {
                self.recall_arrivals()?;
                shared = Instant::now();
            }
        }
        Ok(())
    }

    fn wind_down(&mut self) -> Result<()> {
        self.report()?;
        while self.executor.board.order() != Order::Hurry && self.executor.lane.wind_down()? {
            self.keep_in_touch()?;
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn goes_on(&self) -> bool {
        self.executor.board.order() == Order::Run
    }

    fn is_deadly(&self, input: &Entry<L::Input>) -> bool {
        let hash = || postcard::to_stdvec(&input.0).map(keccak256);
        !self.orders.deadly.is_empty()
            && hash().is_ok_and(|hash| self.orders.deadly.contains(&hash))
    }

    fn try_new(&mut self, input: Entry<L::Input>) -> Result<()> {
        if self.is_deadly(&input) {
            return Ok(());
        }
        self.executor.board.count_case();
        self.executor.recalling = false;
        let started = Instant::now();
        let (_, admitted) = self.fuzzer.evaluate_input(
            &mut self.state,
            &mut self.executor,
            &mut NopEventManager::new(),
            &input,
        )?;
        self.runs += 1;
        self.phases.add("feedback", started.elapsed() - self.executor.took);
        self.executor.error.take().map_or(Ok(()), Err)?;
        if let Some(id) = admitted {
            let started = Instant::now();
            let novelty = self.novelty(id)?;
            scheduler::<L>(&mut self.fuzzer).weigh_newest(self.executor.lane.cost(&input.0));
            let kept = self.executor.lane.as_run(&input.0);
            self.shelf.put(&kept)?;
            self.state.corpus().get(id)?.borrow_mut().set_input(Entry(kept));
            self.phases.add("corpus", started.elapsed());
            self.executor.lane.admitted(&input.0, novelty)?;
        }
        self.keep_in_touch()
    }

    fn novelty(&self, id: CorpusId) -> Result<u32> {
        let entry = self.state.corpus().get(id)?.borrow();
        Ok(entry.metadata::<MapNoveltiesMetadata>()?.list.len().try_into()?)
    }

    /// Takes in what an earlier campaign, or another worker, left on disk.
    fn recall_arrivals(&mut self) -> Result<()> {
        self.executor.recalling = true;
        for path in self.shelf.arrivals()? {
            if !self.goes_on() {
                break;
            }
            let Some(mut input) = self.shelf.resume(&path)?.map(Entry) else {
                send_skipped_files()?;
                continue;
            };
            self.executor.lane.fit(&mut input.0);
            if !self.is_deadly(&input) {
                let id = self.fuzzer.add_input(
                    &mut self.state,
                    &mut self.executor,
                    &mut NopEventManager::new(),
                    input.clone(),
                )?;
                scheduler::<L>(&mut self.fuzzer).weigh_newest(self.executor.lane.cost(&input.0));
                self.executor.error.take().map_or(Ok(()), Err)?;
                if self.runs == 0 {
                    let novelty = self.novelty(id)?;
                    self.executor.lane.inherited(novelty)?;
                }
                self.keep_in_touch()?;
            }
        }
        Ok(())
    }

    fn keep_in_touch(&mut self) -> Result<()> {
        if self.reported.elapsed() > REPORT_INTERVAL { self.report() } else { self.send_suspects() }
    }

    fn send_suspects(&mut self) -> Result<()> {
        let suspects = self.executor.lane.suspects();
        dissent_devnet::loopback::check()?;
        suspects.iter().try_for_each(|suspect| {
            send(&Event::Suspect(serde_json::value::to_raw_value(suspect)?))
        })
    }

    fn report(&mut self) -> Result<()> {
        self.send_suspects()?;
        let (lane, name) = (&mut self.executor.lane, self.orders.lane.as_str());
        let (mut tally, mut gauges) = (lane.tally(), lane.gauges());
        tally.add(&["lanes", name, "cases"], self.runs);
        self.phases.count_into(&mut tally, name);
        gauges.add(&["lanes", name, "peak_mib"], peak_mib().unwrap_or(0));
        gauges.add(&["lanes", name, "corpus"], self.shelf.count() as u64);
        let reached = self.state.named_metadata::<MapFeedbackMetadata<u8>>(FEATURES)?;
        gauges.add(&["lanes", name, FEATURES], reached.num_covered_map_indexes as u64);
        self.reported = Instant::now();
        send(&Event::Report { tally, gauges, results: self.executor.lane.results() })
    }
}

fn send_skipped_files() -> Result<()> {
    resume::take_skipped().into_iter().try_for_each(|file| send(&Event::Skipped(file)))
}

fn scheduler<L: Lane>(fuzzer: &mut Fuzzer) -> &mut ByCost {
    HasScheduler::<Entry<L::Input>, State<L>>::scheduler_mut(fuzzer)
}

/// `getrusage` would also count the parent, from before this program was executed.
fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib >> 10)
}
