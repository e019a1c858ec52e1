//! eth/68 to eth/72. It is the first capability, so its codes follow the base protocol's sixteen.

use super::{encode, fields, split_id, with_id};
use alloy_consensus::{Receipt, ReceiptEnvelope};
use alloy_eips::BlockHashOrNumber;
use alloy_primitives::{B128, B256, Bytes, FixedBytes, Log, U256};
use alloy_rlp::{EMPTY_STRING_CODE, RlpDecodable, RlpEncodable};
use dissent_chain::raw_block::{items, list};
use dissent_chain::{Eip, Fork};

pub const VERSIONS: [u8; 5] = [68, 69, 70, 71, 72];
/// The one that most nodes share.
pub const USUAL_VERSION: u8 = 69;
/// EIP-8159.
pub const FIRST_WITH_ACCESS_LISTS: u8 = 71;

pub const STATUS: u8 = 0x10;
pub const NEW_BLOCK_HASHES: u8 = 0x11;
pub const TRANSACTIONS: u8 = 0x12;
pub const GET_BLOCK_HEADERS: u8 = 0x13;
pub const BLOCK_HEADERS: u8 = 0x14;
pub const GET_BLOCK_BODIES: u8 = 0x15;
pub const BLOCK_BODIES: u8 = 0x16;
pub const NEW_BLOCK: u8 = 0x17;
pub const NEW_POOLED_HASHES: u8 = 0x18;
pub const GET_POOLED: u8 = 0x19;
pub const POOLED: u8 = 0x1a;
pub const GET_RECEIPTS: u8 = 0x1f;
pub const RECEIPTS: u8 = 0x20;
/// From eth/69.
pub const BLOCK_RANGE_UPDATE: u8 = 0x21;
/// From eth/71.
pub const GET_ACCESS_LISTS: u8 = 0x22;
pub const ACCESS_LISTS: u8 = 0x23;
/// In a reply, in place of a list that the peer does not have.
pub const NO_ACCESS_LIST: Bytes = Bytes::from_static(&[EMPTY_STRING_CODE]);
/// From eth/72.
pub const GET_CELLS: u8 = 0x24;
pub const REQUESTS: [u8; 6] =
    [GET_BLOCK_HEADERS, GET_BLOCK_BODIES, GET_POOLED, GET_RECEIPTS, GET_ACCESS_LISTS, GET_CELLS];

/// The oldest that carries all that a fork's blocks come with.
pub fn usual_version(fork: Fork) -> u8 {
    if fork.has(Eip::BlockAccessLists) { FIRST_WITH_ACCESS_LISTS } else { USUAL_VERSION }
}

/// The first code that a version does not have.
pub fn end(version: u8) -> u8 {
    match version {
        ..=68 => BLOCK_RANGE_UPDATE,
        69 | 70 => GET_ACCESS_LISTS,
        71 => GET_CELLS,
        72.. => GET_CELLS + 2,
    }
}

/// A node's own Status, from which the fake peer's is made.
#[derive(Clone, Debug)]
pub struct Status {
    /// eth/68 has a total difficulty and a head where later versions have a range of blocks.
    has_range: bool,
    fields: Vec<Bytes>,
}

impl Status {
    pub fn decode(payload: &Bytes, version: u8) -> Option<Self> {
        let (has_range, fields) = (version >= 69, items(payload).ok()?);
        (fields.len() == 6 + usize::from(has_range)).then_some(Self { has_range, fields })
    }

    fn genesis_place(&self) -> usize {
        if self.has_range { 2 } else { 4 }
    }

    pub fn genesis(&self) -> Option<B256> {
        alloy_rlp::decode_exact(&self.fields[self.genesis_place()]).ok()
    }

    /// EIP-2124: the checksum of the forks so far, and the next fork.
    pub fn fork_id(&self) -> Option<(FixedBytes<4>, u64)> {
        let [hash, next] = items(&self.fields[self.genesis_place() + 1]).ok()?.try_into().ok()?;
        Some((alloy_rlp::decode_exact(hash).ok()?, alloy_rlp::decode_exact(next).ok()?))
    }

    pub fn claim(&mut self, height: u64, head: B256) {
        if self.has_range {
            self.fields.splice(4.., [encode(0u8), encode(height), encode(head)]);
        } else {
            self.fields.splice(2..4, [encode(U256::ZERO), encode(head)]);
        }
    }

    /// Not every client lets its network id be set, so two nodes may differ in it.
    pub fn claim_network_of(&mut self, other: &Self) {
        self.fields[1] = other.fields[1].clone();
    }

    /// Changes the nth of the version, the network, the genesis and the fork.
    pub fn corrupt_field(&mut self, nth: usize) {
        let genesis = self.genesis_place();
        let (place, other) = match nth {
            0 => (0, encode(1u8)),
            1 => (1, encode(u32::MAX)),
            2 => (genesis, encode(B256::ZERO)),
            _ => (genesis + 1, fields(&[&[0xffu8; 4], &0u8])),
        };
        self.fields[place] = other;
    }

    pub fn encode(&self) -> Bytes {
        list(&self.fields)
    }
}

#[derive(Clone, Debug, RlpEncodable, RlpDecodable)]
pub struct HeaderQuery {
    pub start: BlockHashOrNumber,
    pub limit: u64,
    pub skip: u64,
    pub reverse: bool,
}

impl HeaderQuery {
    pub const GENESIS: Self =
        Self { start: BlockHashOrNumber::Number(0), limit: 1, skip: 0, reverse: false };

    /// Those that it asks for, if its first block is at `start`.
    pub fn heights(&self, start: u64) -> impl Iterator<Item = u64> + use<> {
        let (stride, reverse) = (self.skip.saturating_add(1), self.reverse);
        let next =
            move |at: &u64| if reverse { at.checked_sub(stride) } else { at.checked_add(stride) };
        std::iter::successors(Some(start), next).take(self.limit.try_into().unwrap_or(usize::MAX))
    }
}

#[derive(Clone, Debug)]
pub enum Query {
    Headers(HeaderQuery),
    Bodies(Vec<B256>),
    AccessLists(Vec<B256>),
    Pooled(Vec<B256>),
}

impl Query {
    /// Gives the request's id too, or nothing for another kind of message or a malformed one.
    pub fn decode(code: u8, payload: &Bytes) -> Option<(u64, Self)> {
        let (id, query) = split_id(payload)?;
        let query = match code {
            GET_BLOCK_HEADERS => Self::Headers(alloy_rlp::decode_exact(query).ok()?),
            GET_BLOCK_BODIES => Self::Bodies(alloy_rlp::decode_exact(query).ok()?),
            GET_ACCESS_LISTS => Self::AccessLists(alloy_rlp::decode_exact(query).ok()?),
            GET_POOLED => Self::Pooled(alloy_rlp::decode_exact(query).ok()?),
            _ => return None,
        };
        Some((id, query))
    }
}

/// eth/70 can go on from the middle of the first block.
pub fn get_receipts(version: u8, id: u64, first: u64, blocks: Vec<B256>) -> Bytes {
    if version >= 70 { fields(&[&id, &first, &blocks]) } else { with_id(id, encode(blocks)) }
}

/// From eth/69 on, a receipt goes without its bloom.
#[derive(RlpEncodable, RlpDecodable)]
struct SlimReceipt {
    kind: u8,
    status: bool,
    cumulative_gas_used: u64,
    logs: Vec<Log>,
}

pub fn encode_receipts(receipts: &[ReceiptEnvelope], version: u8) -> Bytes {
    let item = |receipt: &ReceiptEnvelope| match version {
        ..=68 => encode(receipt),
        _ => encode(SlimReceipt {
            kind: receipt.tx_type().into(),
            status: receipt.status(),
            cumulative_gas_used: receipt.cumulative_gas_used(),
            logs: receipt.logs().into(),
        }),
    };
    list(&receipts.iter().map(item).collect::<Vec<_>>())
}

pub fn decode_receipts(listed: &Bytes, version: u8) -> Option<Vec<ReceiptEnvelope>> {
    let receipt = |item: &Bytes| {
        if version <= 68 {
            return alloy_rlp::decode_exact(item).ok();
        }
        let SlimReceipt { kind, status, cumulative_gas_used, logs } =
            alloy_rlp::decode_exact(item).ok()?;
        let receipt = Receipt { status: status.into(), cumulative_gas_used, logs };
        Some(ReceiptEnvelope::from_typed(kind.try_into().ok()?, receipt))
    };
    items(listed).ok()?.iter().map(receipt).collect()
}

/// eth/72 adds which cells of the blobs the peer holds.
pub fn announcement(version: u8, types: &[u8], sizes: Vec<u64>, hashes: Vec<B256>) -> Bytes {
    let custody = (version >= 72).then(|| encode(B128::ZERO));
    list(
        &[encode(types), encode(sizes), encode(hashes)]
            .into_iter()
            .chain(custody)
            .collect::<Vec<_>>(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_of_statuses_gives_one_that_can_be_changed() {
        let status = fields(&[&69u8, &1u8, &B256::ZERO, &vec![1u8], &0u8, &5u8, &B256::ZERO]);
        dissent_parser_fuzz::check([status], |bytes| {
            let payload = Bytes::copy_from_slice(bytes);
            let Some((version, mut status)) = VERSIONS
                .into_iter()
                .find_map(|version| Some((version, Status::decode(&payload, version)?)))
            else {
                return false;
            };
            assert_eq!(status.encode(), payload);
            status.claim(7, B256::ZERO);
            (0..4).for_each(|nth| status.corrupt_field(nth));
            assert_eq!(
                Status::decode(&status.encode(), version).unwrap().genesis(),
                Some(B256::ZERO)
            );
            true
        });
    }

    #[test]
    fn parser_of_queries_reads_what_was_written() {
        let samples = [encode(HeaderQuery::GENESIS), encode(vec![B256::ZERO; 2])]
            .map(|query| with_id(5, query));
        dissent_parser_fuzz::check(samples, |bytes| {
            let payload = Bytes::copy_from_slice(bytes);
            let codes = [GET_BLOCK_HEADERS, GET_BLOCK_BODIES, GET_POOLED, GET_ACCESS_LISTS];
            let queries = codes.map(|code| Query::decode(code, &payload));
            for (id, query) in queries.iter().flatten() {
                let written = match query {
                    Query::Headers(query) => encode(query),
                    Query::Bodies(hashes) | Query::AccessLists(hashes) | Query::Pooled(hashes) => {
                        encode(hashes)
                    }
                };
                assert_eq!(split_id(&payload), Some((*id, written)));
            }
            queries.iter().any(Option::is_some)
        });
    }
}
