//! What must hold of every node. To add a property, list it here, give a [`Breach`] of it in the round
//! that it belongs to, and add its canary to the tests.

use crate::api::Violation;
use crate::library::Block;
use crate::messages::Message;
use crate::questions::Question;
use crate::reaction::Reaction;
use crate::settle::Verdict;
use alloy_primitives::Bytes;
use dissent_chain::Genesis;
use dissent_oracle::{Cause, Dispute, Fact, Facts, Kind, Property, Side, generalise};
use std::sync::Arc;

dissent_oracle::properties! {
    CRASH = dissent_oracle::CRASH;
    HANG = dissent_oracle::HANG;
    FORGED_BLOCK = dissent_oracle::FORGED_BLOCK;
    BLOCK_VALIDITY = dissent_oracle::BLOCK_VALIDITY;
    /// `newPayload` must validate a block on top of the head.
    NO_VERDICT = Property::new("no-verdict", "gives no verdict on {} block on top of its head");
    ENGINE_ERROR = dissent_oracle::ENGINE_ERROR;
    ENGINE_RESULT = dissent_oracle::ENGINE_RESULT;
    LATEST_VALID_HASH = dissent_oracle::LATEST_VALID_HASH;
    FORGED_MESSAGE = dissent_oracle::FORGED_MESSAGE;
    CALL_ERROR = dissent_oracle::CALL_ERROR;
    SHOWN_CHAIN = Property::new("shown-chain", "the {} that it shows of an accepted chain");
    REQUEST_ANSWER = Property::new("request-answer", "its answer to {}");
    NO_ANSWER = Property::new("no-answer", "gives nothing for {}, on a chain that it accepted");
    NO_BUILD = Property::new("no-build", "builds no block on its head");
    BUILT_ATTRIBUTES = Property::new("built-attributes", "builds a block with another {} than asked");
    BUILT_HASH = Property::new("built-hash", "the hash of a block that it built");
    /// It takes the chain through the Engine API.
    NO_SYNC = Property::timeout("no-sync", "does not sync a valid chain: {}");
    /// It takes the next block through the Engine API.
    NO_RECOVERY = Property::timeout("no-recovery", "does not follow an honest peer after the script");
    /// It takes an honest chain in neither way, which no slow machine explains.
    STOPS_FOLLOWING = Property::new("stops-following", "stops following the chain");
}

/// A property that does not hold.
pub(crate) struct Breach {
    pub(crate) cause: Cause,
    pub(crate) sides: Vec<Side>,
}

impl Breach {
    pub(crate) fn dispute(self, tip: &Arc<Block>, genesis: &Genesis) -> Dispute {
        let mut facts = facts(genesis);
        if let Some(culprit) = tip.culprit() {
            facts.extend(culprit.forgery.clone().map(|forgery| (Fact::Forgery, forgery.into())));
            if culprit.hash != tip.hash {
                facts.insert(Fact::BlockIs, Fact::BELOW_THE_TIP.into());
            }
        }
        let place = format!("the chain that ends in block {} ({})", tip.height, tip.hash);
        Dispute {
            spot: Default::default(),
            kind: Kind::Divergence,
            lane: crate::LANE.into(),
            place,
            cause: self.cause,
            sides: self.sides,
            facts,
        }
    }

    pub(crate) fn by(node: &str, cause: Cause, says: &str) -> Self {
        Self { cause, sides: Side::group([(node.into(), (), says.into())], |()| true) }
    }

    pub(crate) fn of_violation(node: &str, violation: &Violation) -> Self {
        let (cause, says) = match violation {
            Violation::Error { call, code, says } => {
                (ENGINE_ERROR.about(format!("{} gives {code}", call.name())), says)
            }
            Violation::Malformed { call, says } => (ENGINE_RESULT.about(call.name()), says),
            Violation::LatestValidHash { is_valid, says } => {
                (LATEST_VALID_HASH.about(if *is_valid { "VALID" } else { "INVALID" }), says)
            }
        };
        Self::by(node, cause, says)
    }

    fn of(cause: Cause, sides: Vec<Side>) -> Option<Self> {
        (sides.len() > 1 || sides.iter().any(|side| side.breaks_rule))
            .then_some(Self { cause, sides })
    }
}

/// Those that every dispute has.
pub(crate) fn facts(genesis: &Genesis) -> Facts {
    [(Fact::Fork, genesis.schedule.last().into())].into()
}

/// A client's name, and its verdict on a chain.
pub(crate) type Vote = (String, Verdict);

/// Nodes without a verdict take no side.
fn sides(votes: &[Vote], wrong_to_accept: bool) -> Vec<Side> {
    let decided = votes.iter().filter_map(|(name, verdict)| match verdict {
        Verdict::Valid => Some((name.clone(), true, "accepted".into())),
        Verdict::Invalid(reason) => Some((name.clone(), false, format!("rejected: {reason}"))),
        Verdict::TookTwin => Some((name.clone(), false, "took the honest body instead".into())),
        Verdict::Undecided(_) | Verdict::Withheld(_) => None,
    });
    Side::group(decided, |&accepted| accepted && wrong_to_accept)
}

/// No forged block is accepted. On any other chain, the nodes and the sealer agree.
pub(crate) fn verdicts_agree(
    tip: &Arc<Block>,
    mut votes: Vec<Vote>,
    sealer: Vote,
) -> Option<Breach> {
    if let Some(forgery) = tip.culprit().and_then(|culprit| culprit.forgery.as_ref()) {
        return Breach::of(FORGED_BLOCK.about(forgery), sides(&votes, true));
    }
    votes.push(sealer);
    let reason = votes.iter().find_map(|(_, verdict)| {
        if let Verdict::Invalid(reason) = verdict { Some(reason) } else { None }
    });
    Breach::of(BLOCK_VALIDITY.about(generalise(reason?)), sides(&votes, false))
}

/// No node has a reaction that a message rules out, or fails a call in a way that none may.
pub(crate) fn does_its_duty(message: &Message, reactions: &[(String, Reaction)]) -> Option<Breach> {
    let is_forbidden = |reaction: &Reaction| message.forbidden.contains(reaction);
    let is_taken = reactions.iter().any(|(_, reaction)| is_forbidden(reaction));
    let said = reactions.iter().map(|(node, reaction)| {
        let is_wrong = is_forbidden(reaction) || matches!(reaction, Reaction::Failed(_));
        (node.clone(), is_wrong, reaction.name())
    });
    let property = if is_taken { FORGED_MESSAGE } else { CALL_ERROR };
    Breach::of(property.about(message.name), Side::group(said, |&wrong| wrong))
}

/// Answers to one request may be of any length, but hold the same item at each place. Gives each
/// place where they do not.
pub(crate) fn answers_agree(
    question: &Question,
    given: &[(&str, &[Bytes])],
    sealer: &str,
) -> Vec<(usize, Breach)> {
    let expected = question.expected.as_deref().map(|expected| (sealer, expected));
    let at = |place| {
        let said = expected.iter().chain(given).filter_map(|&(name, items)| {
            let item: &Bytes = items.get(place)?;
            Some((name.into(), item, format!("item {place}: {}", question.show(item))))
        });
        let right = expected.and_then(|(_, items)| items.get(place));
        let sides = Side::group(said, |&item| right.is_some_and(|right| item != right));
        Some((place, Breach::of(REQUEST_ANSWER.about(question.name), sides)?))
    };
    (0..given.iter().map(|(_, items)| items.len()).max().unwrap_or(0)).filter_map(at).collect()
}
