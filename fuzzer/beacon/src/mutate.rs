//! Generating and mutating scripts. To add a mutator, list it in [`MUTATORS`].

use crate::ranges;
use crate::script::{Block, Chain, Live, Opening, Operation, Script};
use dissent_chain::Fork;
use dissent_model::Turn;
use dissent_oracle::Mutator;
use fastrand::Rng;

const MAX_BLOCKS: usize = 10;
const MAX_OPERATIONS: usize = 8;
const MAX_ODDITIES: usize = 24;
const MAX_TURNS: usize = 32;
/// On the minimal preset, sync committees and historical summaries turn over this often.
const PERIOD: u16 = 64;

pub(crate) fn script(fork: Fork, rng: &mut Rng) -> Script {
    let chain = Chain {
        slot: slot(rng),
        oddities: (0..rng.usize(..12)).map(|_| rng.u32(..)).collect(),
        blocks: (0..rng.usize(1..5)).map(|_| block(rng)).collect(),
    };
    let forgery = rng.choice(ranges::FORGERIES).map(|forgery| forgery.name.into());
    let opening = forgery.map(|forgery| Opening { forgery, variant: rng.u32(..) });
    let dialogue = (0..rng.usize(8..24)).map(|_| Turn::Steered(rng.u32(..))).collect();
    Script { fork, chain, live: Live { opening, dialogue, finalises: 0 }, news: Vec::new() }
}

fn slot(rng: &mut Rng) -> u16 {
    match rng.u8(..4) {
        0 => rng.u16(..16),
        1 => PERIOD * rng.u16(1..10) - rng.u16(1..6),
        _ => rng.u16(16..10 * PERIOD),
    }
}

fn block(rng: &mut Rng) -> Block {
    Block {
        seed: rng.u32(..),
        skipped_slots: [0, 0, 0, 1, 3, 7, 8, 17][rng.usize(..8)],
        voting_percent: [0, 0, 10, 67, 100, 100][rng.usize(..6)],
        forged: rng.u8(..10) == 0,
        operations: (0..rng.usize(..5)).map(|_| operation(rng)).collect(),
    }
}

fn operation(rng: &mut Rng) -> Operation {
    Operation { seed: rng.u32(..), forged: rng.u8(..8) == 0 }
}

pub(crate) fn fit(script: &mut Script) {
    let Chain { oddities, blocks, .. } = &mut script.chain;
    oddities.truncate(MAX_ODDITIES);
    blocks.truncate(MAX_BLOCKS);
    blocks.iter_mut().for_each(|block| block.operations.truncate(MAX_OPERATIONS));
    script.live.dialogue.truncate(MAX_TURNS);
}

fn insert<T>(items: &mut Vec<T>, item: T, rng: &mut Rng) -> Option<()> {
    items.insert(rng.usize(..=items.len()), item);
    Some(())
}

fn some_block<'a>(script: &'a mut Script, rng: &mut Rng) -> Option<&'a mut Block> {
    rng.choice(script.chain.blocks.iter_mut())
}

pub(crate) const MUTATORS: &[Mutator<Script>] = &[
    Mutator {
        name: "add a block",
        weight: 3,
        apply: |script, _, rng| insert(&mut script.chain.blocks, block(rng), rng),
    },
    Mutator {
        name: "borrow a block",
        weight: 2,
        apply: |script, donor, rng| {
            insert(&mut script.chain.blocks, rng.choice(&donor.chain.blocks)?.clone(), rng)
        },
    },
    Mutator {
        name: "replace a block",
        weight: 1,
        apply: |script, _, rng| some_block(script, rng).map(|old| *old = block(rng)),
    },
    Mutator {
        name: "skip slots",
        weight: 2,
        apply: |script, _, rng| {
            some_block(script, rng).map(|block| block.skipped_slots = rng.u8(..25))
        },
    },
    Mutator {
        name: "add an operation",
        weight: 4,
        apply: |script, _, rng| {
            insert(&mut some_block(script, rng)?.operations, operation(rng), rng)
        },
    },
    Mutator {
        name: "forge an operation",
        weight: 2,
        apply: |script, _, rng| {
            let operations = &mut some_block(script, rng)?.operations;
            rng.choice(operations).map(|operation| operation.forged ^= true)
        },
    },
    Mutator {
        name: "add an oddity",
        weight: 3,
        apply: |script, _, rng| insert(&mut script.chain.oddities, rng.u32(..), rng),
    },
    Mutator {
        name: "borrow an oddity",
        weight: 2,
        apply: |script, donor, rng| {
            insert(&mut script.chain.oddities, *rng.choice(&donor.chain.oddities)?, rng)
        },
    },
    Mutator {
        name: "start elsewhere",
        weight: 1,
        apply: |script, _, rng| {
            (!script.chain.blocks.is_empty()).then(|| script.chain.slot = slot(rng))
        },
    },
    Mutator {
        name: "steer a turn",
        weight: 6,
        apply: |script, _, rng| insert(&mut script.live.dialogue, Turn::Steered(rng.u32(..)), rng),
    },
    Mutator {
        name: "borrow a turn",
        weight: 3,
        apply: |script, donor, rng| {
            insert(&mut script.live.dialogue, rng.choice(&donor.live.dialogue)?.clone(), rng)
        },
    },
    Mutator {
        name: "vary a turn",
        weight: 3,
        apply: |script, _, rng| {
            let Turn::Send { variant, .. } = rng.choice(&mut script.live.dialogue)? else {
                return None;
            };
            *variant = rng.u32(..);
            Some(())
        },
    },
];
