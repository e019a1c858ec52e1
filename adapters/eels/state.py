"""A world state that can be copied: EELS changes its own in place, even for a trace."""

import copy
from dataclasses import dataclass
from typing import Any

from ethereum_types.bytes import Bytes20, Bytes32
from ethereum_types.numeric import U256, Uint

import wire
from forks import Fork
from wire import Item


@dataclass
class State:
    fork: Fork
    # The fork's own `State`.
    inner: Any

    @staticmethod
    def from_accounts(fork: Fork, accounts: Item) -> "State":
        inner = fork.state.State()
        for raw_address, nonce, balance, code, storage in accounts:
            address = Bytes20(raw_address)
            account = fork.types.Account(
                Uint.from_be_bytes(nonce), U256.from_be_bytes(balance), code
            )
            fork.state.set_account(inner, address, account)
            for slot, value in storage:
                key = Bytes32(slot.rjust(32, b"\0"))
                fork.state.set_storage(inner, address, key, U256.from_be_bytes(value))
        return State(fork, inner)

    def accounts(self) -> Item:
        return [
            [
                address,
                wire.integer(account.nonce),
                wire.integer(account.balance),
                bytes(account.code),
                self.storage(address),
            ]
            for address, account in self.inner._main_trie._data.items()
        ]

    def storage(self, address: Bytes20) -> Item:
        trie = self.inner._storage_tries.get(address)
        slots = trie._data.items() if trie else ()
        return [[slot.lstrip(b"\0"), wire.integer(value)] for slot, value in slots]

    def root(self) -> bytes:
        return bytes(self.fork.state.state_root(self.inner))

    def copy(self) -> "State":
        """Whatever else the state remembers goes along, so that a leak in it would show."""
        copy_trie = self.fork.trie.copy_trie
        inner = copy.copy(self.inner)
        vars(inner).update({name: copy.copy(value) for name, value in vars(inner).items()})
        inner._main_trie = copy_trie(inner._main_trie)
        inner._storage_tries = {key: copy_trie(trie) for key, trie in inner._storage_tries.items()}
        return State(self.fork, inner)

    def copy_for(self, fork: Fork) -> "State":
        """A fork knows only its own `Account` type. EELS's `t8n` also loads each state anew."""
        return self.copy() if fork is self.fork else State.from_accounts(fork, self.accounts())
