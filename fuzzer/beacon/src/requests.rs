//! What the hostile peer asks of a node. To add a request, list it in [`REQUESTS`].

use crate::api::BUSY;
use crate::devnet::Devnet;
use crate::failure::{Outcome, Silence};
use crate::gossip::mangle;
use crate::library::{Block, Library, Status};
use crate::peer::codec::{self, SUCCESS};
use crate::peer::desk::{BY_RANGE, BY_ROOT, GOODBYE, METADATA, PING, STATUS};
use crate::properties::{
    FOREIGN_BLOCK, MALFORMED_ANSWER, MALFORMED_REQUEST_ANSWERED, REQUEST_REFUSED,
};
use alloy_primitives::{B256, keccak256};
use dissent_devnet::Wait;
use dissent_oracle::{Cause, Check, ClientResult, Reason, generalise};
use fastrand::Rng;
use std::ops::Range;

const DIGEST_BYTES: usize = 4;
const ANSWERED: &str = "answered";
const REFUSED: &str = "refused";

pub(crate) struct Request {
    pub(crate) name: &'static str,
    protocol: &'static str,
    /// Takes the version of the status protocol too.
    ssz: fn(&Library, u8, &mut Rng) -> Vec<u8>,
    flaw: Flaw,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flaw {
    None,
    /// A node may answer it, or drop the peer.
    Lie,
    /// With these, it must not answer as if all were well.
    Size,
    Frames,
}

pub(crate) const REQUESTS: &[Request] = &[
    Request { name: "status", protocol: STATUS, ssz: status, flaw: Flaw::None },
    Request { name: "status:lying", protocol: STATUS, ssz: lying_status, flaw: Flaw::Lie },
    Request { name: "status:malformed", protocol: STATUS, ssz: status, flaw: Flaw::Size },
    Request { name: "status:bad-snappy", protocol: STATUS, ssz: status, flaw: Flaw::Frames },
    Request { name: "ping", protocol: PING, ssz: |_, _, _| vec![0; 8], flaw: Flaw::None },
    Request { name: "metadata", protocol: METADATA, ssz: |_, _, _| Vec::new(), flaw: Flaw::None },
    Request {
        name: "goodbye",
        protocol: GOODBYE,
        ssz: |_, _, rng| rng.u64(..256).to_le_bytes().into(),
        flaw: Flaw::Lie,
    },
    Request { name: "by-range", protocol: BY_RANGE, ssz: range, flaw: Flaw::None },
    Request { name: "by-range:extreme", protocol: BY_RANGE, ssz: extreme_range, flaw: Flaw::Lie },
    Request { name: "by-range:malformed", protocol: BY_RANGE, ssz: range, flaw: Flaw::Size },
    Request { name: "by-root", protocol: BY_ROOT, ssz: roots, flaw: Flaw::None },
    Request { name: "by-root:bad-snappy", protocol: BY_ROOT, ssz: roots, flaw: Flaw::Frames },
];

fn status(library: &Library, version: u8, _: &mut Rng) -> Vec<u8> {
    library.status.encode(version)
}

fn lying_status(library: &Library, version: u8, rng: &mut Rng) -> Vec<u8> {
    let mut status = library.status;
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

fn range(library: &Library, _: u8, rng: &mut Rng) -> Vec<u8> {
    [rng.u64(1..=library.status.head_slot.max(1)), rng.u64(1..16), 1].map(u64::to_le_bytes).concat()
}

fn extreme_range(_: &Library, _: u8, rng: &mut Rng) -> Vec<u8> {
    [(); 3].map(|()| [0, 1, 2, 1_025, 1 << 53, u64::MAX][rng.usize(..6)].to_le_bytes()).concat()
}

fn roots(library: &Library, _: u8, rng: &mut Rng) -> Vec<u8> {
    let recent = library.ancestry(library.status.head).skip(rng.usize(..3)).take(rng.usize(1..4));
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

impl Request {
    fn asks_for_blocks(&self) -> bool {
        [BY_RANGE, BY_ROOT].contains(&self.protocol)
    }
}

impl Devnet {
    /// Gives the node's reaction, or nothing if the request came out well-formed by chance.
    pub(crate) fn ask(&mut self, request: &Request, variant: u32) -> Outcome<Option<&'static str>> {
        let mut rng = Rng::with_seed(variant.into());
        let mut ssz = (request.ssz)(&self.library(), Status::version(self.fork), &mut rng);
        let mut fault = None;
        if request.flaw == Flaw::Size {
            ssz.resize(if rng.bool() { ssz.len() + 1 } else { rng.usize(1..ssz.len()) }, 0);
            fault = Some("its SSZ has the wrong size".into());
        }
        let mut bytes = if ssz.is_empty() { Vec::new() } else { codec::encode(&ssz) };
        if request.flaw == Flaw::None {
            return self.ask_honestly(request, &ssz, &bytes).map(Some);
        }
        if request.flaw == Flaw::Frames {
            mangle(&mut bytes, &mut rng);
            let Err(error) = codec::decode(&mut &bytes[..]) else { return Ok(None) };
            fault = Some(generalise(&error.to_string()));
        }
        let response = self.exchange(request, &bytes, Wait::Rpc)?;
        // Its next message would race with being dropped.
        self.hostile = None;
        let (result, reaction) = match (response, fault) {
            (Response::Chunks(_) | Response::Malformed, Some(fault)) => {
                return self.wrong(
                    request,
                    MALFORMED_REQUEST_ANSWERED.about(fault),
                    ANSWERED,
                    "refuse it",
                );
            }
            (Response::Malformed, None) => return self.malformed(request),
            (Response::Chunks(_), None) => (ClientResult::Passed, ANSWERED),
            (Response::Silence, Some(_)) => (Reason::NoVerdict.into(), REFUSED),
            _ => (ClientResult::Passed, REFUSED),
        };
        self.note(Check::BeaconRequests, result);
        Ok(Some(reaction))
    }

    /// A node may hold an answer back to limit a peer's rate, but must not refuse. It may have ceased to
    /// trust this peer, so a refusal counts only if a new peer gets it too.
    fn ask_honestly(
        &mut self,
        request: &Request,
        ssz: &[u8],
        bytes: &[u8],
    ) -> Outcome<&'static str> {
        let mut is_new_peer = false;
        loop {
            let owed = self.first_owed(request, ssz)?;
            let does = match self.exchange(request, bytes, BUSY)? {
                Response::Malformed => return self.malformed(request),
                Response::Chunks(blocks) if request.asks_for_blocks() => {
                    let Some(roots) = self.roots_if_fitting(request, ssz, &blocks) else {
                        let should =
                            "only blocks that it was sent and asked for, and a range as one chain";
                        return self.wrong(
                            request,
                            FOREIGN_BLOCK.about(request.protocol),
                            ANSWERED,
                            should,
                        );
                    };
                    if request.protocol == BY_ROOT || owed.is_none_or(|first| first == roots[0]) {
                        break;
                    }
                    "it left out the first block in the range".into()
                }
                Response::Chunks(_) => break,
                Response::Silence if is_new_peer => {
                    return Err(anyhow::Error::new(Silence).context(request.name).into());
                }
                Response::Dropped if is_new_peer => {
                    self.note(Check::BeaconRequests, Reason::NotListening);
                    return Ok(REFUSED);
                }
                Response::Silence | Response::Dropped => String::new(),
                Response::Refusal(words) => words,
            };
            // Its head may have moved to a chain that has no such block.
            if request.asks_for_blocks()
                && (owed.is_none() || owed != self.first_owed(request, ssz)?)
            {
                return Ok(REFUSED);
            }
            if is_new_peer {
                return self.wrong(
                    request,
                    REQUEST_REFUSED.about(request.protocol),
                    &does,
                    "answer it",
                );
            }
            (self.hostile, is_new_peer) = (None, true);
        }
        self.note(Check::BeaconRequests, ClientResult::Passed);
        Ok(ANSWERED)
    }

    fn exchange(&mut self, request: &Request, bytes: &[u8], wait: Wait) -> Outcome<Response> {
        let version = match request.protocol {
            STATUS => Status::version(self.fork),
            METADATA => Status::version(self.fork) + 1,
            BY_RANGE | BY_ROOT => 2,
            _ => 1,
        };
        let timer = self.node.timer().clone();
        let response =
            self.hostile()?.request((request.protocol, version), bytes, &timer.deadline(wait));
        let refusal = match response {
            Ok(bytes) if bytes.first() == Some(&SUCCESS) => {
                let context = if request.asks_for_blocks() { DIGEST_BYTES } else { 0 };
                return Ok(
                    codec::chunks(&bytes, context).map_or(Response::Malformed, Response::Chunks)
                );
            }
            Ok(bytes) => bytes
                .first()
                .map_or("an empty response".into(), |code| format!("error code {code}")),
            Err(error) if error.is::<Silence>() => return Ok(Response::Silence),
            Err(error) => format!("{error:#}"),
        };
        // A stream ends just before the connection that it was on.
        let has_ended = |devnet: &mut Self| Ok(devnet.hostile.as_ref().and_then(|peer| peer.end()));
        let is_dropped =
            request.flaw == Flaw::None && self.poll(Wait::Idle { blocks: 0 }, has_ended)?.is_some();
        Ok(if is_dropped { Response::Dropped } else { Response::Refusal(refusal) })
    }

    /// The oldest block that the request names, of those on the node's own chain that it must serve.
    fn first_owed(&self, request: &Request, asked: &[u8]) -> Outcome<Option<B256>> {
        let is_too_old =
            request.protocol == BY_RANGE && slots(asked).start < self.view.oldest_served_slot;
        if !request.asks_for_blocks() || is_too_old {
            return Ok(None);
        }
        let (head, library) = (self.api.head()?, self.library());
        let named = library.ancestry(head.root).filter(|block| names(request, asked, block));
        Ok(named.last().map(|block| block.root))
    }

    fn roots_if_fitting(
        &self,
        request: &Request,
        asked: &[u8],
        answer: &[Vec<u8>],
    ) -> Option<Vec<B256>> {
        let library = self.library();
        let known = |ssz: &Vec<u8>| library.blocks.values().find(|block| block.ssz == *ssz);
        let blocks = answer.iter().map(known).collect::<Option<Vec<_>>>()?;
        let is_chain = blocks.windows(2).all(|pair| pair[1].parent == pair[0].root);
        let fits = blocks.iter().all(|block| names(request, asked, block))
            && (request.protocol == BY_ROOT || is_chain);
        fits.then(|| blocks.iter().map(|block| block.root).collect())
    }

    fn malformed<T>(&self, request: &Request) -> Outcome<T> {
        self.wrong(
            request,
            MALFORMED_ANSWER.about(request.protocol),
            ANSWERED,
            "SSZ in snappy frames",
        )
    }

    fn wrong<T>(&self, request: &Request, cause: Cause, does: &str, should: &str) -> Outcome<T> {
        let dispute = self.dispute(cause, does.into(), should.into());
        Err(self.slip(Check::BeaconRequests, request.name, dispute))
    }
}

/// Whether an honest request for blocks asks for this one.
fn names(request: &Request, asked: &[u8], block: &Block) -> bool {
    match request.protocol {
        BY_ROOT => asked.as_chunks().0.contains(&block.root.0),
        _ => slots(asked).contains(&block.slot),
    }
}

fn slots(range_request: &[u8]) -> Range<u64> {
    let [start, count] = [0, 1].map(|nth| u64::from_le_bytes(range_request.as_chunks().0[nth]));
    start..start + count
}
