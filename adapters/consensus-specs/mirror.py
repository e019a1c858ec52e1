"""The specification's fork choice, over the blocks and votes that a node has taken."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from network import INVALID, reason


@dataclass
class Made:
    """A block that a node may come to hold."""

    signed: Any
    name: str
    # Why it is invalid, once that is known.
    fault: str | None = None


@dataclass
class Vote:
    voters: list[Any]
    attestation: Any
    is_single: bool


class Mirror:
    def __init__(self, spec: Any, genesis: Any) -> None:
        anchor = spec.BeaconBlock(state_root=spec.hash_tree_root(genesis))
        self.spec, self.store = spec, spec.get_forkchoice_store(genesis, anchor)
        self.made: dict[bytes, Made] = {}
        self.head = spec.get_head(self.store)
        self.waiting: list[Vote] = []
        # A node need not count a single vote unless it aggregates that subnet.
        self.without_singles: dict[Any, Any] = {}

    def tick(self) -> int:
        """Gives the current slot."""
        now_ms = max(int(time.time() * 1000), int(self.store.time_ms))
        self.spec.on_tick(self.store, self.spec.Uint64(now_ms))
        return int(self.spec.get_current_slot(self.store))

    def slot_of(self, root: Any) -> int:
        return int(self.store.blocks[root].slot)

    def tips(self) -> list[Any]:
        parents = {block.parent_root for block in self.store.blocks.values()}
        return [root for root in self.store.blocks if root not in parents]

    def ancestor(self, slot: int) -> Any:
        """The head's newest that is not after `slot`."""
        root = self.head.root
        while self.slot_of(root) > slot:
            root = self.store.blocks[root].parent_root
        return root

    @contextmanager
    def settled_head(self) -> Iterator[None]:
        """Finding the head costs more than all else that most rules do."""
        with patch.object(self.spec, "get_head", lambda _: self.head):
            yield

    def adopt(self, root: bytes) -> Made | None:
        """Takes in a block and its ancestors. Gives the first of them that is invalid."""
        spec, store = self.spec, self.store
        if spec.Root(root) in store.blocks:
            return None
        made = self.made[root]
        block = made.signed.message
        parent = bytes(block.parent_root)
        if parent in self.made and (invalid := self.adopt(parent)):
            return invalid
        if made.fault:
            return made
        # It is taken in later, if its slot has not begun.
        is_orphan = parent in self.made and block.parent_root not in store.blocks
        if int(block.slot) > self.tick() or is_orphan:
            return None
        try:
            with self.settled_head():
                spec.on_block(store, made.signed)
        except INVALID as error:
            # Finality may have passed it by since the node took it, which makes it no less valid.
            made.fault = None if "finalized" in reason(error) else reason(error)
            return made if made.fault else None
        state = store.block_states[spec.Root(root)]
        for attestation in block.body.attestations:
            voters = list(spec.get_attesting_indices(state, attestation))
            self.count(Vote(voters, attestation, is_single=False), is_from_block=True)
        self.choose_head()
        return None

    def fault(self, signed: Any) -> str | None:
        """Why a block whose parent is held is invalid, if it is."""
        try:
            parent = self.store.block_states[signed.message.parent_root]
            self.spec.state_transition(parent.copy(), signed)
        except INVALID as error:
            return reason(error)
        return self.made[bytes(self.spec.hash_tree_root(signed.message))].fault

    def count(self, vote: Vote, is_from_block: bool) -> None:
        spec, store = self.spec, self.store
        with suppress(*INVALID):
            spec.validate_on_attestation(store, vote.attestation, is_from_block)
            spec.update_latest_messages(store, vote.voters, vote.attestation)
            if not vote.is_single:
                with patch.object(store, "latest_messages", self.without_singles):
                    spec.update_latest_messages(store, vote.voters, vote.attestation)

    def choose_head(self) -> None:
        slot, waiting, self.waiting = self.tick(), self.waiting, []
        for vote in waiting:
            if int(vote.attestation.data.slot) < slot:
                self.count(vote, is_from_block=False)
            else:
                self.waiting.append(vote)
        self.spec.store_target_checkpoint_state(self.store, self.store.justified_checkpoint)
        self.head = self.spec.get_head(self.store)

    def may_be_head(self, root: bytes) -> bool:
        if root == bytes(self.head.root):
            return True
        self.choose_head()
        with patch.object(self.store, "latest_messages", self.without_singles):
            return root in (bytes(self.head.root), bytes(self.spec.get_head(self.store).root))
