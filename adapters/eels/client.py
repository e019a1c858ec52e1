"""Dispatches each request of the adapter protocol."""

import traceback

from ethereum_types.bytes import Bytes20
from ethereum_types.numeric import U64

import errors
from errors import AdapterError
from executor import Executor
from forks import Schedule
from importer import Importer
from state import State
from wire import Item, Message


class Client:
    def __init__(self) -> None:
        self.chain: Executor | Importer | None = None

    def handle_batch(self, batch: list[Message]) -> list[Message]:
        try:
            return [self.handle(request) for request in batch]
        except Exception as error:
            if crash := errors.describe_crash(error):
                return [[b"panic", crash.encode()]]
            message = str(error) if isinstance(error, AdapterError) else traceback.format_exc()
            return [[b"error", message.encode()]]

    def handle(self, request: Message) -> Message:
        match self.chain, request:
            case _, [b"load", depth, chain_id, activations, header, accounts, deposits, *_]:
                schedule = Schedule(U64.from_be_bytes(chain_id), activations, Bytes20(deposits))
                return self.load(depth, schedule, header, accounts)
            case _, [b"coverage", *_]:
                return [b"coverage", b""]
            case Importer() as chain, [b"import", block, *_]:
                return chain.import_block(block)
            case Executor() as chain, [b"open", parent, *environment]:
                return chain.open(int.from_bytes(parent), environment)
            case Executor() as chain, [b"nonce", address, *_]:
                return chain.block.nonce(address)
            case Executor() as chain, [b"rehearse", envelope, sender, detailed, *_]:
                return chain.block.trace_transaction(envelope, sender, detailed=bool(detailed))
            case Executor() as chain, [b"transact", envelope, sender, *_]:
                return chain.block.transact(envelope, sender)
            case Executor() as chain, [b"close", *_]:
                return chain.close()
            case Executor() as chain, [b"dump", state, *_]:
                return chain.dump(int.from_bytes(state))
        raise AdapterError(f"{request[:1]} is unknown, lacks a field, or needs another `load`")

    def load(self, depth: bytes, schedule: Schedule, header: Item, accounts: Item) -> Message:
        genesis = State.from_accounts(schedule.fork_of(header), accounts)
        if depth == b"import":
            self.chain = Importer(schedule, header, genesis)
        else:
            self.chain = Executor(schedule, genesis)
        return [b"loaded", genesis.root()]
