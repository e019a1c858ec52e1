"""Every block that was built for a devnet, with its state. All the nodes' models share them."""

import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from forks import SLOTS_PER_EPOCH, Forks, apply_block
from specs import SPEC_ERRORS, failed_rule

ADVANCED_STATES = 64


def now_ms() -> int:
    return int(time.time() * 1000)


@dataclass
class BuiltBlock:
    """A block that a node may come to hold."""

    signed: Any
    name: str
    root: bytes
    parent: bytes
    slot: int
    # The state after it, unless the state transition rejects it.
    state: Any
    invalid_reason: str | None = None
    # Those that a node gets if it asks.
    sidecars: list[Any] = field(default_factory=list)
    # Its payload's, that is.
    has_wrong_state_root: bool = False
    # Only its payload is invalid, and a node's engine may not have said so.
    may_be_optimistic: bool = False
    # No node can have had it earlier.
    first_sent_ms: int = field(default_factory=now_ms)

    @property
    def payload_hash(self) -> bytes:
        return bytes(self.signed.message.body.execution_payload.block_hash)


class BlockTree:
    def __init__(self, forks: Forks, genesis: Any) -> None:
        self.forks, self.genesis = forks, genesis
        spec = forks.at(0)
        self.anchor = spec.SignedBeaconBlock()
        self.anchor.message.state_root = spec.hash_tree_root(genesis)
        root = bytes(spec.hash_tree_root(self.anchor.message))
        self.blocks = {root: BuiltBlock(self.anchor, "genesis", root, bytes(32), 0, genesis)}
        # Each block, with its ancestors.
        self.chains = {root: frozenset([root])}
        self.slot_ms = int(spec.config.SLOT_DURATION_MS)
        self.state_at = lru_cache(ADVANCED_STATES)(self._state_at)
        # The blocks that dissent has not been told of yet.
        self.unreported: list[BuiltBlock] = []

    def start_ms(self, slot: int) -> int:
        return int(self.genesis.genesis_time) * 1000 + slot * self.slot_ms

    def slot_at(self, time_ms: int) -> int:
        return (time_ms - self.start_ms(0)) // self.slot_ms

    def current_slot(self) -> int:
        return self.slot_at(now_ms())

    def block(self, signed: Any, name: str, state: Any) -> BuiltBlock:
        """Without its `state`, the state transition is run on it."""
        block = signed.message
        root = bytes(self.forks.last.hash_tree_root(block))
        built = BuiltBlock(signed, name, root, bytes(block.parent_root), int(block.slot), state)
        if state is None:
            built.state, built.invalid_reason = self._run(built)
        return built

    def add(self, built: BuiltBlock) -> None:
        self.blocks[built.root] = built
        self.chains[built.root] = self.chains.get(built.parent, frozenset()) | {built.root}
        self.unreported.append(built)

    def ancestor(self, root: bytes, slot: int) -> bytes:
        """The newest of the block's chain that is not after `slot`."""
        while self.blocks[root].slot > max(slot, 0):
            root = self.blocks[root].parent
        return root

    def state_in_epoch(self, root: bytes, slot: int) -> Any:
        return self.state_at(root, slot - slot % SLOTS_PER_EPOCH)

    def _state_at(self, root: bytes, slot: int) -> Any:
        """The block's own, if that is later. It must not be changed."""
        block = self.blocks[root]
        if slot <= block.slot:
            return block.state
        epoch_start = (slot - 1) - (slot - 1) % SLOTS_PER_EPOCH
        return self.forks.advance(self.state_at(root, epoch_start), slot)

    def _run(self, built: BuiltBlock) -> tuple[Any, str | None]:
        parent = self.blocks.get(built.parent)
        if not (parent and parent.state and parent.slot < built.slot):
            return None, "its parent is not an earlier valid block"
        state = self.state_at(built.parent, built.slot).copy()
        try:
            apply_block(self.forks.at(built.slot), state, built.signed)
        except SPEC_ERRORS as error:
            return None, failed_rule(error)
        return state, None
