//! Every forgery that an execution node is sent, of blocks and of messages, and the count of how nodes took each.

use crate::messages;
use dissent_chain::Fork;
use dissent_seal::forgery::{FORGERIES, INVALID_PARENT};
use dissent_util::Counters;

/// Stands for a block that is invalid because of a transaction in it.
pub const INVALID_TRANSACTION: &str = "rejected-transaction";

/// Each by its name, with what a correct node does with it.
pub fn all(fork: Fork) -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_blocks =
        FORGERIES.iter().filter(move |forgery| forgery.since <= fork).map(|forgery| forgery.name);
    let of_blocks = of_blocks
        .chain([INVALID_TRANSACTION, INVALID_PARENT])
        .map(|name| (name, "must not accept the block"));
    of_blocks.chain(
        messages::all().filter_map(|message| Some((message.name, message.expected_behaviour?))),
    )
}

pub fn count<'a>(
    counters: &mut Counters,
    forgery: &str,
    answers: impl Iterator<Item = (&'a str, impl AsRef<str>)>,
) {
    counters.add(&["forgeries", forgery, "sent"], 1);
    answers.for_each(|(node, answer)| {
        counters.add(&["forgeries", forgery, "answers", node, answer.as_ref()], 1)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn no_two_forgeries_or_messages_share_a_name() {
        let honest = messages::all()
            .filter(|message| message.expected_behaviour.is_none())
            .map(|message| message.name);
        let mut names = BTreeSet::new();
        all(Fork::Osaka)
            .map(|(name, _)| name)
            .chain(honest)
            .for_each(|name| assert!(names.insert(name), "{name}"));
    }
}
