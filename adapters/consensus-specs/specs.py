"""Loads a fork of the specification with dissent's configuration, and derives validator keys."""

import hashlib
import importlib
import traceback
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from eth_consensus_specs.utils import bls

FORKS = ("altair", "bellatrix", "capella", "deneb", "electra", "fulu")
CURVE_ORDER = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001
ETHER = 10**9
# The specification rejects by assertion, by indexing out of range, and by overflow.
SPEC_ERRORS = (AssertionError, IndexError, KeyError, ValueError, OverflowError)

# Each message is hashed to the curve to be signed, and again to be verified.
hash_to_curve = lru_cache(256)(bls._hash_to_G2)
bls._hash_to_G2 = lambda message: hash_to_curve(bytes(message))
# The same few keys are decompressed and checked for every signature.
check_pubkey = lru_cache(1_024)(bls._valid_pubkey_point)
bls._valid_pubkey_point = lambda pubkey: check_pubkey(bytes(pubkey))


def config_overrides(fork: str) -> dict[str, int]:
    """What differs from the minimal configuration. Queues are short, so that chains get through."""
    forks = {f"{name.upper()}_FORK_EPOCH": 0 for name in FORKS[: FORKS.index(fork) + 1]}
    return forks | {
        "SLOT_DURATION_MS": 1_000,
        "SECONDS_PER_SLOT": 1,
        "TERMINAL_TOTAL_DIFFICULTY": 0,
        "SHARD_COMMITTEE_PERIOD": 1,
        "MIN_VALIDATOR_WITHDRAWABILITY_DELAY": 2,
        # These leave churn over for consolidations.
        "CHURN_LIMIT_QUOTIENT": 16,
        "MAX_PER_EPOCH_ACTIVATION_EXIT_CHURN_LIMIT": 64 * ETHER,
    }


def load(fork: str, config: dict[str, int]) -> Any:
    """Later forks call earlier ones' functions, so each module gets the overrides."""
    for name in ("phase0", *FORKS[: FORKS.index(fork) + 1]):
        spec: Any = importlib.import_module(f"eth_consensus_specs.{name}.minimal")
        known = spec.config._asdict()
        typed = {key: type(known[key])(value) for key, value in config.items() if key in known}
        spec.config = spec.config._replace(**typed)
    return spec


def config_file(spec: Any) -> str:
    """The whole configuration, as nodes read it."""

    def text(value: Any) -> str:
        if isinstance(value, bytes):
            return f"0x{bytes(value).hex()}"
        return str(int(value)) if isinstance(value, int) else f"'{value}'"

    # A node's own defaults may schedule forks that this one's configuration does not name.
    never = {f"{name.upper()}_FORK_EPOCH": spec.FAR_FUTURE_EPOCH for name in (*FORKS, "gloas")}
    values = never | spec.config._asdict() | config_overrides(spec.fork)
    return "".join(
        f"{key}: {text(value)}\n" for key, value in values.items() if not isinstance(value, tuple)
    )


def has_requests(spec: Any) -> bool:
    return hasattr(spec, "ExecutionRequests")


@cache
def secret_key(validator: int) -> int:
    """It signs for withdrawals too."""
    return int.from_bytes(hashlib.sha256(f"dissent validator {validator}".encode()).digest()[:31])


@cache
def pubkey(validator: int) -> bytes:
    return bytes(bls.SkToPk(secret_key(validator)))


def address(validator: int) -> bytes:
    return hashlib.sha256(pubkey(validator)).digest()[:20]


def credentials(prefix: int, validator: int) -> bytes:
    key = hashlib.sha256(pubkey(validator)).digest()[1:]
    return bytes([prefix]) + (address(validator).rjust(31, b"\0") if prefix else key)


def sign(spec: Any, signers: Iterable[int], message: Any, domain: Any) -> bytes:
    """Signatures add up as their keys do, so an aggregate costs no more than one."""
    key = sum(secret_key(int(signer)) for signer in signers) % CURVE_ORDER
    return bytes(bls.Sign(key, spec.compute_signing_root(message, domain)))


def failed_rule(error: BaseException) -> str:
    """Names the rule that the specification stopped at."""
    frames = traceback.extract_tb(error.__traceback__)
    rules = [frame for frame in frames if frame.filename.endswith("minimal.py")]
    if not rules:
        raise error
    return f"{rules[-1].name}: {rules[-1].line}"
