//! Compares clients at `execute` depth, and follows a difference back to where it starts: the
//! block, the transaction and the step, or else the account.

use crate::difference::{ACCEPTED, Difference, all_equal, note_case, note_traces, sides};
use crate::panel::{Failure, Member};
use crate::{cause, state_diff, trace_diff};
use dissent_adapter::{Outcome, Session};
use dissent_chain::{BlockOutcome, Blocks, ExecuteBlock, Roots, SealedCase, Trace, TxOutcome};
use dissent_oracle::{Dispute, Fact, Side, generalise};

pub(crate) fn compare(
    members: &mut [&mut Member],
    case: &SealedCase,
) -> Result<Option<Dispute>, Failure> {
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
        return Ok(inquiry.state_test(terse)?.map(|difference| difference.dispute(case)));
    }
    let differs = |&index: &usize| {
        !all_equal(inquiry.outcomes.iter().map(|outcome| outcome.blocks.get(index)))
    };
    let difference = match (0..blocks.len()).find(differs) {
        Some(index) if all_equal(inquiry.outcomes.iter().map(|outcome| outcome.genesis_root)) => {
            inquiry.block(index, &blocks[index])?.in_block(index)
        }
        _ => inquiry.state(0, None)?,
    };
    Ok(Some(difference.dispute(case)))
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
        let difference = self.rejected_state_test().unwrap_or_else(|| {
            let mut difference = Difference::new("the state root of a state test", sides);
            if let Some(witness) = self.members.first_mut() {
                note_case(&mut difference.facts, witness, self.case);
            }
            difference
        });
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
        Some(self.validity("transaction", rejections))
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
            let mut difference = self.validity("transaction", rejections(tx)).in_transaction(tx);
            difference.facts.insert(Fact::Calls, self.precompiles(index, block, tx)?.into());
            return Ok(difference);
        }

        // A transaction can go wrong and still give the same receipt, so earlier ones are traced too.
        let (tracers, traces) = self.traces(index, first_odd)?;
        for tx in 0..first_odd.map_or(block.transactions.len(), |tx| tx + 1) {
            let so_far = up_to(&traces, Some(tx));
            let traces: Vec<_> = traces.iter().filter_map(|traces| traces.get(tx)).collect();
            let sealed = &block.transactions[tx];
            let in_receipt = || {
                let sides = sides(&self.names, of_tx(tx), |outcome| format!("{outcome:?}"));
                (first_odd == Some(tx))
                    .then(|| trace_diff::ending(traces.first().copied(), sealed, sides))
            };
            if let Some(mut difference) =
                trace_diff::compare(&tracers, &traces, sealed).or_else(in_receipt)
            {
                // A creation may keep or wipe old storage, which shows once that is used.
                // Any other step differs for a reason of its own.
                if matches!(difference.spot.opcode.as_deref(), Some("SLOAD" | "SSTORE")) {
                    note_traces(&mut difference.facts, &self.case.genesis, so_far);
                } else if difference.spot.next.is_empty()
                    || difference.cause.contains(cause::CREATION)
                {
                    note_traces(&mut difference.facts, &self.case.genesis, traces);
                }
                return Ok(difference.in_transaction(tx));
            }
        }
        let mut difference = self.results(index, block, &results)?;
        difference.spot.transaction = self.first_to_part(index)?;
        let so_far = up_to(&traces, difference.spot.transaction);
        note_traces(&mut difference.facts, &self.case.genesis, so_far);
        Ok(difference)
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
        what: &str,
        rejections: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> Difference {
        let reason = generalise(rejections.clone().flatten().next().unwrap_or_default());
        let said = self.names.iter().zip(rejections).map(|(name, rejection)| {
            let words = rejection.map_or(ACCEPTED.into(), |reason| format!("rejected: {reason}"));
            (name.clone(), rejection.is_none(), words)
        });
        Difference::new(format!("validity of a {what}: {reason}"), Side::group(said, |_| false))
    }

    /// Those that a transaction calls, as the first member runs it. A client may give up in one.
    fn precompiles(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        tx: usize,
    ) -> Result<Vec<String>, Failure> {
        let Some(member) = self.members.iter_mut().find(|member| member.client.gives_traces())
        else {
            return Ok(Vec::new());
        };
        let steps = member
            .rehearse(self.case, |in_block, nth| (in_block, nth) == (index, tx))?
            .pop()
            .unwrap_or_default()
            .steps;
        let called = cause::precompiles(&steps, &block.transactions[tx]);
        Ok(called.iter().filter_map(|it| it.split([' ', ',']).nth(1)).map(String::from).collect())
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
        type Field = (&'static str, fn(&Roots) -> String);
        const FIELDS: [Field; 6] = [
            ("logs", |roots| roots.logs_hash.to_string()),
            ("requests", |roots| format!("{:?}", roots.requests)),
            ("gas used", |roots| roots.gas_used.to_string()),
            ("logs bloom", |roots| roots.bloom.to_string()),
            ("receipts root", |roots| roots.receipts_root.to_string()),
            ("block access list", |roots| format!("{:?}", roots.access_list_hash)),
        ];
        let verdicts = || results.iter().map(|result| &result.verdict);
        if verdicts().any(Result::is_err) {
            return Ok(self.validity(
                "block",
                verdicts().map(|verdict| verdict.as_ref().err().map(String::as_str)),
            ));
        }
        for (name, field) in FIELDS {
            if !all_equal(verdicts().flatten().map(field)) {
                let sides = sides(&self.names, verdicts().flatten().map(field), |value| {
                    format!("{name} {value}")
                });
                return Ok(Difference::new(name, sides));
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
        Ok(in_accounts.unwrap_or_else(|| {
            Difference::new("state root over the same accounts", self.state_roots(state))
        }))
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

/// Each client's traces of a block, up to and including the `last` transaction, if one is given.
fn up_to(traces: &[Vec<Trace>], last: Option<usize>) -> impl Iterator<Item = &Trace> {
    traces.iter().flat_map(move |traces| traces.iter().take(last.map_or(usize::MAX, |tx| tx + 1)))
}
