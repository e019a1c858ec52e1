//! Runs a scenario's blocks on the sealer alone, to see that they come out as they are written.

use super::Scenario;
use super::accounts::ExpectedValue;
use crate::case::chain::GENESIS;
use anyhow::{Result, anyhow};
use dissent_adapter::{Adapter, Session};
use dissent_chain::{Alloc, Depth};
use dissent_util::bad_input;

impl Scenario {
    /// Gives the first expectation of state that the sealer does not meet. The other clients are held to
    /// its roots. A block that cannot be made as it is written is an error.
    pub fn dry_run(&self, sealer: &mut dyn Adapter) -> Result<Option<String>> {
        let input = &self.input;
        let failed = |error| anyhow!("the sealer {error}");
        let depth = if input.case.is_importable() { Depth::Import } else { Depth::Execute };
        let sealed = dissent_seal::seal(&input.case, depth, sealer)
            .map_err(|interrupted| failed(interrupted.error))?;
        // Live nodes get a chain with gaps and a list in it, which the state may depend on.
        let chain =
            self.needs_nodes().then(|| input.seal_chain(sealer)).transpose().map_err(failed)?;
        let is_valid = |nth: usize| {
            chain.as_ref().map_or(nth == GENESIS || sealed.valid[nth - 1], |chain| {
                chain.is_valid(chain.index_of(nth))
            })
        };
        for (index, (block, line)) in input.case.blocks.iter().zip(&self.block_lines).enumerate() {
            let outcomes = &sealed.outcome.blocks[index].transactions;
            let problem = if let Some(reason) = outcomes.iter().find_map(|tx| tx.rejection()) {
                &format!("a transaction of this block is invalid: {reason}; mend it")
            } else if block.forgery.is_some() && is_valid(index + 1) {
                "the forgery finds nothing to spoil here; add a transaction, or try another `variant`"
            } else if input.head == Some(index + 1) && !is_valid(index + 1) {
                "this block is invalid; choose another `head`"
            } else {
                continue;
            };
            return Err(bad_input(format!("line {line}: {problem}")));
        }
        let last = match &chain {
            Some(chain) => (0..chain.named_count())
                .map(|nth| chain.index_of(nth))
                .rfind(|&block| chain.descends(chain.head, block)),
            None => input.head.or_else(|| {
                (0..=input.case.blocks.len())
                    .filter(|&nth| is_valid(nth))
                    .max_by_key(|&nth| self.height(nth))
            }),
        };
        let state = Session(sealer).dump(last.unwrap_or(GENESIS)).map_err(failed)?;
        Ok(self.expected.iter().find_map(|expected| expected.unmet_in(&state)))
    }

    fn height(&self, nth: usize) -> usize {
        let parent = |index: usize| index - usize::from(self.input.case.blocks[index].skip);
        std::iter::successors(Some(nth), |nth| nth.checked_sub(1).map(parent)).count()
    }
}

impl ExpectedValue {
    fn unmet_in(&self, state: &Alloc) -> Option<String> {
        let Self { line, address, slot, value } = self;
        let account = state.get(address).cloned().unwrap_or_default();
        let held = slot.map_or(account.balance, |slot| {
            account.storage.get(&slot).copied().unwrap_or_default()
        });
        let what = slot.map_or("the balance".into(), |slot| format!("slot {slot}"));
        (held != *value).then(|| format!("line {line}: {what} is {held:#x}, and not {value:#x}"))
    }
}
