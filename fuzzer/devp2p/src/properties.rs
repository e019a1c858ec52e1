//! What must hold of every node. To add a property, write a function here that gives a [`Breach`],
//! and call it from the round that it belongs to.

use crate::api::{ApiError, Status};
use crate::library::Block;
use crate::reference::Touched;
use crate::settle::Verdict;
use crate::subject::Subject;
use dissent_adapter::Fault;
use dissent_oracle::{Side, generalise};
use std::fmt::Debug;
use std::sync::Arc;

/// A property that does not hold.
pub(crate) struct Breach {
    pub(crate) cause: String,
    pub(crate) sides: Vec<Side>,
}

impl Breach {
    fn of(cause: String, sides: Vec<Side>) -> Option<Self> {
        (sides.len() > 1 || sides.iter().any(|side| side.breaks_rule))
            .then_some(Self { cause, sides })
    }
}

/// A client's name, and its verdict on a chain.
pub(crate) type Answer = (String, Verdict);

/// Undecided nodes take no side.
fn sides(answers: &[Answer], wrong_to_accept: bool) -> Vec<Side> {
    let decided = answers.iter().filter_map(|(name, verdict)| match verdict {
        Verdict::Valid => Some((name.clone(), true, "accepted".into())),
        Verdict::Invalid(reason) => Some((name.clone(), false, format!("rejected: {reason}"))),
        Verdict::TookTwin => Some((name.clone(), false, "took the honest body instead".into())),
        Verdict::Undecided => None,
    });
    Side::group(decided, |&accepted| accepted && wrong_to_accept)
}

/// No forged block is accepted. On any other chain, the nodes and the sealer agree.
pub(crate) fn verdicts_agree(
    tip: &Arc<Block>,
    mut answers: Vec<Answer>,
    sealer: Answer,
) -> Option<Breach> {
    if let Some(forgery) = tip.culprit().and_then(|culprit| culprit.forgery.as_ref()) {
        return Breach::of(format!("accepts a forged block: {forgery}"), sides(&answers, true));
    }
    answers.push(sealer);
    let reason = answers.iter().find_map(|(_, verdict)| {
        if let Verdict::Invalid(reason) = verdict { Some(reason) } else { None }
    });
    Breach::of(format!("validity of a block: {}", generalise(reason?)), sides(&answers, false))
}

/// What a node said of single blocks on the way counts too, whatever it said in the end.
pub(crate) fn worst_verdict(node: &Subject, settled: Verdict) -> Verdict {
    let slip = |block: &Arc<Block>| match node.said.get(&block.hash)? {
        Status::Invalid(reason) if block.valid && node.tip.valid => {
            Some(Verdict::Invalid(reason.clone()))
        }
        Status::Valid if !block.valid && block.culprit()?.honest_twin.is_none() => {
            Some(Verdict::Valid)
        }
        _ => None,
    };
    node.tip.lineage().find_map(slip).unwrap_or(settled)
}

/// One thing that a node shows, beside what it should.
pub(crate) struct Reading {
    pub(crate) what: &'static str,
    pub(crate) shown: String,
    pub(crate) expected: String,
}

/// A node that accepted a chain has it as its head, and shows its receipts and its state. Gives the
/// first reading that is off.
pub(crate) fn shows_the_chain(
    node: &mut Subject,
    fresh: &[Arc<Block>],
    touched: &[Touched],
) -> Result<Option<Reading>, Fault> {
    let read = || -> Result<Option<Reading>, ApiError> {
        if let Some(off) = reading("head", node.api.head(), Some(node.tip.hash), "")? {
            return Ok(Some(off));
        }
        for block in fresh {
            let expected = block.raw.decode_header().unwrap_or_default().receipts_root;
            let place = format!("block {}: root ", block.height);
            if let Some(off) =
                reading("receipts", node.api.receipts_root(block.height), expected, &place)?
            {
                return Ok(Some(off));
            }
        }
        for Touched { address, slots, expected } in touched {
            let place = format!("{address:#x}, slots {slots:x?}: ");
            if let Some(off) =
                reading("state", node.api.account(*address, slots), expected.clone(), &place)?
            {
                return Ok(Some(off));
            }
        }
        Ok(None)
    };
    read().map_err(|error| node.fault(error))
}

fn reading<T: PartialEq + Debug>(
    what: &'static str,
    shown: Result<T, ApiError>,
    expected: T,
    place: &str,
) -> Result<Option<Reading>, ApiError> {
    let shown = match shown {
        Ok(shown) if shown == expected => return Ok(None),
        Ok(shown) => format!("{place}{shown:?}"),
        Err(ApiError::Refused(error)) => format!("{place}{error}"),
        Err(unreachable) => return Err(unreachable),
    };
    Ok(Some(Reading { what, shown, expected: format!("{place}{expected:?}") }))
}

/// The node accepted the very header that commits to these, so showing anything else is wrong
/// however many nodes do it.
pub(crate) fn readings_agree(
    readings: Vec<(String, Option<Reading>)>,
    sealer: &str,
) -> Option<Breach> {
    let Reading { what, expected, .. } =
        readings.iter().find_map(|(_, reading)| reading.as_ref())?;
    let answers = readings.iter().filter_map(|(name, reading)| match reading {
        Some(off) if off.what == *what => Some((name.clone(), false, off.shown.clone())),
        Some(_) => None,
        None => Some((name.clone(), true, expected.clone())),
    });
    let sides =
        Side::group(answers.chain([(sealer.into(), true, expected.clone())]), |right| !right);
    Breach::of(format!("the {what} that it shows of an accepted chain"), sides)
}
