"""Tells EELS's verdicts from its crashes, and both from the adapter's own errors."""

import linecache
import traceback
from pathlib import Path
from types import FrameType

from ethereum.exceptions import EthereumException
from ethereum_rlp.exceptions import RLPException

# What EELS's own test runner takes as the rejection of a block.
REJECTIONS = (EthereumException, RLPException)
EELS_PACKAGES = ("ethereum", "ethereum_rlp")
ADAPTER_FOLDER = Path(__file__).parent


class AdapterError(Exception):
    """The adapter cannot do what it was asked."""


def rejection_reason(rejection: Exception) -> bytes:
    """Many rules raise with no message, so the condition above the `raise` is given instead."""
    frame, line = list(traceback.walk_tb(rejection.__traceback__))[-1]
    message = " ".join(str(rejection).split()) or condition_above(frame, line)
    return f"{type(rejection).__name__}: {message}".encode()


def condition_above(frame: FrameType, line: int) -> str:
    words: list[str] = []
    for number in range(line - 1, frame.f_code.co_firstlineno, -1):
        words = linecache.getline(frame.f_code.co_filename, number).split() + words
        if words[:1] in (["if"], ["elif"]):
            return " ".join(words[1:]).removesuffix(":")
    return frame.f_code.co_name


def describe_crash(error: Exception) -> str | None:
    """Describes an exception that escaped from EELS, in the same words for every fork."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    functions = [frame.f_code.co_name for frame in frames if is_in_eels(frame)]
    # EELS calls back into the adapter, as when it traces.
    if not functions or Path(frames[-1].f_code.co_filename).parent == ADAPTER_FOLDER:
        return None
    # The innermost function is often a helper that unrelated instructions share.
    location = " > ".join(functions[-2:])
    return f"{type(error).__name__} in {location}: {error}".removesuffix(": ")


def is_in_eels(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in EELS_PACKAGES
