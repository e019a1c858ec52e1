"""Builds a block's operations, such as exits. To add an operation, list it in `OPERATIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from builders import votes
from builders.forgery import Draft
from specs import ETHER, SPEC_ERRORS, address, credentials, has_requests, pubkey, sign

AMOUNTS = [ETHER, ETHER + 1, 16 * ETHER, 32 * ETHER - 1, 32 * ETHER, 65 * ETHER, 2_048 * ETHER]


def proposer_slashing(spec: Any, state: Any, validator: int, rng: Random) -> Draft:
    message, slot = spec.ProposerSlashing(), rng.choice([0, int(state.slot), int(state.slot) + 9])
    epoch = spec.compute_epoch_at_slot(spec.Slot(slot))
    domain = spec.get_domain(state, spec.DOMAIN_BEACON_PROPOSER, epoch)
    draft = Draft(message)
    for name in ("signed_header_1", "signed_header_2"):
        header = getattr(message, name).message
        header.slot, header.proposer_index, header.body_root = slot, validator, rng.randbytes(32)
        draft.derived[f"{name}.signature"] = lambda header=header: sign(  # type: ignore[misc]
            spec, [header.proposer_index], header, domain
        )
    return draft


def attester_slashing(spec: Any, state: Any, validator: int, rng: Random) -> Draft:
    """A double vote or a surround vote, with other validators who signed only one side."""
    message, epoch = spec.AttesterSlashing(), int(spec.get_current_epoch(state))
    spans = rng.choice([[(0, epoch), (0, epoch)], [(0, epoch + 2), (1, epoch + 1)]])
    draft = Draft(message)
    for nth, (source, target) in enumerate(spans, 1):
        side = getattr(message, f"attestation_{nth}")
        signers = {validator, rng.choice([validator, max(validator - nth, 0)])}
        side.attesting_indices = type(side.attesting_indices)(data=sorted(signers))
        side.data.source.epoch, side.data.target.epoch = source, target
        side.data.beacon_block_root = rng.randbytes(32)
        draft.derived[f"attestation_{nth}.signature"] = lambda side=side: votes.sign_attestation(  # type: ignore[misc]
            spec, state, side.attesting_indices, side.data
        )
    return draft


def voluntary_exit(spec: Any, state: Any, validator: int, rng: Random) -> Draft:
    signed = spec.SignedVoluntaryExit()
    message, version = signed.message, spec.config.CAPELLA_FORK_VERSION
    message.epoch = rng.choice([0, spec.get_current_epoch(state)])
    message.validator_index = validator
    domain = spec.compute_domain(spec.DOMAIN_VOLUNTARY_EXIT, version, state.genesis_validators_root)
    return Draft(
        signed, {"signature": lambda: sign(spec, [message.validator_index], message, domain)}
    )


def address_change(spec: Any, state: Any, validator: int, _: Random) -> Draft:
    change = spec.BLSToExecutionChange(
        validator_index=validator,
        from_bls_pubkey=pubkey(validator),
        to_execution_address=address(validator),
    )
    domain = spec.compute_domain(
        spec.DOMAIN_BLS_TO_EXECUTION_CHANGE, genesis_validators_root=state.genesis_validators_root
    )
    signed = spec.SignedBLSToExecutionChange(message=change)
    return Draft(signed, {"signature": lambda: sign(spec, [validator], signed.message, domain)})


def late_attestation(spec: Any, state: Any, _: int, rng: Random) -> Draft:
    slot = max(int(state.slot) - rng.choice([1, 1, 2, 3, 8, 9, 15]), 0)
    index, members = rng.choice(list(enumerate(votes.committees(spec, state, slot))))
    return votes.attestation(spec, state, slot, {index: votes.random_bits(len(members), rng)})


def deposit(spec: Any, container: Any, validator: int, rng: Random) -> Draft:
    """`container` is any of the containers that carry one."""
    message = container(
        pubkey=pubkey(validator),
        withdrawal_credentials=credentials(rng.randrange(3), validator),
        amount=rng.choice(AMOUNTS),
    )

    def signature() -> bytes:
        signed_fields = {name: getattr(message, name) for name in spec.DepositMessage.model_fields}
        domain = spec.compute_domain(spec.DOMAIN_DEPOSIT)
        return sign(spec, [validator], spec.DepositMessage(**signed_fields), domain)

    return Draft(message, {"signature": signature})


def deposit_request(spec: Any, state: Any, validator: int, rng: Random) -> Draft:
    depositor = rng.choice([validator, len(state.validators) + rng.randrange(2)])
    draft = deposit(spec, spec.DepositRequest, depositor, rng)
    draft.message.index = state.eth1_data.deposit_count
    return draft


def withdrawal_request(spec: Any, _: Any, validator: int, rng: Random) -> Draft:
    amount = rng.choice([0, 0, 1, 2**64 - 1, *AMOUNTS])
    return Draft(
        spec.WithdrawalRequest(
            source_address=address(validator), validator_pubkey=pubkey(validator), amount=amount
        )
    )


def consolidation_request(spec: Any, state: Any, validator: int, rng: Random) -> Draft:
    compounding = [
        index
        for index, other in enumerate(state.validators)
        if spec.has_compounding_withdrawal_credential(other)
    ]
    target = rng.choice([validator, validator ^ 1, *compounding[:3]])
    return Draft(
        spec.ConsolidationRequest(
            source_address=address(validator),
            source_pubkey=pubkey(validator),
            target_pubkey=pubkey(target),
        )
    )


@dataclass
class Operation:
    draft: Callable[[Any, Any, int, Random], Draft]
    # Where it goes in a block's body, and the specification's function for it.
    body_path: str
    process_function: str

    @property
    def is_request(self) -> bool:
        return self.body_path.startswith("execution_requests")


OPERATIONS = {
    "proposer-slashing": Operation(
        proposer_slashing, "proposer_slashings", "process_proposer_slashing"
    ),
    "attester-slashing": Operation(
        attester_slashing, "attester_slashings", "process_attester_slashing"
    ),
    "attestation": Operation(late_attestation, "attestations", "process_attestation"),
    "exit": Operation(voluntary_exit, "voluntary_exits", "process_voluntary_exit"),
    "address-change": Operation(
        address_change, "bls_to_execution_changes", "process_bls_to_execution_change"
    ),
    "deposit": Operation(deposit_request, "execution_requests.deposits", "process_deposit_request"),
    "withdrawal": Operation(
        withdrawal_request, "execution_requests.withdrawals", "process_withdrawal_request"
    ),
    "consolidation": Operation(
        consolidation_request, "execution_requests.consolidations", "process_consolidation_request"
    ),
}


def is_valid(spec: Any, state: Any, operation: Operation, message: Any) -> bool:
    try:
        getattr(spec, operation.process_function)(state.copy(), message)
    except SPEC_ERRORS:
        return False
    return True


def of_fork(spec: Any) -> dict[str, Operation]:
    return {
        name: operation
        for name, operation in OPERATIONS.items()
        if has_requests(spec) or not operation.is_request
    }
