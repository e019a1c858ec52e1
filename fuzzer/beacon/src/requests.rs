//! What the hostile peer asks of a node. To add a request, list it in [`REQUESTS`].

use crate::devnet::{Devnet, Outcome, Trouble};
use crate::gossip::mangle;
use crate::library::{Library, Status};
use crate::peer::codec::{self, SUCCESS};
use crate::peer::desk::{BY_RANGE, BY_ROOT, GOODBYE, METADATA, PING, STATUS};
use alloy_primitives::keccak256;
use dissent_oracle::generalise;
use fastrand::Rng;
use tokio::time::error::Elapsed;

const DIGEST_BYTES: usize = 4;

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

impl Devnet {
    /// Gives the node's reaction, or nothing if the request came out well-formed by chance.
    pub(crate) fn ask(&mut self, request: &Request, variant: u32) -> Outcome<Option<&'static str>> {
        let (mut rng, status_version) =
            (Rng::with_seed(variant.into()), Status::version(self.fork));
        let mut ssz = (request.ssz)(&self.library(), status_version, &mut rng);
        let mut fault = None;
        if request.flaw == Flaw::Size {
            ssz.resize(if rng.bool() { ssz.len() + 1 } else { rng.usize(1..ssz.len()) }, 0);
            fault = Some("its SSZ has the wrong size".into());
        }
        let mut bytes = if ssz.is_empty() { Vec::new() } else { codec::encode(&ssz) };
        if request.flaw == Flaw::Frames {
            mangle(&mut bytes, &mut rng);
            let Err(error) = codec::decode(&mut &bytes[..]) else { return Ok(None) };
            fault = Some(generalise(&error.to_string()));
        }
        let (version, context) = match request.protocol {
            STATUS => (status_version, 0),
            METADATA => (status_version + 1, 0),
            BY_RANGE | BY_ROOT => (2, DIGEST_BYTES),
            _ => (1, 0),
        };
        let is_honest = request.flaw == Flaw::None;
        let time = self.time * if is_honest { 4 } else { 1 };
        let response = self.hostile()?.request((request.protocol, version), &bytes, time);
        let response = match response {
            Err(silence) if is_honest && silence.is::<Elapsed>() => return Err(silence.into()),
            other => other,
        };
        // Its next message would race with being dropped.
        self.hostile.take_if(|_| !is_honest);
        let Some(response) = response.ok().filter(|response| response.first() == Some(&SUCCESS))
        else {
            return Ok(Some("refused"));
        };
        let (cause, should) = match (fault, codec::chunks(&response, context)) {
            (Some(fault), _) => (format!("answers a malformed request: {fault}"), "refuse it"),
            (_, Err(_)) => {
                (format!("its answer to {} is malformed", request.protocol), "SSZ in snappy frames")
            }
            (_, Ok(blocks))
                if context > 0 && is_honest && !self.fit_together(request, &ssz, &blocks) =>
            {
                (
                    format!("its answer to {} has a block that does not belong", request.protocol),
                    "only blocks that it was sent and asked for, and a range as one chain",
                )
            }
            _ => return Ok(Some("answered")),
        };
        let mut dispute = self.dispute(cause, "answered".into(), should.into());
        dispute.facts.insert(dissent_oracle::Fact::Forgery, request.name.into());
        Err(Trouble::Slip(dispute))
    }

    fn fit_together(&self, request: &Request, asked: &[u8], answer: &[Vec<u8>]) -> bool {
        let library = self.library();
        let known = |ssz: &Vec<u8>| library.blocks.values().find(|block| block.ssz == *ssz);
        let Some(blocks) = answer.iter().map(known).collect::<Option<Vec<_>>>() else {
            return false;
        };
        if request.protocol == BY_ROOT {
            return blocks.iter().all(|block| asked.as_chunks().0.contains(&block.root.0));
        }
        let [start, count] = [0, 1].map(|nth| u64::from_le_bytes(asked.as_chunks().0[nth]));
        blocks.iter().all(|block| (start..start + count).contains(&block.slot))
            && blocks.windows(2).all(|pair| pair[1].parent == pair[0].root)
    }
}
