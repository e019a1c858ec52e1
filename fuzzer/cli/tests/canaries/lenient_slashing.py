"""The specification's adapter, whose folder is the argument, with half the penalty for slashing."""

import sys

sys.path.insert(0, sys.argv[1])

import main
import network

honest_load = network.load


def load(fork: str, config: dict[str, int]) -> object:
    spec = honest_load(fork, config)
    spec.MIN_SLASHING_PENALTY_QUOTIENT_ELECTRA = spec.Uint64(8_192)
    return spec


network.load = load
main.main()
