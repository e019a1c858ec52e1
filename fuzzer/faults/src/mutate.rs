//! Generating and mutating drills. To add a mutator, list it in [`MUTATORS`].

use crate::{Act, Action, BEACON_ROLES, Drill, Plot, Step};
use dissent_chain::case::{Block, Forge};
use dissent_chain::{Case, Fork, Schedule};
use dissent_devnet::Layer;
use dissent_oracle::Mutator;
use dissent_seal::forgery::FORGERIES;
use fastrand::Rng;

const MAX_STEPS: usize = 40;
const MAX_BLOCKS: usize = 12;
/// Past 128 blocks, nodes have written state to disk, and can no longer reorg in memory.
const LONGEST_GAP: u16 = 160;

pub(crate) fn drill(layer: Layer, fork: Fork, rng: &mut Rng) -> Drill {
    let mut case = Case::empty(Schedule::fixed(fork));
    if layer == Layer::Execution {
        case = dissent_evm::generate::case(fork, rng);
        (0..rng.usize(3..7)).for_each(|_| case.blocks.push(block(rng)));
    }
    let plot = Plot {
        nodes: ["a", "b", "c"].map(String::from).into(),
        cast: rng.u8(..),
        steps: steered(rng.usize(12..24), rng),
        equivalences: rng.u8(..4) == 0,
        reads_by_hash: rng.u8(..4) == 0,
        ..Plot::default()
    };
    let mut drill = Drill { layer, case, gaps: Vec::new(), head: None, plot, summary: None };
    if rng.u8(..6) == 0 {
        add_gap(&mut drill, rng);
    }
    drill
}

pub(crate) fn steered(count: usize, rng: &mut Rng) -> Vec<Step> {
    (0..count).map(|_| Step::Steered(rng.u32(..))).collect()
}

/// A third start a branch, and a few are invalid.
fn block(rng: &mut Rng) -> Block {
    let forgery = rng.choice(FORGERIES).filter(|_| rng.u8(..3) == 0);
    Block {
        skip: if rng.u8(..3) == 0 { rng.u8(1..4) } else { 0 },
        extends_invalid: rng.bool(),
        forgery: forgery.map(|forgery| Forge { name: forgery.name.into(), variant: rng.u16(..) }),
        ..Block::default()
    }
}

fn add_gap(drill: &mut Drill, rng: &mut Rng) -> Option<()> {
    drill.gaps = vec![0; drill.case.blocks.len()];
    *rng.choice(&mut drill.gaps)? = [rng.u16(1..40), rng.u16(120..LONGEST_GAP)][rng.usize(..2)];
    Some(())
}

/// What a scenario expects need not hold once it is changed, and its messages are the live lanes' to vary.
pub(crate) fn fit(drill: &mut Drill, layer: Layer, fork: Fork) {
    let Drill { case, gaps, plot, .. } = drill;
    let mut beyond = case.blocks.split_off(case.blocks.len().min(MAX_BLOCKS / 2));
    dissent_evm::fit(case, fork);
    beyond.truncate(MAX_BLOCKS / 2);
    case.blocks.extend(beyond);
    case.schedule = Schedule::fixed(fork);
    // Any other forgery is refused at the door, whatever state the faults have left the node in.
    let takes_execution =
        |name: &str| FORGERIES.iter().any(|it| it.name == name && it.takes_execution);
    for block in &mut case.blocks {
        block.forgery.take_if(|forge| !takes_execution(&forge.name));
        block.keeps_rejected = false;
    }
    gaps.iter_mut().for_each(|gap| *gap = LONGEST_GAP.min(*gap));
    plot.steps.retain(|step| {
        !matches!(step, Step::Take(Action::Expect(_) | Action::On(_, Act::Send { .. })))
    });
    plot.steps.truncate(MAX_STEPS);
    (plot.lines, plot.record) = Default::default();
    if layer == Layer::Consensus {
        plot.nodes = BEACON_ROLES.map(String::from).into();
    }
    drill.layer = layer;
}

fn insert(drill: &mut Drill, steps: Vec<Step>, rng: &mut Rng) -> Option<()> {
    let at = rng.usize(..=drill.plot.steps.len());
    drill.plot.steps.splice(at..at, steps);
    Some(())
}

fn some_step(drill: &Drill, rng: &mut Rng) -> Option<usize> {
    rng.choice(0..drill.plot.steps.len())
}

pub(crate) const MUTATORS: &[Mutator<Drill>] = &[
    Mutator {
        name: "steer from a step on",
        weight: 6,
        apply: |drill, _, rng| {
            drill.plot.steps.truncate(rng.usize(..=drill.plot.steps.len()));
            drill.plot.steps.extend(steered(rng.usize(4..12), rng));
            Some(())
        },
    },
    Mutator {
        name: "steer a step",
        weight: 6,
        apply: |drill, _, rng| insert(drill, steered(rng.usize(1..3), rng), rng),
    },
    Mutator {
        name: "borrow a step",
        weight: 2,
        apply: |drill, donor, rng| insert(drill, vec![rng.choice(&donor.plot.steps)?.clone()], rng),
    },
    Mutator {
        name: "remove a step",
        weight: 2,
        apply: |drill, _, rng| some_step(drill, rng).map(|at| drop(drill.plot.steps.remove(at))),
    },
    Mutator {
        name: "swap two steps",
        weight: 2,
        apply: |drill, _, rng| {
            let (first, second) = some_step(drill, rng).zip(some_step(drill, rng))?;
            drill.plot.steps.swap(first, second);
            Some(())
        },
    },
    Mutator {
        name: "move a kill",
        weight: 2,
        apply: |drill, _, rng| {
            let kills = drill.plot.steps.iter_mut().filter_map(|step| match step {
                Step::Take(Action::On(_, Act::Deliver { kill_after_us, .. })) => {
                    kill_after_us.as_mut()
                }
                _ => None,
            });
            rng.choice(kills.collect::<Vec<_>>())
                .map(|after| *after = rng.u32(..=after.saturating_mul(2).max(500)))
        },
    },
    Mutator {
        name: "recast",
        weight: 2,
        apply: |drill, _, rng| {
            drill.plot.cast = rng.u8(..);
            Some(())
        },
    },
    Mutator { name: "lengthen the chain", weight: 1, apply: |drill, _, rng| add_gap(drill, rng) },
    Mutator {
        name: "change the case",
        weight: 3,
        apply: |drill, donor, rng| {
            (rng.choice(dissent_evm::MUTATORS)?.apply)(&mut drill.case, &donor.case, rng)
        },
    },
];
