//! The ways to make a script smaller, the boldest first.

use crate::script::{Manner, Padding, Script};

/// The script after its `nth` simplification, or nothing if it has fewer.
pub(crate) fn simplify(script: &Script, nth: usize) -> Option<Script> {
    let edited = |edit: &dyn Fn(&mut Script)| {
        let mut simpler = script.clone();
        edit(&mut simpler);
        simpler
    };
    let mut simpler = vec![
        edited(&|script| script.padding = Padding::default()),
        edited(&|script| script.dialogues.clear()),
        edited(&|script| script.builder = None),
        edited(&|script| script.questions = None),
        edited(&|script| script.manner = Manner { eth: Manner::default().eth, ..script.manner }),
        edited(&|script| script.manner.rough = false),
        edited(&|script| (script.case.programs, script.case.accounts) = Default::default()),
        edited(&|script| {
            script.case.blocks.iter_mut().for_each(|block| block.transactions.clear())
        }),
        edited(&|script| script.padding.before = 0),
        edited(&|script| script.padding.after = 0),
        edited(&|script| script.padding.before /= 2),
        edited(&|script| script.padding.after /= 2),
    ];
    for (index, dialogue) in script.dialogues.iter().enumerate() {
        simpler.push(edited(&|script| script.dialogues[index].truncate(dialogue.len() / 2)));
        simpler.extend(
            (0..dialogue.len())
                .map(|turn| edited(&|script| drop(script.dialogues[index].remove(turn)))),
        );
    }
    simpler.retain(|simpler| simpler != script);
    match nth.checked_sub(simpler.len()) {
        None => Some(simpler.swap_remove(nth)),
        Some(nth) => {
            Some(Script { case: dissent_evm::simplify(&script.case, nth)?, ..script.clone() })
        }
    }
}
