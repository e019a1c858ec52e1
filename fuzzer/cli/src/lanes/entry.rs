//! Hides the types of a lane's inputs, so that all lanes fit one list, and joins a lane to the engine.

use anyhow::Result;
use dissent_chain::Case;
use dissent_clients::Builtin;
use dissent_diff::CaseReproducer;
use dissent_engine::supervisor::{LanePlan, lane_triage};
use dissent_engine::worker::{self, InputSource, Sources};
use dissent_engine::{CorpusDir, WorkerConfig, WorkerShmem};
use dissent_oracle::{Reproducer, RunReport, store};
use dissent_registration::{
    ClientSelection, InputOfLane, LaneInfo, LaneRegistration, LaneRequest, LaneSetup, ReproducerOf,
    RunDetails, WorkerContext,
};
use dissent_util::Format;
use serde_json::value::{RawValue, to_raw_value};
use std::any::Any;
use std::path::Path;
use std::sync::Arc;

/// An input of the lane that it is stored beside.
pub(crate) type AnyInput = Box<dyn Any + Send>;

pub(crate) struct LaneEntry {
    pub(crate) name: &'static str,
    /// Of its corpus entries.
    pub(crate) format: Format,
    pub(crate) info: LaneInfo,
    pub(crate) decode: fn(&str) -> Result<AnyInput>,
    pub(crate) case_of: fn(&AnyInput) -> Option<Case>,
    pub(crate) plain_input: fn(Case) -> Option<AnyInput>,
    /// The error says which client it lacks.
    pub(crate) setup: fn(&LaneRequest) -> Result<Box<dyn AnySetup>, String>,
    /// Runs one of its workers, from the setup that [`AnySetup::plan`] wrote.
    pub(crate) work: fn(&RawValue, SeedInputs, &WorkerConfig, &[Builtin]) -> Result<()>,
}

#[derive(Default)]
pub(crate) struct SeedInputs {
    pub(crate) cases: Vec<Case>,
    /// Of any lane but the evm lane.
    pub(crate) others: Vec<AnyInput>,
    /// Whether a scenario that needs live nodes is among them.
    pub(crate) has_live_scenario: bool,
}

impl LaneEntry {
    pub(super) const fn of<S: LaneRegistration>() -> Self {
        Self {
            name: <ReproducerOf<S>>::LANE,
            format: <ReproducerOf<S>>::INPUT,
            info: S::INFO,
            decode: |text| Ok(Box::new(<ReproducerOf<S>>::INPUT.decode::<InputOfLane<S>>(text)?)),
            case_of: |input| S::case_of(input.downcast_ref()?),
            plain_input: |case| Some(Box::new(S::plain_input(case)?)),
            setup: |request| Ok(Box::new(S::new(request)?)),
            work: work::<S>,
        }
    }
}

/// How a campaign shares its machine among a lane's workers.
pub(crate) struct WorkerShare<'a> {
    pub(crate) cores: usize,
    pub(crate) has_spare_core: bool,
    pub(crate) cases: Option<u64>,
    /// Goes to each worker beside its setup.
    pub(crate) seeds: &'a RawValue,
}

pub(crate) trait AnySetup: LaneSetup {
    fn plan(&self, selection: &ClientSelection, share: WorkerShare) -> Result<LanePlan>;

    fn try_input(&self, input: &AnyInput) -> Result<(RunReport, RunDetails)>;

    /// Of the finding that is stored in this file.
    fn replay(&self, case_file: &Path) -> Result<(RunReport, RunDetails)>;
}

impl<S: LaneRegistration> AnySetup for S {
    fn plan(&self, selection: &ClientSelection, share: WorkerShare) -> Result<LanePlan> {
        let setups = self.for_workers(share.cores, share.has_spare_core);
        // Each worker on live nodes has a part of its own, and must get to it.
        let least = if S::INFO.is_cpu_bound { 1 } else { setups.len() as u64 };
        let (setup, rules) = (self.clone(), selection.rules.clone());
        let encoded = setups.iter().map(|setup| to_raw_value(&(setup, share.seeds)));
        Ok(LanePlan {
            name: <ReproducerOf<S>>::LANE,
            clients: self.versions(selection),
            is_pinnable: S::INFO.is_cpu_bound && setups.len() > 1,
            setups: encoded.collect::<Result<_, _>>()?,
            is_valid_entry: CorpusDir::<ReproducerOf<S>>::is_valid_entry,
            input_as_json: CorpusDir::<ReproducerOf<S>>::input_as_json,
            cases: share.cases.map(|cases| cases.max(least)),
            reproducer: Box::new(move || lane_triage(setup.reproducer(), rules)),
        })
    }

    fn try_input(&self, input: &AnyInput) -> Result<(RunReport, RunDetails)> {
        let input = input.downcast_ref().expect("it is this lane's");
        if !S::can_replay(input) {
            return Ok(Default::default());
        }
        let mut reproducer = self.reproducer();
        Ok((reproducer.try_input(input)?.1, S::details(&reproducer)))
    }

    fn replay(&self, case_file: &Path) -> Result<(RunReport, RunDetails)> {
        let mut reproducer = self.reproducer();
        Ok((store::replay(&mut reproducer, case_file)?, S::details(&reproducer)))
    }
}

fn work<S: LaneRegistration>(
    setup: &RawValue,
    seeds: SeedInputs,
    config: &WorkerConfig,
    builtins: &[Builtin],
) -> Result<()> {
    let (setup, shmem): (S, _) =
        (serde_json::from_str(setup.get())?, Arc::new(WorkerShmem::open(&config.shmem)?));
    let own = seeds.others.into_iter().filter_map(|input| Some(*input.downcast().ok()?));
    let (seeds, external) = (setup.seeds(seeds.cases, own.collect()), from_evm_corpus::<S>(config));
    let (models, is_reproducible) = (config.out.models(), config.is_reproducible());
    let lane =
        setup.start(WorkerContext { models, is_reproducible, builtins, tracker: shmem.clone() })?;
    worker::run(lane, config, shmem, Sources { seeds, external })
}

/// Makes every other new input from a case that the evm lane found worth keeping.
fn from_evm_corpus<S: LaneRegistration>(config: &WorkerConfig) -> InputSource<InputOfLane<S>> {
    // What that corpus holds at any moment depends on timing.
    let Some(around) = S::AROUND_CASE.filter(|_| !config.is_reproducible()) else {
        return Box::new(|_| None);
    };
    let mut corpus = CorpusDir::<CaseReproducer>::new(config.out.corpus(CaseReproducer::LANE));
    let mut unused = Vec::new();
    Box::new(move |rng| {
        if unused.is_empty() || rng.u8(..32) == 0 {
            unused.extend(corpus.new_files().ok()?);
        }
        let path = (!unused.is_empty() && rng.bool())
            .then(|| unused.swap_remove(rng.usize(..unused.len())))?;
        Some(around(CorpusDir::<CaseReproducer>::read(&path).ok()?, rng))
    })
}
