//! Compares clients at `execute` depth, and follows a difference back to where it starts: the
//! block, the transaction and the step, or else the account.

use super::difference::{PartialMismatch, sides};
use super::removal::Removal;
use super::{access_list, state, storage_only, system_contracts, trace};
use crate::cause::experiments::Experiments;
use crate::cause::split::TracedRun;
use crate::handle::OrFailure;
use crate::{ClientHandle, cause};
use alloy_consensus::Transaction;
use anyhow::Result;
use dissent_adapter::{CaseOutcome, Session};
use dissent_chain::{BlockOutcome, Blocks, ExecuteBlock, Roots, SealedCase, Trace, TxOutcome};
use dissent_oracle::{Fact, Location, Mismatch, Property, Side, generalise};
use itertools::Itertools;

dissent_oracle::properties! {
    TRANSACTION_VALIDITY = Property::new("transaction-validity", "validity of a transaction: {}");
    BLOCK_VALIDITY = dissent_oracle::BLOCK_VALIDITY;
    LOGS = Property::new("logs", "the logs of a block");
    REQUESTS = Property::new("requests", "the deposit or system call requests of a block");
    BLOCK_GAS = Property::new("block-gas", "the gas used of a block");
    LOGS_BLOOM = Property::new("logs-bloom", "the logs bloom");
    RECEIPTS_ROOT = Property::new("receipts-root", "the receipts root");
    STATE_ROOT = Property::new("state-root", "state root over the same accounts");
    STATE_TEST_ROOT = Property::new("state-test-root", "the state root of a state test");
}

pub(crate) fn compare(
    handles: &mut [&mut ClientHandle],
    case: &SealedCase,
) -> OrFailure<Option<Mismatch>> {
    let Some(mut difference) = locate(handles, case)? else { return Ok(None) };
    let Location { block: last_block, transaction: last_tx, .. } = difference.location;
    let so_far =
        |block: usize, tx| (Some(block + 1), tx) <= (last_block, last_tx.unwrap_or(usize::MAX));
    let tracer = handles.iter_mut().find(|it| it.client.gives_traces() && it.client.runs(case));
    let creates_over = tracer.is_some_and(|tracer| storage_only::is_tried(tracer, case, so_far));
    // A difference that stays when something is taken out of the case does not come of that.
    let block = last_block.map_or(0, |number| number.saturating_sub(1));
    let mut reduced = None;
    for removal in Removal::ALL.into_iter().filter(|&it| creates_over || it != Removal::Storage) {
        let variants = removal.variants(reduced.as_ref().unwrap_or(case), block);
        if variants.is_empty() {
            continue;
        }
        let Some((other, variant)) = first_to_keep(handles, variants, &difference.location)? else {
            difference.facts.extend([removal.fact()]);
            break;
        };
        (difference, reduced) = (other, Some(variant));
    }
    if let Some(block) = last_block
        .filter(|_| difference.cause.is(&BLOCK_VALIDITY) || difference.cause.is(&REQUESTS))
    {
        let tracer = handles.iter_mut().find(|it| it.client.can_seal() && it.client.runs(case));
        if let Some(flaw) = tracer.and_then(|it| system_contracts::flaw(it, case, block - 1)) {
            difference.facts.insert(Fact::SystemContract, flaw.into());
            // One fault would otherwise be a finding for each of a client's reasons to reject it.
            if difference.cause.is(&BLOCK_VALIDITY) {
                difference.cause = BLOCK_VALIDITY.about(format!("a system contract {flaw}"));
            }
        }
    }
    Ok(Some(difference.mismatch(case)))
}

/// The first variant on which the clients still differ at that place, with its difference.
fn first_to_keep(
    handles: &mut [&mut ClientHandle],
    variants: Vec<SealedCase>,
    location: &Location,
) -> OrFailure<Option<(PartialMismatch, SealedCase)>> {
    let place = |it: &Location| (it.block, it.transaction, it.step);
    for variant in variants {
        let other = locate(handles, &variant)?;
        if let Some(other) = other.filter(|it| place(&it.location) == place(location)) {
            return Ok(Some((other, variant)));
        }
    }
    Ok(None)
}

fn locate(
    handles: &mut [&mut ClientHandle],
    case: &SealedCase,
) -> OrFailure<Option<PartialMismatch>> {
    let Blocks::Execute(blocks) = &case.blocks else { return Ok(None) };
    let able =
        handles.iter_mut().map(|handle| &mut **handle).filter(|handle| handle.client.runs(case));
    let (root_only, mut handles): (Vec<_>, Vec<_>) =
        able.partition(|handle| handle.client.runs_only_state_tests());
    let outcomes =
        handles.iter_mut().map(|handle| handle.run(case)).collect::<OrFailure<Vec<_>>>()?;
    let names = handles.iter().map(|handle| handle.client.name.clone()).collect();
    let mut diagnosis = Diagnosis { handles, names, case, outcomes };
    if all_agree(diagnosis.outcomes.iter()) {
        return diagnosis.state_test(root_only);
    }
    let differs = |&index: &usize| {
        !all_agree(diagnosis.outcomes.iter().map(|outcome| outcome.blocks.get(index)))
    };
    Ok(Some(match (0..blocks.len()).find(differs) {
        Some(index)
            if diagnosis.outcomes.iter().map(|outcome| outcome.genesis_root).all_equal() =>
        {
            diagnosis.block(index, &blocks[index])?.in_block(index)
        }
        _ => diagnosis.state(0, None)?,
    }))
}

/// Each pair is compared, since a client that leaves something out agrees with any other on it.
fn all_agree<T: PartialEq + Clone>(answers: impl Iterator<Item = T> + Clone) -> bool {
    answers.tuple_combinations().all(|(one, other)| one == other)
}

struct Diagnosis<'a> {
    handles: Vec<&'a mut ClientHandle>,
    names: Vec<String>,
    case: &'a SealedCase,
    outcomes: Vec<CaseOutcome>,
}

impl Diagnosis<'_> {
    /// Holds the runners that give only a state root against the clients, who agree.
    fn state_test(mut self, runners: Vec<&mut ClientHandle>) -> OrFailure<Option<PartialMismatch>> {
        if runners.is_empty() {
            return Ok(None);
        }
        for runner in runners {
            self.outcomes.push(runner.run(self.case)?);
            self.names.push(runner.client.name.clone());
        }
        let sides = self.state_roots(1);
        if sides.len() < 2 {
            return Ok(None);
        }
        let rejected = self.rejected_state_test();
        let difference =
            rejected.unwrap_or_else(|| PartialMismatch::new(STATE_TEST_ROOT.cause(), sides));
        Ok(Some(difference.in_block(0).in_transaction(0)))
    }

    /// Where the clients reject the transaction, a runner with another root has accepted it.
    fn rejected_state_test(&self) -> Option<PartialMismatch> {
        let theirs = &self.outcomes.first()?.blocks[0];
        theirs.transactions.first()?.rejection()?;
        let rejections = self.outcomes.iter().map(|outcome| {
            let block = &outcome.blocks[0];
            let reason = block.transactions.first().and_then(TxOutcome::rejection);
            reason.or((block.state_root() == theirs.state_root()).then_some("it gives no reason"))
        });
        Some(self.validity(TRANSACTION_VALIDITY, rejections))
    }

    fn block(&mut self, index: usize, block: &ExecuteBlock) -> OrFailure<PartialMismatch> {
        let results: Vec<BlockOutcome> =
            self.outcomes.iter().map(|outcome| outcome.blocks[index].clone()).collect();
        if !block.transactions.is_empty() && results.iter().any(BlockOutcome::failed_as_a_whole) {
            return self.results(index, block, &results);
        }
        let of_tx = |tx: usize| results.iter().map(move |result| &result.transactions[tx]);
        let first_odd = (0..block.transactions.len()).find(|&tx| !all_agree(of_tx(tx)));

        let rejections = |tx: usize| of_tx(tx).map(TxOutcome::rejection);
        if let Some(tx) =
            first_odd.filter(|&tx| !rejections(tx).map(|reason| reason.is_some()).all_equal())
        {
            let mut difference = self.validity(TRANSACTION_VALIDITY, rejections(tx));
            difference.facts.insert(Fact::Calls, self.precompiles(index, block, tx)?.into());
            let gas_limit = block.transactions[tx].decode().map(|tx| tx.gas_limit());
            difference.facts.extend(gas_limit.map(|gas| (Fact::GasLimit, gas.into())));
            let pair = self.pair(&difference.sides);
            let experiments = pair.and_then(|pair| self.experiments(pair, index, tx));
            let in_gas =
                experiments.and_then(|mut it| crate::cause::transaction::of_validity(&mut it));
            difference.cause = in_gas.unwrap_or(difference.cause);
            return Ok(difference.in_transaction(tx));
        }

        // A transaction can go wrong and still give the same receipt, so earlier ones are traced too.
        let (tracers, traces) = self.traces(index, first_odd)?;
        for tx in 0..first_odd.map_or(block.transactions.len(), |tx| tx + 1) {
            let traces: Vec<_> = traces.iter().filter_map(|traces| traces.get(tx)).collect();
            let in_receipt = || {
                let sides = sides(&self.names, of_tx(tx), ToString::to_string);
                let steps = traces.first().map_or(&[][..], |trace| &trace.steps);
                (first_odd == Some(tx)).then(|| trace::after(steps, sides))
            };
            let Some(mut difference) = trace::compare(&tracers, &traces).or_else(in_receipt) else {
                continue;
            };
            let closer = self.pair(&difference.sides).and_then(|pair| {
                let [first, second] = pair.map(|handle| {
                    let tracer = tracers.iter().position(|name| *name == self.names[handle])?;
                    let receipt = results[handle].transactions[tx].clone();
                    Some(TracedRun { trace: Trace::clone(traces.get(tracer)?), receipt })
                });
                cause::of_runs(&mut self.experiments(pair, index, tx)?, &[first?, second?])
            });
            let is_in_block_gas = first_odd == Some(tx)
                && of_tx(tx).map(TxOutcome::included).all_equal()
                && difference.location.next.is_empty();
            difference.cause =
                closer.or(is_in_block_gas.then(|| BLOCK_GAS.cause())).unwrap_or(difference.cause);
            return Ok(difference.in_transaction(tx));
        }
        let mut difference = self.results(index, block, &results)?;
        difference.location.transaction = self.first_to_diverge(index)?;
        Ok(difference)
    }

    /// Two clients that give traces and are on different sides. The fastest come first among them.
    fn pair(&self, sides: &[Side]) -> Option<[usize; 2]> {
        let mut tracers = sides.iter().filter_map(|side| {
            self.handles.iter().position(|handle| {
                handle.client.gives_traces() && side.clients.contains_key(&handle.client.name)
            })
        });
        Some([tracers.next()?, tracers.next()?])
    }

    fn experiments(
        &mut self,
        pair: [usize; 2],
        block: usize,
        tx: usize,
    ) -> Option<Experiments<'_>> {
        let handles = self.handles.get_disjoint_mut(pair).ok()?.map(|handle| &mut **handle);
        let earlier = &self.outcomes[0].blocks[block].transactions[..tx];
        Experiments::new(handles, self.case, block, earlier)
    }

    /// The first transaction after which a block would end differently, unless even an empty one does.
    fn first_to_diverge(&mut self, index: usize) -> OrFailure<Option<usize>> {
        let Blocks::Execute(blocks) = &self.case.blocks else { return Ok(None) };
        let count = blocks[index].transactions.len();
        for kept in 0..count {
            let mut blocks = blocks[..=index].to_vec();
            blocks[index].transactions.truncate(kept);
            let shorter = self.case.with_blocks(Blocks::Execute(blocks));
            let outcomes = self.handles.iter_mut().map(|handle| handle.run(&shorter));
            if !outcomes.collect::<OrFailure<Vec<_>>>()?.iter().all_equal() {
                return Ok(kept.checked_sub(1));
            }
        }
        Ok(count.checked_sub(1))
    }

    fn validity<'a>(
        &self,
        property: Property,
        rejections: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> PartialMismatch {
        let reason = generalise(rejections.clone().flatten().next().unwrap_or_default());
        let answers = self.names.iter().zip(rejections).map(|(name, rejection)| {
            let message =
                rejection.map_or("accepted".into(), |reason| format!("rejected: {reason}"));
            (name.clone(), rejection.is_none(), message)
        });
        PartialMismatch::new(property.about(reason), Side::group(answers, |_| false))
    }

    /// Those that a transaction calls, as a client that accepts it runs it. Another may give up in one.
    fn precompiles(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        tx: usize,
    ) -> OrFailure<Vec<String>> {
        let accepts =
            |outcome: &CaseOutcome| outcome.blocks[index].transactions[tx].rejection().is_none();
        let mut handles = self.handles.iter_mut().zip(&self.outcomes);
        let traces =
            match handles.find(|(it, outcome)| it.client.gives_traces() && accepts(outcome)) {
                Some((handle, _)) => {
                    handle.trace(self.case, |in_block, nth| (in_block, nth) == (index, tx))?
                }
                None => Vec::new(),
            };
        let steps = traces.first().map_or(&[][..], |trace| &trace.steps);
        Ok(Vec::from_iter(crate::cause::precompile::all_called(steps, &block.transactions[tx])))
    }

    /// The clients that give traces, and their traces of one block, up to a transaction.
    fn traces(
        &mut self,
        block: usize,
        last: Option<usize>,
    ) -> OrFailure<(Vec<String>, Vec<Vec<Trace>>)> {
        let wanted = |in_block, tx| in_block == block && last.is_none_or(|last| tx <= last);
        let trace = |handle: &mut &mut ClientHandle| {
            Ok((handle.client.name.clone(), handle.trace(self.case, wanted)?))
        };
        self.handles.iter_mut().filter(|handle| handle.client.gives_traces()).map(trace).collect()
    }

    /// The transactions agree step by step, and yet the block's results do not.
    fn results(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        results: &[BlockOutcome],
    ) -> OrFailure<PartialMismatch> {
        type Field = (Property, fn(&Roots) -> String);
        const FIELDS: [Field; 5] = [
            (LOGS, |roots| format!("logs {}", roots.logs_hash)),
            (REQUESTS, |roots| format!("requests {:?}", roots.requests)),
            (BLOCK_GAS, |roots| format!("gas used {}", roots.gas_used)),
            (LOGS_BLOOM, |roots| format!("logs bloom {}", roots.bloom)),
            (RECEIPTS_ROOT, |roots| format!("receipts root {}", roots.receipts_root)),
        ];
        let verdicts = || results.iter().map(|result| &result.verdict);
        if verdicts().any(Result::is_err) {
            let rejections = verdicts().map(|verdict| verdict.as_ref().err().map(String::as_str));
            return Ok(self.validity(BLOCK_VALIDITY, rejections));
        }
        for (property, field) in FIELDS {
            if !verdicts().flatten().map(field).all_equal() {
                let sides = sides(&self.names, verdicts().flatten().map(field), String::clone);
                return Ok(PartialMismatch::new(property.cause(), sides));
            }
        }
        // A list follows from the state where that differs too.
        let has_one_state = verdicts().flatten().map(|roots| roots.state_root).all_equal();
        let included = results[0].transactions.iter().filter_map(TxOutcome::included).count();
        match access_list::compare(&self.names, &verdicts().flatten().collect_vec(), included) {
            Some(difference) if has_one_state => Ok(difference),
            _ => self.state(index + 1, Some(block)),
        }
    }

    /// The state roots differ. The clients still hold the case's states.
    fn state(&mut self, state: usize, block: Option<&ExecuteBlock>) -> OrFailure<PartialMismatch> {
        let dump = |handle: &mut &mut ClientHandle| {
            Session(&mut *handle.adapter).dump(state).map_err(|error| handle.failure(error))
        };
        let dumps = self.handles.iter_mut().map(dump).collect::<OrFailure<Vec<_>>>()?;
        let in_accounts = state::compare(&self.names, &dumps, block);
        Ok(in_accounts
            .unwrap_or_else(|| PartialMismatch::new(STATE_ROOT.cause(), self.state_roots(state))))
    }

    fn state_roots(&self, state: usize) -> Vec<Side> {
        let root = |outcome: &CaseOutcome| match state.checked_sub(1) {
            Some(block) => outcome.blocks[block].state_root().unwrap_or_default(),
            None => outcome.genesis_root,
        };
        sides(&self.names, self.outcomes.iter().map(root), |root| format!("state root {root}"))
    }
}
