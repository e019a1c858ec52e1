//! What a node serves to a peer: its fork id, and headers, bodies and receipts. `snap` adds its state.

use super::{Outcome, Sample, Wrong, snap, with_transactions};
use crate::chain::{BlockRef, ServedChain};
use alloy_eips::BlockHashOrNumber;
use alloy_primitives::{Bytes, FixedBytes};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::{Eip, Genesis};
use dissent_eth_node::NodeUnderTest;
use dissent_eth_node::properties::{NO_ANSWER, REQUEST_ANSWER};
use dissent_eth_peer::serve::Reply;
use dissent_eth_peer::wire::eth::{self, HeaderQuery};
use dissent_eth_peer::wire::{self, encode};
use dissent_eth_peer::{PeerSlot, REQUEST_ID};
use dissent_live::Cancel;
use dissent_oracle::{Check, Facts};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

pub(super) type Judgement = Option<WrongReply>;

type Judge = Box<dyn Fn(&Reply, u8) -> Judgement>;

pub(super) struct WrongReply {
    /// Tells one fault in the replies to a request from another, as in "with a gap".
    pub(super) kind: &'static str,
    /// What is shown, and what is expected.
    answers: [String; 2],
}

impl WrongReply {
    pub(super) fn of(kind: &'static str, answers: [String; 2]) -> Judgement {
        Some(Self { kind, answers })
    }
}

/// What the honest peer asks for.
pub(crate) struct Request {
    pub(super) name: &'static str,
    pub(super) about: String,
    pub(super) at: BlockRef,
    /// The version of eth that the peer would like to speak.
    pub(super) version: u8,
    /// A node may have pruned an old state, but must serve its head's.
    pub(super) is_owed: bool,
    pub(super) facts: Facts,
    pub(super) exchange: Exchange,
}

pub(super) enum Exchange {
    ForkId(FixedBytes<4>, u64),
    /// The payload and the reply depend on the version that is spoken.
    Message {
        code: u8,
        payload: Box<dyn Fn(u8) -> Bytes>,
        judge: Judge,
    },
}

pub(crate) fn requests(sample: &mut Sample) -> Result<Vec<Request>> {
    if !sample.effort.is_broad {
        return Ok(Vec::new());
    }
    let (head, version) =
        (sample.head(), sample.rng.choice(eth::VERSIONS).expect("there are some"));
    let (hash, next) =
        fork_id(&sample.chain().genesis, sample.chain().read(head)?.header().timestamp);
    let (about, exchange) = ("its Status".into(), Exchange::ForkId(hash, next));
    let name = "Status";
    let mut requests = vec![Request {
        name,
        about,
        at: head,
        version,
        is_owed: true,
        facts: Facts::new(),
        exchange,
    }];
    let chain = ServedChain { canonical: sample.canonical.clone(), states: Vec::new() };
    let blocks = sample.blocks().into_iter().filter(|block| block.height > 0).collect_vec();
    for block in sample.rng.choose_multiple(blocks, sample.effort.blocks) {
        let start = if sample.rng.bool() {
            BlockHashOrNumber::from(block.hash)
        } else {
            block.height.into()
        };
        let (skip, reverse) =
            (sample.rng.choice([0, 0, 1, 63]).unwrap_or_default(), sample.rng.bool());
        let query = HeaderQuery { start, limit: sample.rng.u64(1..12), skip, reverse };
        let facts = with_transactions(sample.chain().read(block)?.raw.transactions.len());
        let owes_access_list = sample.owes_access_list(block)?;
        let mut add = |name, about, code, payload: Box<dyn Fn(u8) -> Bytes>| {
            let (chain, asked) = (chain.clone(), eth::VERSIONS.map(&payload));
            let judge = move |shown: &Reply, version| {
                let asked = &asked[usize::from(version - eth::VERSIONS[0])];
                first_difference(shown, &Reply::to(code, asked, version, &chain)?.items, version)
            };
            let exchange = Exchange::Message { code, payload, judge: Box::new(judge) };
            requests.push(Request {
                name,
                about,
                at: block,
                version,
                is_owed: owes_access_list || !wire::asks_for_access_lists(code),
                facts: facts.clone(),
                exchange,
            });
        };
        let with_id =
            |content: Bytes| Box::new(move |_| wire::with_id(REQUEST_ID, content.clone()));
        add(
            "GetBlockHeaders",
            format!("{query:?}"),
            eth::GET_BLOCK_HEADERS,
            with_id(encode(&query)),
        );
        add(
            "GetBlockBodies",
            "its body".into(),
            eth::GET_BLOCK_BODIES,
            with_id(encode(vec![block.hash])),
        );
        let receipts = move |version| eth::get_receipts(version, REQUEST_ID, 0, vec![block.hash]);
        add("GetReceipts", "its receipts".into(), eth::GET_RECEIPTS, Box::new(receipts));
        if block.fork.has(Eip::BlockAccessLists) {
            let (blocks, about) = (vec![block.hash, !block.hash, block.hash], "its access list");
            let by_snap = wire::fields(&[&REQUEST_ID, &blocks, &u32::MAX]);
            add(
                "GetBlockAccessLists",
                about.into(),
                eth::GET_ACCESS_LISTS,
                with_id(encode(blocks)),
            );
            add(
                "GetAccessLists",
                about.into(),
                wire::snap::GET_ACCESS_LISTS,
                Box::new(move |_| by_snap.clone()),
            );
        }
    }
    requests.extend(snap::requests(sample, version));
    Ok(requests)
}

/// A node may stop early, but not go on past the end.
pub(super) fn first_difference(reply: &Reply, expected: &[Bytes], version: u8) -> Judgement {
    let shown = &reply.items[..];
    let (at, _) = shown.iter().enumerate().find(|&(at, item)| expected.get(at) != Some(item))?;
    let describe = |item: &Bytes| match eth::decode_receipts(item, version) {
        Some(receipts) if reply.request == eth::GET_RECEIPTS => {
            let root = alloy_consensus::proofs::calculate_receipt_root(&receipts);
            format!("receipts: {}, with root {root}", receipts.len())
        }
        _ => format!("{:.1200}", item.to_string()),
    };
    WrongReply::of(
        "",
        [shown, expected]
            .map(|items| format!("item {at}: {}", items.get(at).map_or("none".into(), describe))),
    )
}

/// EIP-2124, for forks that start at a time after genesis.
fn fork_id(genesis: &Genesis, time: u64) -> (FixedBytes<4>, u64) {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(genesis.header.hash_slow().as_slice());
    let mut times = genesis.schedule.upgrades.iter().map(|&(_, at)| at).dedup().peekable();
    times.peeking_take_while(|&at| at <= time).for_each(|at| checksum.update(&at.to_be_bytes()));
    (checksum.finalize().into(), times.next().unwrap_or(0))
}

/// The peer hangs up afterwards, so that the node has nobody to gossip to or to sync from.
/// The list is cut short once `cancel` is set.
pub(crate) fn ask(
    node: &mut NodeUnderTest,
    requests: &[Request],
    cancel: &Cancel,
) -> Result<Vec<(Check, Outcome)>, ClientError> {
    let (mut outcomes, mut unanswered) = (Vec::new(), BTreeMap::<_, String>::new());
    let mut repeated = BTreeSet::new();
    for request in requests.iter().take_while(|_| !cancel.is_set()) {
        // Each further one of its kind would take a whole time limit.
        if let Some(instead) = unanswered.get(request.name) {
            outcomes.push((Check::Requests, request.missing(instead)));
            continue;
        }
        let slot = node.connect_afresh_in(request.version)?;
        let mut outcome = request.outcome(node, slot);
        // To connect anew would hide a node that hangs up after its reply.
        if matches!(outcome, Ok(Outcome::Right)) && repeated.insert(request.name) {
            let again = |instead| format!("one reply, and when it is asked again, {instead}");
            outcome = request.outcome(node, slot).map_err(again);
        }
        let outcome = outcome.unwrap_or_else(|instead| {
            unanswered.extend(request.is_owed.then(|| (request.name, instead.clone())));
            request.missing(&instead)
        });
        outcomes.push((Check::Requests, outcome));
    }
    node.peer.hang_up_all();
    Ok(outcomes)
}

impl Request {
    /// The error is what came in place of a reply.
    fn outcome(&self, node: &mut NodeUnderTest, slot: PeerSlot) -> Result<Outcome, String> {
        let version = node.peer.version(slot);
        let (code, payload, judge) = match &self.exchange {
            Exchange::Message { code, payload, judge } => (*code, payload(version), judge),
            &Exchange::ForkId(hash, next) => {
                let shown = node.peer.status(slot).ok().and_then(|status| status.fork_id());
                let ids = [shown, Some((hash, next))];
                let wrong = WrongReply::of("in its fork id", ids.map(|it| format!("{it:?}")));
                return Ok(self.judged(wrong.filter(|_| ids[0] != ids[1]), true));
            }
        };
        if !node.peer.speaks(slot, code) {
            return Ok(Outcome::NotOffered);
        }
        let raw = node
            .peer
            .request(slot, code, &payload)
            .map_err(|reaction| format!("no reply; the connection is {}", reaction.name()))?;
        Ok(match Reply::decode(code, &raw) {
            Some(reply) if reply.items.is_empty() && reply.proof.is_empty() => {
                self.missing("an empty reply")
            }
            Some(reply)
                if wire::asks_for_access_lists(code) && reply.items[0] == eth::NO_ACCESS_LIST =>
            {
                self.missing("no list")
            }
            Some(reply) => self.judged(judge(&reply, version), false),
            None => {
                let answers = [format!("{:.600}", raw.to_string()), "a reply that decodes".into()];
                self.judged(WrongReply::of("which does not decode", answers), false)
            }
        })
    }

    fn judged(&self, judgement: Judgement, may_be_lag: bool) -> Outcome {
        let Some(WrongReply { kind, answers }) = judgement else { return Outcome::Right };
        let subject = [self.name, kind].into_iter().filter(|it| !it.is_empty()).join(", ");
        self.wrong(REQUEST_ANSWER.about(subject), answers, may_be_lag)
    }

    /// A node may still be building what it serves.
    fn missing(&self, instead: &str) -> Outcome {
        let answers = [instead.into(), "at least its first item".into()];
        if self.is_owed {
            self.wrong(NO_ANSWER.about(self.name), answers, true)
        } else {
            Outcome::NotOffered
        }
    }

    fn wrong(
        &self,
        cause: dissent_oracle::Cause,
        [shown, expected]: [String; 2],
        may_be_lag: bool,
    ) -> Outcome {
        let (at, facts, about) = (self.at, self.facts.clone(), self.about.clone());
        Outcome::Wrong(
            Wrong { cause, about, shown, expected, at, may_be_lag, account: None, facts }.into(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::{Fork, ForkSchedule};

    #[test]
    fn the_fork_id_names_the_next_fork_until_it_has_come() {
        let schedule = ForkSchedule { first: Fork::Prague, upgrades: vec![(Fork::Osaka, 15_000)] };
        let genesis = dissent_eth_node::shared_genesis(schedule);
        let hash = genesis.header.hash_slow();
        assert_eq!(fork_id(&genesis, 14_999), (crc32fast::hash(&hash[..]).into(), 15_000));
        let passed = [&hash[..], &15_000_u64.to_be_bytes()].concat();
        assert_eq!(fork_id(&genesis, 15_000), (crc32fast::hash(&passed).into(), 0));
    }
}
