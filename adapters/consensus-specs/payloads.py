"""Where a block's execution payload comes from."""

import hashlib
from typing import Any

import wire
from wire import from_hex, to_hex

# Each field of a payload, with its name in an execution header.
HASHES = {
    "fee_recipient": "miner",
    "state_root": "stateRoot",
    "receipts_root": "receiptsRoot",
    "block_hash": "hash",
}
NUMBERS = {
    "block_number": "number",
    "gas_limit": "gasLimit",
    "gas_used": "gasUsed",
    "base_fee_per_gas": "baseFeePerGas",
    "blob_gas_used": "blobGasUsed",
    "excess_blob_gas": "excessBlobGas",
}


def made_up(block: Any) -> None:
    """No engine sees it: a state transition takes the payload's word for everything else."""
    block.body.execution_payload.block_hash = hashlib.sha256(bytes(block.parent_root)).digest()


def real(block: Any) -> None:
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
    terms = {
        "timestamp": int(payload.timestamp),
        "prev_randao": to_hex(payload.prev_randao),
        "withdrawals": withdrawals,
        "beacon_root": to_hex(block.parent_root),
    }
    wire.send({"question": {"parent": to_hex(payload.parent_hash), "terms": terms}})
    header = wire.receive()
    for name, key in HASHES.items():
        setattr(payload, name, from_hex(header[key]))
    for name in NUMBERS.keys() & type(payload).model_fields.keys():
        setattr(payload, name, int(header[NUMBERS[name]], 16))
    payload.logs_bloom = type(payload.logs_bloom)(from_hex(header["logsBloom"]))
    payload.extra_data = type(payload.extra_data)(data=from_hex(header["extraData"]))
    listed = type(payload.transactions)
    payload.transactions = listed(
        data=[listed.ELEMENT_TYPE(data=from_hex(it)) for it in header["transactions"]]
    )
