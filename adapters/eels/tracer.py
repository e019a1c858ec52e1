"""Records the steps of a transaction, and the addresses that it tries to create at."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ethereum import trace

from forks import Fork
from wire import Item, integer

MAX_STEPS = 100_000
STACK_ITEMS = 7
CHECKSUM_BYTES = 4096
STOP = 0x00


class Tracer:
    def __init__(self, *, detailed: bool) -> None:
        self.detailed = detailed
        self.steps: list[Item] = []
        self.creations: list[bytes] = []

    @contextmanager
    def attached_to(self, fork: Fork) -> Iterator[None]:
        """No event tells of a creation that collides, so the two ways to create are watched."""
        create, send = fork.system_instructions.generic_create, fork.rules.process_message_call

        def on_create(evm: Any, endowment: Any, address: bytes, *rest: Any) -> Any:
            self.creations.append(address)
            return create(evm, endowment, address, *rest)

        def on_send(message: Any) -> Any:
            if not message.target:
                self.creations.append(message.current_target)
            return send(message)

        previous = trace.set_evm_trace(self.on_event)
        try:
            with (
                mock.patch.object(fork.system_instructions, "generic_create", on_create),
                mock.patch.object(fork.rules, "process_message_call", on_send),
            ):
                yield
        finally:
            trace.set_evm_trace(previous)

    def on_event(self, evm: Any, event: Any, **_options: bool) -> None:
        kind = type(event)
        if kind is trace.OpStart:
            self.record(evm, event.op.value)
        elif kind is trace.EvmStop and evm.running and evm.code:
            # Other clients run a STOP past the end of the code.
            self.record(evm, STOP)
        elif kind is trace.OpException and type(event.error).__name__ == "InvalidOpcode":
            # EELS fails on an unknown opcode before it announces the step.
            self.record(evm, evm.code[evm.pc])

    def record(self, evm: Any, opcode: int) -> None:
        if len(self.steps) == MAX_STEPS:
            return
        stack, checksums = [], []
        if self.detailed:
            stack = [integer(word) for word in reversed(evm.stack[-STACK_ITEMS:])]
            checksums = [checksum(evm.memory), checksum(evm.return_data)]
        numbers = (int(evm.message.depth) + 1, evm.pc, opcode, evm.gas_left, len(evm.memory))
        self.steps.append([*map(integer, numbers), stack, checksums])


def checksum(data: bytes) -> bytes:
    return integer(zlib.crc32(data[:CHECKSUM_BYTES]))
