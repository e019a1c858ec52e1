//! Making and changing scripts. To add a mutator, list it in [`MUTATORS`].

use crate::lower::make_lowerable;
use crate::messages;
use crate::script::{Manner, Padding, Script, Turn};
use crate::wire::eth;
use dissent_chain::case::{Block, Forge};
use dissent_chain::{Case, Fork};
use dissent_evm::generate::{self, Dice};
use dissent_oracle::Mutator;
use dissent_seal::forgery::FORGERIES;
use fastrand::Rng;

const MAX_DIALOGUES: usize = 3;
const MAX_TURNS: usize = 16;
/// Nodes sync in batches of 32 to 2,048 blocks, and treat a gap of more than one batch differently.
const CHAIN_LENGTHS: [u16; 8] = [8, 40, 40, 150, 300, 1_100, 1_100, 2_200];
const MAX_PADDING: u16 = 2_200;
/// New nodes take as long to start as dozens of scripts take to run.
const OWN_GENESIS_ODDS: u32 = 50;

pub(crate) static MUTATORS: &[Mutator<Script>] = &[
    Mutator { name: "mutate_case", weight: 8, apply: mutate_case },
    Mutator { name: "take_case", weight: 2, apply: take_case },
    Mutator { name: "change_forgery", weight: 3, apply: change_forgery },
    Mutator { name: "change_builder", weight: 1, apply: change_builder },
    Mutator { name: "change_dialogue", weight: 3, apply: change_dialogue },
    Mutator { name: "insert_message", weight: 1, apply: insert_message },
    Mutator { name: "extend_dialogue", weight: 6, apply: extend_dialogue },
    Mutator { name: "change_variant", weight: 3, apply: change_variant },
    Mutator { name: "change_manner", weight: 1, apply: change_manner },
    Mutator { name: "change_padding", weight: 1, apply: change_padding },
    Mutator { name: "change_questions", weight: 1, apply: change_questions },
];

/// A script around a case, such as one from the evm lane's corpus.
pub fn script(mut case: Case, rng: &mut Rng) -> Script {
    let own_genesis = make_lowerable(&mut case.clone()) && rng.one_in(OWN_GENESIS_ODDS);
    forge_sometimes(&mut case, rng);
    let dialogues = (0..rng.usize(..=2)).map(|_| dialogue(rng)).collect();
    let (manner, builder, questions) = (manner(rng), builder(rng), questions(rng));
    let mut script =
        Script { own_genesis, manner, builder, dialogues, questions, ..Script::plain(case) };
    // A dialogue may leave a node in no state to fetch the forged block.
    if script.has_invalid_block() && !rng.one_in(3) {
        script.dialogues.clear();
    }
    if rng.one_in(40) {
        pad(&mut script, rng);
    }
    script
}

/// A valid block that one node builds a sibling of, a forged one on top of it, and the requests.
pub(crate) fn closing(fork: Fork, builder: u8) -> Script {
    let mut case = dissent_evm::checkup::plain_case(fork);
    case.blocks.truncate(1);
    let forgery = Some(Forge { name: "state-root".into(), variant: 0 });
    case.blocks.push(Block { forgery, ..Block::default() });
    let (builder, questions) = (Some(builder), Some(0));
    let mut script = Script { own_genesis: false, builder, questions, ..Script::plain(case) };
    fit(&mut script, fork);
    script
}

pub(crate) fn fit(script: &mut Script, fork: Fork) {
    dissent_evm::fit(&mut script.case, fork);
    if !script.own_genesis {
        make_lowerable(&mut script.case);
    }
    script.padding.before = script.padding.before.min(MAX_PADDING);
    script.padding.after = script.padding.after.min(MAX_PADDING - script.padding.before);
    script.dialogues.truncate(MAX_DIALOGUES);
    script.dialogues.iter_mut().for_each(|dialogue| dialogue.truncate(MAX_TURNS));
}

fn dialogue(rng: &mut Rng) -> Vec<Turn> {
    steered(rng.usize(..=10), rng)
}

pub(crate) fn steered(turns: usize, rng: &mut Rng) -> Vec<Turn> {
    (0..turns).map(|_| Turn::Steered(rng.u32(..))).collect()
}

fn manner(rng: &mut Rng) -> Manner {
    let eth = if rng.one_in(4) { rng.of(&eth::VERSIONS) } else { eth::USUAL_VERSION };
    Manner { eth, rough: rng.one_in(12) }
}

fn questions(rng: &mut Rng) -> Option<u32> {
    rng.one_in(6).then(|| rng.u32(..))
}

/// Puts the case at the start, the middle or the tip of a long chain. What a batch changes is how
/// blocks are run, so most of these get a fault that only running shows.
fn pad(script: &mut Script, rng: &mut Rng) {
    let length = rng.of(&CHAIN_LENGTHS);
    let before = rng.of(&[0, 0, length / 2, length]);
    script.padding = Padding { before, after: length - before };
    let (fork, at) = (script.case.schedule.last(), rng.index(script.case.blocks.len()));
    let shown_by_running: Vec<_> = FORGERIES
        .iter()
        .filter(|forgery| forgery.takes_execution && forgery.since <= fork)
        .collect();
    if let Some((at, forgery)) = at.zip(rng.choice(shown_by_running)).filter(|_| !rng.one_in(3)) {
        script.make_blocks_valid();
        script.case.blocks[at].forgery =
            Some(Forge { name: forgery.name.into(), variant: rng.u16(..) });
    }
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
    let message = messages::all().nth(rng.usize(..messages::all().count()))?.name.into();
    dialogue.insert(rng.usize(..=dialogue.len()), Turn::Send { message, variant: rng.u32(..) });
    Some(())
}

/// Goes on from a state that the script has reached.
fn extend_dialogue(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    let kept = rng.pick(&mut script.dialogues)?;
    kept.truncate(rng.usize(..=kept.len()));
    kept.extend(dialogue(rng));
    Some(())
}

fn change_variant(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    let dialogue = rng.pick(&mut script.dialogues)?;
    let (Turn::Send { variant, .. } | Turn::Steered(variant)) = rng.pick(dialogue)?;
    *variant = rng.u32(..);
    Some(())
}

fn change_manner(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    script.manner = manner(rng);
    Some(())
}

fn change_padding(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    if std::mem::take(&mut script.padding).blocks() == 0 {
        rng.one_in(4).then(|| pad(script, rng))?;
    }
    Some(())
}

fn change_questions(script: &mut Script, _: &Script, rng: &mut Rng) -> Option<()> {
    script.questions = questions(rng);
    Some(())
}
