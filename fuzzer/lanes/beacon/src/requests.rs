//! What the hostile peer asks of a node. To add a request, list it in [`REQUESTS`].

use alloy_primitives::{B256, keccak256};
use dissent_beacon_node::BeaconDevnet;
use dissent_beacon_node::gossip::mangle;
use dissent_beacon_peer::api::BUSY;
use dissent_beacon_peer::peer::codec::{self, SUCCESS};
use dissent_beacon_peer::peer::server::{BY_RANGE, BY_ROOT, GOODBYE, METADATA, PING, STATUS};
use dissent_beacon_peer::{BeaconBlockStore, BeaconStatus, NoAnswer, SignedBlock};
use dissent_live::Checked;
use dissent_oracle::{Cause, Check, ClientResult, InconclusiveReason, Property, generalise};
use dissent_process::Wait;
use fastrand::Rng;
use std::ops::Range;

dissent_oracle::properties! {
    MALFORMED_REQUEST_ANSWERED = Property::new("malformed-request", "answers a malformed request: {}");
    REQUEST_REFUSED = Property::new("request-refused", "does not serve an honest {} request");
    MALFORMED_ANSWER = Property::new("malformed-answer", "its answer to {} is malformed");
    FOREIGN_BLOCK = Property::new("foreign-block", "its answer to {} has a block that does not belong");
}

const DIGEST_BYTES: usize = 4;
const ANSWERED: &str = "answered";
const REFUSED: &str = "refused";

/// Takes the version of the status protocol too.
type MakeSsz = fn(&BeaconBlockStore, u8, &mut Rng) -> Vec<u8>;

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
    BeaconRequest::new("ping", PING, Flaw::None, |_, _, _| vec![0; 8]),
    BeaconRequest::new("metadata", METADATA, Flaw::None, |_, _, _| Vec::new()),
    BeaconRequest::new("goodbye", GOODBYE, Flaw::Content, |_, _, rng| {
        rng.u64(..256).to_le_bytes().into()
    }),
    BeaconRequest::new("by-range", BY_RANGE, Flaw::None, range),
    BeaconRequest::new("by-range:extreme", BY_RANGE, Flaw::Content, extreme_range),
    BeaconRequest::new("by-range:malformed", BY_RANGE, Flaw::Size, range),
    BeaconRequest::new("by-root", BY_ROOT, Flaw::None, roots),
    BeaconRequest::new("by-root:bad-snappy", BY_ROOT, Flaw::Frames, roots),
];

fn status(store: &BeaconBlockStore, version: u8, _: &mut Rng) -> Vec<u8> {
    store.status.encode(version)
}

fn false_status(store: &BeaconBlockStore, version: u8, rng: &mut Rng) -> Vec<u8> {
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
    status.encode(version)
}

fn range(store: &BeaconBlockStore, _: u8, rng: &mut Rng) -> Vec<u8> {
    [rng.u64(1..=store.status.head_slot.max(1)), rng.u64(1..16), 1].map(u64::to_le_bytes).concat()
}

fn extreme_range(_: &BeaconBlockStore, _: u8, rng: &mut Rng) -> Vec<u8> {
    [(); 3].map(|()| [0, 1, 2, 1_025, 1 << 53, u64::MAX][rng.usize(..6)].to_le_bytes()).concat()
}

fn roots(store: &BeaconBlockStore, _: u8, rng: &mut Rng) -> Vec<u8> {
    let recent = store.ancestry(store.status.head).skip(rng.usize(..3)).take(rng.usize(1..4));
    recent.flat_map(|block| block.root).collect()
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

    fn asks_for_blocks(&self) -> bool {
        [BY_RANGE, BY_ROOT].contains(&self.protocol)
    }

    /// Gives the node's reaction, or nothing if the request came out well-formed by chance.
    pub(crate) fn send(&self, devnet: &mut BeaconDevnet, variant: u32) -> Checked<Option<&str>> {
        let mut rng = Rng::with_seed(variant.into());
        let mut ssz = (self.ssz)(&devnet.store(), BeaconStatus::version(devnet.fork), &mut rng);
        let mut defect = None;
        if self.flaw == Flaw::Size {
            ssz.resize(if rng.bool() { ssz.len() + 1 } else { rng.usize(1..ssz.len()) }, 0);
            defect = Some("its SSZ has the wrong size".into());
        }
        let mut bytes = if ssz.is_empty() { Vec::new() } else { codec::encode(&ssz) };
        if self.flaw == Flaw::Frames {
            mangle(&mut bytes, &mut rng);
            let Err(error) = codec::decode(&mut &bytes[..]) else { return Ok(None) };
            defect = Some(generalise(&error.to_string()));
        }
        let exchange = Exchange { devnet, request: self, ssz, bytes };
        if self.flaw == Flaw::None { exchange.honest() } else { exchange.flawed(defect) }.map(Some)
    }
}

/// One request on its way to a node.
struct Exchange<'a> {
    devnet: &'a mut BeaconDevnet,
    request: &'a BeaconRequest,
    ssz: Vec<u8>,
    bytes: Vec<u8>,
}

impl Exchange<'_> {
    /// With a `defect`, the node must refuse it.
    fn flawed(mut self, defect: Option<String>) -> Checked<&'static str> {
        let response = self.send(Wait::Rpc)?;
        // Its next message would race with being dropped.
        self.devnet.hostile = None;
        let (result, reaction) = match (response, defect) {
            (Response::Chunks(_) | Response::Malformed, Some(defect)) => {
                return self.wrong(MALFORMED_REQUEST_ANSWERED.about(defect), ANSWERED, "refuse it");
            }
            (Response::Malformed, None) => return self.malformed(),
            (Response::Chunks(_), None) => (ClientResult::Passed, ANSWERED),
            (Response::Silence, Some(_)) => (InconclusiveReason::NoVerdict.into(), REFUSED),
            _ => (ClientResult::Passed, REFUSED),
        };
        self.devnet.note(Check::BeaconRequests, result);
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
                Response::Chunks(blocks) if request.asks_for_blocks() => {
                    let Some(roots) = self.roots_if_fitting(&blocks) else {
                        let rule =
                            "only blocks that it was sent and asked for, and a range as one chain";
                        return self.wrong(FOREIGN_BLOCK.about(request.protocol), ANSWERED, rule);
                    };
                    if request.protocol == BY_ROOT || owed.is_none_or(|first| first == roots[0]) {
                        break;
                    }
                    "it left out the first block in the range".into()
                }
                Response::Chunks(_) => break,
                Response::Silence if is_new_peer => {
                    return Err(anyhow::Error::new(NoAnswer).context(request.name).into());
                }
                Response::Dropped if is_new_peer => {
                    self.devnet.note(Check::BeaconRequests, InconclusiveReason::NotListening);
                    return Ok(REFUSED);
                }
                Response::Silence | Response::Dropped => String::new(),
                Response::Refusal(detail) => detail,
            };
            // Its head may have moved to a chain that has no such block.
            if request.asks_for_blocks() && (owed.is_none() || owed != self.first_owed()?) {
                return Ok(REFUSED);
            }
            if is_new_peer {
                return self.wrong(REQUEST_REFUSED.about(request.protocol), &actual, "answer it");
            }
            (self.devnet.hostile, is_new_peer) = (None, true);
        }
        self.devnet.note(Check::BeaconRequests, ClientResult::Passed);
        Ok(ANSWERED)
    }

    fn send(&mut self, wait: Wait) -> Checked<Response> {
        let Self { devnet, request, bytes, .. } = self;
        let version = match request.protocol {
            STATUS => BeaconStatus::version(devnet.fork),
            METADATA => BeaconStatus::version(devnet.fork) + 1,
            BY_RANGE | BY_ROOT => 2,
            _ => 1,
        };
        let (protocol, timer) = ((request.protocol, version), devnet.node.launched.timer().clone());
        let refusal = match devnet.hostile()?.request(protocol, bytes, &timer.deadline(wait)) {
            Ok(bytes) => match bytes.first() {
                Some(&SUCCESS) => {
                    let context = if request.asks_for_blocks() { DIGEST_BYTES } else { 0 };
                    let chunks = codec::chunks(&bytes, context);
                    return Ok(chunks.map_or(Response::Malformed, Response::Chunks));
                }
                Some(code) => format!("error code {code}"),
                None => "an empty response".into(),
            },
            Err(error) if error.is::<NoAnswer>() => return Ok(Response::Silence),
            Err(error) => format!("{error:#}"),
        };
        // A stream ends just before the connection that it was on.
        let has_ended = |devnet: &mut BeaconDevnet| {
            Ok(devnet.hostile.as_ref().is_some_and(|peer| peer.has_ended()).then_some(()))
        };
        let is_dropped = request.flaw == Flaw::None
            && devnet.poll(Wait::Idle { blocks: 0 }, has_ended)?.is_some();
        Ok(if is_dropped { Response::Dropped } else { Response::Refusal(refusal) })
    }

    /// The oldest block that the request names, of those on the node's own chain that it must serve.
    fn first_owed(&self) -> Checked<Option<B256>> {
        let oldest = self.devnet.view.oldest_served_slot;
        let is_too_old = self.request.protocol == BY_RANGE && slots(&self.ssz).start < oldest;
        if !self.request.asks_for_blocks() || is_too_old {
            return Ok(None);
        }
        let (head, store) = (self.devnet.api.head()?, self.devnet.store());
        Ok(store.ancestry(head.root).filter(|block| self.asks_for(block)).last().map(|it| it.root))
    }

    fn roots_if_fitting(&self, answer: &[Vec<u8>]) -> Option<Vec<B256>> {
        let store = self.devnet.store();
        let known = |ssz: &Vec<u8>| store.blocks.values().find(|block| block.ssz == *ssz);
        let blocks = answer.iter().map(known).collect::<Option<Vec<_>>>()?;
        let is_chain = blocks.windows(2).all(|pair| pair[1].parent == pair[0].root);
        let fits = blocks.iter().all(|block| self.asks_for(block))
            && (self.request.protocol == BY_ROOT || is_chain);
        fits.then(|| blocks.iter().map(|block| block.root).collect())
    }

    /// Only of an honest request for blocks.
    fn asks_for(&self, block: &SignedBlock) -> bool {
        match self.request.protocol {
            BY_ROOT => self.ssz.as_chunks().0.contains(&block.root.0),
            _ => slots(&self.ssz).contains(&block.slot),
        }
    }

    fn malformed<T>(&self) -> Checked<T> {
        self.wrong(MALFORMED_ANSWER.about(self.request.protocol), ANSWERED, "SSZ in snappy frames")
    }

    fn wrong<T>(&self, cause: Cause, actual: &str, expected: &str) -> Checked<T> {
        let mismatch = self.devnet.mismatch(cause, actual, expected);
        Err(self.devnet.recoverable(Check::BeaconRequests, self.request.name, mismatch))
    }
}

fn slots(range_request: &[u8]) -> Range<u64> {
    let [start, count] = [0, 1].map(|nth| u64::from_le_bytes(range_request.as_chunks().0[nth]));
    start..start + count
}
