"""The gossip that the hostile peer can send, by name.

`KIND` is honest, `KIND.FIELD` has that field forged, and `KIND:WAY` is wrong in another way.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from eth_consensus_specs.utils import bls

import proposals
from forgery import SIGNATURE_BYTES, fields, read
from proposals import Proposer
from referee import Gossip
from topics import KINDS, Kind, Scene

VOTES = ("attestation", "aggregate")
SYNC_VOTES = ("sync-vote", "sync-aggregate")
# How many slots from now a vote is for.
TIMING = {"early": [1, 2, 9], "late": [-2, -7, -34]}
# A double cannot hold it.
HUGE = "a number over 2^53"
# A library refuses it on decoding, before any check of a signature.
NO_POINT = "a signature that is infinity, or not in the group"


def names(spec: Any) -> Iterator[str]:
    for name, kind in KINDS.items():
        ways = ["malformed", *(["wrong-subnet"] if kind.subnet else [])]
        ways += proposals.WAYS if name == "block" else []
        ways += TIMING if name in VOTES + SYNC_VOTES else []
        ways += ["for-a-fork", "surrounding"] if name in VOTES else []
        yield name
        yield from (f"{name}.{path.removeprefix('message.')}" for path in fields(kind.type(spec)))
        yield from (f"{name}:{way}" for way in ways)


class Author:
    def __init__(self, proposer: Proposer) -> None:
        self.proposer, self.mirror, self.spec = proposer, proposer.mirror, proposer.spec
        self.advanced: dict[tuple[Any, int], Any] = {}

    def spent_kinds(self) -> list[str]:
        """Those that a node would now ignore, whatever is wrong with them."""
        spent = [name for name, kind in KINDS.items() if not self.unnamed(kind)]
        period = int(self.spec.SLOTS_PER_EPOCH) * int(self.spec.EPOCHS_PER_SYNC_COMMITTEE_PERIOD)
        # Near a period's end, the head and the clock can name different committees.
        since, until = self.mirror.slot_of(self.mirror.head.root) - 1, self.mirror.tick() + 4
        spent += SYNC_VOTES if since // period != until // period else []
        return spent + ([] if self.proposer.free_slots() else ["block"])

    def unnamed(self, kind: Kind) -> list[int]:
        named = getattr(self.proposer.referee.maybe_seen, kind.once) if kind.once else []
        return sorted(set(kind.validators) - set(map(int, named)))

    def write(self, name: str, rng: Random) -> tuple[Gossip, bytes] | None:
        stem, _, way = name.partition(":")
        kind_name, _, field = stem.partition(".")
        if kind_name in self.spent_kinds():
            return None
        kind, subnet = KINDS[kind_name], None
        # Other draws depend on the devnet, and a replay needs the same forged value.
        bending = Random(rng.getrandbits(64))
        paths = list(fields(kind.type(self.spec)))
        forged = next((it for it in (field, f"message.{field}") if it in paths), None)
        if kind.draft:
            scene = self.scene(kind_name, way, rng)
            draft = kind.draft(scene)
            if way == "surrounding":
                vote = (
                    draft.message if kind_name == "attestation" else draft.message.message.aggregate
                )
                vote.data.source = self.spec.Checkpoint()
            message = draft.finish(bending, forged, [bytes(root) for root in self.recent_tips()])
            if kind.subnet:
                subnet = kind.subnet(scene, message) ^ (way == "wrong-subnet")
        elif way in proposals.WAYS:
            message = proposals.WAYS[way](self.proposer, name, rng)
        else:
            message = self.proposer.plain(name, rng, forged, bending)
        if message is None:
            return None
        data = message.encode_bytes()
        if way == "malformed":
            data = malformed(data, bending)
            if decodes(type(message), data):
                return None
            message = None
        shared = trait(read(message, forged)) if forged else None
        return Gossip(name, kind, message, subnet, shared), data

    def recent_tips(self) -> list[Any]:
        """They share the head's committees, which is what the rules of gossip assume."""
        mirror, now = self.mirror, self.mirror.tick()
        parents = {tip: mirror.store.blocks[tip].parent_root for tip in mirror.tips()}
        forks = [
            tip
            for tip, parent in parents.items()
            if parent in mirror.store.blocks
            and mirror.slot_of(parent) >= now - 5
            and parent == mirror.ancestor(mirror.slot_of(parent))
        ]
        return forks or [mirror.head.root]

    def scene(self, kind_name: str, way: str, rng: Random) -> Scene:
        lags = [0, 0, -1, -2] if kind_name in VOTES else [0]
        slot = max(self.mirror.tick() + rng.choice(TIMING.get(way, lags)), 0)
        tip = rng.choice(self.recent_tips()) if way == "for-a-fork" else self.mirror.ancestor(slot)
        validator = rng.choice(self.unnamed(KINDS[kind_name]))
        return Scene(self.spec, self.state_in_epoch(tip, slot), slot, rng, validator)

    def state_in_epoch(self, root: Any, slot: int) -> Any:
        spec, state = self.spec, self.mirror.store.block_states[root]
        start = spec.compute_start_slot_at_epoch(spec.compute_epoch_at_slot(spec.Slot(slot)))
        if state.slot >= start:
            return state
        if (root, int(start)) not in self.advanced:
            self.advanced[root, int(start)] = state.copy()
            spec.process_slots(self.advanced[root, int(start)], start)
        return self.advanced[root, int(start)]


def trait(forged: Any) -> str | None:
    """What a forged value shares with those of other fields, so that they are one finding."""
    if isinstance(forged, int):
        return HUGE if int(forged) > 2**53 else None
    if isinstance(forged, bytes) and len(forged) == SIGNATURE_BYTES:
        is_infinity = bytes(forged) == bls.G2_POINT_AT_INFINITY
        is_point = bls._valid_signature_point(bytes(forged)) is not None
        return NO_POINT if is_infinity or not is_point else None
    return None


def malformed(data: bytes, rng: Random) -> bytes:
    """Cut, padded, or with a wrong first offset."""
    offset = bytes([data[0] ^ 1 << rng.randrange(8)]) + data[1:]
    return rng.choice([data[: rng.randrange(1, len(data))], data[:-1], data + b"\0", offset])


def decodes(container: Any, data: bytes) -> bool:
    try:
        container.decode_bytes(data)
    except Exception:  # The library has an error for each way to be malformed.
        return False
    return True
