"""Reads a header of any fork, for what must be known before EELS sees the block."""

import dataclasses
from typing import Any

from ethereum_types.bytes import Bytes20, Bytes32
from ethereum_types.numeric import U64, U256, Uint

from wire import Item

MIN_HEADER_FIELDS = 15


class Header:
    def __init__(self, fields: Item) -> None:
        self.fields = fields
        self.parent_hash: bytes = fields[0]
        self.number = Uint.from_be_bytes(fields[8])
        self.timestamp = Uint.from_be_bytes(fields[11])

    @staticmethod
    def is_readable(fields: Item) -> bool:
        return (
            isinstance(fields, list)
            and len(fields) >= MIN_HEADER_FIELDS
            and all(isinstance(field, bytes) for field in fields)
        )

    def environment(self, kind: Any, **others: object) -> Any:
        """Fills in a fork's `BlockEnvironment`, with those values that it has fields for."""
        field = dict(enumerate(self.fields)).get
        values = others | {
            "coinbase": Bytes20(self.fields[2]),
            "difficulty": Uint.from_be_bytes(self.fields[7]),
            "number": self.number,
            "block_gas_limit": Uint.from_be_bytes(self.fields[9]),
            "time": U256(self.timestamp),
            "prev_randao": Bytes32(self.fields[13]),
            "base_fee_per_gas": Uint.from_be_bytes(field(15, b"")),
            "excess_blob_gas": U64.from_be_bytes(field(18, b"")),
            "parent_beacon_block_root": Bytes32(field(19, bytes(32))),
        }
        return kind(**{wanted.name: values[wanted.name] for wanted in dataclasses.fields(kind)})
