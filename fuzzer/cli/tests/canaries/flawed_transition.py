"""The specification's adapter with one flaw. Its arguments are the adapter's folder and the flaw.

A flaw can also be named by the file FLAW_FILE, which is read for each chain.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

sys.path.insert(0, sys.argv[1])

import main
from forks import Forks
from transition import chains

original_run = chains.run


def refuse(*_: Any) -> None:
    raise ValueError("no")


def spec_patches(spec: Any, flaw: str) -> dict[str, Any]:
    """What it replaces in the specification."""
    transition = spec.state_transition
    return {
        "": {},
        "lenient-slashing": {"MIN_SLASHING_PENALTY_QUOTIENT_ELECTRA": spec.Uint64(8_192)},
        "no-rewards": {"increase_balance": lambda *_: None},
        "unsigned-blocks": {"verify_block_signature": lambda *_: True},
        "no-exits": {"process_voluntary_exit": refuse},
        "any-state-root": {"state_transition": lambda *given: transition(*given, False)},
        "crashes": {"process_block": lambda *_: os.abort()},
        "hangs": {"process_block": lambda *_: time.sleep(3_600)},
    }[flaw]


def run(fork: str, config: dict[str, int], **chain: Any) -> Any:
    spec = Forks(config).last
    flaw = sys.argv[2] if len(sys.argv) > 2 else Path(os.environ["FLAW_FILE"]).read_text()
    with patch.dict(vars(spec), spec_patches(spec, flaw)):
        return original_run(fork, config, **chain)


chains.run = run
main.main()
