"""The state that a chain starts from. To add a state mutation, list it in `STATE_MUTATIONS`.

Each gives a state that some chain can reach, because the specification is silent on the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import Any

from eth_consensus_specs.utils.merkle_minimal import calc_merkle_tree_from_leaves, get_merkle_proof

from builders import bids, operations
from builders.forgery import field_paths
from forks import SLOTS_PER_EPOCH, Forks
from specs import (
    BUILDER_KEYS,
    ETHER,
    address,
    credentials,
    has_bids,
    has_columns,
    has_requests,
    pubkey,
)

VALIDATORS = 64
# State mutations and operations target only these, so that they interact. The rest keep voting.
TARGET_VALIDATORS = range(VALIDATORS - 12, VALIDATORS)


@dataclass
class StartState:
    spec: Any
    state: Any
    # Those that the first blocks must include, before Electra.
    deposits: list[Any] = field(default_factory=list)
    # How many keys may deposit that are no validator's yet.
    new_keys: int = 3
    # From Gloas on, the requests of the chain's payloads by their roots.
    requests: dict[bytes, Any] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        return int(self.spec.get_current_epoch(self.state))


def default_state(
    spec: Any, genesis_time: int, slot: int, count: int = VALIDATORS, owner: bytes | None = None
) -> StartState:
    """Active validators with each kind of credentials. `mutate` completes it."""
    state = spec.BeaconState(genesis_time=genesis_time, slot=slot)
    version = spec.compute_fork_version(spec.GENESIS_EPOCH)
    state.fork = spec.Fork(previous_version=version, current_version=version)
    state.latest_block_header.slot = slot
    state.latest_block_header.body_root = spec.hash_tree_root(spec.BeaconBlockBody())
    for index in range(count):
        prefix = index % (3 if has_requests(spec) else 2)
        key, amount = spec.BLSPubkey(pubkey(index)), spec.Gwei(32 * ETHER)
        withdraws_to = spec.Bytes32(credentials(prefix, index, owner))
        spec.add_validator_to_registry(state, key, withdraws_to, amount)
        validator = state.validators[index]
        validator.activation_eligibility_epoch = validator.activation_epoch = 0
    state.eth1_data.deposit_count = state.eth1_deposit_index = count
    if has_bids(spec):
        bids.start_builders(spec, state)
    else:
        state.latest_execution_payload_header.block_hash = b"\1" * 32
    if has_requests(spec):
        state.deposit_requests_start_index = count
    return StartState(spec, state)


def mutated_state(forks: Forks, slot: int, mutation_seeds: list[int]) -> StartState:
    start = default_state(forks.at(slot), genesis_time=1_700_000_000, slot=slot)
    for past in range(max(slot - len(start.state.block_roots), 0), slot):
        start.state.block_roots[past % len(start.state.block_roots)] = Random(past).randbytes(32)
    set_checkpoints(start, behind=2)
    mutate(start, forks, mutation_seeds)
    return start


def mutate(start: StartState, forks: Forks, mutation_seeds: list[int]) -> None:
    """Then fills in what follows from the validators."""
    spec, state = start.spec, start.state
    queues = QUEUE_MUTATIONS if has_requests(spec) else [eth1_deposits]
    # Fulu takes it that the deposits of before Electra have all been included.
    queues = [] if has_columns(forks.last) and not has_requests(spec) else queues
    queues = queues + BUILDER_MUTATIONS if has_bids(spec) else queues
    if has_bids(forks.last) and has_requests(spec) and not has_bids(spec):
        queues = [*queues, pending_builder_deposits]
    for seed in mutation_seeds:
        rng = Random(seed)
        rng.choice(STATE_MUTATIONS + queues)(start, rng.choice(TARGET_VALIDATORS), rng)
    state.genesis_validators_root = spec.hash_tree_root(state.validators)
    state.current_sync_committee = spec.get_next_sync_committee(state)
    state.next_sync_committee = state.current_sync_committee.copy()
    if has_columns(spec):
        epochs = range(start.epoch, start.epoch + int(spec.MIN_SEED_LOOKAHEAD) + 1)
        proposers = (spec.get_beacon_proposer_indices(state, spec.Epoch(it)) for it in epochs)
        state.proposer_lookahead = spec.ProposerLookahead(data=[*chain(*proposers)])
    if has_bids(spec):
        state.ptc_window = spec.initialize_ptc_window(state)


def set_checkpoints(start: StartState, behind: int) -> None:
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


def late_finality(start: StartState, _: int, rng: Random) -> None:
    set_checkpoints(start, behind=rng.choice([3, 4, 5, 6, 7, 40]))


def participation(start: StartState, _: int, rng: Random) -> None:
    """Of the epoch before, near the share that justifies."""
    count = rng.choice([VALIDATORS, 2 * VALIDATORS // 3 + rng.randrange(-1, 3), 9])
    for index in range(min(count, TARGET_VALIDATORS.start) if start.epoch else 0):
        start.state.previous_epoch_participation[index] = rng.choice([7, 7, 7, 3, 2])


def balance(start: StartState, index: int, rng: Random) -> None:
    """Near a step of the effective balance, which may not have followed yet."""
    spec, validator = start.spec, start.state.validators[index]
    most = spec.get_max_effective_balance(validator) if has_requests(spec) else 32 * ETHER
    effective = min(rng.choice([0, 1, 16, 17, 31, 32, 32, 33, 2_047, 2_048]) * ETHER, int(most))
    step = rng.choice([-ETHER // 4, 0, ETHER, 5 * ETHER // 4, 40 * ETHER])
    validator.effective_balance = effective
    start.state.balances[index] = max(effective + step + rng.randrange(-1, 2), 0)


def inactivity(start: StartState, index: int, rng: Random) -> None:
    start.state.inactivity_scores[index] = rng.choice([1, 4, 16, 17, 1_000, 100_000])


def pending_activation(start: StartState, index: int, rng: Random) -> None:
    validator, never = start.state.validators[index], start.spec.FAR_FUTURE_EPOCH
    if validator.exit_epoch == never:
        soon = start.epoch + rng.randrange(3)
        validator.activation_eligibility_epoch, validator.activation_epoch = rng.choice(
            [(never, never), (max(start.epoch - rng.randrange(4), 0), never), (0, soon)]
        )


def exiting(start: StartState, index: int, rng: Random) -> None:
    spec, state, validator = start.spec, start.state, start.state.validators[index]
    epoch = max(start.epoch + rng.randrange(-3, 6), 1)
    if int(validator.activation_epoch) < epoch and not validator.slashed:
        validator.exit_epoch = epoch
        validator.withdrawable_epoch = epoch + int(spec.config.MIN_VALIDATOR_WITHDRAWABILITY_DELAY)
        if has_requests(spec):
            state.earliest_exit_epoch = max(int(state.earliest_exit_epoch), epoch)


def slashed(start: StartState, index: int, rng: Random) -> None:
    """Just now, or so long ago that its second penalty or its withdrawal is near."""
    state, validator = start.state, start.state.validators[index]
    span = len(state.slashings)
    when = max(start.epoch - rng.choice([0, 1, span // 2 - 1, span // 2, span - 1]), 0)
    if int(validator.activation_epoch) <= when:
        validator.slashed, validator.exit_epoch = True, when + 5
        validator.withdrawable_epoch = when + span
        state.slashings[when % span] += validator.effective_balance


def withdrawal_sweep(start: StartState, index: int, rng: Random) -> None:
    start.state.next_withdrawal_validator_index = index
    start.state.next_withdrawal_index = rng.choice([1, 2**32])


def random_deposit(start: StartState, container: Any, index: int, rng: Random) -> Any:
    depositor = rng.choice([index, len(start.state.validators) + rng.randrange(start.new_keys)])
    forgeable = [path for path in field_paths(start.spec.DepositData) if path != "amount"]
    forged = rng.choice(forgeable) if rng.randrange(4) == 0 else None
    return operations.deposit(start.spec, container, depositor, rng).finish(rng, forged)


def eth1_deposits(start: StartState, index: int, rng: Random) -> None:
    spec = start.spec
    data = [deposit.data for deposit in start.deposits]
    data += [
        random_deposit(start, spec.DepositData, index, rng) for _ in range(rng.choice([1, 3, 17]))
    ]
    earlier = len(start.state.validators)
    leaves = [bytes(32)] * earlier + [bytes(spec.hash_tree_root(item)) for item in data]
    tree, count = calc_merkle_tree_from_leaves(leaves), len(leaves).to_bytes(32, "little")
    start.state.eth1_data.deposit_count = len(leaves)
    start.state.eth1_data.deposit_root = spec.sha256(tree[-1][0] + count)
    start.deposits = [spec.Deposit(data=item) for item in data]
    for position, deposit in enumerate(start.deposits, earlier):
        deposit.proof = type(deposit.proof)(data=[*get_merkle_proof(tree, position, 32), count])


def pending_deposits(start: StartState, index: int, rng: Random) -> None:
    for _ in range(rng.choice([1, 1, 3, 17])):
        pending = random_deposit(start, start.spec.PendingDeposit, index, rng)
        pending.slot = rng.choice([0, 0, start.state.slot])
        start.state.pending_deposits.append(pending)


def pending_withdrawal(start: StartState, index: int, rng: Random) -> None:
    spec, state = start.spec, start.state
    if spec.has_compounding_withdrawal_credential(state.validators[index]):
        due, amount = start.epoch + rng.randrange(2), rng.choice(operations.AMOUNTS)
        state.pending_partial_withdrawals.append(
            spec.PendingPartialWithdrawal(
                validator_index=index, amount=amount, withdrawable_epoch=due
            )
        )


def pending_consolidation(start: StartState, index: int, rng: Random) -> None:
    spec, validators = start.spec, start.state.validators
    exiting(start, index, rng)
    targets = [
        it for it in TARGET_VALIDATORS if spec.has_compounding_withdrawal_credential(validators[it])
    ]
    target = rng.choice([it for it in targets if it != index])
    if validators[index].exit_epoch != spec.FAR_FUTURE_EPOCH:
        start.state.pending_consolidations.append(
            spec.PendingConsolidation(source_index=index, target_index=target)
        )


def spent_churn(start: StartState, _: int, rng: Random) -> None:
    """Earlier exits and consolidations have filled the next epochs, and left a part of the last."""
    spec, state = start.spec, start.state
    soonest = int(spec.compute_activation_exit_epoch(spec.Epoch(start.epoch)))
    # With less churn than this, no consolidation is ever processed.
    consolidates = spec.get_consolidation_churn_limit(state) > spec.MIN_ACTIVATION_BALANCE
    for queue in ["exit", "consolidation"] if consolidates else ["exit"]:
        epoch = max(int(getattr(state, f"earliest_{queue}_epoch")), soonest + rng.randrange(2))
        setattr(state, f"earliest_{queue}_epoch", epoch)
        setattr(state, f"{queue}_balance_to_consume", rng.choice([0, 31, 32, 33]) * ETHER)


def pending_builder_deposits(start: StartState, _: int, rng: Random) -> None:
    """The upgrade to Gloas makes builders of them."""
    for key in rng.choices(BUILDER_KEYS, k=3):
        draft = operations.deposit(start.spec, start.spec.PendingDeposit, key, rng)
        draft.message.withdrawal_credentials = credentials(rng.choice([0xB0, 0xB0, 1]), key)
        # Electra would take it for a validator's as soon as its slot is final.
        draft.message.slot = start.state.slot
        start.state.pending_deposits.append(
            draft.finish(rng, rng.choice([None, None, "signature"]))
        )


def builder_status(start: StartState, _: int, rng: Random) -> None:
    builder = rng.choice(start.state.builders)
    builder.balance = rng.choice([0, ETHER - 1, ETHER, ETHER + 1, 64 * ETHER])
    builder.deposit_epoch = max(start.epoch - rng.choice([1, 2, 3, 50]), 0)
    if rng.randrange(2):
        builder.withdrawable_epoch = start.epoch + rng.randrange(3)


def builder_payments(start: StartState, index: int, rng: Random) -> None:
    """Some are due. The others are of the last epoch, with votes near the quorum."""
    spec, state = start.spec, start.state
    for is_due in rng.choices([True, False], k=rng.choice([1, 4])):
        withdrawal = spec.BuilderPendingWithdrawal(
            fee_recipient=address(index),
            amount=rng.choice([1, ETHER]),
            builder_index=rng.randrange(len(state.builders)),
        )
        weight = int(spec.get_builder_payment_quorum_threshold(state)) + rng.randrange(-1, 2)
        if is_due:
            state.builder_pending_withdrawals.append(withdrawal)
        elif start.epoch:
            state.builder_pending_payments[rng.randrange(SLOTS_PER_EPOCH)] = (
                spec.BuilderPendingPayment(
                    weight=weight, withdrawal=withdrawal, proposer_index=index
                )
            )


StateMutation = Callable[[StartState, int, Random], None]
STATE_MUTATIONS: list[StateMutation] = [
    late_finality,
    participation,
    balance,
    balance,
    inactivity,
    pending_activation,
    exiting,
    slashed,
    withdrawal_sweep,
]
QUEUE_MUTATIONS: list[StateMutation] = [
    pending_deposits,
    pending_withdrawal,
    pending_consolidation,
    spent_churn,
]
BUILDER_MUTATIONS: list[StateMutation] = [builder_status, builder_payments]
