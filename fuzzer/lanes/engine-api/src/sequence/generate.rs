//! Makes sequences. Each has a style, and switches most kinds of step off, so that the rest come up often.

use super::{
    BlockPlan, ChainStart, Change, CheckPlan, HeaderPlan, Keys, Restart, Sequence, Step, SyncPlan,
    Work,
};
use crate::budget::Extra;
use crate::seal::keys::{self, TABLES};
use dissent_chain::case::FreeFields;
use dissent_chain::{Case, Fork};
use dissent_generate::{fit, generator};
use dissent_util::RngExt;
use fastrand::Rng;

/// Caches, layers of state and flushes come in powers of two, and finality in epochs. Each is also missed by up to two.
const DISTANCES: [u16; 14] = [4, 8, 16, 32, 32, 64, 64, 96, 128, 128, 128, 256, 512, 1_024];
/// A snap sync starts from a state that may be this far back, and has to heal what has changed since.
const BLOCKS_BEFORE_SNAP_SYNC: usize = 220;
const MOST_FILLED: u16 = 2_000;
const NEVER: u32 = u32::MAX;

/// What a campaign has room for just now.
pub(crate) struct Allowance<'a> {
    pub(crate) allows: &'a dyn Fn(Extra) -> bool,
    /// How much of the room for state is free, from 0 to 1. Old cases take the place of new ones as it fills.
    pub(crate) room: f64,
    pub(crate) tunings: &'a [String],
    pub(crate) syncs_by_snap: bool,
}

impl Allowance<'_> {
    pub(crate) const BLOCKS_ONLY: Self =
        Allowance { allows: &|_| false, room: 1.0, tunings: &[], syncs_by_snap: false };
}

#[derive(Clone, Copy)]
enum WorkKind {
    Case,
    Revisit,
    Slots,
    Accounts,
    Transfers,
    Withdrawals,
    Logs,
}

struct Style {
    weight: u32,
    blocks: (usize, usize),
    /// In one block.
    works: (usize, usize),
    mix: &'static [(WorkKind, u32)],
    /// The odds of a fork after a block. A sequence draws one of them.
    fork_odds: &'static [u32],
}

const FULL_BLOCKS: Style = Style {
    weight: 5,
    blocks: (2, 6),
    works: (16, 48),
    mix: &[
        (WorkKind::Case, 16),
        (WorkKind::Revisit, 14),
        (WorkKind::Transfers, 6),
        (WorkKind::Slots, 2),
        (WorkKind::Accounts, 1),
    ],
    fork_odds: &[3, 8, NEVER],
};
const SMALL_BLOCKS: Style = Style {
    weight: 1,
    blocks: (6, 20),
    works: (0, 6),
    mix: &[
        (WorkKind::Case, 4),
        (WorkKind::Revisit, 8),
        (WorkKind::Slots, 3),
        (WorkKind::Accounts, 3),
        (WorkKind::Transfers, 1),
        (WorkKind::Withdrawals, 1),
        (WorkKind::Logs, 1),
    ],
    fork_odds: &[4, 10, NEVER],
};
/// Both sides of each fork then change the same few subtrees.
const FEW_TRIES: Style = Style {
    weight: 2,
    blocks: (12, 32),
    works: (0, 4),
    mix: &[
        (WorkKind::Slots, 12),
        (WorkKind::Accounts, 2),
        (WorkKind::Revisit, 4),
        (WorkKind::Logs, 1),
    ],
    fork_odds: &[3, 5, 8],
};
const STYLES: [Style; 3] = [FULL_BLOCKS, SMALL_BLOCKS, FEW_TRIES];

struct SequenceGenerator<'a> {
    rng: &'a mut Rng,
    fork: Fork,
    allowance: &'a Allowance<'a>,
    steps: Vec<Step>,
    /// Those that most writes go to, each with the place that they gather around.
    tables: Vec<(u8, u16)>,
    most_keys: u16,
    /// How many more blocks are held.
    held: u8,
}

pub(crate) fn sequence(fork: Fork, allowance: &Allowance, rng: &mut Rng) -> Sequence {
    let style = rng.weighted(&STYLES, |style| style.weight).expect("they have weights");
    let mut generator = SequenceGenerator::new(fork, allowance, rng);
    generator.blocks(style);
    generator.rare_steps();
    Sequence::of(generator.steps)
}

/// With a case of the evm lane's corpus in one of its blocks.
pub(crate) fn around(case: Case, rng: &mut Rng) -> Sequence {
    let fork = case.schedule.last();
    let mut sequence = sequence(fork, &Allowance::BLOCKS_ONLY, rng);
    let plan = sequence.steps.iter_mut().find_map(Step::plan_mut);
    plan.expect("every style has blocks").work.insert(0, packed(case, fork, rng));
    sequence
}

/// Full blocks of these cases, and nothing else.
pub(crate) fn of_cases(cases: &[Case], fork: Fork, rng: &mut Rng) -> Sequence {
    let mut block =
        |cases: &[Case]| BlockPlan::of(cases.iter().map(|it| packed(it.clone(), fork, rng)));
    Sequence::of(cases.chunks(FULL_BLOCKS.works.0).map(|cases| Step::Block(block(cases))))
}

/// Leaves about half of each table's slots and of the accounts filled.
pub(crate) fn start(rng: &mut Rng) -> ChainStart {
    let mut half = |size: usize| {
        let count = (size as u16).div_ceil(2).min(MOST_FILLED);
        let keys = Keys { first: rng.u16(..2), count, step: size as u16 / count };
        (keys, Change::Write(rng.u16(1..)))
    };
    let (keys, change) = half(keys::accounts().len());
    let mut fill = vec![Work::Accounts { keys: Keys { count: keys.count / 2, ..keys }, change }];
    for (table, _) in (0..).zip(&TABLES).filter(|(_, table)| table.is_filled) {
        let (keys, change) = half(keys::slots(table).len());
        fill.push(Work::Slots { table, keys, change });
    }
    ChainStart { crosses_fork: rng.one_in(3), fill, ..ChainStart::default() }
}

pub(crate) fn packed(mut case: Case, fork: Fork, rng: &mut Rng) -> Work {
    fit_case(&mut case, fork);
    Work::Case { label: rng.u32(..), case: case.into() }
}

pub(crate) fn fit_case(case: &mut Case, fork: Fork) {
    fit::for_nodes(case, fork, fit::BLOCKS_FOR_NODES);
    fit::fit_to_shared_genesis(case);
}

impl<'a> SequenceGenerator<'a> {
    fn new(fork: Fork, allowance: &'a Allowance, rng: &'a mut Rng) -> Self {
        let tables = (0..rng.usize(1..=3)).map(|_| (rng.u8(..TABLES.len() as u8), rng.u16(..)));
        let (tables, most_keys) = (tables.collect(), rng.of(&[2, 8, 8, 32, 32, 128]));
        Self { rng, fork, allowance, steps: Vec::new(), tables, most_keys, held: 0 }
    }

    fn draws(&mut self, extra: Extra, odds: u32) -> bool {
        self.rng.one_in(odds) && (self.allowance.allows)(extra)
    }

    fn blocks(&mut self, style: &Style) {
        let fork_odds = self.rng.of(style.fork_odds);
        let [forgery_odds, pause_odds] = [(); 2].map(|()| self.rng.of(&[3, 12, NEVER]));
        for _ in 0..self.rng.usize(style.blocks.0..=style.blocks.1) {
            let is_forged = self.draws(Extra::Forgeries, forgery_odds);
            let forgery = is_forged.then(|| generator::forge(self.fork, self.rng));
            let is_altered = !is_forged && self.draws(Extra::Forgeries, 12);
            let alteration = is_altered.then(|| self.rng.u32(..));
            let is_held = self.held > 0;
            self.held = self.held.saturating_sub(1);
            let plan = BlockPlan { is_held, forgery, alteration, ..self.plan(style) };
            self.steps.push(Step::Block(plan));
            if self.draws(Extra::Pauses, pause_odds) {
                self.steps.push(Step::Pause(self.rng.of(&[5, 20, 60])));
            }
            if self.rng.one_in(fork_odds) {
                self.leave_branch();
            }
        }
    }

    fn leave_branch(&mut self) {
        if self.rng.one_in(5) {
            return self.steps.push(Step::Return(self.rng.of(&[0, 0, 0, 1, 2, 3])));
        }
        let depth = self.rng.of(&[1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8]);
        self.steps.push(Step::Fork(depth));
        self.steps.extend(self.rng.one_in(6).then_some(Step::Rewind));
        // The new branch then replaces the old one at once, or else block by block.
        self.held = if self.rng.bool() { self.rng.u8(..=depth as u8 + 1) } else { 0 };
    }

    /// Each goes anywhere among the blocks.
    fn rare_steps(&mut self) {
        let mut rare = Vec::new();
        if self.rng.one_in(12) {
            let depth = if self.rng.one_in(4) { self.rng.u16(..3) } else { self.distance() };
            rare.push(vec![Step::Finalize { depth, safe: self.rng.of(&[0, 1, 32]) }]);
        }
        if self.draws(Extra::Distance, 4) {
            rare.push(self.long_run_or_deep_fork());
        }
        if self.draws(Extra::Builds, 3) {
            let (header, has_blob) = (self.odd_header(), self.rng.one_in(3));
            let plan = BlockPlan { header, has_blob, ..self.plan(&SMALL_BLOCKS) };
            rare.push(vec![Step::Build(plan)]);
        }
        if self.draws(Extra::Restarts, 8) {
            let tuning = self.rng.choice(self.allowance.tunings).filter(|_| self.rng.bool());
            let restart = Restart { is_killed: self.rng.one_in(4), tuning: tuning.cloned() };
            rare.push(vec![Step::Restart(restart)]);
        }
        if self.draws(Extra::Checks, 1) {
            let (depth, seed) = (self.distance(), self.rng.u32(..));
            rare.push(vec![Step::Check(CheckPlan { depth, seed, account: None })]);
        }
        for steps in rare {
            let at = self.rng.usize(..=self.steps.len());
            self.steps.splice(at..at, steps);
        }
        if self.draws(Extra::Syncs, 16) {
            self.sync();
        }
    }

    fn long_run_or_deep_fork(&mut self) -> Vec<Step> {
        let distance = self.distance();
        if self.rng.one_in(3) {
            return vec![Step::Empty(distance.min(260))];
        }
        let mut steps = vec![Step::Fork(distance)];
        steps.extend(self.rng.one_in(6).then_some(Step::Rewind));
        steps.extend((0..self.rng.usize(1..4)).map(|_| Step::Block(self.plan(&FEW_TRIES))));
        match self.rng.u8(..6) {
            // The shorter chain stays.
            0 if distance < 140 => {}
            1 if distance < 140 => steps.push(Step::Empty(distance)),
            _ => steps.extend([Step::Return(0), Step::Block(self.plan(&FEW_TRIES))]),
        }
        steps
    }

    fn sync(&mut self) {
        let by_snap = self.allowance.syncs_by_snap && !self.rng.one_in(3);
        if by_snap {
            for _ in 0..BLOCKS_BEFORE_SNAP_SYNC {
                let plan = BlockPlan::of([self.work(&SMALL_BLOCKS)]);
                self.steps.push(Step::Block(BlockPlan { is_held: !self.rng.one_in(8), ..plan }));
            }
        }
        let forgeries = (by_snap && self.rng.bool()).then(|| self.rng.u32(..));
        self.steps.push(Step::Sync(SyncPlan { by_snap, forgeries }));
    }

    fn plan(&mut self, style: &Style) -> BlockPlan {
        let count = self.rng.usize(style.works.0..=style.works.1);
        let header = if self.rng.one_in(6) { self.odd_header() } else { HeaderPlan::default() };
        BlockPlan { header, ..BlockPlan::of((0..count).map(|_| self.work(style))) }
    }

    fn odd_header(&mut self) -> HeaderPlan {
        use FreeFields::*;
        let rng = &mut *self.rng;
        HeaderPlan {
            // The longest comes back to the parent's place in the ring of beacon roots.
            delay: rng.of(&[None, Some(1), Some(13), Some(8_191)]),
            gas_limit_drift: rng.of(&[0, 0, 127, -127]),
            free_fields: rng.of(&[Usual, Usual, Least, Greatest]),
            coinbase: rng.bool().then(|| rng.u16(..)),
        }
    }

    fn work(&mut self, style: &Style) -> Work {
        let (kind, _) = self.rng.weighted(style.mix, |it| it.1).expect("they have weights");
        let (table, around) = self.rng.of(&self.tables);
        let (keys, change) = (self.keys(around), self.change());
        match kind {
            WorkKind::Case if self.rng.f64() < self.allowance.room => {
                packed(generator::case_for_nodes(self.fork, self.rng), self.fork, self.rng)
            }
            WorkKind::Case | WorkKind::Revisit => {
                let distance = if self.rng.bool() { self.rng.u16(1..8) } else { self.distance() };
                Work::Revisit { distance, nth: self.rng.u8(..), change }
            }
            WorkKind::Slots => Work::Slots { table, keys, change },
            WorkKind::Accounts => Work::Accounts { keys, change },
            WorkKind::Transfers => Work::Transfers(Keys { count: self.rng.u16(1..=48), ..keys }),
            WorkKind::Withdrawals => Work::Withdrawals(keys),
            WorkKind::Logs => {
                Work::Logs { count: self.rng.of(&[1, 8, 64, 1_000]), topic: self.rng.u8(..) }
            }
        }
    }

    fn keys(&mut self, around: u16) -> Keys {
        let rng = &mut *self.rng;
        let spread = rng.of(&[8, 64, u16::MAX]);
        let count = 1 + rng.u16(..self.most_keys).min(rng.u16(..self.most_keys));
        let step = rng.of(&[1, 1, 1, 2, 3, 17, 257]);
        Keys { first: around.wrapping_add(rng.u16(..spread)), count, step }
    }

    /// With few values, a slot often gets back one that it had, and whole tries repeat.
    fn change(&mut self) -> Change {
        match self.rng.u8(..8) {
            0..3 => Change::Delete,
            3 => Change::Read,
            4 | 5 => Change::Write(self.rng.u16(1..=3)),
            _ => Change::Write(self.rng.u16(1..)),
        }
    }

    fn distance(&mut self) -> u16 {
        self.rng.of(&DISTANCES) + self.rng.u16(..=4) - 2
    }
}
