"""The protocol's RLP. EELS's own codec is under test, and is too slow for traces."""

from typing import Any, SupportsInt, TypeAlias

import rusty_rlp

# Bytes, or a list of items. Its shape depends on the message.
Item: TypeAlias = Any
Message: TypeAlias = list[Item]


def decode(encoded: bytes) -> Item:
    item, _ = rusty_rlp.decode_raw(encoded, True, False)
    return item


def encode(item: Item) -> bytes:
    return bytes(rusty_rlp.encode_raw(item))


def integer(value: SupportsInt) -> bytes:
    number = int(value)
    return number.to_bytes((number.bit_length() + 7) // 8)
