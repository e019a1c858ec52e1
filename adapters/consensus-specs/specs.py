"""What every fork of the specification is used with: validator keys, signatures and errors."""

import hashlib
import traceback
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from eth_consensus_specs.utils import bls, kzg

CURVE_ORDER = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001
ETHER = 10**9
# The numbers of builders' keys, which no validator has. The last is no builder's at first.
BUILDER_KEYS = range(100, 105)
# The specification rejects by assertion, by indexing out of range, and by overflow.
SPEC_ERRORS = (AssertionError, IndexError, KeyError, ValueError, OverflowError)

# Each message is hashed to the curve to be signed, and again to be verified.
hash_to_curve = lru_cache(256)(bls._hash_to_G2)
bls._hash_to_G2 = lambda message: hash_to_curve(bytes(message))
# The same few keys are decompressed and checked for every signature.
check_pubkey = lru_cache(1_024)(bls._valid_pubkey_point)
bls._valid_pubkey_point = lambda pubkey: check_pubkey(bytes(pubkey))
# A message is judged for each node, and at several moments.
verify = lru_cache(256)(bls.FastAggregateVerify)
bls.FastAggregateVerify = lambda pubkeys, message, signature: (
    not bls.bls_active or verify(tuple(map(bytes, pubkeys)), bytes(message), bytes(signature))
)
bls.Verify = lambda pubkey, *signed: bls.FastAggregateVerify([pubkey], *signed)
verify_cells = lru_cache(32)(kzg.verify_cell_kzg_proof_batch)
kzg.verify_cell_kzg_proof_batch = lambda commitments_bytes, cell_indices, cells, proofs_bytes: (
    verify_cells(
        tuple(map(bytes, commitments_bytes)),
        tuple(map(int, cell_indices)),
        tuple(map(bytes, cells)),
        tuple(map(bytes, proofs_bytes)),
    )
)


def has_blobs(spec: Any) -> bool:
    return hasattr(spec, "Blob")


def has_requests(spec: Any) -> bool:
    return hasattr(spec, "ExecutionRequests")


def has_columns(spec: Any) -> bool:
    return hasattr(spec, "DataColumnSidecar")


def has_bids(spec: Any) -> bool:
    return hasattr(spec, "ExecutionPayloadBid")


@cache
def secret_key(validator: int) -> int:
    """It signs for withdrawals too."""
    return int.from_bytes(hashlib.sha256(f"dissent validator {validator}".encode()).digest()[:31])


@cache
def pubkey(validator: int) -> bytes:
    return bytes(bls.SkToPk(secret_key(validator)))


def address(validator: int) -> bytes:
    return hashlib.sha256(pubkey(validator)).digest()[:20]


def credentials(prefix: int, validator: int, owner: bytes | None = None) -> bytes:
    key = hashlib.sha256(pubkey(validator)).digest()[1:]
    return bytes([prefix]) + ((owner or address(validator)).rjust(31, b"\0") if prefix else key)


def sign(spec: Any, signers: Iterable[int], message: Any, domain: Any) -> bytes:
    """Signatures add up as their keys do, so an aggregate costs no more than one."""
    key = sum(secret_key(int(signer)) for signer in signers) % CURVE_ORDER
    return bytes(bls.Sign(key, spec.compute_signing_root(message, domain)))


def failed_line(error: BaseException) -> traceback.FrameSummary:
    """Where in the specification it stopped."""
    frames = traceback.extract_tb(error.__traceback__)
    rules = [frame for frame in frames if frame.filename.endswith("minimal.py")]
    if not rules:
        raise error
    return rules[-1]


def failed_rule(error: BaseException) -> str:
    frame = failed_line(error)
    return f"{frame.name}: {frame.line}"
