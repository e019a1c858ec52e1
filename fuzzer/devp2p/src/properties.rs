//! What must hold of every node. To add a property, write a function here that gives a [`Breach`],
//! and call it from the round that it belongs to.

use crate::api::{ApiError, Status};
use crate::library::Block;
use crate::messages::Message;
use crate::questions::Question;
use crate::reaction::Reaction;
use crate::reference::Touched;
use crate::settle::Verdict;
use crate::subject::Subject;
use alloy_primitives::{B256, Bytes};
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_oracle::{Dispute, Fact, Facts, Kind, Side, generalise};
use std::fmt::Debug;
use std::sync::Arc;

/// A property that does not hold.
pub(crate) struct Breach {
    pub(crate) cause: String,
    pub(crate) sides: Vec<Side>,
}

impl Breach {
    pub(crate) fn dispute(self, tip: &Arc<Block>, genesis: &Genesis) -> Dispute {
        let mut facts = Facts::from([(Fact::Fork, genesis.schedule.last().into())]);
        facts.extend(
            tip.culprit()
                .and_then(|culprit| Some((Fact::Forgery, culprit.forgery.clone()?.into()))),
        );
        if tip.culprit().is_some_and(|culprit| culprit.hash != tip.hash) {
            facts.insert(Fact::BlockIs, Fact::BELOW_THE_TIP.into());
        }
        let place = format!("the chain that ends in block {} ({})", tip.height, tip.hash);
        Dispute {
            spot: Default::default(),
            kind: Kind::Divergence,
            lane: crate::LANE.into(),
            place,
            // TODO(owner): take a `Cause` from the registry, with the codes of `migration::SENTENCES`.
            cause: dissent_oracle::migration::cause(Kind::Divergence, &self.cause),
            sides: self.sides,
            facts,
        }
    }
    pub(crate) fn by(node: &str, cause: String, says: &str) -> Self {
        Self { cause, sides: Side::group([(node.into(), (), says.into())], |()| true) }
    }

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
    let slip = |(hash, status): &(B256, Status)| {
        let block = node.tip.lineage().find(|block| block.hash == *hash)?;
        match status {
            Status::Invalid(reason) if node.tip.valid => Some(Verdict::Invalid(reason.clone())),
            Status::Valid if block.culprit()?.honest_twin.is_none() => Some(Verdict::Valid),
            _ => None,
        }
    };
    node.decisions.iter().find_map(slip).unwrap_or(settled)
}

/// No node has the one reaction that a forged message rules out.
pub(crate) fn does_its_duty(message: &Message, reactions: &[(String, Reaction)]) -> Option<Breach> {
    let said = reactions.iter().map(|(node, reaction)| {
        let is_wrong =
            matches!(reaction, Reaction::Failed(_)) || message.forbidden.contains(reaction);
        (node.clone(), is_wrong, reaction.name())
    });
    Breach::of(
        format!("takes a forged message: {}", message.name),
        Side::group(said, |&wrong| wrong),
    )
}

/// Answers to one request may be of any length, but hold the same item at each place.
pub(crate) fn answers_agree(
    question: &Question,
    given: &[(&str, &[Bytes])],
    sealer: &str,
) -> Vec<Breach> {
    let expected = question.expected.as_deref().map(|expected| (sealer, expected));
    let at = |place| {
        let said = expected.iter().chain(given).filter_map(|&(name, items)| {
            let item: &Bytes = items.get(place)?;
            Some((name.into(), item, format!("item {place}: {}", question.show(item))))
        });
        let right = expected.and_then(|(_, items)| items.get(place));
        Breach::of(
            format!("its answer to {}", question.name),
            Side::group(said, |&item| right.is_some_and(|right| item != right)),
        )
    };
    (0..given.iter().map(|(_, items)| items.len()).max().unwrap_or(0)).filter_map(at).collect()
}

/// A node that accepts a chain through the Engine API also takes it from an honest peer.
pub(crate) fn does_not_sync(node: &str, sign: &str) -> Breach {
    Breach::by(node, format!("does not sync a valid chain: {sign}"), sign)
}

/// After any script, an honest peer can still bring a node to the right head.
pub(crate) fn does_not_recover(node: &str, says: &str) -> Breach {
    Breach::by(node, "does not follow an honest peer after the script".into(), says)
}

/// One thing that a node shows wrongly.
pub(crate) struct Misreading {
    what: &'static str,
    shown: String,
    expected: String,
}

impl Misreading {
    /// The node accepted the very header that commits to the right value, so this takes no vote.
    pub(crate) fn breach(self, node: &str, sealer: &str) -> Breach {
        let answers = [(node.into(), false, self.shown), (sealer.into(), true, self.expected)];
        Breach {
            cause: format!("the {} that it shows of an accepted chain", self.what),
            sides: Side::group(answers, |right| !right),
        }
    }
}

/// A node that accepted a chain has it as its head, and shows its receipts and its state.
pub(crate) fn shows_the_chain(
    node: &mut Subject,
    fresh: &[Arc<Block>],
    touched: &[Touched],
) -> Result<Vec<Misreading>, Fault> {
    let read = || -> Result<_, ApiError> {
        let mut wrong = Vec::from_iter(check("head", node.api.head(), &Some(node.tip.hash), "")?);
        // Padding has no receipts.
        let blocks = || fresh.iter().filter(|block| !block.raw.transactions.is_empty());
        for (block, shown) in
            blocks().zip(node.api.receipts_roots(blocks().map(|block| block.height))?)
        {
            let expected = block.raw.decode_header().unwrap_or_default().receipts_root;
            let place = format!("block {}: ", block.height);
            wrong.extend(check("receipts", shown, &expected, &place)?);
        }
        let wanted: Vec<_> =
            touched.iter().map(|account| (account.address, &account.slots[..])).collect();
        for (Touched { address, slots, expected }, shown) in
            touched.iter().zip(node.api.accounts(&wanted)?)
        {
            let place = format!("{address:#x}, slots {slots:x?}: ");
            wrong.extend(check("state", shown, expected, &place)?);
        }
        Ok(wrong)
    };
    read().map_err(|error| node.fault(error))
}

fn check<T: PartialEq + Debug>(
    what: &'static str,
    shown: Result<T, ApiError>,
    expected: &T,
    place: &str,
) -> Result<Option<Misreading>, ApiError> {
    let shown = match shown {
        Ok(shown) if shown == *expected => return Ok(None),
        Ok(shown) => format!("{place}{shown:?}"),
        Err(error) if error.is_answer() => format!("{place}{error}"),
        Err(unreachable) => return Err(unreachable),
    };
    Ok(Some(Misreading { what, shown, expected: format!("{place}{expected:?}") }))
}
