"""Coverage of the specification: the lines that ran, and the abstract states that it was in."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from builders.genesis import TARGET_VALIDATORS
from forks import Forks
from specs import ETHER, has_requests

TOOL = sys.monitoring.COVERAGE_ID


class Features:
    def __init__(self) -> None:
        self.seen: set[int] = set()

    def record(self, *feature: object) -> None:
        self.seen.add(zlib.crc32(repr(feature).encode()))

    @contextmanager
    def record_lines(self) -> Iterator[None]:
        def on_line(code: CodeType, line: int) -> object:
            if code.co_filename.endswith("minimal.py"):
                self.record(code.co_name, line - code.co_firstlineno)
            return sys.monitoring.DISABLE

        sys.monitoring.use_tool_id(TOOL, "dissent")
        sys.monitoring.register_callback(TOOL, sys.monitoring.events.LINE, on_line)
        sys.monitoring.set_events(TOOL, sys.monitoring.events.LINE)
        sys.monitoring.restart_events()
        try:
            yield
        finally:
            sys.monitoring.set_events(TOOL, 0)
            sys.monitoring.free_tool_id(TOOL)

    def record_block(self, forks: Forks, before: Any, after: Any) -> None:
        """How the chain and each target validator have changed."""
        spec = forks.at(before.slot)
        if spec is not forks.at(after.slot):
            self.record("upgrade", forks.at(after.slot).fork, queue_lengths(spec, before))
        epochs_crossed = min(int(spec.get_current_epoch(after) - spec.get_current_epoch(before)), 2)
        self.record(
            "finality", epochs_crossed, finality_status(spec, before), finality_status(spec, after)
        )
        self.record(
            "queues", epochs_crossed, queue_lengths(spec, before), queue_lengths(spec, after)
        )
        for index in TARGET_VALIDATORS:
            old, new = validator_status(spec, before, index), validator_status(spec, after, index)
            if old != new:
                self.record("validator", old, new)


def finality_status(spec: Any, state: Any) -> tuple[object, ...]:
    delay = int(spec.get_current_epoch(state) - state.finalized_checkpoint.epoch)
    return min(delay, 6), *map(bool, state.justification_bits)


def queue_lengths(spec: Any, state: Any) -> list[int]:
    if not has_requests(spec):
        return [min(int(state.eth1_data.deposit_count) - int(state.eth1_deposit_index), 2)]
    pending = (
        state.pending_deposits,
        state.pending_partial_withdrawals,
        state.pending_consolidations,
    )
    return [min(len(queue), 2) for queue in pending]


def validator_status(spec: Any, state: Any, index: int) -> tuple[object, ...]:
    """A validator's lifecycle stage, its kind of credentials and the range of its stake."""
    validator, epoch = state.validators[index], spec.get_current_epoch(state)
    lifecycle_epochs = (
        validator.activation_eligibility_epoch,
        validator.activation_epoch,
        validator.exit_epoch,
        validator.withdrawable_epoch,
    )
    lifecycle = tuple((it <= epoch) + (it != spec.FAR_FUTURE_EPOCH) for it in lifecycle_epochs)
    stake = sum(int(validator.effective_balance) > step * ETHER for step in (0, 16, 31, 32))
    return lifecycle, bool(validator.slashed), validator.withdrawal_credentials[0], stake
