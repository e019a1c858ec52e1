//! Making, changing and shrinking scripts. To add a mutator, list it in [`MUTATORS`].

use crate::lower::make_lowerable;
use crate::messages::MESSAGES;
use crate::script::{Script, Turn};
use dissent_chain::{Case, Fork};
use dissent_evm::generate::{self, Dice};
use dissent_oracle::Mutator;
use fastrand::Rng;

const MAX_DIALOGUES: usize = 3;
const MAX_TURNS: usize = 12;
/// New nodes take as long to start as dozens of scripts take to run.
const OWN_GENESIS_ODDS: u32 = 50;

pub(crate) static MUTATORS: &[Mutator<Script>] = &[
    Mutator { name: "mutate_case", weight: 8, apply: mutate_case },
    Mutator { name: "take_case", weight: 2, apply: take_case },
    Mutator { name: "change_forgery", weight: 3, apply: change_forgery },
    Mutator { name: "change_builder", weight: 1, apply: change_builder },
    Mutator { name: "change_dialogue", weight: 3, apply: change_dialogue },
    Mutator { name: "insert_message", weight: 1, apply: insert_message },
];

/// A script around a case, such as one from the evm lane's corpus.
pub fn script(mut case: Case, rng: &mut Rng) -> Script {
    let own_genesis = make_lowerable(&mut case.clone()) && rng.one_in(OWN_GENESIS_ODDS);
    forge_sometimes(&mut case, rng);
    let dialogues = (0..rng.usize(..=2)).map(|_| dialogue(rng)).collect();
    Script { case, own_genesis, builder: builder(rng), dialogues }
}

pub(crate) fn fit(script: &mut Script, fork: Fork) {
    dissent_evm::fit(&mut script.case, fork);
    if !script.own_genesis {
        make_lowerable(&mut script.case);
    }
    script.dialogues.truncate(MAX_DIALOGUES);
    script.dialogues.iter_mut().for_each(|dialogue| dialogue.truncate(MAX_TURNS));
}

fn dialogue(rng: &mut Rng) -> Vec<Turn> {
    (0..rng.usize(..=8)).map(|_| Turn::Steered(rng.u32(..))).collect()
}

fn builder(rng: &mut Rng) -> Option<u8> {
    rng.one_in(8).then(|| rng.u8(..))
}

fn forge_sometimes(case: &mut Case, rng: &mut Rng) {
    let forge = rng.one_in(3).then(|| generate::forge(case.schedule.last(), rng));
    case.blocks.iter_mut().for_each(|block| block.forgery = None);
    if let Some(block) = rng.pick(&mut case.blocks) {
        block.forgery = forge;
    }
}

fn mutate_case(script: &mut Script, donor: &Script, rng: &mut Rng) -> Option<()> {
    script.own_genesis &= rng.bool();
    (dissent_evm::MUTATORS[rng.usize(..dissent_evm::MUTATORS.len())].apply)(
        &mut script.case,
        &donor.case,
        rng,
    )
}

fn take_case(script: &mut Script, donor: &Script, _: &mut Rng) -> Option<()> {
    (script.case, script.own_genesis) = (donor.case.clone(), false);
    Some(())
}

fn change_forgery(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    forge_sometimes(&mut script.case, rng);
    Some(())
}

fn change_builder(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    script.builder = builder(rng);
    Some(())
}

fn change_dialogue(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    script.dialogues.truncate(rng.usize(..MAX_DIALOGUES));
    script.dialogues.push(dialogue(rng));
    Some(())
}

fn insert_message(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    let dialogue = rng.pick(&mut script.dialogues)?;
    let message = &MESSAGES[rng.usize(..MESSAGES.len())];
    dialogue.insert(rng.usize(..=dialogue.len()), Turn::Send(message.name.into()));
    Some(())
}

/// The script after its `nth` simplification, or nothing if it has fewer.
pub(crate) fn simplify(script: &Script, nth: usize) -> Option<Script> {
    let mut simpler = Vec::new();
    if script.dialogues.iter().any(|dialogue| !dialogue.is_empty()) {
        simpler.push(Script { dialogues: Vec::new(), ..script.clone() });
    }
    if script.builder.is_some() {
        simpler.push(Script { builder: None, ..script.clone() });
    }
    for (index, dialogue) in script.dialogues.iter().enumerate() {
        simpler.extend((0..dialogue.len()).map(|turn| {
            let mut shorter = script.clone();
            shorter.dialogues[index].remove(turn);
            shorter
        }));
    }
    match nth.checked_sub(simpler.len()) {
        None => Some(simpler.swap_remove(nth)),
        Some(nth) => {
            Some(Script { case: dissent_evm::simplify(&script.case, nth)?, ..script.clone() })
        }
    }
}
