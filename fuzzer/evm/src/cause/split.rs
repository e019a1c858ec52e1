//! Where two clients' runs of a transaction part, and in what.

use super::opens_frame;
use dissent_chain::{Step, Trace, TxOutcome};

/// What one client made of a transaction.
pub(crate) struct Run {
    pub(crate) trace: Trace,
    pub(crate) receipt: TxOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Nothing but gas differs. The second client paid this much more.
    Gas(i64),
    /// A frame or a call fails in one client only, perhaps for want of gas.
    Fails,
    Result,
}

pub(super) struct Split<'a> {
    pub(super) agreed: &'a [Step],
    /// Nothing where the transaction ends.
    pub(super) next: [Option<&'a Step>; 2],
    pub(super) effect: Effect,
}

impl<'a> Split<'a> {
    /// Gives nothing if the runs agree, or if either client rejects the transaction.
    pub(super) fn of(runs: &'a [Run; 2]) -> Option<Self> {
        let [first, second] = runs.each_ref().map(|run| &run.trace.steps);
        let same = first.iter().zip(second).take_while(|(a, b)| a.difference(b).is_none()).count();
        let (agreed, next) = (&first[..same], [first.get(same), second.get(same)]);
        let [Some((succeeds, gas)), Some((also_succeeds, other_gas))] =
            runs.each_ref().map(|run| match run.receipt {
                TxOutcome::Included { success, gas_used } => Some((success, gas_used)),
                TxOutcome::Rejected(_) => None,
            })
        else {
            return None;
        };
        let effect = match next {
            [Some(one), Some(other)] if one.depth == other.depth => between(agreed, one, other),
            [None, None] if succeeds == also_succeeds && gas == other_gas => return None,
            [None, None] if succeeds == also_succeeds => Effect::Gas(excess(other_gas, gas)),
            _ => Effect::Fails,
        };
        Some(Self { agreed, next, effect })
    }

    pub(super) fn last(&self) -> Option<&'a Step> {
        self.agreed.last()
    }

    /// The indices of the steps that opened the last step's frame and those around it, innermost first.
    pub(super) fn openers(&self) -> impl Iterator<Item = usize> {
        let opener = |&index: &usize| {
            self.agreed[..index].iter().rposition(|step| step.depth < self.agreed[index].depth)
        };
        std::iter::successors(self.agreed.len().checked_sub(1), opener).skip(1)
    }

    pub(super) fn opener(&self) -> Option<&'a Step> {
        self.openers().next().map(|index| &self.agreed[index])
    }

    pub(super) fn all_left_the_frame(&self) -> bool {
        self.last().is_some_and(|last| self.depths().iter().all(|&depth| depth < last.depth))
    }

    pub(super) fn all_went_on(&self) -> bool {
        self.last().is_some_and(|last| self.depths() == [last.depth; 2])
    }

    pub(super) fn only_the_receipt_differs(&self) -> bool {
        self.next == [None; 2]
    }

    pub(super) fn only_return_data_differs(&self) -> bool {
        let [Some(one), Some(other)] = self.next else { return false };
        let mut alike = one.clone();
        alike.checksums.truncate(1);
        alike.difference(other).is_none()
    }

    fn depths(&self) -> [u32; 2] {
        self.next.map(|next| next.map_or(0, |step| step.depth))
    }
}

/// Of two next steps in one frame.
fn between(agreed: &[Step], one: &Step, other: &Step) -> Effect {
    let follows_a_frame =
        agreed.last().is_some_and(|last| opens_frame(last.opcode) || last.depth > one.depth);
    match (Step { gas: other.gas, ..one.clone() }).difference(other) {
        None => Effect::Gas(excess(one.gas, other.gas)),
        Some(_) if follows_a_frame && (one.stack != other.stack || one.gas != other.gas) => {
            Effect::Fails
        }
        Some(_) => Effect::Result,
    }
}

pub(super) fn excess(gas: u64, over: u64) -> i64 {
    gas.wrapping_sub(over).cast_signed()
}
