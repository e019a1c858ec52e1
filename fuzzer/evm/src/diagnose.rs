//! Compares clients at `execute` depth, and follows a difference back to where it starts: the
//! block, the transaction and the step, or else the account.

use crate::panel::{Failure, Member, facts};
use crate::{LANE, state_diff, trace_diff};
use dissent_adapter::{Outcome, Session};
use dissent_chain::{
    Account, BlockOutcome, Blocks, ExecuteBlock, Genesis, Roots, SealedCase, Trace, TxOutcome,
};
use dissent_oracle::{Dispute, Facts, Kind, Side, Spot, generalise};

/// What a comparison found. Each level of the search adds its own part of the spot.
#[derive(Default)]
pub(crate) struct Difference {
    pub(crate) cause: String,
    /// Its place within the transaction or the block.
    pub(crate) detail: Option<String>,
    pub(crate) sides: Vec<Side>,
    pub(crate) facts: Facts,
    pub(crate) spot: Spot,
}

impl Difference {
    pub(crate) fn new(cause: impl Into<String>, sides: Vec<Side>) -> Self {
        Self { cause: cause.into(), sides, ..Self::default() }
    }

    pub(crate) fn in_block(mut self, index: usize) -> Self {
        self.spot.block = Some(index + 1);
        self
    }

    fn in_transaction(mut self, index: usize) -> Self {
        self.spot.transaction = Some(index);
        self
    }

    pub(crate) fn dispute(self, case: &SealedCase) -> Dispute {
        let Self { cause, detail, sides, facts: mut all_facts, spot } = self;
        all_facts.extend(facts(case));
        let block = spot.block.map_or("genesis".into(), |block| format!("block {block}"));
        let transaction = spot.transaction.map(|tx| format!("transaction {tx}"));
        let place =
            [Some(block), transaction, detail].into_iter().flatten().collect::<Vec<_>>().join(", ");
        Dispute {
            kind: Kind::Divergence,
            lane: LANE.into(),
            place,
            cause,
            sides,
            facts: all_facts,
            spot,
        }
    }
}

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

pub(crate) fn all_equal<T: PartialEq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = items.into_iter();
    items.next().is_none_or(|first| items.all(|item| item == first))
}

/// Groups clients by their answers, of which none is wrong by rule.
pub(crate) fn sides<T: PartialEq>(
    names: &[String],
    answers: impl IntoIterator<Item = T>,
    words: impl Fn(&T) -> String,
) -> Vec<Side> {
    let said = names.iter().zip(answers).map(|(name, answer)| {
        let words = words(&answer);
        (name.clone(), answer, words)
    });
    Side::group(said, |_| false)
}

/// Notes what the traced transactions tried that clients are known to treat differently.
pub(crate) fn note_traces<'a>(
    facts: &mut Facts,
    genesis: &Genesis,
    traces: impl IntoIterator<Item = &'a Trace>,
) {
    let mut creations = traces.into_iter().flat_map(|trace| &trace.creations);
    if creations.any(|address| genesis.alloc.get(address).is_some_and(Account::has_only_storage)) {
        facts.insert("creates_over".into(), "an account with only storage".into());
    }
}

/// Notes the same of every transaction of a case, as one client traces them.
pub(crate) fn note_case(facts: &mut Facts, witness: &mut Member, case: &SealedCase) {
    if case.genesis.alloc.values().any(Account::has_only_storage) {
        // Invalid blocks may make no sense at `execute` depth. Then there is nothing to note.
        let traces =
            dissent_adapter::rehearse(&mut *witness.adapter, &case.at_execute_depth().0, |_, _| {
                true
            });
        note_traces(facts, &case.genesis, &traces.unwrap_or_default());
    }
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
        if let Some(difference) = self.rejected_state_test().filter(|_| sides.len() > 1) {
            return Ok(Some(difference.in_block(0).in_transaction(0)));
        }
        let mut difference =
            Difference::new("the state root of a state test", sides).in_block(0).in_transaction(0);
        if let Some(witness) = self.members.first_mut() {
            note_case(&mut difference.facts, witness, self.case);
        }
        Ok(Some(difference).filter(|difference| difference.sides.len() > 1))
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
            difference.facts.insert("calls".into(), self.precompiles(index, block, tx)?);
            return Ok(difference);
        }

        // A transaction can go wrong and still give the same receipt, so earlier ones are traced too.
        let (tracers, traces) = self.traces(index, first_odd)?;
        for tx in 0..first_odd.map_or(block.transactions.len(), |tx| tx + 1) {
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
                note_traces(&mut difference.facts, &self.case.genesis, traces);
                return Ok(difference.in_transaction(tx));
            }
        }
        let mut difference = self.results(index, block, &results)?;
        note_traces(&mut difference.facts, &self.case.genesis, traces.iter().flatten());
        Ok(difference)
    }

    fn validity<'a>(
        &self,
        what: &str,
        rejections: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> Difference {
        let reason = generalise(rejections.clone().flatten().next().unwrap_or_default());
        let said = self.names.iter().zip(rejections).map(|(name, rejection)| {
            let words = rejection.map_or("accepted".into(), |reason| format!("rejected: {reason}"));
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
    ) -> Result<String, Failure> {
        let Some(member) = self.members.iter_mut().find(|member| member.client.gives_traces())
        else {
            return Ok(String::new());
        };
        let traces = dissent_adapter::rehearse(&mut *member.adapter, self.case, |in_block, nth| {
            (in_block, nth) == (index, tx)
        });
        let steps = traces.map_err(|fault| member.failure(fault))?.pop().unwrap_or_default().steps;
        Ok(Vec::from_iter(crate::cause::precompiles(&steps, &block.transactions[tx])).join("; "))
    }

    /// The members that give traces, and their traces of one block, up to a transaction.
    fn traces(
        &mut self,
        block: usize,
        last: Option<usize>,
    ) -> Result<(Vec<String>, Vec<Vec<Trace>>), Failure> {
        let wanted = |in_block, tx| in_block == block && last.is_none_or(|last| tx <= last);
        let trace = |member: &mut &mut Member| {
            let traces = dissent_adapter::rehearse(&mut *member.adapter, self.case, wanted);
            Ok((member.client.name.clone(), traces.map_err(|fault| member.failure(fault))?))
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
