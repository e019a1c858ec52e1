//! A request for blocks or sidecars, whether a node sends it or gets it.

use super::server::{
    BLOBS_BY_RANGE, BLOBS_BY_ROOT, BY_RANGE, BY_ROOT, COLUMNS_BY_RANGE, COLUMNS_BY_ROOT,
};
use crate::{BeaconBlockStore, SignedBlock};
use alloy_primitives::{B256, Bytes};
use std::ops::Range;

const OFFSET_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Block,
    Blob,
    Column,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub item: Item,
    pub scope: Scope,
}

/// Each comes with the indices of the sidecars that it asks for. A range of blobs asks for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Slots(Range<u64>, Vec<u64>),
    Roots(Vec<(B256, Vec<u64>)>),
}

impl Query {
    /// Nothing, if it is malformed or of another protocol.
    pub fn decode(protocol: &str, ssz: &[u8]) -> Option<Self> {
        let slots = |columns: &[u8]| {
            let [start, count] = *numbers(ssz.get(..16)?).as_array()?;
            Some(Scope::Slots(start..start.saturating_add(count), numbers(columns)))
        };
        let rooted = |entry: &[u8], gap: usize| {
            Some((B256::try_from(entry.get(..32)?).ok()?, numbers(entry.get(32 + gap..)?)))
        };
        let fixed = |size| ssz.chunks(size).map(|entry| rooted(entry, 0)).collect::<Option<_>>();
        let (item, scope) = match protocol {
            BY_RANGE => (Item::Block, slots(&[])?),
            BLOBS_BY_RANGE => (Item::Blob, slots(&[])?),
            COLUMNS_BY_RANGE => (Item::Column, slots(ssz.get(16 + OFFSET_BYTES..)?)?),
            BY_ROOT => (Item::Block, Scope::Roots(fixed(32)?)),
            BLOBS_BY_ROOT => (Item::Blob, Scope::Roots(fixed(40)?)),
            COLUMNS_BY_ROOT => {
                let entries = variable_list(ssz)?.into_iter().map(|it| rooted(it, OFFSET_BYTES));
                (Item::Column, Scope::Roots(entries.collect::<Option<_>>()?))
            }
            _ => return None,
        };
        Some(Self { item, scope })
    }

    pub fn encode(&self) -> Vec<u8> {
        let packed =
            |numbers: &[u64]| numbers.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
        let offset = |at: usize| (at as u32).to_le_bytes();
        match (&self.scope, self.item) {
            (Scope::Slots(slots, columns), item) => {
                let rest = match item {
                    Item::Block => packed(&[1]),
                    Item::Blob => Vec::new(),
                    Item::Column => [&offset(16 + OFFSET_BYTES)[..], &packed(columns)].concat(),
                };
                [packed(&[slots.start, slots.end - slots.start]), rest].concat()
            }
            (Scope::Roots(roots), Item::Column) => {
                let (mut offsets, mut entries) = (Vec::new(), Vec::new());
                for (root, columns) in roots {
                    offsets.extend(offset(roots.len() * OFFSET_BYTES + entries.len()));
                    entries
                        .extend([&root[..], &offset(32 + OFFSET_BYTES), &packed(columns)].concat());
                }
                [offsets, entries].concat()
            }
            (Scope::Roots(roots), _) => roots
                .iter()
                .flat_map(|(root, index)| [&root[..], &packed(index)].concat())
                .collect(),
        }
    }

    pub fn slots(&self) -> Option<&Range<u64>> {
        if let Scope::Slots(slots, _) = &self.scope { Some(slots) } else { None }
    }

    /// Those that an honest answer draws on, each once.
    pub(super) fn blocks(&self, store: &BeaconBlockStore) -> Vec<SignedBlock> {
        match &self.scope {
            Scope::Slots(slots, _) => store.range(slots.clone()),
            Scope::Roots(roots) => {
                let is_first = |&(at, it): &(usize, &(B256, _))| {
                    roots[..at].iter().all(|earlier| earlier.0 != it.0)
                };
                let distinct = roots.iter().enumerate().filter(is_first);
                distinct.filter_map(|(_, (root, _))| store.blocks.get(root)).cloned().collect()
            }
        }
    }

    /// What it asks for of one block, in SSZ.
    pub fn items<'a>(&'a self, block: &'a SignedBlock) -> impl Iterator<Item = &'a Bytes> {
        let all = match self.item {
            Item::Block => std::slice::from_ref(&block.ssz),
            Item::Blob => &block.blobs,
            Item::Column => &block.columns,
        };
        let is_asked = move |index: u64| match &self.scope {
            Scope::Slots(slots, columns) => {
                slots.contains(&block.slot)
                    && (self.item != Item::Column || columns.contains(&index))
            }
            Scope::Roots(roots) => roots.iter().any(|(root, indices)| {
                *root == block.root && (self.item == Item::Block || indices.contains(&index))
            }),
        };
        (0..).zip(all).filter(move |(index, _)| is_asked(*index)).map(|(_, ssz)| ssz)
    }
}

fn numbers(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// The entries of an SSZ list whose entries differ in size.
fn variable_list(ssz: &[u8]) -> Option<Vec<&[u8]>> {
    let offset = |bytes: &[u8; OFFSET_BYTES]| u32::from_le_bytes(*bytes) as usize;
    let table = ssz.get(..ssz.first_chunk().map_or(0, offset))?;
    let bounds: Vec<_> = table.as_chunks().0.iter().map(offset).chain([ssz.len()]).collect();
    bounds.windows(2).map(|pair| ssz.get(pair[0]..pair[1])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> [(&'static str, Query); 6] {
        let slots =
            |item, columns: &[u64]| Query { item, scope: Scope::Slots(3..9, columns.into()) };
        let roots = |item, indices: &[u64]| {
            let roots = [1, 2].map(|byte| (B256::repeat_byte(byte), indices.into()));
            Query { item, scope: Scope::Roots(roots.into()) }
        };
        [
            (BY_RANGE, slots(Item::Block, &[])),
            (BLOBS_BY_RANGE, slots(Item::Blob, &[])),
            (COLUMNS_BY_RANGE, slots(Item::Column, &[0, 127])),
            (BY_ROOT, roots(Item::Block, &[])),
            (BLOBS_BY_ROOT, roots(Item::Blob, &[5])),
            (COLUMNS_BY_ROOT, roots(Item::Column, &[7, 8, 9])),
        ]
    }

    #[test]
    fn each_query_decodes_as_it_was_encoded() {
        for (protocol, query) in samples() {
            assert_eq!(Query::decode(protocol, &query.encode()), Some(query));
        }
    }

    #[test]
    fn parser_of_queries_reads_what_was_written() {
        dissent_parser_fuzz::check(samples().map(|(_, query)| query.encode()), |bytes| {
            let decoded = samples().map(|(protocol, _)| (protocol, Query::decode(protocol, bytes)));
            for (protocol, query) in decoded.iter().filter(|(_, query)| query.is_some()) {
                assert_eq!(Query::decode(protocol, &query.as_ref().unwrap().encode()), *query);
            }
            decoded.iter().any(|(_, query)| query.is_some())
        });
    }
}
