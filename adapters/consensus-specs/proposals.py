"""Blocks for a live node. To add a way to propose one, list it in `WAYS`.

A node judges one block for each slot. The honest chain takes the even slots, and leaves the odd
ones since finality to the hostile peer.
"""

from collections.abc import Callable
from random import Random
from typing import Any

import payloads
from blocks import Builder, is_for_the_engine
from mirror import Made, Mirror
from referee import Referee


class Proposer:
    def __init__(self, mirror: Mirror, referee: Referee) -> None:
        self.mirror, self.referee, self.spec = mirror, referee, mirror.spec
        # The blocks that dissent has not been told of yet.
        self.fresh: list[Any] = []
        self.last_honest_slot = 0
        # The share of validators whose votes honest blocks carry.
        self.voting = 1.0

    def build(
        self,
        name: str,
        slot: int,
        rng: Random,
        voting: float = 0,
        forged: str | None = None,
        parent: Any = None,
        bending: Random | None = None,
    ) -> Builder:
        """On the head's chain, unless the state of a `parent` is given."""
        store = self.mirror.store
        parent = parent or store.block_states[self.mirror.ancestor(slot - 1)]
        builder = Builder(self.spec, parent, slot)
        builder.body.graffiti = rng.randbytes(32)
        if voting:
            builder.add_votes(voting, rng)
        roots = [bytes(root) for root in list(store.blocks)[-4:]]
        signed = builder.finish(payloads.real, bending or rng, forged, roots)
        # A real payload commits to its block's parent too, but the rules refuse those sooner.
        is_spoiled = forged and is_for_the_engine(forged)
        made = Made(signed, name, "its payload is invalid, or not whole" if is_spoiled else None)
        root = bytes(self.spec.hash_tree_root(signed.message))
        if forged != "signature":
            self.mirror.made[root] = made
            self.fresh.append(signed)
        return builder

    def honest_slots(self) -> list[int]:
        """Those that are due."""
        slots = range(self.last_honest_slot + 2, self.mirror.tick() + 1, 2)
        return sorted(set(slots) - self.referee.taken_slots())

    def honest(self, slot: int) -> Any:
        self.last_honest_slot = slot
        return self.build("honest-block", slot, Random(), self.voting).signed

    def final_slot(self) -> int:
        """A node may be ahead in pulling finality up."""
        epoch = self.mirror.store.unrealized_finalized_checkpoint.epoch
        return int(self.spec.compute_start_slot_at_epoch(epoch))

    def free_slots(self) -> list[int]:
        odd = range(self.final_slot() + 1, self.mirror.tick() + 1, 2)
        return sorted(set(odd) - self.referee.taken_slots())

    def plain(self, name: str, rng: Random, forged: str | None, bending: Random) -> Any:
        free = self.free_slots()
        slot, voting = rng.choice([free[-1], rng.choice(free)]), rng.choice([0, 0.3, 1])
        return self.build(name, slot, rng, voting, forged, bending=bending).signed

    def out_of_turn(self, name: str, slot: int, rng: Random, parent: Any = None) -> Builder:
        """The node may keep it and import it later, whatever its verdict."""
        builder = self.build(name, slot, rng, parent=parent)
        self.referee.may_have_seen(builder.block, None)
        return builder


def equivocation(proposer: Proposer, name: str, rng: Random) -> Any:
    judged = sorted(int(slot) for slot, _ in proposer.referee.surely_seen.proposer_slots)
    return proposer.build(name, rng.choice(judged[-3:]), rng).signed if judged else None


def early(proposer: Proposer, name: str, rng: Random) -> Any:
    slot = proposer.mirror.tick() + rng.choice([1, 2, 9]) | 1
    is_free = slot not in proposer.referee.taken_slots()
    return proposer.out_of_turn(name, slot, rng).signed if is_free else None


def late(proposer: Proposer, name: str, rng: Random) -> Any:
    epoch = proposer.mirror.store.finalized_checkpoint.epoch
    slot = int(proposer.spec.compute_start_slot_at_epoch(epoch)) - rng.choice([1, 3, 9])
    return proposer.build(name, slot, rng).signed if slot > 0 else None


def withheld_parent(proposer: Proposer, name: str, rng: Random) -> Any:
    """The parent is served to a node that asks for it."""
    free = proposer.free_slots()
    if len(free) < 2:
        return None
    parent = proposer.out_of_turn(name, free[-2], rng)
    return proposer.out_of_turn(name, free[-1], rng, parent.after).signed


WAYS: dict[str, Callable[[Proposer, str, Random], Any]] = {
    "equivocating": equivocation,
    "early": early,
    "late": late,
    "withheld-parent": withheld_parent,
}
