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
use itertools::{Itertools, Position};

/// A thorough check asks for this many equal parts of the accounts, which is all of a small state.
const PARTS: u8 = 8;

/// The requests about one state.
struct StateRequests<'a> {
    state: &'a World,
    at: BlockRef,
    version: u8,
    is_owed: bool,
    bytes: u64,
    list: Vec<Request>,
}

/// Ranges start at keys that have just changed, where one that was deleted would show.
pub(super) fn requests(sample: &mut Sample, version: u8) -> Vec<Request> {
    let mut all = Vec::new();
    for (at, executed) in sample.states() {
        let (is_owed, bytes) = (at == sample.head(), sample.effort.range_bytes);
        let mut requests =
            StateRequests { state: &executed.state, at, version, is_owed, bytes, list: Vec::new() };
        let is_thorough = bytes >= 1 << 20;
        let accounts = sample.accounts(at);
        for (address, slots) in accounts.iter().take(sample.effort.accounts / 2) {
            let slot = slots.first().filter(|_| !is_thorough && sample.rng.u8(..4) > 0);
            requests.storage(*address, slot.map_or(B256::ZERO, |&it| keccak256(B256::from(it))));
        }
        let origins = match is_thorough {
            true => (0..PARTS)
                .map(|part| B256::right_padding_from(&[part * (u8::MAX / PARTS + 1)]))
                .collect(),
            false => Vec::from_iter(sample.rng.choice(&accounts).map(|it| keccak256(it.0))),
        };
        origins.into_iter().for_each(|origin| requests.accounts(origin));
        requests.whole_storages(&accounts);
        requests.code(&accounts);
        let paths = if is_thorough { PARTS.into() } else { 1 };
        sample.rng.choose_multiple(&accounts, paths).into_iter().for_each(|it| requests.nodes(it));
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

    fn accounts(&mut self, origin: B256) {
        let payload =
            fields(&[&REQUEST_ID, &self.state.root(), &origin, &snap::LAST_HASH, &self.bytes]);
        let trie = self.state.trie().clone();
        let judge =
            move |it: &Reply| wrong_range(&trie, origin, &it.items, &it.proof, account_entry);
        self.add(
            ("GetAccountRange", snap::GET_ACCOUNT_RANGE),
            format!("the accounts from {origin}"),
            payload,
            judge,
        );
    }

    fn storage(&mut self, address: Address, origin: B256) {
        let Some(trie) = self.storage_of(address) else { return };
        let accounts = vec![keccak256(address)];
        let payload = fields(&[
            &REQUEST_ID,
            &self.state.root(),
            &accounts,
            &origin,
            &snap::LAST_HASH,
            &self.bytes,
        ]);
        let judge = move |reply: &Reply| wrong_storage(std::slice::from_ref(&trie), origin, reply);
        let about = format!("the slots of {address} from {origin}");
        self.add(("GetStorageRanges", snap::GET_STORAGE_RANGES), about, payload, judge);
    }

    /// Of several accounts at once, with no bounds.
    fn whole_storages(&mut self, accounts: &[(Address, Vec<U256>)]) {
        let with_storage =
            accounts.iter().filter_map(|it| Some((keccak256(it.0), self.storage_of(it.0)?)));
        let (hashes, tries): (Vec<_>, Vec<_>) =
            with_storage.sorted_by_key(|it| it.0).dedup_by(|one, other| one.0 == other.0).unzip();
        if hashes.len() > 1 {
            let payload =
                fields(&[&REQUEST_ID, &self.state.root(), &hashes, &"", &"", &self.bytes]);
            let judge = move |reply: &Reply| wrong_storage(&tries, B256::ZERO, reply);
            let about = format!("the slots of the accounts {hashes:?}");
            self.add(("GetStorageRanges", snap::GET_STORAGE_RANGES), about, payload, judge);
        }
    }

    fn code(&mut self, accounts: &[(Address, Vec<U256>)]) {
        let all = accounts.iter().filter_map(|it| Some(self.state.account(it.0, &[])?.code));
        let codes = all.filter(|code| !code.is_empty()).sorted().dedup().collect_vec();
        if !codes.is_empty() {
            let hashes = codes.iter().map(keccak256).collect_vec();
            let (about, payload) =
                (format!("the code of {hashes:?}"), fields(&[&REQUEST_ID, &hashes, &self.bytes]));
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
        let payload = fields(&[&REQUEST_ID, &self.state.root(), &sets, &self.bytes]);
        let about =
            format!("the nodes on the way to {address}, and to its slot {:?}", slots.first());
        self.add_list(("GetTrieNodes", snap::GET_TRIE_NODES), about, payload, &nodes);
        if let Some(request) = self.list.last_mut().filter(|_| passes_extension) {
            request.facts.insert(Fact::TriePath, Fact::PASSES_EXTENSION.into());
        }
    }
}

/// Only the last range may be cut short, and the proof is that one's.
fn wrong_storage(tries: &[Trie], origin: B256, reply: &Reply) -> Judgement {
    if reply.items.len() > tries.len() {
        let counts = [reply.items.len(), tries.len()].map(|count| format!("{count} ranges"));
        return WrongReply::of("with too many ranges", counts);
    }
    let ranges = reply.items.iter().map(|range| items(range).unwrap_or_default());
    ranges.pad_using(1, |_| Vec::new()).zip(tries).with_position().find_map(
        |(position, (slots, trie))| {
            let is_last = matches!(position, Position::Last | Position::Only);
            wrong_range(trie, origin, &slots, if is_last { &reply.proof } else { &[] }, slot_entry)
        },
    )
}

/// A range holds the leaves from its origin on. It has a proof of both its ends, unless it is the whole trie.
fn wrong_range(
    trie: &Trie,
    origin: B256,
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
        let kind = |origin, entries: &[Bytes], proof: &[Bytes]| {
            wrong_range(trie, origin, entries, proof, account_entry).map(|it| it.kind)
        };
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
