"""Finds the package that specifies a fork. Each has its own copy of every type and function."""

import functools
import importlib
import importlib.util
from typing import Any

import ethereum
from ethereum.fork_criteria import ByBlockNumber
from ethereum_types.bytes import Bytes20
from ethereum_types.numeric import U64

from errors import AdapterError
from header import Header
from wire import Item

ACTIVATED_BY_NUMBER = ("Istanbul", "Berlin", "London", "Paris")
# Release 2.18 moved the forks into a package of their own.
PARENT_PACKAGE = "ethereum.forks" if importlib.util.find_spec("ethereum.forks") else "ethereum"


class Fork:
    """The modules of one fork."""

    def __init__(self, name: str) -> None:
        def module(path: str) -> Any:
            try:
                return importlib.import_module(f"{PARENT_PACKAGE}.{name.lower()}.{path}")
            except ModuleNotFoundError as error:
                raise AdapterError(
                    f"EELS {ethereum.__version__} has no module {error.name}, which {name} needs; "
                    "choose an earlier fork, or a release or checkout that the manifest covers"
                ) from error

        self.rules = module("fork")
        self.blocks = module("blocks")
        self.state = module("state")
        self.transactions = module("transactions")
        self.trie = module("trie")
        self.types = module("fork_types")
        self.vm = module("vm")
        self.system_instructions = module("vm.instructions.system")
        self.requests = module("requests") if self.has("parse_deposit_requests") else None
        if self.has("validate_proof_of_work"):
            # No block is mined. EELS's own tests switch the check off in the same way.
            self.rules.validate_proof_of_work = lambda _header: None

    def has(self, rule: str) -> bool:
        return hasattr(self.rules, rule)


@functools.cache
def fork_named(name: str) -> Fork:
    return Fork(name)


class Schedule:
    def __init__(self, chain_id: U64, activations: Item, deposit_contract: Bytes20) -> None:
        self.chain_id = chain_id
        self.deposit_contract = deposit_contract
        self.activations = {name.decode(): int.from_bytes(at) for name, at in activations}

    def fork_of(self, header_fields: Item) -> Fork:
        header = Header(header_fields)
        number, timestamp = int(header.number), int(header.timestamp)
        name = next(
            name
            for name, at in reversed(self.activations.items())
            if at <= (number if name in ACTIVATED_BY_NUMBER else timestamp)
        )
        fork = fork_named(name)
        if name == "London":
            # Its first block has a fixed base fee, and EELS knows only mainnet's number for it.
            fork.rules.FORK_CRITERIA = ByBlockNumber(self.activations[name])
        if fork.requests:
            # EELS has mainnet's address as a constant.
            fork.requests.DEPOSIT_CONTRACT_ADDRESS = self.deposit_contract
        return fork
