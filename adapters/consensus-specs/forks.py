"""A chain's configuration, and the fork of the specification that each of its slots is in."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

from specs import ETHER
from wire import Json

NAMES = ("altair", "bellatrix", "capella", "deneb", "electra", "fulu", "gloas")
SLOTS_PER_EPOCH = 8
NEVER = 2**64 - 1
# In a signed block, after the offset of its message and its signature.
SLOT_BYTES = slice(100, 108)
EXIT_CHURN = 64 * ETHER
# In ether: none, around the least balance of a validator, and the most.
CONSOLIDATION_CHURNS = (0, 31, 32, 33, 2_048)


def epoch_key(name: str) -> str:
    return f"{name.upper()}_FORK_EPOCH"


def overrides(upgrades: Sequence[Json], slot_seconds: int = 1) -> dict[str, int]:
    """What differs from the minimal configuration. Queues are short, so that chains get through.

    Each upgrade has a `fork` and an `epoch`. The first is at epoch 0.
    """
    epochs = {
        epoch_key(name): min(it["epoch"] for it in upgrades if NAMES.index(it["fork"]) >= index)
        for index, name in enumerate(NAMES[: NAMES.index(upgrades[-1]["fork"]) + 1])
    }
    return epochs | {
        "SLOT_DURATION_MS": 1_000 * slot_seconds,
        "SECONDS_PER_SLOT": slot_seconds,
        "TERMINAL_TOTAL_DIFFICULTY": 0,
        "SHARD_COMMITTEE_PERIOD": 1,
        "MIN_VALIDATOR_WITHDRAWABILITY_DELAY": 2,
        # These leave churn over for consolidations.
        "CHURN_LIMIT_QUOTIENT": 16,
        "MAX_PER_EPOCH_ACTIVATION_EXIT_CHURN_LIMIT": EXIT_CHURN,
    }


def churn_overrides(mutation_seeds: Sequence[int]) -> dict[str, int]:
    """One seed in 16 puts the churn at its floor, which before Gloas fixes the consolidations'."""
    seed = next((it for it in mutation_seeds if it % 16 == 0), None)
    if seed is None:
        return {}
    left_over = CONSOLIDATION_CHURNS[seed // 16 % len(CONSOLIDATION_CHURNS)]
    return {
        "CHURN_LIMIT_QUOTIENT": 65_536,
        "MIN_PER_EPOCH_CHURN_LIMIT_ELECTRA": EXIT_CHURN + left_over * ETHER,
    }


@cache
def module_and_defaults(name: str) -> tuple[Any, Any]:
    spec: Any = importlib.import_module(f"eth_consensus_specs.{name}.minimal")
    return spec, spec.config


def configured(name: str, config: Json) -> Any:
    spec, defaults = module_and_defaults(name)
    known = defaults._asdict()
    typed = {key: type(known[key])(value) for key, value in config.items() if key in known}
    spec.config = defaults._replace(**typed)
    return spec


class Forks:
    """The specification's modules are global, so only the newest of these can be used."""

    def __init__(self, config: Json) -> None:
        self.config = config
        # Later forks call earlier ones' functions, so each module gets the overrides.
        configured("phase0", config)
        self.first_slots: dict[Any, int] = {
            configured(name, config): config[epoch_key(name)] * SLOTS_PER_EPOCH
            for name in NAMES
            if epoch_key(name) in config
        }
        self.last = list(self.first_slots)[-1]

    def at(self, slot: int) -> Any:
        return [spec for spec, first in self.first_slots.items() if first <= int(slot)][-1]

    def since(self, slot: int) -> list[Any]:
        """That of the slot, and the later ones."""
        return [self.at(slot), *(spec for spec, first in self.first_slots.items() if first > slot)]

    def last_upgrade(self, slot: int) -> int:
        """The slot at which the digest of this one's topics began."""
        schedule = self.config.get("BLOB_SCHEDULE", ())
        of_blobs = [int(it["EPOCH"]) * SLOTS_PER_EPOCH for it in schedule]
        return max(first for first in [*self.first_slots.values(), *of_blobs] if first <= slot)

    def advance(self, state: Any, slot: int) -> Any:
        """A copy of the state at a later slot, upgraded on the way."""
        state, spec = state.copy(), self.at(state.slot)
        for later, first in self.first_slots.items():
            if int(state.slot) < first <= slot:
                spec.process_slots(state, spec.Slot(first))
                state, spec = getattr(later, f"upgrade_to_{later.fork}")(state), later
                if first == slot:
                    return state
        spec.process_slots(state, spec.Slot(slot))
        return state

    def decode_block(self, data: bytes) -> Any:
        slot = int.from_bytes(data[SLOT_BYTES], "little")
        return self.at(slot).SignedBeaconBlock.decode_bytes(data)

    def config_file(self) -> str:
        """The whole configuration in YAML, as clients read it."""
        # A node's own defaults may schedule forks that this one's configuration does not name.
        never = {epoch_key(name): NEVER for name in NAMES}
        values = {"CONFIG_NAME": "minimal"} | never | self.config | self.last.config._asdict()
        return "".join(f"{key}:{yaml_value(value)}\n" for key, value in values.items())


def yaml_value(value: Any) -> str:
    """No library writes bytes as clients want them, in hex and without quotes."""
    if isinstance(value, tuple):
        entries = ("\n    ".join(f"{k}:{yaml_value(v)}" for k, v in it.items()) for it in value)
        return "".join(f"\n  - {entry}" for entry in entries) or " []"
    if isinstance(value, bytes):
        return f" 0x{bytes(value).hex()}"
    return f" {int(value)}" if isinstance(value, int) else f" '{value}'"


def apply_block(spec: Any, state: Any, signed: Any) -> None:
    """The specification's `state_transition`, on a state that is at the block's slot."""
    process_slots, spec.process_slots = spec.process_slots, lambda *_: None
    try:
        spec.state_transition(state, signed)
    finally:
        spec.process_slots = process_slots
