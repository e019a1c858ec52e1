"""Builds the gossip messages that the hostile peer can send, by name.

`KIND` is honest, `KIND.FIELD` has that field forged, and `KIND:MODE` is wrong in another way.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from eth_consensus_specs.utils import bls

from builders.forgery import SIGNATURE_BYTES, field_paths, get_field
from live import proposals
from live.gossip_validator import GossipMessage
from live.proposals import Proposer
from live.topics import KINDS, MessageContext, MessageKind

VOTES = ("attestation", "aggregate")
SYNC_VOTES = ("sync-vote", "sync-aggregate")
# How many slots from now a vote is for.
SLOT_OFFSETS = {"early": [1, 2, 9], "late": [-2, -7, -34]}
# A double cannot hold it.
OVER_2_POW_53 = "a number over 2^53"
# A library refuses it on decoding, before any check of a signature.
INVALID_POINT = "a signature that is infinity, or not in the group"


def names(spec: Any) -> Iterator[str]:
    for name, kind in KINDS.items():
        modes = ["malformed", *(["wrong-subnet"] if kind.subnet else [])]
        modes += proposals.MODES if name == "block" else []
        modes += SLOT_OFFSETS if name in VOTES + SYNC_VOTES else []
        modes += ["for-a-fork", "surrounding"] if name in VOTES else []
        yield name
        yield from (
            f"{name}.{path.removeprefix('message.')}" for path in field_paths(kind.type(spec))
        )
        yield from (f"{name}:{mode}" for mode in modes)


class MessageBuilder:
    def __init__(self, proposer: Proposer) -> None:
        self.proposer, self.fork_choice, self.spec = proposer, proposer.fork_choice, proposer.spec
        self.advanced_states: dict[tuple[Any, int], Any] = {}

    def spent_kinds(self) -> list[str]:
        """The kinds that a node would now ignore, whatever is wrong with them."""
        spent = [name for name, kind in KINDS.items() if not self.unused_validators(kind)]
        period = int(self.spec.SLOTS_PER_EPOCH) * int(self.spec.EPOCHS_PER_SYNC_COMMITTEE_PERIOD)
        # Near a period's end, the head and the clock can name different committees.
        since = self.fork_choice.slot_of(self.fork_choice.head.root) - 1
        until = self.fork_choice.tick() + 4
        spent += SYNC_VOTES if since // period != until // period else []
        return spent + ([] if self.proposer.free_slots() else ["block"])

    def unused_validators(self, kind: MessageKind) -> list[int]:
        used = (
            getattr(self.proposer.gossip_validator.maybe_seen, kind.seen_field)
            if kind.seen_field
            else []
        )
        return sorted(set(kind.validators) - set(map(int, used)))

    def build(self, name: str, rng: Random) -> tuple[GossipMessage, bytes] | None:
        stem, _, mode = name.partition(":")
        kind_name, _, field = stem.partition(".")
        if kind_name in self.spent_kinds():
            return None
        kind, subnet = KINDS[kind_name], None
        # Other draws depend on the devnet, and a replay needs the same forged value.
        forgery_rng = Random(rng.getrandbits(64))
        paths = list(field_paths(kind.type(self.spec)))
        forged = next((it for it in (field, f"message.{field}") if it in paths), None)
        if kind.draft:
            context = self.context(kind_name, mode, rng)
            draft = kind.draft(context)
            if mode == "surrounding":
                vote = (
                    draft.message if kind_name == "attestation" else draft.message.message.aggregate
                )
                vote.data.source = self.spec.Checkpoint()
            message = draft.finish(
                forgery_rng, forged, [bytes(root) for root in self.recent_tips()]
            )
            if kind.subnet:
                subnet = kind.subnet(context, message) ^ (mode == "wrong-subnet")
        elif mode in proposals.MODES:
            message = proposals.MODES[mode](self.proposer, name, rng)
        else:
            message = self.proposer.build_in_free_slot(name, rng, forged, forgery_rng)
        if message is None:
            return None
        data = message.encode_bytes()
        if mode == "malformed":
            data = malformed(data, forgery_rng)
            if decodes(type(message), data):
                return None
            message = None
        value_class = forged_value_class(get_field(message, forged)) if forged else None
        return GossipMessage(name, kind, message, subnet, value_class), data

    def recent_tips(self) -> list[Any]:
        """They share the head's committees, which is what the rules of gossip assume."""
        fork_choice, now = self.fork_choice, self.fork_choice.tick()
        parents = {tip: fork_choice.store.blocks[tip].parent_root for tip in fork_choice.tips()}
        forks = [
            tip
            for tip, parent in parents.items()
            if parent in fork_choice.store.blocks
            and fork_choice.slot_of(parent) >= now - 5
            and parent == fork_choice.ancestor(fork_choice.slot_of(parent))
        ]
        return forks or [fork_choice.head.root]

    def context(self, kind_name: str, mode: str, rng: Random) -> MessageContext:
        lags = [0, 0, -1, -2] if kind_name in VOTES else [0]
        slot = max(self.fork_choice.tick() + rng.choice(SLOT_OFFSETS.get(mode, lags)), 0)
        tip = (
            rng.choice(self.recent_tips())
            if mode == "for-a-fork"
            else self.fork_choice.ancestor(slot)
        )
        validator = rng.choice(self.unused_validators(KINDS[kind_name]))
        return MessageContext(self.spec, self.state_in_epoch(tip, slot), slot, rng, validator)

    def state_in_epoch(self, root: Any, slot: int) -> Any:
        spec, state = self.spec, self.fork_choice.store.block_states[root]
        start = spec.compute_start_slot_at_epoch(spec.compute_epoch_at_slot(spec.Slot(slot)))
        if state.slot >= start:
            return state
        if (root, int(start)) not in self.advanced_states:
            self.advanced_states[root, int(start)] = state.copy()
            spec.process_slots(self.advanced_states[root, int(start)], start)
        return self.advanced_states[root, int(start)]


def forged_value_class(forged: Any) -> str | None:
    """What a forged value shares with those of other fields, so that they are one finding."""
    if isinstance(forged, int):
        return OVER_2_POW_53 if int(forged) > 2**53 else None
    if isinstance(forged, bytes) and len(forged) == SIGNATURE_BYTES:
        is_infinity = bytes(forged) == bls.G2_POINT_AT_INFINITY
        is_point = bls._valid_signature_point(bytes(forged)) is not None
        return INVALID_POINT if is_infinity or not is_point else None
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
