"""Proposes blocks for a live node. To add a mode of proposing one, list it in `MODES`.

A node validates one block for each slot. The honest chain takes the even slots, and leaves the odd
ones since finality to the hostile peer.
"""

from collections.abc import Callable
from random import Random
from typing import Any

from builders import payloads
from builders.blocks import BlockBuilder, needs_execution_layer
from live.fork_choice import BuiltBlock, ForkChoiceModel
from live.gossip_validator import GossipValidator


class Proposer:
    def __init__(self, fork_choice: ForkChoiceModel, gossip_validator: GossipValidator) -> None:
        self.fork_choice = fork_choice
        self.gossip_validator = gossip_validator
        self.spec = fork_choice.spec
        # The blocks that dissent has not been told of yet.
        self.unreported: list[Any] = []
        self.last_honest_slot = 0
        # The share of validators whose votes honest blocks carry.
        self.participation = 1.0

    def build(
        self,
        name: str,
        slot: int,
        rng: Random,
        participation: float = 0,
        forged: str | None = None,
        parent: Any = None,
        forgery_rng: Random | None = None,
    ) -> BlockBuilder:
        """On the head's chain, unless the state of a `parent` is given."""
        store = self.fork_choice.store
        parent = parent or store.block_states[self.fork_choice.ancestor(slot - 1)]
        builder = BlockBuilder(self.spec, parent, slot)
        builder.body.graffiti = rng.randbytes(32)
        if participation:
            builder.add_votes(participation, rng)
        roots = [bytes(root) for root in list(store.blocks)[-4:]]
        signed = builder.finish(
            payloads.fill_from_execution_client, forgery_rng or rng, forged, roots
        )
        # A real payload commits to its block's parent too, but the rules refuse those sooner.
        has_bad_payload = forged and needs_execution_layer(forged)
        built = BuiltBlock(
            signed, name, "its payload is invalid, or not whole" if has_bad_payload else None
        )
        root = bytes(self.spec.hash_tree_root(signed.message))
        if forged != "signature":
            self.fork_choice.built_blocks[root] = built
            self.unreported.append(signed)
        return builder

    def due_honest_slots(self) -> list[int]:
        """The slots whose honest block is due."""
        slots = range(self.last_honest_slot + 2, self.fork_choice.tick() + 1, 2)
        return sorted(set(slots) - self.gossip_validator.taken_slots())

    def build_honest(self, slot: int) -> Any:
        self.last_honest_slot = slot
        return self.build("honest-block", slot, Random(), self.participation).signed

    def finalized_slot(self) -> int:
        """A node may be ahead in pulling finality up."""
        epoch = self.fork_choice.store.unrealized_finalized_checkpoint.epoch
        return int(self.spec.compute_start_slot_at_epoch(epoch))

    def free_slots(self) -> list[int]:
        odd = range(self.finalized_slot() + 1, self.fork_choice.tick() + 1, 2)
        return sorted(set(odd) - self.gossip_validator.taken_slots())

    def build_in_free_slot(
        self, name: str, rng: Random, forged: str | None, forgery_rng: Random
    ) -> Any:
        free = self.free_slots()
        slot, participation = rng.choice([free[-1], rng.choice(free)]), rng.choice([0, 0.3, 1])
        return self.build(name, slot, rng, participation, forged, forgery_rng=forgery_rng).signed

    def build_deferred(self, name: str, slot: int, rng: Random, parent: Any = None) -> BlockBuilder:
        """The node may keep it and import it later, whatever its verdict."""
        builder = self.build(name, slot, rng, parent=parent)
        self.gossip_validator.may_have_seen(builder.block, None)
        return builder


def equivocation(proposer: Proposer, name: str, rng: Random) -> Any:
    seen_slots = sorted(
        int(slot) for slot, _ in proposer.gossip_validator.surely_seen.proposer_slots
    )
    return proposer.build(name, rng.choice(seen_slots[-3:]), rng).signed if seen_slots else None


def early(proposer: Proposer, name: str, rng: Random) -> Any:
    slot = proposer.fork_choice.tick() + rng.choice([1, 2, 9]) | 1
    is_free = slot not in proposer.gossip_validator.taken_slots()
    return proposer.build_deferred(name, slot, rng).signed if is_free else None


def late(proposer: Proposer, name: str, rng: Random) -> Any:
    epoch = proposer.fork_choice.store.finalized_checkpoint.epoch
    slot = int(proposer.spec.compute_start_slot_at_epoch(epoch)) - rng.choice([1, 3, 9])
    return proposer.build(name, slot, rng).signed if slot > 0 else None


def withheld_parent(proposer: Proposer, name: str, rng: Random) -> Any:
    """The parent is served to a node that asks for it."""
    free = proposer.free_slots()
    if len(free) < 2:
        return None
    parent = proposer.build_deferred(name, free[-2], rng)
    return proposer.build_deferred(name, free[-1], rng, parent.post_state).signed


MODES: dict[str, Callable[[Proposer, str, Random], Any]] = {
    "equivocating": equivocation,
    "early": early,
    "late": late,
    "withheld-parent": withheld_parent,
}
