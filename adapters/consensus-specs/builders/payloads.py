"""Fills in a block's execution payload, with fake values or from an execution client."""

import hashlib
from typing import Any

import wire
from wire import from_hex, to_hex

# Each field of a payload, with its name in an execution header.
HASH_FIELDS = {
    "fee_recipient": "miner",
    "state_root": "stateRoot",
    "receipts_root": "receiptsRoot",
    "block_hash": "hash",
}
NUMBER_FIELDS = {
    "block_number": "number",
    "gas_limit": "gasLimit",
    "gas_used": "gasUsed",
    "base_fee_per_gas": "baseFeePerGas",
    "blob_gas_used": "blobGasUsed",
    "excess_blob_gas": "excessBlobGas",
}


def fill_fake(block: Any) -> None:
    """No engine sees it: a state transition does not check the other fields."""
    block.body.execution_payload.block_hash = hashlib.sha256(bytes(block.parent_root)).digest()


def fill_from_execution_client(block: Any) -> None:
    """dissent seals it on an execution client."""
    payload = block.body.execution_payload
    withdrawals = [
        {
            "index": hex(it.index),
            "validatorIndex": hex(it.validator_index),
            "address": to_hex(it.address),
            "amount": hex(it.amount),
        }
        for it in payload.withdrawals
    ]
    attributes = {
        "timestamp": int(payload.timestamp),
        "prev_randao": to_hex(payload.prev_randao),
        "withdrawals": withdrawals,
        "beacon_root": to_hex(block.parent_root),
    }
    wire.send({"question": {"parent": to_hex(payload.parent_hash), "terms": attributes}})
    header = wire.receive()
    for name, key in HASH_FIELDS.items():
        setattr(payload, name, from_hex(header[key]))
    for name in NUMBER_FIELDS.keys() & type(payload).model_fields.keys():
        setattr(payload, name, int(header[NUMBER_FIELDS[name]], 16))
    payload.logs_bloom = type(payload.logs_bloom)(from_hex(header["logsBloom"]))
    payload.extra_data = type(payload.extra_data)(data=from_hex(header["extraData"]))
    list_type = type(payload.transactions)
    payload.transactions = list_type(
        data=[list_type.ELEMENT_TYPE(data=from_hex(it)) for it in header["transactions"]]
    )
