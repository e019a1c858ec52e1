"""Builds the gossip messages that the hostile peer can send, by name.

`KIND` is honest, `KIND.FIELD` has that field forged, and `KIND:MODE` is wrong in another way.
"""

from collections.abc import Callable, Iterator
from copy import copy
from random import Random
from typing import Any

from builders import blobs
from builders.forgery import field_paths, get_field
from forks import SLOTS_PER_EPOCH, Forks
from live import block_messages
from live.block_messages import Proposal, Steps
from live.episodes import EPISODES
from live.gossip import value_classes
from live.gossip.validator import GossipMessage
from live.node_model import NodeModel
from live.proposals import Proposer
from live.topics import KINDS, MessageContext, MessageKind
from specs import has_blobs, has_columns

VOTES = ("attestation", "aggregate")
SYNC_VOTES = ("sync-vote", "sync-aggregate")
SIDECARS = ("blob", "column")
# How many slots from now a message is for.
SLOT_OFFSETS = {"early": [1, 2, 9], "late": [-2, -7, -34]}
# How many blobs a column is of, given the most that a block may have.
BLOB_COUNTS: dict[str, Callable[[int], int]] = {
    "no-blobs": lambda _: 0,
    "most-blobs": lambda most: most,
    "too-many-blobs": lambda most: most + 1,
}


def names(forks: Forks) -> list[str]:
    """Those of every fork of the devnet."""
    of_forks = (name for spec in forks.since(0) for name in names_at(spec))
    return [*dict.fromkeys(of_forks), *EPISODES]


def names_at(spec: Any) -> Iterator[str]:
    for name, kind in KINDS.items():
        if not kind.is_in(spec):
            continue
        modes = ["malformed", *(["wrong-subnet"] if kind.subnet else [])]
        if name == "block":
            modes += [
                it
                for it in block_messages.MODES
                if has_blobs(spec) or it not in block_messages.BLOB_MODES
            ]
        modes += SLOT_OFFSETS if name in VOTES + SYNC_VOTES + SIDECARS else []
        modes += ["for-a-fork", "surrounding", "old-target"] if name in VOTES else []
        modes += ["repeated"] if kind.seen_field or name in SIDECARS else []
        modes += BLOB_COUNTS if name == "column" else []
        yield name
        yield from (
            f"{name}.{path.removeprefix('message.')}" for path in field_paths(kind.type(spec))
        )
        yield from (f"{name}:{mode}" for mode in modes)


class MessageBuilder:
    def __init__(self, proposer: Proposer, nodes: dict[str, NodeModel]) -> None:
        self.proposer, self.nodes, self.tree = proposer, nodes, proposer.tree
        self.fork_choice, self.validator = proposer.network.fork_choice, proposer.network.validator

    def spent_kinds(self) -> list[str]:
        """The kinds that a node would now ignore, whatever is wrong with them."""
        now = self.tree.current_slot()
        spec = self.tree.forks.at(now)
        # Around a fork, nodes differ legally on which topic a message belongs to.
        if now - 1 < self.tree.forks.last_upgrade(now + 1) > 0:
            return [*KINDS, *EPISODES]
        spent = [
            name
            for name, kind in KINDS.items()
            if not (kind.is_in(spec) and self.unused_validators(kind))
        ]
        period = SLOTS_PER_EPOCH * int(spec.EPOCHS_PER_SYNC_COMMITTEE_PERIOD)
        # Near a period's end, the head and the clock can name different committees.
        since = self.tree.blocks[self.fork_choice.head].slot - 1
        spent += SYNC_VOTES if since // period != (now + 4) // period else []
        return spent + ([] if self.proposer.free_slots() else ["block"])

    def unused_validators(self, kind: MessageKind) -> list[int]:
        used = getattr(self.validator.maybe_seen, kind.seen_field) if kind.seen_field else []
        return sorted(set(kind.validators) - set(map(int, used)))

    def steps(self, name: str, rng: Random) -> Steps:
        """None, if there is no such message to write now."""
        stem, _, mode = name.partition(":")
        kind_name, _, field = stem.partition(".")
        if kind_name in self.spent_kinds():
            return
        # Other draws depend on the devnet, and a replay needs the same forged value.
        forgery_rng = Random(rng.getrandbits(64))
        proposal = Proposal(self.proposer, self.nodes, name, rng, forgery_rng)
        if name in EPISODES or (kind_name == "block" and mode in block_messages.MODES):
            yield from (EPISODES.get(name) or block_messages.MODES[mode])(proposal)
            return
        spec = self.tree.forks.at(self.tree.current_slot())
        paths = list(field_paths(KINDS[kind_name].type(spec)))
        forged = next((it for it in (field, f"message.{field}") if it in paths), None)
        if field and not forged:
            return
        if kind_name == "block":
            plan = proposal.plan()
            plan.forged = forged
            steps = proposal.publish(plan)
        else:
            steps = self.drafted(proposal, kind_name, mode, forged)
        for step in steps:
            if isinstance(step, GossipMessage) and forged:
                value = get_field(step.message, forged)
                step.value_class = value_classes.of_forged_value(value) or step.value_class
            if isinstance(step, GossipMessage) and mode == "malformed":
                step.original = copy(step)
                step.data, container = malformed(step.data, forgery_rng), type(step.message)
                step.message = step.block = None
                if decodes(container, step.data):
                    return
            yield step

    def drafted(self, proposal: Proposal, kind_name: str, mode: str, forged: str | None) -> Steps:
        kind, subnet, recipients = KINDS[kind_name], None, None
        is_sidecar = kind_name in SIDECARS
        make_context = self.sidecar_context if is_sidecar else self.context
        if not (kind.draft and (context := make_context(kind_name, mode, proposal.rng))):
            return
        draft = kind.draft(context)
        if mode == "surrounding":
            vote = draft.message if kind.subnet else draft.message.message.aggregate
            vote.data.source = context.spec.Checkpoint()
        message = draft.finish(proposal.forgery_rng, forged, self.recent_tips())
        if kind.subnet:
            subnet = kind.subnet(context, message) ^ (mode == "wrong-subnet")
        if is_sidecar:
            indices = {name: it.sidecar_indices(context.spec) for name, it in self.nodes.items()}
            if mode == "wrong-subnet":
                listened = {index for some in indices.values() for index in some}
                subnet = proposal.rng.choice(sorted(listened - {context.index}))
            recipients = [name for name in self.nodes if subnet in indices[name]]
        gossip = GossipMessage(proposal.name, kind, context.spec, message)
        gossip.subnet, gossip.recipients = subnet, recipients
        gossip.value_class = value_classes.of_message(gossip, self.validator)
        yield gossip

    def recent_tips(self) -> list[bytes]:
        """They share the head's committees, which is what the rules of gossip assume."""
        fork_choice, blocks, now = self.fork_choice, self.tree.blocks, self.tree.current_slot()
        forks = [
            tip
            for tip in fork_choice.tips()
            if (parent := blocks.get(blocks[tip].parent))
            and parent.slot >= now - 5
            and parent.root == fork_choice.ancestor(parent.slot)
        ]
        return forks or [fork_choice.head]

    def slot_from_now(self, offsets: list[int], rng: Random) -> int | None:
        """Nothing, if it is one of another fork's topics."""
        now, forks = self.tree.current_slot(), self.tree.forks
        slot = max(now + rng.choice(offsets), 0)
        return slot if forks.last_upgrade(slot) == forks.last_upgrade(now) else None

    def context(self, kind_name: str, mode: str, rng: Random) -> MessageContext | None:
        lags = [0, 0, -1, -2] if kind_name in VOTES else [0]
        if (slot := self.slot_from_now(SLOT_OFFSETS.get(mode, lags), rng)) is None:
            return None
        tip = self.fork_choice.ancestor(slot)
        if mode == "for-a-fork":
            tip = rng.choice(self.recent_tips())
        elif mode == "old-target":
            oldest = max(self.proposer.finalized_slot(), slot - 4 * SLOTS_PER_EPOCH) - 2
            tip = self.fork_choice.ancestor(rng.randint(min(oldest, slot - 9), slot - 9))
        kind = KINDS[kind_name]
        validators = self.unused_validators(kind)
        if mode == "repeated" and kind.seen_field:
            used = set(kind.validators) - set(validators)
            # A node may have forgotten the others, so that either verdict would be right.
            remembered = map(int, getattr(self.validator.surely_seen, kind.seen_field))
            validators = sorted(used.intersection(remembered) or used)
        if not validators:
            return None
        validator = rng.choice(validators)
        state = self.tree.state_in_epoch(tip, slot)
        return MessageContext(self.tree.forks.at(slot), state, slot, rng, validator)

    def sidecar_context(self, _: str, mode: str, rng: Random) -> MessageContext | None:
        """In a slot that has had its block, so that it takes the place of no real sidecar."""
        taken = self.validator.taken_slots()
        slot = rng.choice([it for it in self.proposer.open_slots()[-8:] if it in taken] or [None])
        if mode in SLOT_OFFSETS:
            slot = self.slot_from_now([3, 9] if mode == "early" else [-34], rng)
        if not slot:
            return None
        spec = self.tree.forks.at(slot)
        listened = {index for it in self.nodes.values() for index in it.sidecar_indices(spec)}
        seen = {int(key[2]) for key in self.validator.sidecar_keys(slot) if int(key[0]) == slot}
        most = blobs.most_in_block(spec, slot)
        listened &= set(range(int(spec.NUMBER_OF_COLUMNS) if has_columns(spec) else most))
        if not (indices := sorted(listened & seen if mode == "repeated" else listened - seen)):
            return None
        state = self.tree.state_at(self.fork_choice.ancestor(slot - 1), slot)
        count = BLOB_COUNTS[mode](most) if mode in BLOB_COUNTS else rng.randint(1, 2)
        return MessageContext(spec, state, slot, rng, index=rng.choice(indices), blobs=count)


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
