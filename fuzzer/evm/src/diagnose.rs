//! Compares clients at `execute` depth, and follows a difference back to where it starts: the
//! block, the transaction and the step, or else the account.

use crate::panel::{Failure, Member, facts};
use crate::{LANE, state_diff, trace_diff};
use alloy_consensus::TxEnvelope;
use alloy_eips::Decodable2718;
use dissent_adapter::{Outcome, Session};
use dissent_chain::{
    Account, BlockOutcome, Blocks, Depth, ExecuteBlock, Genesis, Roots, SealedCase, SealedTx,
    Trace, TxOutcome,
};
use dissent_oracle::{Dispute, Facts, Kind, Side, generalise};

/// What a comparison found, before it is placed in the case.
pub(crate) struct Difference {
    pub(crate) cause: String,
    pub(crate) place: String,
    pub(crate) sides: Vec<Side>,
}

pub(crate) fn compare(
    members: &mut [&mut Member],
    case: &SealedCase,
) -> Result<Option<Dispute>, Failure> {
    let Blocks::Execute(blocks) = &case.blocks else { return Ok(None) };
    let mut members: Vec<&mut Member> = members
        .iter_mut()
        .filter(|member| member.client.depths.contains(&Depth::Execute))
        .map(|member| &mut **member)
        .collect();
    let outcomes =
        members.iter_mut().map(|member| member.run(case)).collect::<Result<Vec<_>, _>>()?;
    if all_equal(&outcomes) {
        return Ok(None);
    }
    let names = members.iter().map(|member| member.client.name.clone()).collect();
    let mut inquiry = Inquiry { members, names, case, outcomes, facts: facts(case) };
    let differs = |&index: &usize| {
        !all_equal(inquiry.outcomes.iter().map(|outcome| outcome.blocks.get(index)))
    };
    let difference = match (0..blocks.len()).find(differs) {
        Some(index) if all_equal(inquiry.outcomes.iter().map(|outcome| outcome.genesis_root)) => {
            inquiry.block(index, &blocks[index])?
        }
        _ => inquiry.state(0, None)?,
    };
    let Difference { cause, place, sides } = difference;
    Ok(Some(Dispute {
        kind: Kind::Divergence,
        lane: LANE.into(),
        place,
        cause,
        sides,
        facts: inquiry.facts,
    }))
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

struct Inquiry<'a> {
    members: Vec<&'a mut Member>,
    names: Vec<String>,
    case: &'a SealedCase,
    outcomes: Vec<Outcome>,
    facts: Facts,
}

impl Inquiry<'_> {
    fn block(&mut self, index: usize, block: &ExecuteBlock) -> Result<Difference, Failure> {
        let results: Vec<BlockOutcome> =
            self.outcomes.iter().map(|outcome| outcome.blocks[index].clone()).collect();
        let of_tx = |tx: usize| results.iter().map(move |result| &result.transactions[tx]);
        let first_odd = (0..block.transactions.len()).find(|&tx| !all_equal(of_tx(tx)));
        let place = |tx: usize| format!("block {}, transaction {tx}", index + 1);

        let rejections = |tx: usize| of_tx(tx).map(TxOutcome::rejection);
        if let Some(tx) =
            first_odd.filter(|&tx| !all_equal(rejections(tx).map(|reason| reason.is_some())))
        {
            let reason = generalise(rejections(tx).flatten().next().unwrap_or_default());
            let said =
                self.names.iter().zip(rejections(tx)).map(|(name, reason)| verdict(name, reason));
            let (cause, sides) =
                (format!("validity of a transaction: {reason}"), Side::group(said, |_| false));
            return Ok(Difference { cause, place: place(tx), sides });
        }

        // A transaction can go wrong and still give the same receipt, so earlier ones are traced too.
        let traces = self.traces(index, first_odd)?;
        for tx in 0..first_odd.map_or(block.transactions.len(), |tx| tx + 1) {
            let traces: Vec<_> = traces.iter().filter_map(|traces| traces.get(tx)).collect();
            let difference = if let Some(step) = trace_diff::compare(&self.names, &traces) {
                Some(Difference { place: format!("{}, {}", place(tx), step.place), ..step })
            } else if first_odd == Some(tx) {
                let cause = trace_diff::ending(
                    traces.first().copied(),
                    decode(&block.transactions[tx]).as_ref(),
                );
                Some(Difference {
                    cause,
                    place: place(tx),
                    sides: sides(&self.names, of_tx(tx), |outcome| format!("{outcome:?}")),
                })
            } else {
                None
            };
            if let Some(difference) = difference {
                note_traces(&mut self.facts, &self.case.genesis, traces);
                return Ok(difference);
            }
        }
        note_traces(&mut self.facts, &self.case.genesis, traces.iter().flatten());
        self.results(index, block, &results)
    }

    /// Each member's traces of one block, up to a transaction.
    fn traces(&mut self, block: usize, last: Option<usize>) -> Result<Vec<Vec<Trace>>, Failure> {
        let wanted = |in_block, tx| in_block == block && last.is_none_or(|last| tx <= last);
        let trace = |member: &mut &mut Member| {
            dissent_adapter::rehearse(&mut *member.adapter, self.case, wanted)
                .map_err(|fault| member.failure(fault))
        };
        self.members.iter_mut().map(trace).collect()
    }

    /// The transactions agree step by step, and yet the block's results do not.
    fn results(
        &mut self,
        index: usize,
        block: &ExecuteBlock,
        results: &[BlockOutcome],
    ) -> Result<Difference, Failure> {
        type Field = (&'static str, fn(&Roots) -> String);
        const FIELDS: [Field; 5] = [
            ("logs", |roots| roots.logs_hash.to_string()),
            ("requests", |roots| format!("{:?}", roots.requests)),
            ("gas used", |roots| roots.gas_used.to_string()),
            ("logs bloom", |roots| roots.bloom.to_string()),
            ("receipts root", |roots| roots.receipts_root.to_string()),
        ];
        let place = format!("block {}", index + 1);
        let verdicts = || results.iter().map(|result| &result.verdict);
        if let Some(reason) = verdicts().find_map(|verdict| verdict.as_ref().err()) {
            let said = self
                .names
                .iter()
                .zip(verdicts())
                .map(|(name, given)| verdict(name, given.as_ref().err().map(String::as_str)));
            return Ok(Difference {
                cause: format!("validity of a block: {}", generalise(reason)),
                place,
                sides: Side::group(said, |_| false),
            });
        }
        for (name, field) in FIELDS {
            if !all_equal(verdicts().flatten().map(field)) {
                let sides = sides(&self.names, verdicts().flatten().map(field), |value| {
                    format!("{name} {value}")
                });
                return Ok(Difference { cause: name.into(), place, sides });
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
        let place = if state == 0 { "genesis".into() } else { format!("block {state}") };
        let root = |outcome: &Outcome| match state.checked_sub(1) {
            Some(block) => outcome.blocks[block]
                .verdict
                .as_ref()
                .map(|roots| roots.state_root)
                .unwrap_or_default(),
            None => outcome.genesis_root,
        };
        Ok(match state_diff::compare(&self.names, &dumps, block) {
            Some(account) => Difference { place: format!("{place}, {}", account.place), ..account },
            None => {
                let sides = sides(&self.names, self.outcomes.iter().map(root), |root| {
                    format!("state root {root}")
                });
                Difference { cause: "state root over the same accounts".into(), place, sides }
            }
        })
    }
}

fn decode(tx: &SealedTx) -> Option<TxEnvelope> {
    TxEnvelope::decode_2718_exact(&tx.envelope).ok()
}

/// A client's answer on a transaction or a block, for [`Side::group`].
fn verdict(client: &str, rejection: Option<&str>) -> (String, bool, String) {
    (
        client.into(),
        rejection.is_none(),
        rejection.map_or("accepted".into(), |reason| format!("rejected: {reason}")),
    )
}
