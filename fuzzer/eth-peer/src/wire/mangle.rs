//! Damage to any RLP value, at any depth.

use super::{EMPTY_LIST, encode};
use alloy_primitives::{Bytes, U256};
use dissent_chain::raw_block::{items, list};
use dissent_seal::forgery::{Variant, overlong};

/// Deep enough to overflow the stack of a decoder that recurses without a limit.
const NESTING: usize = 20_000;

pub fn mangle(value: &Bytes, variant: &mut Variant) -> Bytes {
    match items(value) {
        Ok(mut items) if !items.is_empty() && variant.below(4) > 0 => {
            let index = variant.below(items.len());
            items[index] = mangle(&items[index], variant);
            list(&items)
        }
        Ok(items) if variant.flag() => rearrange(items, variant),
        _ => replace(value, variant),
    }
}

fn rearrange(mut items: Vec<Bytes>, variant: &mut Variant) -> Bytes {
    match variant.below(4) {
        0 => items.truncate(variant.below(items.len())),
        1 => items.push(encode(0u8)),
        2 => items.reverse(),
        _ => items = items.iter().cycle().take(variant.of([257, 1_025, 4_097])).cloned().collect(),
    }
    list(&items)
}

fn replace(value: &Bytes, variant: &mut Variant) -> Bytes {
    let content = alloy_rlp::Header::decode(&mut &value[..])
        .map(|header| value.slice(value.len() - header.payload_length..));
    let content = content.unwrap_or_default();
    match variant.below(10) {
        0 => EMPTY_LIST.into(),
        1 => encode(0u8),
        2 => encode(U256::MAX >> variant.of([0usize, 128, 191, 192, 193, 224])),
        3 => encode(&[&[0], &content[..]].concat()[..]),
        4 => encode(&content[..variant.small_below(content.len())]),
        5 => overlong(value).unwrap_or_default(),
        // These three no longer have the length that they claim.
        6 => value.slice(..variant.small_below(value.len())),
        7 => [&value[..], &[0]].concat().into(),
        8 => [&[variant.of([0xbf, 0xff])], &[variant.of([0x7f, 0xff]); 8][..], &content]
            .concat()
            .into(),
        _ => nest(value),
    }
}

fn nest(value: &Bytes) -> Bytes {
    let mut reversed: Vec<u8> = value.iter().rev().copied().collect();
    for _ in 0..NESTING {
        let mut header = Vec::new();
        alloy_rlp::Header { list: true, payload_length: reversed.len() }.encode(&mut header);
        reversed.extend(header.iter().rev());
    }
    reversed.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::eth::HeaderQuery;
    use crate::wire::with_id;
    use std::collections::BTreeSet;

    #[test]
    fn variants_give_many_results_of_which_some_still_decode() {
        let (value, mut rng) =
            (with_id(7, encode(HeaderQuery::GENESIS)), fastrand::Rng::with_seed(1));
        let results: BTreeSet<_> =
            (0..600).map(|_| mangle(&value, &mut Variant::new(rng.u32(..)))).collect();
        let decoding = results.iter().filter(|result| items(result).is_ok()).count();
        assert!(decoding > 40 && results.len() > decoding + 10, "{decoding} of {}", results.len());
    }
}
