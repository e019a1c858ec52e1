//! Sending all nodes the same requests, over eth and snap.

use crate::devnet::{Devnet, RoundResult};
use crate::node::queries::{self, ChainQuery, QueryResponse};
use alloy_primitives::Bytes;
use dissent_eth_node::Violation;
use dissent_eth_node::properties::{NO_ANSWER, REQUEST_ANSWER};
use dissent_eth_peer::ChainBlock;
use dissent_oracle::{Check, ClientResult, Fact, InconclusiveReason, Side};
use std::sync::Arc;

pub(crate) fn play(devnet: &mut Devnet, tip: &Arc<ChainBlock>, seed: u32) -> RoundResult {
    let state = devnet.follower.state(tip.hash)?;
    for query in queries::draw(&devnet.store, tip, &state, seed) {
        let responses = devnet
            .each(|node| (node.chain.base.hash == tip.hash).then(|| query.ask(node)).transpose())?;
        let (mut given, mut violations) = (Vec::new(), Vec::new());
        for (node, response) in &responses {
            match response {
                None | Some(QueryResponse::DroppedBySync) => {
                    devnet.report.note(node, Check::Requests, InconclusiveReason::NotReached)
                }
                Some(QueryResponse::NotOffered) => {}
                Some(QueryResponse::Missing(detail)) => {
                    violations.push((0, Violation::by(node, NO_ANSWER.about(query.name), detail)));
                }
                Some(QueryResponse::Items(items)) => {
                    devnet.report.note(node, Check::Requests, ClientResult::Passed);
                    let counter = ["clients", node, "answers", query.name];
                    devnet.counters.add(&counter, (!items.is_empty()).into());
                    given.push((node.as_str(), items.as_slice()));
                }
            }
        }
        let is_unanswered = !violations.is_empty();
        violations.extend(answers_agree(&query, &given, &devnet.sealer));
        for (place, violation) in violations {
            let mut mismatch = devnet.mismatch(violation, tip);
            mismatch.facts.insert(Fact::Request, query.payload.to_string().into());
            let transactions = query.transactions_at(place, tip);
            mismatch.facts.extend(transactions.map(|count| (Fact::Transactions, count.into())));
            devnet.vote_and_record(Check::Requests, mismatch);
        }
        // Each further request could cost a whole time limit.
        if is_unanswered && devnet.report.is_finding() {
            break;
        }
    }
    Ok(())
}

/// Answers to one request may be of any length, but hold the same item at each place. Gives each
/// place where they do not.
fn answers_agree(
    query: &ChainQuery,
    given: &[(&str, &[Bytes])],
    sealer: &str,
) -> Vec<(usize, Violation)> {
    let expected = query.expected.as_deref().map(|expected| (sealer, expected));
    let at = |place| {
        let said = expected.iter().chain(given).filter_map(|&(name, items)| {
            let item: &Bytes = items.get(place)?;
            Some((name.into(), item, format!("item {place}: {}", query.show(item))))
        });
        let right = expected.and_then(|(_, items)| items.get(place));
        let sides = Side::group(said, |&item| right.is_some_and(|right| item != right));
        Some((place, Violation::of(REQUEST_ANSWER.about(query.name), sides)?))
    };
    (0..given.iter().map(|(_, items)| items.len()).max().unwrap_or(0)).filter_map(at).collect()
}
