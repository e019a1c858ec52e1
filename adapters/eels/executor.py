"""A chain at `execute` depth."""

import errors
from block import OpenBlock
from errors import AdapterError
from forks import Schedule
from state import State
from wire import Message


class Executor:
    def __init__(self, schedule: Schedule, genesis: State) -> None:
        self.schedule = schedule
        self.states = [genesis]
        self.open_block: OpenBlock | None = None

    @property
    def block(self) -> OpenBlock:
        if self.open_block is None:
            raise AdapterError("no block is open; send `open` first")
        return self.open_block

    def state(self, index: int) -> State:
        if index >= len(self.states):
            raise AdapterError(f"there is no state {index}")
        return self.states[index]

    def open(self, parent: int, environment: Message) -> Message:
        self.open_block = OpenBlock(self.schedule, self.state(parent), environment)
        return [b"opened"]

    def close(self) -> Message:
        block, self.open_block = self.block, None
        try:
            block.finish()
        except errors.REJECTIONS as rejection:
            self.states.append(block.parent)
            return [b"invalid", errors.rejection_reason(rejection)]
        self.states.append(block.state)
        return block.results()

    def dump(self, index: int) -> Message:
        return [b"dump", self.state(index).accounts()]
