//! The messages of the base protocol and of eth/69, apart from any I/O.

use alloy_eips::BlockHashOrNumber;
use alloy_primitives::{B256, B512, Bytes};
use alloy_rlp::{RlpDecodable, RlpEncodable};
use dissent_chain::raw_block;

pub(crate) const HELLO: u8 = 0x00;
pub(crate) const DISCONNECT: u8 = 0x01;
pub(crate) const PING: u8 = 0x02;
pub(crate) const PONG: u8 = 0x03;
// eth is the only capability, so its codes start right after the base protocol's sixteen.
pub(crate) const STATUS: u8 = 0x10;
pub(crate) const TRANSACTIONS: u8 = 0x12;
pub(crate) const GET_BLOCK_HEADERS: u8 = 0x13;
pub(crate) const BLOCK_HEADERS: u8 = 0x14;
pub(crate) const GET_BLOCK_BODIES: u8 = 0x15;
pub(crate) const BLOCK_BODIES: u8 = 0x16;
pub(crate) const GET_RECEIPTS: u8 = 0x1f;
pub(crate) const BLOCK_RANGE_UPDATE: u8 = 0x21;

pub(crate) const EMPTY_LIST: [u8; 1] = [alloy_rlp::EMPTY_LIST_CODE];
/// The list that holds the reason "client quitting".
pub(crate) const QUITTING: [u8; 2] = [0xc1, 0x08];

/// The first version with compression.
const BASE_VERSION: u8 = 5;
const ETH_VERSION: u8 = 69;

#[derive(RlpEncodable)]
struct Hello {
    version: u8,
    name: &'static str,
    capabilities: Vec<Capability>,
    listen_port: u16,
    id: B512,
}

#[derive(RlpEncodable)]
struct Capability {
    name: &'static str,
    version: u8,
}

pub(crate) fn hello(id: B512) -> Vec<u8> {
    let capabilities = vec![Capability { name: "eth", version: ETH_VERSION }];
    alloy_rlp::encode(Hello {
        version: BASE_VERSION,
        name: "dissent",
        capabilities,
        listen_port: 0,
        id,
    })
}

#[derive(Clone, Debug, RlpEncodable, RlpDecodable)]
pub(crate) struct Status {
    pub(crate) version: u8,
    pub(crate) network: u64,
    pub(crate) genesis: B256,
    pub(crate) fork_id: ForkId,
    pub(crate) earliest: u64,
    pub(crate) latest: u64,
    pub(crate) latest_hash: B256,
}

#[derive(Clone, Debug, RlpEncodable, RlpDecodable)]
pub(crate) struct ForkId {
    pub(crate) checksum: [u8; 4],
    pub(crate) next: u64,
}

#[derive(RlpEncodable)]
pub(crate) struct BlockRange {
    pub(crate) earliest: u64,
    pub(crate) latest: u64,
    pub(crate) latest_hash: B256,
}

#[derive(Clone, Debug, RlpEncodable, RlpDecodable)]
pub(crate) struct HeaderQuery {
    pub(crate) start: BlockHashOrNumber,
    pub(crate) limit: u64,
    pub(crate) skip: u64,
    pub(crate) reverse: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Query {
    Headers(HeaderQuery),
    Bodies(Vec<B256>),
}

/// Something that the node asked for.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) id: u64,
    pub(crate) query: Query,
}

impl Request {
    /// Gives nothing for another kind of message, or a malformed one.
    pub(crate) fn decode(code: u8, payload: &Bytes) -> Option<Self> {
        let [id, query] = <[Bytes; 2]>::try_from(raw_block::items(payload).ok()?).ok()?;
        let query = match code {
            GET_BLOCK_HEADERS => Query::Headers(alloy_rlp::decode_exact(query).ok()?),
            GET_BLOCK_BODIES => Query::Bodies(alloy_rlp::decode_exact(query).ok()?),
            _ => return None,
        };
        Some(Self { id: alloy_rlp::decode_exact(id).ok()?, query })
    }
}

/// A request or a reply: an id, and content that is already encoded.
pub(crate) fn with_id(id: u64, content: impl Into<Bytes>) -> Bytes {
    raw_block::list(&[alloy_rlp::encode(id).into(), content.into()])
}
