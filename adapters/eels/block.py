"""Executes a block in the phases of a fork's `apply_body`, one by one, as EELS's `t8n` does."""

import dataclasses
from typing import Any
from unittest import mock

from ethereum.crypto.hash import keccak256
from ethereum_rlp import rlp
from ethereum_types.bytes import Bytes20, Bytes32
from ethereum_types.numeric import Uint

import errors
import wire
from forks import Schedule
from header import Header
from state import State
from tracer import Tracer
from wire import Message

BLOCKHASH_WINDOW = 256
RLP_LIST_START = b"\xc0"


class OpenBlock:
    def __init__(self, schedule: Schedule, parent: State, environment: Message) -> None:
        header, ancestors, self.ommers, self.withdrawals, self.bare, *_ = environment
        self.fork = schedule.fork_of(header)
        self.parent = parent
        self.state = parent.copy_for(self.fork)
        # A state test names fewer ancestors than its number implies.
        unknown = [Bytes32(bytes(32))] * (BLOCKHASH_WINDOW - len(ancestors))
        self.env = Header(header).environment(
            self.fork.vm.BlockEnvironment,
            chain_id=schedule.chain_id,
            state=self.state.inner,
            block_hashes=unknown + [Bytes32(ancestor) for ancestor in reversed(ancestors)],
        )
        self.output = self.fork.vm.BlockOutput()
        if not self.bare:
            self.begin()

    def begin(self) -> None:
        rules, env = self.fork.rules, self.env
        if self.fork.has("BEACON_ROOTS_ADDRESS"):
            root = env.parent_beacon_block_root
            rules.process_unchecked_system_transaction(env, rules.BEACON_ROOTS_ADDRESS, root)
        if self.fork.has("HISTORY_STORAGE_ADDRESS"):
            parent = env.block_hashes[-1]
            rules.process_unchecked_system_transaction(env, rules.HISTORY_STORAGE_ADDRESS, parent)

    def nonce(self, address: bytes) -> Message:
        account = self.fork.state.get_account(self.state.inner, Bytes20(address))
        return [b"nonce", wire.integer(account.nonce), wire.integer(account.balance)]

    def transact(self, envelope: bytes, sender: bytes) -> Message:
        backup, gas_before = self.state.copy(), self.output.block_gas_used
        try:
            self.apply(envelope, sender, self.env, self.output)
        except errors.REJECTIONS as rejection:
            self.state, self.env.state = backup, backup.inner
            return [b"rejected", errors.rejection_reason(rejection)]
        gas_used = self.output.block_gas_used - gas_before
        return [b"included", wire.integer(self.last_succeeded()), wire.integer(gas_used)]

    def trace_transaction(self, envelope: bytes, sender: bytes, *, detailed: bool) -> Message:
        env = dataclasses.replace(self.env, state=self.state.copy().inner)
        output = dataclasses.replace(
            self.output,
            transactions_trie=self.fork.trie.copy_trie(self.output.transactions_trie),
            receipts_trie=self.fork.trie.copy_trie(self.output.receipts_trie),
        )
        tracer = Tracer(detailed=detailed)
        try:
            with tracer.attached_to(self.fork):
                self.apply(envelope, sender, env, output)
        except errors.REJECTIONS:
            return [b"trace", [], []]
        logs = output.block_logs[len(self.output.block_logs) :]
        return [b"trace", tracer.steps, tracer.creations, wire.decode(rlp.encode(logs))]

    def apply(self, envelope: bytes, sender: bytes, env: Any, output: Any) -> None:
        rules, transaction = self.fork.rules, self.decode(envelope)
        with mock.patch.object(rules, "recover_sender", lambda *_: Bytes20(sender)):
            rules.process_transaction(env, output, transaction, Uint(len(output.receipt_keys)))

    def decode(self, envelope: bytes) -> Any:
        transactions = self.fork.transactions
        if not self.fork.has("decode_transaction"):
            return rlp.decode_to(transactions.Transaction, envelope)
        if envelope >= RLP_LIST_START:
            return rlp.decode_to(transactions.LegacyTransaction, envelope)
        return transactions.decode_transaction(envelope)

    def last_succeeded(self) -> bool:
        receipt = self.fork.trie.trie_get(self.output.receipts_trie, self.output.receipt_keys[-1])
        # A typed transaction's receipt is kept encoded, and starts with its type and its status.
        return bool(
            wire.decode(receipt[1:])[0] if isinstance(receipt, bytes) else receipt.succeeded
        )

    def finish(self) -> None:
        if self.bare:
            return
        rules, blocks, env = self.fork.rules, self.fork.blocks, self.env
        if self.fork.has("pay_rewards"):
            ommers = decode_each(blocks.Header, self.ommers)
            rules.pay_rewards(env.state, env.number, env.coinbase, ommers)
        if self.fork.has("process_withdrawals"):
            withdrawals = decode_each(blocks.Withdrawal, self.withdrawals)
            rules.process_withdrawals(env, self.output, withdrawals)
        if self.fork.has("process_general_purpose_requests"):
            rules.process_general_purpose_requests(env, self.output)

    def results(self) -> Message:
        output = self.output
        return [
            b"valid",
            self.state.root(),
            self.fork.trie.root(output.receipts_trie),
            wire.integer(output.block_gas_used),
            keccak256(rlp.encode(output.block_logs)),
            self.fork.rules.logs_bloom(output.block_logs),
            [bytes(request) for request in getattr(output, "requests", ())],
        ]


def decode_each(kind: Any, items: wire.Item) -> tuple[Any, ...]:
    return tuple(rlp.decode_to(kind, wire.encode(item)) for item in items)
