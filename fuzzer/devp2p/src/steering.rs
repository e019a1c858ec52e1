//! Picks the next message with a node's state model.

use crate::messages::{self, Message};
use crate::script::Turn;
use crate::subject::Subject;
use dissent_model::Models;
use fastrand::Rng;

/// The message that a turn stands for, and its variant. A steered turn follows the node's model,
/// and is then fixed, so that the script replays the same without any model.
pub(crate) fn resolve(
    models: &mut Models,
    turn: &mut Turn,
    node: &Subject,
    rough: bool,
) -> Option<(&'static Message, u32)> {
    if let Turn::Steered(seed) = *turn {
        let mut rng = Rng::with_seed(seed.into());
        let possible: Vec<_> = messages::all()
            .filter(|message| message.can_be_sent(node, rough))
            .map(|message| message.name)
            .collect();
        let message = models.pick(&node.name, &node.state(), &possible, &mut rng).into();
        *turn = Turn::Send { message, variant: rng.u32(..) };
    }
    let Turn::Send { message: name, variant } = turn else { return None };
    Some((messages::all().find(|message| message.name == name)?, *variant))
}
