//! The order of a script's rounds.

use super::Round;
use crate::Script;
use dissent_seal::SealedBlock;
use std::collections::BTreeSet;

/// An honest original's ancestors are handed over one by one, which takes too long past this many.
const DEEPEST_ORIGINAL: usize = 64;

/// Every branch is served: the invalid ones first, and the one that ends in `head` last. `first`
/// is the index of the case's first block.
pub(crate) fn rounds(
    script: &Script,
    blocks: &[SealedBlock],
    first: usize,
    head: usize,
) -> Vec<Round> {
    let mut dialogues = script.dialogues.iter().cloned();
    let mut serve = |tip| Round::Serve { tip, dialogue: dialogues.next().unwrap_or_default() };
    let mut rounds = Vec::new();
    if let Some(builder) =
        script.builder.filter(|_| blocks.get(first).is_some_and(|block| block.forgery.is_none()))
    {
        rounds.extend(first.checked_sub(1).map(&mut serve));
        rounds.push(Round::Build { like: first, builder });
    }
    let parents: BTreeSet<_> = blocks.iter().map(|block| block.parent).collect();
    let tips = (0..blocks.len()).filter(|&tip| !parents.contains(&blocks[tip].index));
    let (mut valid, invalid): (Vec<_>, Vec<_>) = tips.partition(|&tip| blocks[tip].valid);
    valid.sort_by_key(|&tip| blocks[tip].index == head);
    let originals =
        (0..blocks.len().min(DEEPEST_ORIGINAL)).filter(|&of| blocks[of].honest_original.is_some());
    rounds.extend(invalid.into_iter().map(&mut serve));
    rounds.extend(originals.map(|of| Round::Original { of }));
    rounds.extend(valid.iter().copied().map(serve));
    rounds.extend(valid.last().zip(script.queries).map(|(&tip, seed)| Round::Ask { tip, seed }));
    rounds
}
