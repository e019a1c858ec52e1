//! The ways to make a script smaller, the boldest first.

use crate::{Padding, PeerOptions, Script};

const EDITS: &[fn(&mut Script)] = &[
    |script| script.padding = Padding::default(),
    |script| script.dialogues.clear(),
    |script| script.builder = None,
    |script| script.queries = None,
    |script| script.peer.eth = PeerOptions::default().eth,
    |script| script.peer.may_stall = false,
    |script| (script.case.programs, script.case.accounts) = Default::default(),
    |script| script.case.blocks.iter_mut().for_each(|block| block.transactions.clear()),
    |script| script.padding.before = 0,
    |script| script.padding.after = 0,
    |script| script.padding.before /= 2,
    |script| script.padding.after /= 2,
];

/// The script after its `nth` simplification, or nothing if it has fewer.
pub(crate) fn simplify(script: &Script, nth: usize) -> Option<Script> {
    let edited = |edit: &dyn Fn(&mut Script)| {
        let mut simpler = script.clone();
        edit(&mut simpler);
        simpler
    };
    let mut simpler: Vec<_> = EDITS.iter().map(|edit| edited(edit)).collect();
    for (index, dialogue) in script.dialogues.iter().enumerate() {
        simpler.push(edited(&|it| it.dialogues[index].truncate(dialogue.len() / 2)));
        let without = |turn| edited(&|it| drop(it.dialogues[index].remove(turn)));
        simpler.extend((0..dialogue.len()).map(without));
    }
    simpler.retain(|simpler| simpler != script);
    let Some(nth) = nth.checked_sub(simpler.len()) else { return Some(simpler.swap_remove(nth)) };
    Some(Script {
        case: dissent_generate::simplify::simplify(&script.case, nth)?,
        ..script.clone()
    })
}
