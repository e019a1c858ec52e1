"""The state that a chain starts from. To add an unusual one, list it in `ODDITIES`.

Each is a state that some chain can reach, because the specification is silent on the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from eth_consensus_specs.utils.merkle_minimal import calc_merkle_tree_from_leaves, get_merkle_proof

import operations
from forgery import fields
from network import ETHER, credentials, has_requests, pubkey

VALIDATORS = 64
# Oddities and operations concern only these, so that they meet, and the rest keep the chain going.
CAST = range(VALIDATORS - 12, VALIDATORS)


@dataclass
class Start:
    spec: Any
    state: Any
    # Those that the first blocks owe, before Electra.
    deposits: list[Any] = field(default_factory=list)

    @property
    def epoch(self) -> int:
        return int(self.spec.get_current_epoch(self.state))


def plain(spec: Any, genesis_time: int, slot: int = 0) -> Start:
    """Active validators with each kind of credentials. It is whole once `complete` has run."""
    state = spec.BeaconState(genesis_time=genesis_time, slot=slot)
    version = spec.compute_fork_version(spec.GENESIS_EPOCH)
    state.fork = spec.Fork(previous_version=version, current_version=version)
    state.latest_block_header.slot = slot
    state.latest_block_header.body_root = spec.hash_tree_root(spec.BeaconBlockBody())
    for index in range(VALIDATORS):
        prefix = index % (3 if has_requests(spec) else 2)
        key, amount = spec.BLSPubkey(pubkey(index)), spec.Gwei(32 * ETHER)
        spec.add_validator_to_registry(state, key, spec.Bytes32(credentials(prefix, index)), amount)
        validator = state.validators[index]
        validator.activation_eligibility_epoch = validator.activation_epoch = 0
    state.eth1_data.deposit_count = state.eth1_deposit_index = VALIDATORS
    state.genesis_validators_root = spec.hash_tree_root(state.validators)
    state.latest_execution_payload_header.block_hash = b"\1" * 32
    if has_requests(spec):
        state.deposit_requests_start_index = VALIDATORS
    return Start(spec, state)


def complete(start: Start) -> None:
    """Fills in what follows from the validators."""
    spec, state = start.spec, start.state
    state.current_sync_committee = spec.get_next_sync_committee(state)
    state.next_sync_committee = state.current_sync_committee.copy()
    if hasattr(state, "proposer_lookahead"):
        state.proposer_lookahead = spec.initialize_proposer_lookahead(state)


def unusual(spec: Any, slot: int, oddities: list[int]) -> Start:
    start = plain(spec, genesis_time=1_700_000_000, slot=slot)
    for past in range(max(slot - len(start.state.block_roots), 0), slot):
        start.state.block_roots[past % len(start.state.block_roots)] = Random(past).randbytes(32)
    justify(start, behind=2)
    for seed in oddities:
        rng = Random(seed)
        choices = ODDITIES + (QUEUES if has_requests(spec) else [owed_deposits])
        rng.choice(choices)(start, rng.choice(CAST), rng)
    complete(start)
    return start


def justify(start: Start, behind: int) -> None:
    """Finality is this many epochs back, and the epoch after it is justified."""
    spec, state = start.spec, start.state

    def checkpoint(epoch: int) -> Any:
        root = Random(epoch * int(spec.SLOTS_PER_EPOCH)).randbytes(32)
        return spec.Checkpoint(epoch=epoch, root=root) if epoch > 0 else spec.Checkpoint()

    finalized = start.epoch - behind
    state.finalized_checkpoint = checkpoint(finalized)
    state.current_justified_checkpoint = checkpoint(finalized + 1)
    state.previous_justified_checkpoint = checkpoint(finalized + (behind > 2))
    for ago in range(len(state.justification_bits)):
        state.justification_bits[ago] = 0 < start.epoch - 1 - ago <= finalized + 1


def late_finality(start: Start, _: int, rng: Random) -> None:
    justify(start, behind=rng.choice([3, 4, 5, 6, 7, 40]))


def participation(start: Start, _: int, rng: Random) -> None:
    """Of the epoch before, near the share that justifies."""
    count = rng.choice([VALIDATORS, 2 * VALIDATORS // 3 + rng.randrange(-1, 3), 9])
    for index in range(min(count, CAST.start) if start.epoch else 0):
        start.state.previous_epoch_participation[index] = rng.choice([7, 7, 7, 3, 2])


def balance(start: Start, index: int, rng: Random) -> None:
    """Near a step of the effective balance, which may not have followed yet."""
    spec, validator = start.spec, start.state.validators[index]
    most = spec.get_max_effective_balance(validator) if has_requests(spec) else 32 * ETHER
    effective = min(rng.choice([0, 1, 16, 17, 31, 32, 32, 33, 2_047, 2_048]) * ETHER, int(most))
    step = rng.choice([-ETHER // 4, 0, ETHER, 5 * ETHER // 4, 40 * ETHER])
    validator.effective_balance = effective
    start.state.balances[index] = max(effective + step + rng.randrange(-1, 2), 0)


def inactivity(start: Start, index: int, rng: Random) -> None:
    start.state.inactivity_scores[index] = rng.choice([1, 4, 16, 17, 1_000, 100_000])


def waiting(start: Start, index: int, rng: Random) -> None:
    validator, never = start.state.validators[index], start.spec.FAR_FUTURE_EPOCH
    if validator.exit_epoch == never:
        soon = start.epoch + rng.randrange(3)
        validator.activation_eligibility_epoch, validator.activation_epoch = rng.choice(
            [(never, never), (max(start.epoch - rng.randrange(4), 0), never), (0, soon)]
        )


def leaving(start: Start, index: int, rng: Random) -> None:
    spec, state, validator = start.spec, start.state, start.state.validators[index]
    epoch = max(start.epoch + rng.randrange(-3, 6), 1)
    if int(validator.activation_epoch) < epoch and not validator.slashed:
        validator.exit_epoch = epoch
        validator.withdrawable_epoch = epoch + int(spec.config.MIN_VALIDATOR_WITHDRAWABILITY_DELAY)
        if has_requests(spec):
            state.earliest_exit_epoch = max(int(state.earliest_exit_epoch), epoch)


def slashed(start: Start, index: int, rng: Random) -> None:
    """Just now, or so long ago that its second penalty or its withdrawal is near."""
    state, validator = start.state, start.state.validators[index]
    span = len(state.slashings)
    when = max(start.epoch - rng.choice([0, 1, span // 2 - 1, span // 2, span - 1]), 0)
    if int(validator.activation_epoch) <= when:
        validator.slashed, validator.exit_epoch = True, when + 5
        validator.withdrawable_epoch = when + span
        state.slashings[when % span] += validator.effective_balance


def sweep(start: Start, index: int, rng: Random) -> None:
    start.state.next_withdrawal_validator_index = index
    start.state.next_withdrawal_index = rng.choice([1, 2**32])


def some_deposit(start: Start, kind: Any, index: int, rng: Random) -> Any:
    depositor = rng.choice([index, VALIDATORS + rng.randrange(3)])
    terms = [path for path in fields(start.spec.DepositData) if path != "amount"]
    forged = rng.choice(terms) if rng.randrange(4) == 0 else None
    return operations.deposit(start.spec, kind, depositor, rng).finish(rng, forged)


def owed_deposits(start: Start, index: int, rng: Random) -> None:
    spec = start.spec
    data = [owed.data for owed in start.deposits]
    data += [
        some_deposit(start, spec.DepositData, index, rng) for _ in range(rng.choice([1, 3, 17]))
    ]
    leaves = [bytes(32)] * VALIDATORS + [bytes(spec.hash_tree_root(item)) for item in data]
    tree, count = calc_merkle_tree_from_leaves(leaves), len(leaves).to_bytes(32, "little")
    start.state.eth1_data.deposit_count = len(leaves)
    start.state.eth1_data.deposit_root = spec.sha256(tree[-1][0] + count)
    start.deposits = [spec.Deposit(data=item) for item in data]
    for position, owed in enumerate(start.deposits, VALIDATORS):
        owed.proof = type(owed.proof)(data=[*get_merkle_proof(tree, position, 32), count])


def pending_deposits(start: Start, index: int, rng: Random) -> None:
    for _ in range(rng.choice([1, 1, 3, 17])):
        pending = some_deposit(start, start.spec.PendingDeposit, index, rng)
        pending.slot = rng.choice([0, 0, start.state.slot])
        start.state.pending_deposits.append(pending)


def pending_withdrawal(start: Start, index: int, rng: Random) -> None:
    spec, state = start.spec, start.state
    if spec.has_compounding_withdrawal_credential(state.validators[index]):
        due, amount = start.epoch + rng.randrange(2), rng.choice(operations.AMOUNTS)
        state.pending_partial_withdrawals.append(
            spec.PendingPartialWithdrawal(
                validator_index=index, amount=amount, withdrawable_epoch=due
            )
        )


def pending_consolidation(start: Start, index: int, rng: Random) -> None:
    spec, validators = start.spec, start.state.validators
    leaving(start, index, rng)
    targets = [it for it in CAST if spec.has_compounding_withdrawal_credential(validators[it])]
    target = rng.choice([it for it in targets if it != index])
    if validators[index].exit_epoch != spec.FAR_FUTURE_EPOCH:
        start.state.pending_consolidations.append(
            spec.PendingConsolidation(source_index=index, target_index=target)
        )


Oddity = Callable[[Start, int, Random], None]
ODDITIES: list[Oddity] = [
    late_finality,
    participation,
    balance,
    balance,
    inactivity,
    waiting,
    leaving,
    slashed,
    sweep,
]
QUEUES: list[Oddity] = [pending_deposits, pending_withdrawal, pending_consolidation]
