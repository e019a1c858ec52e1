//! Compares clients at `execute` depth, and follows a difference back to where it starts: the
//! block, the transaction and the step, or else the account.

use crate::cause::{self, Experiments, Run};
use crate::difference::{Difference, all_equal, sides};
use crate::panel::{Failure, Member};
use crate::properties::*;
use crate::{state_diff, storage_only, trace_diff};
use dissent_adapter::{Outcome, Session};
use dissent_chain::{BlockOutcome, Blocks, ExecuteBlock, Roots, SealedCase, Trace, TxOutcome};
use dissent_oracle::{Dispute, Fact, Property, Side, Spot, generalise};

pub(crate) fn compare(
    members: &mut [&mut Member],
    case: &SealedCase,
) -> Result<Option<Dispute>, Failure> {
    let Some(mut difference) = locate(members, case)? else { return Ok(None) };
    let place = |spot: &Spot| (spot.block, spot.transaction, spot.step);
    let (last_block, last_tx, _) = place(&difference.spot);
    let so_far =
        |block: usize, tx| (Some(block + 1), tx) <= (last_block, last_tx.unwrap_or(usize::MAX));
    let witness = members.iter_mut().find(|it| it.client.gives_traces() && it.client.runs(case));
    if witness.is_some_and(|witness| storage_only::is_tried(witness, case, so_far)) {
        // A difference that stays when the storage is gone does not come of it.
        match locate(members, &storage_only::cleared(case))? {
            Some(other) if place(&other.spot) == place(&difference.spot) => difference = other,
            _ => difference.facts.extend([storage_only::fact()]),
        }
    }
    Ok(Some(difference.dispute(case)))
}

fn locate(members: &mut [&mut Member], case: &SealedCase) -> Result<Option<Difference>, Failure> {
    let Blocks::Execute(blocks) = &case.blocks else { return Ok(None) };
    let able =
        members.iter_mut().map(|member| &mut **member).filter(|member| member.client.runs(case));
    let (terse, mut members): (Vec<_>, Vec<_>) =
        able.partition(|member| member.client.runs_only_state_tests());
    let outcomes =
        members.iter_mut().map(|member| member.run(case)).collect::<Result<Vec<_>, _>>()?;
    let names = members.iter().map(|member| member.client.name.clone()).collect();
    let mut inquiry = Inquiry { members, names, case, outcomes };
    if all_equal(&inquiry.outcomes) {
        return inquiry.state_test(terse);
    }
    let differs = |&index: &usize| {
        !all_equal(inquiry.outcomes.iter().map(|outcome| outcome.blocks.get(index)))
    };
    Ok(Some(match (0..blocks.len()).find(differs) {
        Some(index) if all_equal(inquiry.outcomes.iter().map(|outcome| outcome.genesis_root)) => {
            inquiry.block(index, &blocks[index])?.in_block(index)
        }
        _ => inquiry.state(0, None)?,
    }))
}

struct Inquiry<'a> {
    members: Vec<&'a mut Member>,
    names: Vec<String>,
    case: &'a SealedCase,
    outcomes: Vec<Outcome>,
}

impl Inquiry<'_> {
    /// Holds the runners that give only a state root against the members, who agree.
    fn state_test(mut self, runners: Vec<&mut Member>) -> Result<Option<Difference>, Failure> {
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
            rejected.unwrap_or_else(|| Difference::new(STATE_TEST_ROOT.cause(), sides));
        Ok(Some(difference.in_block(0).in_transaction(0)))
    }

    /// Where the members reject the transaction, a runner with another root has accepted it.
    fn rejected_state_test(&self) -> Option<Difference> {
        let root = |block: &BlockOutcome| block.verdict.as_ref().ok().map(|roots| roots.state_root);
        let theirs = &self.outcomes.first()?.blocks[0];
        theirs.transactions.first()?.rejection()?;
        let rejections = self.outcomes.iter().map(|outcome| {
            let block = &outcome.blocks[0];
            let reason = block.transactions.first().and_then(TxOutcome::rejection);
            reason.or((root(block) == root(theirs)).then_some("it gives no reason"))
        });
        Some(self.validity(TRANSACTION_VALIDITY, rejections))
    }

    fn block(&mut self, index: usize, block: &ExecuteBlock) -> Result<Difference, Failure> {
        let results: Vec<BlockOutcome> =
            self.outcomes.iter().map(|outcome| outcome.blocks[index].clone()).collect();
        let of_tx = |tx: usize| results.iter().map(move |result| &result.transactions[tx]);
        let first_odd = (0..block.transactions.len()).find(|&tx| !all_equal(of_tx(tx)));

        let rejections = |tx: usize| of_tx(tx).map(TxOutcome::rejection);
        if let Some(tx) =
            first_odd.filter(|&tx| !all_equal(rejections(tx).map(|reason| reason.is_some())))
        {
            let mut difference = self.validity(TRANSACTION_VALIDITY, rejections(tx));
            difference.facts.insert(Fact::Calls, self.precompiles(index, block, tx)?.into());
            let pair = self.pair(&difference.sides);
            let experiments = pair.and_then(|pair| self.experiments(pair, index, tx));
            let in_gas = experiments.and_then(|mut it| cause::of_validity(&mut it));
            difference.cause = in_gas.unwrap_or(difference.cause);
            return Ok(difference.in_transaction(tx));
        }

        // A transaction can go wrong and still give the same receipt, so earlier ones are traced too.
        let (tracers, traces) = self.traces(index, first_odd)?;
        for tx in 0..first_odd.map_or(block.transactions.len(), |tx| tx + 1) {
            let traces: Vec<_> = traces.iter().filter_map(|traces| traces.get(tx)).collect();
            let in_receipt = || {
                let sides = sides(&self.names, of_tx(tx), |outcome| format!("{outcome:?}"));
                let steps = traces.first().map_or(&[][..], |trace| &trace.steps);
                (first_odd == Some(tx)).then(|| trace_diff::after(steps, sides))
            };
            let Some(mut difference) = trace_diff::compare(&tracers, &traces).or_else(in_receipt)
            else {
                continue;
            };
            let closer = self.pair(&difference.sides).and_then(|pair| {
                let [first, second] = pair.map(|member| {
                    let tracer = tracers.iter().position(|name| *name == self.names[member])?;
                    let receipt = results[member].transactions[tx].clone();
                    Some(Run { trace: Trace::clone(traces.get(tracer)?), receipt })
                });
                cause::of_runs(&mut self.experiments(pair, index, tx)?, &[first?, second?])
            });
            difference.cause = closer.unwrap_or(difference.cause);
            return Ok(difference.in_transaction(tx));
        }
        let mut difference = self.results(index, block, &results)?;
        difference.spot.transaction = self.first_to_part(index)?;
        Ok(difference)
    }

    /// Two members that give traces and are on different sides. The fastest come first among them.
    fn pair(&self, sides: &[Side]) -> Option<[usize; 2]> {
        let mut tracers = sides.iter().filter_map(|side| {
            self.members.iter().position(|member| {
                member.client.gives_traces() && side.clients.contains_key(&member.client.name)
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
        let members = self.members.get_disjoint_mut(pair).ok()?.map(|member| &mut **member);
        Experiments::new(
            members,
            self.case,
            block,
            &self.outcomes[0].blocks[block].transactions[..tx],
        )
    }

    /// The first transaction after which a block would end differently, unless even an empty one does.
    fn first_to_part(&mut self, index: usize) -> Result<Option<usize>, Failure> {
        let Blocks::Execute(blocks) = &self.case.blocks else { return Ok(None) };
        let count = blocks[index].transactions.len();
        for kept in 0..count {
            let mut blocks = blocks[..=index].to_vec();
            blocks[index].transactions.truncate(kept);
            let shorter =
                SealedCase { genesis: self.case.genesis.clone(), blocks: Blocks::Execute(blocks) };
            let outcomes = self.members.iter_mut().map(|member| member.run(&shorter));
            if !all_equal(outcomes.collect::<Result<Vec<_>, _>>()?) {
                return Ok(kept.checked_sub(1));
            }
        }
        Ok(count.checked_sub(1))
    }

    fn validity<'a>(
        &self,
        property: Property,
        rejections: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> Difference {
        let reason = generalise(rejections.clone().flatten().next().unwrap_or_default());
        let said = self.names.iter().zip(rejections).map(|(name, rejection)| {
            let words = rejection.map_or("accepted".into(), |reason| format!("rejected: {reason}"));
            (name.clone(), rejection.is_none(), words)
        });
        Difference::new(property.about(reason), Side::group(said, |_| false))
    }

    /// Those that a transaction calls, as a member that accepts it runs it. Another may give up in one.
    fn precompiles(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        tx: usize,
    ) -> Result<Vec<String>, Failure> {
        let accepts =
            |outcome: &Outcome| outcome.blocks[index].transactions[tx].rejection().is_none();
        let mut members = self.members.iter_mut().zip(&self.outcomes);
        let traces =
            match members.find(|(it, outcome)| it.client.gives_traces() && accepts(outcome)) {
                Some((member, _)) => {
                    member.rehearse(self.case, |in_block, nth| (in_block, nth) == (index, tx))?
                }
                None => Vec::new(),
            };
        let steps = traces.first().map_or(&[][..], |trace| &trace.steps);
        Ok(Vec::from_iter(cause::precompiles_called(steps, &block.transactions[tx])))
    }

    /// The members that give traces, and their traces of one block, up to a transaction.
    fn traces(
        &mut self,
        block: usize,
        last: Option<usize>,
    ) -> Result<(Vec<String>, Vec<Vec<Trace>>), Failure> {
        let wanted = |in_block, tx| in_block == block && last.is_none_or(|last| tx <= last);
        let trace = |member: &mut &mut Member| {
            Ok((member.client.name.clone(), member.rehearse(self.case, wanted)?))
        };
        self.members.iter_mut().filter(|member| member.client.gives_traces()).map(trace).collect()
    }

    /// The transactions agree step by step, and yet the block's results do not.
    fn results(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        results: &[BlockOutcome],
    ) -> Result<Difference, Failure> {
        type Field = (Property, fn(&Roots) -> String);
        const FIELDS: [Field; 6] = [
            (LOGS, |roots| format!("logs {}", roots.logs_hash)),
            (REQUESTS, |roots| format!("requests {:?}", roots.requests)),
            (BLOCK_GAS, |roots| format!("gas used {}", roots.gas_used)),
            (LOGS_BLOOM, |roots| format!("logs bloom {}", roots.bloom)),
            (RECEIPTS_ROOT, |roots| format!("receipts root {}", roots.receipts_root)),
            (BLOCK_ACCESS_LIST, |roots| format!("block access list {:?}", roots.access_list_hash)),
        ];
        let verdicts = || results.iter().map(|result| &result.verdict);
        if verdicts().any(Result::is_err) {
            return Ok(self.validity(
                BLOCK_VALIDITY,
                verdicts().map(|verdict| verdict.as_ref().err().map(String::as_str)),
            ));
        }
        for (property, field) in FIELDS {
            if !all_equal(verdicts().flatten().map(field)) {
                let sides = sides(&self.names, verdicts().flatten().map(field), String::clone);
                return Ok(Difference::new(property.cause(), sides));
            }
        }
        self.state(index + 1, Some(block))
    }

    /// The state roots differ. The members still hold the case's states.
    fn state(&mut self, state: usize, block: Option<&ExecuteBlock>) -> Result<Difference, Failure> {
        let dump = |member: &mut &mut Member| {
            Session(&mut *member.adapter).dump(state).map_err(|fault| member.failure(fault))
        };
        let dumps = self.members.iter_mut().map(dump).collect::<Result<Vec<_>, _>>()?;
        let in_accounts = state_diff::compare(&self.names, &dumps, block);
        Ok(in_accounts
            .unwrap_or_else(|| Difference::new(STATE_ROOT.cause(), self.state_roots(state))))
    }

    fn state_roots(&self, state: usize) -> Vec<Side> {
        let root = |outcome: &Outcome| match state.checked_sub(1) {
            Some(block) => outcome.blocks[block]
                .verdict
                .as_ref()
                .map(|roots| roots.state_root)
                .unwrap_or_default(),
            None => outcome.genesis_root,
        };
        sides(&self.names, self.outcomes.iter().map(root), |root| format!("state root {root}"))
    }
}
