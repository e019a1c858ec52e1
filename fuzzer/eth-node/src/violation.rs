//! A property that an execution node has broken, on its way to becoming a mismatch.

use crate::messages::Message;
use dissent_chain::Genesis;
use dissent_eth_peer::{AnswerError, ChainBlock, Reaction};
use dissent_oracle::{Cause, Fact, Facts, FindingKind, Mismatch, Property, Side};
use std::sync::Arc;

dissent_oracle::properties! {
    ENGINE_ERROR = Property::new("engine-error", "fails an honest Engine API call: {}");
    ENGINE_RESULT = Property::new("engine-result", "gives a malformed result for {}");
    LATEST_VALID_HASH = Property::new("latest-valid-hash", "gives a wrong latestValidHash with {}");
    FORGED_MESSAGE = Property::new("forged-message", "takes a forged message: {}");
    CALL_ERROR = Property::new("call-error", "answers an Engine API call wrongly: {}");
}

/// A property that does not hold.
pub struct Violation {
    pub cause: Cause,
    pub sides: Vec<Side>,
}

impl Violation {
    pub fn mismatch(self, lane: &str, tip: &Arc<ChainBlock>, genesis: &Genesis) -> Mismatch {
        let mut facts = chain_facts(genesis);
        if let Some(first_invalid) = tip.first_invalid() {
            facts.extend(first_invalid.forgery.clone().map(|it| (Fact::Forgery, it.into())));
            if first_invalid.hash != tip.hash {
                facts.insert(Fact::BlockIs, Fact::BELOW_THE_TIP.into());
            }
        }
        let place = format!("the chain that ends in block {} ({})", tip.height, tip.hash);
        Mismatch {
            location: Default::default(),
            kind: FindingKind::Divergence,
            lane: lane.into(),
            place,
            cause: self.cause,
            sides: self.sides,
            facts,
        }
    }

    pub fn by(node: &str, cause: Cause, detail: &str) -> Self {
        Self { cause, sides: Side::group([(node.into(), (), detail.into())], |()| true) }
    }

    pub fn of_answer(node: &str, error_on: &AnswerError) -> Self {
        let (cause, detail) = match error_on {
            AnswerError::Error { call, code, detail } => {
                (ENGINE_ERROR.about(format!("{call} gives {code}")), detail)
            }
            AnswerError::Malformed { call, detail } => {
                (ENGINE_RESULT.about(call.to_string()), detail)
            }
            AnswerError::LatestValidHash { is_valid, detail } => {
                (LATEST_VALID_HASH.about(if *is_valid { "VALID" } else { "INVALID" }), detail)
            }
        };
        Self::by(node, cause, detail)
    }

    pub fn of(cause: Cause, sides: Vec<Side>) -> Option<Self> {
        (sides.len() > 1 || sides.iter().any(|side| side.breaks_rule))
            .then_some(Self { cause, sides })
    }
}

/// Those that every mismatch has.
pub fn chain_facts(genesis: &Genesis) -> Facts {
    [(Fact::Fork, genesis.schedule.last().into())].into()
}

/// No node has a reaction that a message rules out, or fails a call in a way that none may.
pub fn wrong_reaction(message: &Message, reactions: &[(String, Reaction)]) -> Option<Violation> {
    let is_forbidden = |reaction: &Reaction| message.forbidden().contains(reaction);
    let is_taken = reactions.iter().any(|(_, reaction)| is_forbidden(reaction));
    let said = reactions.iter().map(|(node, reaction)| {
        let is_wrong = is_forbidden(reaction) || matches!(reaction, Reaction::Failed(_));
        (node.clone(), is_wrong, reaction.name())
    });
    let property = if is_taken { FORGED_MESSAGE } else { CALL_ERROR };
    Violation::of(property.about(message.name), Side::group(said, |&wrong| wrong))
}
