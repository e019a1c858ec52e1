//! Encodings of a list of fields that a lenient decoder would read as the original.

use super::variant::Variant;
use alloy_primitives::Bytes;
use alloy_rlp::{EMPTY_STRING_CODE, Header};
use dissent_chain::raw_block::{items, list};

const LONG_STRING: u8 = 0xb7;
const LONG_LIST: u8 = 0xf7;

/// `integers` has the places of the fields that are integers.
pub(super) fn noncanonical(
    encoded: &Bytes,
    integers: &[usize],
    variant: &mut Variant,
) -> Option<Bytes> {
    let mut fields = items(encoded).ok()?;
    match variant.below(5) {
        0 => return overlong(encoded),
        1 => fields.push([EMPTY_STRING_CODE].into()),

        2 => {
            let index = variant.pick(integers)?;
            let value: Bytes = alloy_rlp::decode_exact(&fields[index]).ok()?;
            fields[index] = alloy_rlp::encode(&[&[0], &value[..]].concat()[..]).into();
        }
        3 => {
            let mut single_bytes = fields.iter_mut().filter(|field| field[0] < EMPTY_STRING_CODE);
            let small = single_bytes.nth(variant.below(3))?;
            *small = [EMPTY_STRING_CODE + 1, small[0]].into();
        }
        _ => {
            let index = variant.below(fields.len());
            fields[index] = overlong(&fields[index])?;
        }
    }
    Some(list(&fields))
}

/// The same payload, with its length in more bytes than it needs.
pub fn overlong(item: &[u8]) -> Option<Bytes> {
    let mut payload = item;
    let Header { list, payload_length } = Header::decode(&mut payload).ok()?;
    let width = if payload_length < 56 { 1 } else { 4 };
    let length = (payload_length as u32).to_be_bytes();
    let prefix = if list { LONG_LIST } else { LONG_STRING } + width as u8;
    Some([&[prefix], &length[4 - width..], payload].concat().into())
}
