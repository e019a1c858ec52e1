"""A chain at `import` depth, where each block goes to its fork's `state_transition`."""

from dataclasses import dataclass
from typing import Any

from ethereum.crypto.hash import keccak256
from ethereum_rlp import rlp

import errors
import wire
from forks import Fork, Schedule
from header import Header
from state import State
from wire import Item, Message

NO_LOGS_HASH = bytes(32)
NO_BLOOM = bytes(256)


@dataclass
class Tip:
    blocks: list[Any]
    state: State


class Importer:
    """EELS specifies one step on one chain, and leaves side chains and rollback to its caller."""

    def __init__(self, schedule: Schedule, header: Item, genesis: State) -> None:
        self.schedule = schedule
        body: Item = [[], [], []] if genesis.fork.has("process_withdrawals") else [[], []]
        block = rlp.decode_to(genesis.fork.blocks.Block, wire.encode([header, *body]))
        self.latest = Tip([block], genesis)
        self.tips: dict[bytes, Tip] = {keccak256(wire.encode(header)): self.latest}

    def import_block(self, raw: bytes) -> Message:
        try:
            fork, parent = self.fork_and_parent(raw)
            block = rlp.decode_to(fork.blocks.Block, raw)
            state = parent.state.copy_for(fork)
            chain = fork.rules.BlockChain(list(parent.blocks), state.inner, self.schedule.chain_id)
            fork.rules.state_transition(chain, block)
        except errors.REJECTIONS as rejection:
            return [b"invalid", errors.rejection_reason(rejection)]
        # EELS keeps no receipts or roots, only the header that it has checked them against.
        header = chain.blocks[-1].header
        self.latest = self.tips[keccak256(rlp.encode(header))] = Tip(chain.blocks, state)
        results = [header.state_root, header.receipt_root, wire.integer(header.gas_used)]
        return [b"valid", *results, NO_LOGS_HASH, NO_BLOOM, []]

    def fork_and_parent(self, raw: bytes) -> tuple[Fork, Tip]:
        """A block with no known parent goes after the latest, so that EELS itself rejects it."""
        match rlp.decode(raw):
            case [fields, *_] if Header.is_readable(fields):
                parent = self.tips.get(Header(fields).parent_hash, self.latest)
                return self.schedule.fork_of(fields), parent
        return self.latest.state.fork, self.latest
