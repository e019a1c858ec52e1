//! Requests about a chain that nodes have accepted, each with the answer that the chain commits to.

use crate::hand_over::TRIES;
use crate::library::{Block, Library};
use crate::peer::REQUEST_ID;
use crate::subject::Subject;
use crate::wire::eth::{self, HeaderQuery};
use crate::wire::{self, encode, snap};
use alloy_consensus::{Receipt, ReceiptEnvelope, proofs::calculate_receipt_root};
use alloy_primitives::Log;
use alloy_primitives::{B256, Bytes, keccak256};
use dissent_adapter::Fault;
use dissent_chain::{Account, Alloc, raw_block::items};
use dissent_devnet::Wait;
use dissent_seal::forgery::Variant;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

/// Only this many items of an answer are compared.
const COMPARED: usize = 12;
/// A node may have a limit on how many headers one request asks for, but none as low as this.
const MODEST_LIMIT: u64 = 64;
const LAST_HASH: B256 = B256::repeat_byte(0xff);
/// What a snap reply should stay under.
const BYTES: u64 = 2_048;

pub(crate) struct Question {
    pub(crate) name: &'static str,
    code: u8,
    pub(crate) payload: Bytes,
    /// A node may stop early. Where nothing may follow, the list ends in an empty item.
    pub(crate) expected: Option<Vec<Bytes>>,
    needs_an_item: bool,
}

pub(crate) enum Response {
    /// The first of them.
    Items(Vec<Bytes>),
    /// It does not speak the protocol.
    NotOffered,
    /// With what came instead.
    Missing(String),
}

impl Question {
    fn new(
        name: &'static str,
        code: u8,
        payload: Bytes,
        expected: impl IntoIterator<Item = Bytes>,
    ) -> Self {
        let expected: Vec<_> = expected.into_iter().chain([Bytes::new()]).take(COMPARED).collect();
        Self { name, code, payload, needs_an_item: expected.len() > 1, expected: Some(expected) }
    }

    pub(crate) fn show(&self, item: &Bytes) -> String {
        match str::from_utf8(item) {
            Ok("") => "none".into(),
            Ok(digest) if self.code == eth::GET_RECEIPTS => digest.into(),
            _ => item.to_string(),
        }
    }

    /// The block that the item at this place is about, where the request names several.
    pub(crate) fn block_at<'a>(&self, place: usize, tip: &'a Arc<Block>) -> Option<&'a Arc<Block>> {
        newest(tip)
            .nth(place)
            .filter(|_| [eth::GET_BLOCK_BODIES, eth::GET_RECEIPTS].contains(&self.code))
    }

    /// A node must reply, and with at least the first item if there is one. It gets time for that, since
    /// it may still be indexing, or drop a peer over something earlier.
    pub(crate) fn put_to(&self, node: &mut Subject) -> Result<Response, Fault> {
        let (deadline, mut tries) = (node.deadline(Wait::Rpc), 0);
        loop {
            let is_last_try = tries >= TRIES && deadline.has_passed();
            match self.put_once(node)? {
                Response::Missing(_) if !is_last_try => {}
                response => return Ok(response),
            }
            thread::sleep(node.budget(Wait::Idle { blocks: 0 }));
            tries += 1;
        }
    }

    fn put_once(&self, node: &mut Subject) -> Result<Response, Fault> {
        let seat = node.connect()?;
        if self.code >= snap::FIRST && !node.peer.desk.lock().lines[seat].has_snap() {
            return Ok(Response::NotOffered);
        }
        let version = node.peer.version(seat);
        let payload = match self.code {
            eth::GET_RECEIPTS => eth::get_receipts(
                version,
                REQUEST_ID,
                0,
                alloy_rlp::decode_exact(&self.payload).unwrap_or_default(),
            ),
            _ => self.payload.clone(),
        };
        let reaction = node.peer.exchange(seat, self.code, &payload);
        let items = node.peer.reply(seat, self.code).map(|it| self.compared_items(it, version));
        Ok(match items {
            None => Response::Missing(format!("no reply; the connection is {}", reaction.name())),
            Some(items) if items.is_empty() && self.needs_an_item => {
                Response::Missing("an empty reply".into())
            }
            Some(items) => Response::Items(items),
        })
    }

    /// A reply that cannot be read is one item, so that it differs from any right one.
    fn compared_items(&self, reply: Bytes, version: u8) -> Vec<Bytes> {
        let listed = self.items_of(&reply, version).unwrap_or_else(|| vec![reply]);
        listed.into_iter().take(COMPARED).collect()
    }

    fn items_of(&self, reply: &Bytes, version: u8) -> Option<Vec<Bytes>> {
        if self.code == eth::GET_RECEIPTS {
            let digest = |block| receipts_digest(&block, version).unwrap_or(block);
            return Some(items(items(reply).ok()?.last()?).ok()?.into_iter().map(digest).collect());
        }
        let listed = items(&wire::split_id(reply)?.1).ok()?;
        match (self.code, listed.first()) {
            // It has a list for each account.
            (snap::GET_STORAGE_RANGES, Some(slots)) => items(slots).ok(),
            // An empty string stands for a node that it does not have.
            (snap::GET_TRIE_NODES, _) => {
                Some(listed.into_iter().filter(|node| node.len() > 1).collect())
            }
            _ => Some(listed),
        }
    }
}

/// It starts on the chain, and its steps fit 64 bits. The protocol leaves any other answer open.
pub(crate) fn header_query(tip: &Arc<Block>, variant: &mut Variant) -> HeaderQuery {
    let block = tip.lineage().nth(variant.below(4)).unwrap_or(tip);
    HeaderQuery {
        start: variant.of([block.hash.into(), block.height.into(), 0.into()]),
        limit: variant.of([0, 1, 2, 4, 64, u64::MAX]),
        skip: variant.of([0, 0, 0, 1, 2, u32::MAX.into()]),
        reverse: variant.flag(),
    }
}

pub(crate) fn draw(library: &Library, tip: &Arc<Block>, state: &Alloc, seed: u32) -> Vec<Question> {
    let variant = &mut Variant::new(seed);
    let root = tip.raw.decode_header().unwrap_or_default().state_root;
    let hashed: BTreeMap<_, _> =
        state.iter().map(|(address, account)| (keccak256(address), account)).collect();
    let some = |suits: fn(&Account) -> bool| {
        let suitable: Vec<_> = hashed.iter().filter(|(_, account)| suits(account)).collect();
        Variant::new(seed).pick(&suitable)
    };
    let mut questions = vec![
        headers(library, tip, variant),
        bodies(tip),
        receipts(tip),
        accounts(root, &hashed, variant),
        trie_node(root, variant),
    ];
    questions.extend(
        some(|account| !account.storage.is_empty())
            .map(|(&hash, account)| storage(root, hash, account, variant)),
    );
    questions.extend(some(|account| !account.code.is_empty()).map(|(_, account)| code(account)));
    questions
}

fn headers(library: &Library, tip: &Arc<Block>, variant: &mut Variant) -> Question {
    let query = header_query(tip, variant);
    let expected = library.headers(&query, tip).into_iter().map(|block| block.raw.header.clone());
    let payload = wire::with_id(REQUEST_ID, encode(&query));
    let question = Question::new("GetBlockHeaders", eth::GET_BLOCK_HEADERS, payload, expected);
    Question { needs_an_item: question.needs_an_item && query.limit <= MODEST_LIMIT, ..question }
}

/// The blocks whose bodies and receipts are asked for.
fn newest(tip: &Arc<Block>) -> impl Iterator<Item = &Arc<Block>> {
    tip.lineage().take(3)
}

fn bodies(tip: &Arc<Block>) -> Question {
    let blocks = || newest(tip);
    let hashes: Vec<_> = blocks().map(|block| block.hash).collect();
    Question::new(
        "GetBlockBodies",
        eth::GET_BLOCK_BODIES,
        wire::with_id(REQUEST_ID, encode(hashes)),
        blocks().map(|block| block.raw.body()),
    )
}

/// The body that a node holds for a block, if it says.
pub(crate) fn body_of(node: &mut Subject, block: &Arc<Block>) -> Result<Option<Bytes>, Fault> {
    let payload = wire::with_id(REQUEST_ID, encode(vec![block.hash]));
    Ok(
        match Question::new("GetBlockBodies", eth::GET_BLOCK_BODIES, payload, []).put_once(node)? {
            Response::Items(items) => items.into_iter().next(),
            Response::NotOffered | Response::Missing(_) => None,
        },
    )
}

/// Its payload is only the blocks, since the rest depends on the version of eth.
fn receipts(tip: &Arc<Block>) -> Question {
    let blocks = || newest(tip).filter(|block| block.height > 0);
    let hashes: Vec<_> = blocks().map(|block| block.hash).collect();
    let roots = blocks().map(|block| {
        digest(
            block.raw.transactions.len(),
            block.raw.decode_header().unwrap_or_default().receipts_root,
        )
    });
    Question::new("GetReceipts", eth::GET_RECEIPTS, encode(hashes), roots)
}

fn digest(receipts: usize, root: B256) -> Bytes {
    format!("receipts: {receipts}, with root {root}").into_bytes().into()
}

/// From eth/69 on, a receipt goes without its bloom.
fn receipts_digest(listed: &Bytes, version: u8) -> Option<Bytes> {
    #[derive(alloy_rlp::RlpDecodable)]
    struct Slim {
        kind: u8,
        status: bool,
        cumulative_gas_used: u64,
        logs: Vec<Log>,
    }
    let receipt = |item: &Bytes| {
        if version < 69 {
            return alloy_rlp::decode_exact::<ReceiptEnvelope>(item).ok();
        }
        let Slim { kind, status, cumulative_gas_used, logs } =
            alloy_rlp::decode_exact(item).ok()?;
        Some(ReceiptEnvelope::from_typed(
            kind.try_into().ok()?,
            Receipt { status: status.into(), cumulative_gas_used, logs },
        ))
    };
    let receipts = items(listed).ok()?.iter().map(receipt).collect::<Option<Vec<_>>>()?;
    Some(digest(receipts.len(), calculate_receipt_root(&receipts)))
}

/// The start of a range: the least hash, a key itself, or a hash that is none.
fn origin<T>(entries: &BTreeMap<B256, T>, variant: &mut Variant) -> B256 {
    let key = entries.keys().nth(variant.below(entries.len().min(16))).copied().unwrap_or_default();
    variant.of([B256::ZERO, key, !key, entries.keys().next_back().copied().unwrap_or_default()])
}

fn accounts(root: B256, hashed: &BTreeMap<B256, &Account>, variant: &mut Variant) -> Question {
    let origin = origin(hashed, variant);
    let expected =
        hashed.range(origin..).map(|(&hash, account)| snap::account(hash, &account.trie_account()));
    let payload = wire::fields(&[&REQUEST_ID, &root, &origin, &LAST_HASH, &BYTES]);
    Question::new("GetAccountRange", snap::GET_ACCOUNT_RANGE, payload, expected)
}

fn storage(root: B256, hash: B256, account: &Account, variant: &mut Variant) -> Question {
    let slots: BTreeMap<_, _> =
        account.storage.iter().map(|(&slot, value)| (keccak256(B256::from(slot)), value)).collect();
    let origin = origin(&slots, variant);
    let expected = slots.range(origin..).map(|(hash, value)| wire::fields(&[hash, &encode(value)]));
    let payload = wire::fields(&[&REQUEST_ID, &root, &vec![hash], &origin, &LAST_HASH, &BYTES]);
    Question::new("GetStorageRanges", snap::GET_STORAGE_RANGES, payload, expected)
}

fn code(account: &Account) -> Question {
    let payload = wire::fields(&[&REQUEST_ID, &vec![keccak256(&account.code)], &BYTES]);
    Question::new("GetByteCodes", snap::GET_BYTE_CODES, payload, [encode(&account.code)])
}

/// dissent has no trie, so the nodes are held only against each other.
fn trie_node(root: B256, variant: &mut Variant) -> Question {
    const EVEN: u8 = 0x00;
    const ODD: u8 = 0x10;
    let nibble = variant.below(16) as u8;
    let path = Bytes::from(variant.of([vec![EVEN], vec![ODD | nibble]]));
    // Only the root is sure to exist.
    let needs_an_item = path[0] == EVEN;
    let payload = wire::fields(&[&REQUEST_ID, &root, &vec![vec![path]], &BYTES]);
    Question {
        name: "GetTrieNodes",
        code: snap::GET_TRIE_NODES,
        payload,
        expected: None,
        needs_an_item,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_garbled_reply_is_one_item_and_an_empty_one_is_none() {
        for code in [eth::GET_BLOCK_BODIES, eth::GET_RECEIPTS, snap::GET_STORAGE_RANGES] {
            let question = Question::new("any", code, Bytes::new(), []);
            let compared = |answer| question.compared_items(wire::with_id(REQUEST_ID, answer), 69);
            assert_eq!(compared(wire::fields(&[])).len(), 0);
            assert_eq!(compared(encode("no list")).len(), 1);
        }
    }

    #[test]
    fn parser_of_receipts_counts_each() {
        let receipt = wire::fields(&[
            &2u8,
            &true,
            &21_000u64,
            &vec![Log::<alloy_primitives::LogData>::default()],
        ]);
        dissent_havoc::check(
            [dissent_chain::raw_block::list(&[receipt.clone(), receipt])],
            |bytes| {
                let listed = Bytes::copy_from_slice(bytes);
                let Some(digest) = receipts_digest(&listed, 68).or(receipts_digest(&listed, 69))
                else {
                    return false;
                };
                assert!(digest.starts_with(
                    format!("receipts: {},", items(&listed).unwrap().len()).as_bytes()
                ));
                true
            },
        );
    }
}
