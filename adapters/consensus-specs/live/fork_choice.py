"""Models a node's fork choice: the specification's, over the blocks and votes that it accepted."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from specs import SPEC_ERRORS, failed_rule


@dataclass
class BuiltBlock:
    """A block that a node may come to hold."""

    signed: Any
    name: str
    # Why it is invalid, once that is known.
    invalid_reason: str | None = None


@dataclass
class Vote:
    voters: list[Any]
    attestation: Any
    is_single: bool


class ForkChoiceModel:
    def __init__(self, spec: Any, genesis: Any) -> None:
        anchor = spec.BeaconBlock(state_root=spec.hash_tree_root(genesis))
        self.spec, self.store = spec, spec.get_forkchoice_store(genesis, anchor)
        self.built_blocks: dict[bytes, BuiltBlock] = {}
        self.head = spec.get_head(self.store)
        self.queued_votes: list[Vote] = []
        # A node need not count a single vote unless it aggregates that subnet.
        self.latest_messages_without_singles: dict[Any, Any] = {}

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
    def cached_head(self) -> Iterator[None]:
        """Finding the head costs more than all else that most rules do."""
        with patch.object(self.spec, "get_head", lambda _: self.head):
            yield

    def import_block(self, root: bytes) -> BuiltBlock | None:
        """Imports a block and its ancestors. Gives the first of them that is invalid."""
        spec, store = self.spec, self.store
        if spec.Root(root) in store.blocks:
            return None
        built = self.built_blocks[root]
        block = built.signed.message
        parent = bytes(block.parent_root)
        if parent in self.built_blocks and (invalid := self.import_block(parent)):
            return invalid
        if built.invalid_reason:
            return built
        # It is imported later, if its slot has not begun.
        is_orphan = parent in self.built_blocks and block.parent_root not in store.blocks
        if int(block.slot) > self.tick() or is_orphan:
            return None
        try:
            with self.cached_head():
                spec.on_block(store, built.signed)
        except SPEC_ERRORS as error:
            # Finality may have passed it by since the node took it, which makes it no less valid.
            built.invalid_reason = None if "finalized" in failed_rule(error) else failed_rule(error)
            return built if built.invalid_reason else None
        state = store.block_states[spec.Root(root)]
        for attestation in block.body.attestations:
            voters = list(spec.get_attesting_indices(state, attestation))
            self.count_vote(Vote(voters, attestation, is_single=False), is_from_block=True)
        self.update_head()
        return None

    def why_invalid(self, signed: Any) -> str | None:
        """Why a block whose parent is held is invalid, if it is."""
        try:
            parent = self.store.block_states[signed.message.parent_root]
            self.spec.state_transition(parent.copy(), signed)
        except SPEC_ERRORS as error:
            return failed_rule(error)
        return self.built_blocks[bytes(self.spec.hash_tree_root(signed.message))].invalid_reason

    def count_vote(self, vote: Vote, is_from_block: bool) -> None:
        spec, store = self.spec, self.store
        with suppress(*SPEC_ERRORS):
            spec.validate_on_attestation(store, vote.attestation, is_from_block)
            spec.update_latest_messages(store, vote.voters, vote.attestation)
            if not vote.is_single:
                with patch.object(store, "latest_messages", self.latest_messages_without_singles):
                    spec.update_latest_messages(store, vote.voters, vote.attestation)

    def update_head(self) -> None:
        slot, queued_votes, self.queued_votes = self.tick(), self.queued_votes, []
        for vote in queued_votes:
            if int(vote.attestation.data.slot) < slot:
                self.count_vote(vote, is_from_block=False)
            else:
                self.queued_votes.append(vote)
        self.spec.store_target_checkpoint_state(self.store, self.store.justified_checkpoint)
        self.head = self.spec.get_head(self.store)

    def may_be_head(self, root: bytes) -> bool:
        if root == bytes(self.head.root):
            return True
        self.update_head()
        with patch.object(self.store, "latest_messages", self.latest_messages_without_singles):
            return root in (bytes(self.head.root), bytes(self.spec.get_head(self.store).root))
