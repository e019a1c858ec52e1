//! What the hostile peer asks of a node. To add a request, list it in [`REQUESTS`].

use alloy_primitives::{B256, keccak256};
use dissent_beacon_node::failure::each_node;
use dissent_beacon_node::{BeaconDevnet, Sender, SpecView, gossip};
use dissent_beacon_peer::api::BUSY;
use dissent_beacon_peer::peer::codec::{self, SUCCESS};
use dissent_beacon_peer::peer::query::{Item, Query, Scope};
use dissent_beacon_peer::peer::server::{
    BLOBS_BY_RANGE, BLOBS_BY_ROOT, BY_RANGE, BY_ROOT, COLUMNS_BY_RANGE, COLUMNS_BY_ROOT, GOODBYE,
    METADATA, PING, STATUS,
};
use dissent_beacon_peer::{BeaconBlockStore, NoAnswer, SignedBlock};
use dissent_live::Checked;
use dissent_oracle::{Cause, Check, ClientResult, InconclusiveReason, Property, generalise};
use dissent_process::Wait;
use fastrand::Rng;
use itertools::Itertools;
use std::collections::BTreeMap;

dissent_oracle::properties! {
    MALFORMED_REQUEST_ANSWERED = Property::new("malformed-request", "answers a malformed request: {}");
    REQUEST_REFUSED = Property::new("request-refused", "does not serve an honest {} request");
    MALFORMED_ANSWER = Property::new("malformed-answer", "its answer to {} is malformed");
    FOREIGN_BLOCK = Property::new("foreign-block", "its answer to {} has a block that does not belong");
}

const DIGEST_BYTES: usize = 4;
const ANSWERED: &str = "answered";
const REFUSED: &str = "refused";

const COLUMNS: u64 = 128;
const EXTREMES: [u64; 7] = [0, 1, 2, 128, 1_025, 1 << 53, u64::MAX];

type MakeSsz = fn(&BeaconBlockStore, &mut Rng) -> Vec<u8>;

pub(crate) struct BeaconRequest {
    pub(crate) name: &'static str,
    protocol: &'static str,
    ssz: MakeSsz,
    flaw: Flaw,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flaw {
    None,
    /// A node may answer it, or drop the peer.
    Content,
    /// With these, it must not answer as if all were well.
    Size,
    Frames,
}

pub(crate) const REQUESTS: &[BeaconRequest] = &[
    BeaconRequest::new("status", STATUS, Flaw::None, status),
    BeaconRequest::new("status:lying", STATUS, Flaw::Content, false_status),
    BeaconRequest::new("status:malformed", STATUS, Flaw::Size, status),
    BeaconRequest::new("status:bad-snappy", STATUS, Flaw::Frames, status),
    BeaconRequest::new("ping", PING, Flaw::None, |store, _| {
        store.status.sequence_number().to_le_bytes().into()
    }),
    BeaconRequest::new("metadata", METADATA, Flaw::None, |_, _| Vec::new()),
    BeaconRequest::new("goodbye", GOODBYE, Flaw::Content, |_, rng| {
        rng.u64(..256).to_le_bytes().into()
    }),
    BeaconRequest::new("by-range", BY_RANGE, Flaw::None, |store, rng| {
        range(Item::Block, store, rng)
    }),
    BeaconRequest::new("by-range:extreme", BY_RANGE, Flaw::Content, |_, rng| extremes(3, rng)),
    BeaconRequest::new("by-range:malformed", BY_RANGE, Flaw::Size, |store, rng| {
        range(Item::Block, store, rng)
    }),
    BeaconRequest::new("by-root", BY_ROOT, Flaw::None, |store, rng| roots(Item::Block, store, rng)),
    BeaconRequest::new("by-root:bad-snappy", BY_ROOT, Flaw::Frames, |store, rng| {
        roots(Item::Block, store, rng)
    }),
    BeaconRequest::new("blobs-by-range", BLOBS_BY_RANGE, Flaw::None, |store, rng| {
        range(Item::Blob, store, rng)
    }),
    BeaconRequest::new("blobs-by-range:extreme", BLOBS_BY_RANGE, Flaw::Content, |_, rng| {
        extremes(2, rng)
    }),
    BeaconRequest::new("blobs-by-root", BLOBS_BY_ROOT, Flaw::None, |store, rng| {
        roots(Item::Blob, store, rng)
    }),
    BeaconRequest::new("blobs-by-root:extreme", BLOBS_BY_ROOT, Flaw::Content, |store, rng| {
        [&store.status.head[..], &extremes(1, rng)].concat()
    }),
    BeaconRequest::new("columns-by-range", COLUMNS_BY_RANGE, Flaw::None, |store, rng| {
        range(Item::Column, store, rng)
    }),
    BeaconRequest::new(
        "columns-by-range:extreme",
        COLUMNS_BY_RANGE,
        Flaw::Content,
        |store, rng| {
            let offset = &range(Item::Column, store, rng)[16..20];
            [&extremes(2, rng), offset, &extremes(rng.usize(..4), rng)].concat()
        },
    ),
    BeaconRequest::new("columns-by-root", COLUMNS_BY_ROOT, Flaw::None, |store, rng| {
        roots(Item::Column, store, rng)
    }),
    BeaconRequest::new("columns-by-root:extreme", COLUMNS_BY_ROOT, Flaw::Content, |store, rng| {
        let scope =
            Scope::Roots(vec![(store.status.head, vec![EXTREMES[rng.usize(..EXTREMES.len())]; 2])]);
        Query { item: Item::Column, scope }.encode()
    }),
];

fn status(store: &BeaconBlockStore, _: &mut Rng) -> Vec<u8> {
    store.status.encode(store.status.version())
}

fn false_status(store: &BeaconBlockStore, rng: &mut Rng) -> Vec<u8> {
    let mut status = store.status;
    let (root, more) =
        (keccak256(rng.u64(..).to_le_bytes()), [1, 9, 1 << 32, 1 << 63][rng.usize(..4)]);
    match rng.u8(..5) {
        0 => status.digest[0] ^= 1,
        1 => status.finalized.root = root,
        2 => status.finalized.epoch += more,
        3 => status.head = root,
        _ => (status.head, status.head_slot) = (root, status.head_slot + more),
    }
    status.encode(status.version())
}

/// It asks for every column, since a node does not tell which it keeps.
fn range(item: Item, store: &BeaconBlockStore, rng: &mut Rng) -> Vec<u8> {
    let start = rng.u64(1..=store.status.head_slot.max(1));
    Query { item, scope: Scope::Slots(start..start + rng.u64(1..16), (0..COLUMNS).collect()) }
        .encode()
}

fn extremes(count: usize, rng: &mut Rng) -> Vec<u8> {
    (0..count).flat_map(|_| EXTREMES[rng.usize(..EXTREMES.len())].to_le_bytes()).collect()
}

fn roots(item: Item, store: &BeaconBlockStore, rng: &mut Rng) -> Vec<u8> {
    let indices = |block: &SignedBlock| match item {
        Item::Block => Some(Vec::new()),
        Item::Blob => block.blobs.len().checked_sub(1).map(|last| vec![last as u64]),
        Item::Column => (!block.columns.is_empty()).then(|| (0..COLUMNS).collect()),
    };
    let having = store.ancestry(store.status.head).filter_map(|it| Some((it.root, indices(it)?)));
    let recent = having.skip(rng.usize(..3)).take(rng.usize(1..4)).collect();
    Query { item, scope: Scope::Roots(recent) }.encode()
}

/// What came back for a request.
enum Response {
    /// The payloads up to the first error, of which there is at least one.
    Chunks(Vec<Vec<u8>>),
    Malformed,
    /// An error or nothing, in words, on a connection that stays open.
    Refusal(String),
    Dropped,
    Silence,
}

impl BeaconRequest {
    const fn new(name: &'static str, protocol: &'static str, flaw: Flaw, ssz: MakeSsz) -> Self {
        Self { name, protocol, ssz, flaw }
    }

    /// Whether nodes serve it at the current fork.
    pub(crate) fn is_in(&self, view: &SpecView) -> bool {
        match self.protocol {
            BLOBS_BY_RANGE | BLOBS_BY_ROOT => view.has_blobs && !view.has_columns,
            COLUMNS_BY_RANGE | COLUMNS_BY_ROOT => view.has_columns,
            _ => true,
        }
    }

    /// Gives each node's reaction by its index, or none if there is no such request to make.
    pub(crate) fn send(
        &self,
        devnet: &mut BeaconDevnet,
        variant: u32,
    ) -> Checked<BTreeMap<usize, &'static str>> {
        let (mut rng, mut reactions) = (Rng::with_seed(variant.into()), BTreeMap::new());
        let mut ssz = (self.ssz)(&devnet.store(), &mut rng);
        let mut defect = None;
        if ssz.is_empty() && self.protocol != METADATA {
            return Ok(reactions);
        }
        if self.flaw == Flaw::Size {
            ssz.resize(if rng.bool() { ssz.len() + 1 } else { rng.usize(1..ssz.len()) }, 0);
            defect = Some("its SSZ has the wrong size".into());
        }
        let mut bytes = if ssz.is_empty() { Vec::new() } else { codec::encode(&ssz) };
        if self.flaw == Flaw::Frames {
            bytes = codec::mangled(bytes, &mut rng);
            let Err(error) = codec::decode(&mut &bytes[..]) else { return Ok(reactions) };
            defect = Some(generalise(&error.to_string()));
        }
        // It can cost the peer its connection.
        gossip::confirm_refusals(devnet)?;
        let query = Query::decode(self.protocol, &ssz);
        each_node(devnet, |devnet, node| {
            let exchange =
                Exchange { devnet, node, request: self, query: query.as_ref(), bytes: &bytes };
            let reaction = if self.flaw == Flaw::None {
                exchange.honest()
            } else {
                exchange.flawed(defect.clone())
            };
            reactions.insert(node, reaction?);
            Ok(())
        })?;
        Ok(reactions)
    }
}

/// One request on its way to a node.
struct Exchange<'a> {
    devnet: &'a mut BeaconDevnet,
    node: usize,
    request: &'a BeaconRequest,
    /// If it asks for blocks or sidecars.
    query: Option<&'a Query>,
    bytes: &'a [u8],
}

impl Exchange<'_> {
    /// With a `defect`, the node must refuse it.
    fn flawed(mut self, defect: Option<String>) -> Checked<&'static str> {
        // Without one, any reaction is right.
        let response =
            self.send(if defect.is_some() { Wait::Rpc } else { Wait::Idle { blocks: 0 } })?;
        // Its next message would race with being dropped.
        self.devnet.nodes[self.node].peers.drop_peer(Sender::Hostile);
        let (result, reaction) = match (response, defect) {
            (Response::Chunks(_) | Response::Malformed, Some(defect)) => {
                return self.wrong(MALFORMED_REQUEST_ANSWERED.about(defect), ANSWERED, "refuse it");
            }
            (Response::Malformed, None) => return self.malformed(),
            (Response::Chunks(_), None) => (ClientResult::Passed, ANSWERED),
            (Response::Silence, Some(_)) => (InconclusiveReason::NoVerdict.into(), REFUSED),
            _ => (ClientResult::Passed, REFUSED),
        };
        self.devnet.note(self.node, Check::BeaconRequests, result);
        Ok(reaction)
    }

    /// A node may hold an answer back to limit a peer's rate, but must not refuse. It may have ceased to
    /// trust this peer, so a refusal counts only if a new peer gets it too.
    fn honest(mut self) -> Checked<&'static str> {
        let (request, mut is_new_peer) = (self.request, false);
        loop {
            let owed = self.first_owed()?;
            let actual = match self.send(BUSY)? {
                Response::Malformed => return self.malformed(),
                Response::Chunks(items) if let Some(query) = self.query => {
                    let Some(roots) = self.roots_if_fitting(query, &items) else {
                        let rule = "only what it was sent and asked for, and a range as one chain";
                        return self.wrong(FOREIGN_BLOCK.about(request.protocol), ANSWERED, rule);
                    };
                    if query.slots().is_none() || owed.is_none_or(|first| first == roots[0]) {
                        break;
                    }
                    let store = self.devnet.store();
                    let slot_of = |root| store.blocks[&root].slot;
                    let (given, first) = (slot_of(roots[0]), owed.map(slot_of).unwrap_or_default());
                    format!(
                        "it began with a block of slot {given}, and its chain's first in the range has slot {first}"
                    )
                }
                Response::Chunks(_) => break,
                Response::Silence if is_new_peer => {
                    return Err(anyhow::Error::new(NoAnswer).context(request.name).into());
                }
                Response::Dropped if is_new_peer => {
                    self.devnet.note(
                        self.node,
                        Check::BeaconRequests,
                        InconclusiveReason::NotListening,
                    );
                    return Ok(REFUSED);
                }
                Response::Silence | Response::Dropped => String::new(),
                Response::Refusal(detail) => detail,
            };
            // Its head may have moved to a chain that has no such block.
            if self.query.is_some() && (owed.is_none() || owed != self.first_owed()?) {
                return Ok(REFUSED);
            }
            if is_new_peer {
                return self.wrong(REQUEST_REFUSED.about(request.protocol), &actual, "answer it");
            }
            self.devnet.nodes[self.node].peers.drop_peer(Sender::Hostile);
            is_new_peer = true;
        }
        self.devnet.note(self.node, Check::BeaconRequests, ClientResult::Passed);
        Ok(ANSWERED)
    }

    fn send(&mut self, wait: Wait) -> Checked<Response> {
        let Self { devnet, node, request, bytes, .. } = self;
        let (node, status_version) = (*node, devnet.store().status.version());
        let version = match request.protocol {
            STATUS => status_version,
            METADATA => status_version + 1,
            BY_RANGE | BY_ROOT => 2,
            _ => 1,
        };
        let own = &mut devnet.nodes[node];
        let (peer, timer) = (own.peers.hostile()?, own.process.launched.timer());
        let refusal = match peer.request((request.protocol, version), bytes, &timer.deadline(wait))
        {
            Ok(bytes) => match bytes.first() {
                Some(&SUCCESS) => {
                    let is_plain = [STATUS, PING, METADATA, GOODBYE].contains(&request.protocol);
                    let context = if is_plain { 0 } else { DIGEST_BYTES };
                    let chunks = codec::chunks(&bytes, context);
                    return Ok(chunks.map_or(Response::Malformed, Response::Chunks));
                }
                Some(code) => format!("error code {code}"),
                None if request.flaw == Flaw::None => {
                    return Ok(Response::Refusal("an empty response".into()));
                }
                None => String::new(),
            },
            Err(error) if error.is::<NoAnswer>() => return Ok(Response::Silence),
            Err(error) => format!("{error:#}"),
        };
        // A stream ends just before the connection that it was on.
        let has_ended = |devnet: &mut BeaconDevnet| {
            Ok((!devnet.nodes[node].peers.is_connected(Sender::Hostile)).then_some(()))
        };
        let is_dropped = request.flaw == Flaw::None
            && devnet.poll(node, Wait::Idle { blocks: 0 }, has_ended)?.is_some();
        Ok(if is_dropped { Response::Dropped } else { Response::Refusal(refusal) })
    }

    /// The oldest block that the request asks something of, of those on the node's own chain that it
    /// must serve.
    fn first_owed(&self) -> Checked<Option<B256>> {
        let oldest = self.devnet.view.oldest_served_slot;
        let Some(query) =
            self.query.filter(|it| it.slots().is_none_or(|slots| slots.start >= oldest))
        else {
            return Ok(None);
        };
        let (head, store) = (self.devnet.nodes[self.node].api.head()?, self.devnet.store());
        let asked = store.ancestry(head.root).filter(|block| query.items(block).next().is_some());
        Ok(asked.last().map(|block| block.root))
    }

    /// Those of the blocks that the answer draws on.
    fn roots_if_fitting(&self, query: &Query, answer: &[Vec<u8>]) -> Option<Vec<B256>> {
        let store = self.devnet.store();
        let source = |ssz: &Vec<u8>| {
            store.blocks.values().find(|it| query.items(it).any(|item| item == ssz))
        };
        let blocks = answer.iter().map(source).collect::<Option<Vec<_>>>()?;
        let follows = |(earlier, later): (&&SignedBlock, &&SignedBlock)| match query.item {
            Item::Block => later.parent == earlier.root,
            _ => store.ancestry(later.root).any(|block| block.root == earlier.root),
        };
        let fits = query.slots().is_none() || blocks.iter().tuple_windows().all(follows);
        fits.then(|| blocks.iter().map(|block| block.root).collect())
    }

    fn malformed(&mut self) -> Checked<&'static str> {
        self.wrong(MALFORMED_ANSWER.about(self.request.protocol), ANSWERED, "SSZ in snappy frames")
    }

    fn wrong(&mut self, cause: Cause, actual: &str, expected: &str) -> Checked<&'static str> {
        let mismatch = self.devnet.mismatch(self.node, cause, actual, expected);
        self.devnet.note_wrong(Check::BeaconRequests, self.request.name, mismatch);
        Ok(ANSWERED)
    }
}
