//! The state that a node serves over snap: ranges with their proofs, code and trie nodes.

use super::Sample;
use super::peer::{Exchange, Judgement, Request, WrongReply, first_difference};
use crate::chain::BlockRef;
use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_rlp::{Decodable, EMPTY_STRING_CODE};
use alloy_trie::nodes::encode_path_leaf;
use dissent_chain::raw_block::items;
use dissent_eth_peer::serve::{Reply, account_entry, range_proof, slot_entry};
use dissent_eth_peer::wire::{encode, fields, snap};
use dissent_eth_peer::{Leaf, REQUEST_ID, Trie, World};
use dissent_oracle::{Fact, Facts};
use dissent_util::RngExt;
use fastrand::Rng;
use itertools::{Itertools, Position};
use std::fmt;

/// A thorough check asks for this many equal parts of the accounts, which is all of a small state.
const PARTS: u8 = 8;
/// One request in three asks for so few bytes that even a small range is cut short.
const FEW_BYTES: [u64; 3] = [1, 100, 1_000];

#[derive(Clone, Copy)]
struct Bounds {
    origin: B256,
    limit: B256,
    bytes: u64,
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "from {} to {}, in {} bytes", self.origin, self.limit, self.bytes)
    }
}

/// The requests about one state.
struct StateRequests<'a> {
    state: &'a World,
    at: BlockRef,
    version: u8,
    is_owed: bool,
    most_bytes: u64,
    rng: Rng,
    list: Vec<Request>,
}

/// Ranges start at keys that have just changed, where one that was deleted would show.
pub(super) fn requests(sample: &mut Sample, version: u8) -> Vec<Request> {
    let mut all = Vec::new();
    for (at, executed) in sample.states() {
        let (is_owed, most_bytes) = (at == sample.head(), sample.effort.range_bytes);
        let (state, rng, list) = (&executed.state, sample.rng.fork(), Vec::new());
        let mut requests = StateRequests { state, at, version, is_owed, most_bytes, rng, list };
        let is_thorough = most_bytes >= 1 << 20;
        let accounts = sample.accounts(at);
        for (address, slots) in accounts.iter().take(sample.effort.accounts / 2) {
            let slot = slots.first().filter(|_| sample.rng.u8(..4) > 0);
            requests.storage(*address, slot.map_or(B256::ZERO, |&it| keccak256(B256::from(it))));
        }
        let count = if is_thorough { PARTS.into() } else { 1 };
        for (address, _) in sample.rng.choose_multiple(&accounts, count) {
            requests.accounts(keccak256(address));
        }
        requests.whole_storages(&accounts);
        requests.code(&accounts);
        sample.rng.choose_multiple(&accounts, count).into_iter().for_each(|it| requests.nodes(it));
        if is_thorough {
            requests.all_of(&accounts[..accounts.len().min(sample.effort.accounts / 2)]);
        }
        all.extend(requests.list);
    }
    all
}

impl StateRequests<'_> {
    fn add(
        &mut self,
        (name, code): (&'static str, u8),
        about: String,
        payload: Bytes,
        judge: impl Fn(&Reply) -> Judgement + 'static,
    ) {
        let (payload, judge) =
            (Box::new(move |_| payload.clone()), Box::new(move |it: &Reply, _| judge(it)));
        let Self { at, version, is_owed, .. } = *self;
        let (facts, exchange) = (Facts::new(), Exchange::Message { code, payload, judge });
        self.list.push(Request { name, about, at, version, is_owed, facts, exchange });
    }

    /// Its reply is a plain list of `expected`.
    fn add_list(
        &mut self,
        kind: (&'static str, u8),
        about: String,
        payload: Bytes,
        expected: &[Bytes],
    ) {
        let (expected, version) = (expected.iter().map(encode).collect_vec(), self.version);
        self.add(kind, about, payload, move |reply| first_difference(reply, &expected, version));
    }

    fn storage_of(&self, address: Address) -> Option<Trie> {
        let leaf = self.state.trie().get(keccak256(address))?;
        Some(leaf.storage.clone()).filter(|trie| !matches!(trie, Trie::Empty))
    }

    fn bytes(&mut self) -> u64 {
        if self.rng.one_in(3) { self.rng.of(&FEW_BYTES) } else { self.most_bytes }
    }

    fn bounds(&mut self, trie: &Trie, origin: B256) -> Bounds {
        let has_limit = self.rng.one_in(3);
        let near = trie.range(origin).nth(self.rng.usize(..8)).filter(|_| has_limit);
        let just_before = U256::from(self.rng.bool());
        let limit = near.map(|leaf| {
            origin.max((U256::from_be_bytes(leaf.key().0).saturating_sub(just_before)).into())
        });
        Bounds { origin, limit: limit.unwrap_or(snap::LAST_HASH), bytes: self.bytes() }
    }

    fn accounts(&mut self, origin: B256) {
        let bounds = self.bounds(self.state.trie(), origin);
        self.account_range(bounds);
    }

    fn storage(&mut self, address: Address, origin: B256) {
        let Some(trie) = self.storage_of(address) else { return };
        let bounds = self.bounds(&trie, origin);
        self.storage_range(address, trie, bounds);
    }

    /// Every account, and every slot of these.
    fn all_of(&mut self, accounts: &[(Address, Vec<U256>)]) {
        let whole = Bounds { origin: B256::ZERO, limit: snap::LAST_HASH, bytes: self.most_bytes };
        for part in 0..PARTS {
            let origin = B256::right_padding_from(&[part * (u8::MAX / PARTS + 1)]);
            self.account_range(Bounds { origin, ..whole });
        }
        for &(address, _) in accounts {
            let trie = self.storage_of(address);
            trie.into_iter().for_each(|trie| self.storage_range(address, trie, whole));
        }
    }

    fn account_range(&mut self, bounds: Bounds) {
        let (Bounds { origin, limit, bytes }, trie) = (bounds, self.state.trie().clone());
        let payload = fields(&[&REQUEST_ID, &self.state.root(), &origin, &limit, &bytes]);
        let judge =
            move |it: &Reply| wrong_range(&trie, bounds, &it.items, &it.proof, account_entry);
        let about = format!("the accounts {bounds}");
        self.add(("GetAccountRange", snap::GET_ACCOUNT_RANGE), about, payload, judge);
    }

    fn storage_range(&mut self, address: Address, trie: Trie, bounds: Bounds) {
        let (Bounds { origin, limit, bytes }, accounts) = (bounds, vec![keccak256(address)]);
        let payload =
            fields(&[&REQUEST_ID, &self.state.root(), &accounts, &origin, &limit, &bytes]);
        let judge = move |reply: &Reply| wrong_storage(std::slice::from_ref(&trie), bounds, reply);
        let about = format!("the slots of {address} {bounds}");
        self.add(("GetStorageRanges", snap::GET_STORAGE_RANGES), about, payload, judge);
    }

    /// Of several accounts at once, with no bounds.
    fn whole_storages(&mut self, accounts: &[(Address, Vec<U256>)]) {
        let with_storage =
            accounts.iter().filter_map(|it| Some((keccak256(it.0), self.storage_of(it.0)?)));
        let (hashes, tries): (Vec<_>, Vec<_>) =
            with_storage.sorted_by_key(|it| it.0).dedup_by(|one, other| one.0 == other.0).unzip();
        if hashes.len() > 1 {
            let bounds = Bounds { origin: B256::ZERO, limit: snap::LAST_HASH, bytes: self.bytes() };
            let payload =
                fields(&[&REQUEST_ID, &self.state.root(), &hashes, &"", &"", &bounds.bytes]);
            let judge = move |reply: &Reply| wrong_storage(&tries, bounds, reply);
            let about = format!("the slots of the accounts {hashes:?}, in {} bytes", bounds.bytes);
            self.add(("GetStorageRanges", snap::GET_STORAGE_RANGES), about, payload, judge);
        }
    }

    fn code(&mut self, accounts: &[(Address, Vec<U256>)]) {
        let all = accounts.iter().filter_map(|it| Some(self.state.account(it.0, &[])?.code));
        let codes = all.filter(|code| !code.is_empty()).sorted().dedup().collect_vec();
        if !codes.is_empty() {
            let hashes = codes.iter().map(keccak256).collect_vec();
            let (about, payload) =
                (format!("the code of {hashes:?}"), fields(&[&REQUEST_ID, &hashes, &self.bytes()]));
            self.add_list(("GetByteCodes", snap::GET_BYTE_CODES), about, payload, &codes);
        }
    }

    /// Those on the way to an account, and to its first slot.
    fn nodes(&mut self, (address, slots): &(Address, Vec<U256>)) {
        let mut passes_extension = false;
        let mut toward = |trie: &Trie, key| -> (Vec<Bytes>, Vec<Bytes>) {
            let nodes = trie.nodes_toward(alloy_trie::Nibbles::unpack(key));
            let mut inner = nodes.iter().rev().skip(1);
            passes_extension |= inner.any(|(_, node)| items(node).is_ok_and(|it| it.len() == 2));
            nodes
                .into_iter()
                .map(|(path, node)| (Bytes::copy_from_slice(&encode_path_leaf(&path, false)), node))
                .unzip()
        };
        let (paths, mut nodes) = toward(self.state.trie(), keccak256(address));
        let mut sets = paths.into_iter().map(|path| vec![path]).collect_vec();
        if let Some((trie, &slot)) = self.storage_of(*address).zip(slots.first()) {
            let (paths, more) = toward(&trie, keccak256(B256::from(slot)));
            sets.push([vec![keccak256(address).into()], paths].concat());
            nodes.extend(more);
        }
        let payload = fields(&[&REQUEST_ID, &self.state.root(), &sets, &self.bytes()]);
        let about =
            format!("the nodes on the way to {address}, and to its slot {:?}", slots.first());
        self.add_list(("GetTrieNodes", snap::GET_TRIE_NODES), about, payload, &nodes);
        if let Some(request) = self.list.last_mut().filter(|_| passes_extension) {
            request.facts.insert(Fact::TriePath, Fact::PASSES_EXTENSION.into());
        }
    }
}

/// Only the last range may be cut short, and the proof is that one's.
fn wrong_storage(tries: &[Trie], bounds: Bounds, reply: &Reply) -> Judgement {
    if reply.items.len() > tries.len() {
        let counts = [reply.items.len(), tries.len()].map(|count| format!("{count} ranges"));
        return WrongReply::of("with too many ranges", counts);
    }
    let ranges = reply.items.iter().map(|range| items(range).unwrap_or_default());
    ranges.pad_using(1, |_| Vec::new()).zip(tries).with_position().find_map(
        |(position, (slots, trie))| {
            let is_last = matches!(position, Position::Last | Position::Only);
            wrong_range(trie, bounds, &slots, if is_last { &reply.proof } else { &[] }, slot_entry)
        },
    )
}

/// A range holds the leaves from its origin on, and at most one past its limit. It has a proof of both its ends, unless it is the whole trie.
fn wrong_range(
    trie: &Trie,
    Bounds { origin, limit, .. }: Bounds,
    shown: &[Bytes],
    proof: &[Bytes],
    entry: fn(&Leaf) -> Bytes,
) -> Judgement {
    let (mut leaves, mut last) = (trie.range(origin).peekable(), None);
    for item in shown {
        let leaf = leaves.next();
        if leaf.map(entry).as_ref() != Some(item) {
            return wrong_entry(Some(item), leaf.map(entry));
        }
        if let Some(past) = last.filter(|&key| key > limit) {
            let answers = [format!("it goes on after {past}"), "the range ends".into()];
            return WrongReply::of("past its limit", answers);
        }
        last = leaf.map(Leaf::key);
    }
    if let Some(&next) = leaves.peek().filter(|_| shown.is_empty()) {
        return wrong_entry(None, Some(entry(next)));
    }
    if proof.is_empty() && trie.range(B256::ZERO).nth(shown.len()).is_none() {
        return None;
    }
    let lacking = range_proof(trie, origin, last).into_iter().find(|node| !proof.contains(node))?;
    let shown = format!(
        "{} items, with a proof of {} nodes that does not verify",
        shown.len(),
        proof.len()
    );
    WrongReply::of("in its proof", [shown, format!("a proof that holds {lacking}")])
}

/// An entry is a hash and a value. One that the node has no value for may not even decode.
fn wrong_entry(shown: Option<&Bytes>, expected: Option<Bytes>) -> Judgement {
    let split = |entry: &Bytes| {
        let mut rest = alloy_rlp::Header::decode_bytes(&mut &entry[..], true).ok()?;
        Some((B256::decode(&mut rest).ok()?, Bytes::copy_from_slice(rest)))
    };
    let entries = [shown.and_then(split), expected.as_ref().and_then(split)];
    let kind = match &entries {
        [Some((_, value)), _] if matches!(value[..], [] | [EMPTY_STRING_CODE]) => {
            "with an empty value"
        }
        [Some((shown, _)), Some((expected, _))] if shown == expected => "with another value",
        [Some((shown, _)), Some((expected, _))] if shown > expected => "with a gap",
        [Some(_), _] => "with a key that the state lacks",
        [None, _] => "with a gap",
    };
    let describe = |it: Option<(B256, Bytes)>| {
        it.map_or("the range ends".into(), |(hash, value)| format!("next: {hash} holds {value}"))
    };
    WrongReply::of(kind, entries.map(describe))
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::{Account, Alloc};

    #[test]
    fn a_range_is_right_only_with_every_leaf_and_a_proof_of_both_ends() {
        let account =
            |nth: u8| (Address::repeat_byte(nth), Account { nonce: 1, ..Account::default() });
        let state = World::new(&Alloc::from_iter((0..200).map(account)), None);
        let (trie, origin) = (state.trie(), B256::repeat_byte(0x40));
        let leaves = trie.range(origin).take(20).collect_vec();
        let entries = leaves.iter().map(|leaf| account_entry(leaf)).collect_vec();
        let proof = range_proof(trie, origin, Some(leaves[19].key()));
        let within = |origin, limit, entries: &[Bytes], proof: &[Bytes]| {
            let bounds = Bounds { origin, limit, bytes: 0 };
            wrong_range(trie, bounds, entries, proof, account_entry).map(|it| it.kind)
        };
        let kind = |origin, entries: &[Bytes], proof: &[Bytes]| {
            within(origin, snap::LAST_HASH, entries, proof)
        };
        assert_eq!(within(origin, leaves[18].key(), &entries, &proof), None);
        assert_eq!(within(origin, leaves[17].key(), &entries, &proof), Some("past its limit"));
        assert_eq!(kind(origin, &entries, &proof), None);
        assert_eq!(kind(origin, &entries[1..], &proof), Some("with a gap"));
        assert_eq!(kind(origin, &[], &proof), Some("with a gap"));
        assert_eq!(kind(origin, &entries[..9], &proof), Some("in its proof"));
        assert_eq!(kind(origin, &entries, &proof[1..]), Some("in its proof"));
        assert_eq!(
            kind(leaves[1].key(), &entries, &proof),
            Some("with a key that the state lacks")
        );
        let all = trie.range(B256::ZERO).map(account_entry).collect_vec();
        assert_eq!(kind(B256::ZERO, &all, &[]), None);
        assert_eq!(kind(B256::ZERO, &all[..199], &[]), Some("in its proof"));
    }
}
