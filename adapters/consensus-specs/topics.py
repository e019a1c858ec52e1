"""What is gossiped. To add a kind of message, list it in `KINDS`; its forgeries follow."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import operations
import votes
from forgery import Draft
from genesis import VALIDATORS
from network import has_requests

# A slashed attester's votes count no more, so most are spared.
SLASHABLE_ATTESTERS = range(VALIDATORS - 20, VALIDATORS)


@dataclass
class Scene:
    """What a message is made from."""

    spec: Any
    state: Any
    slot: int
    rng: Random
    # Of the kind's `validators`, one that no such message has named yet.
    validator: int = 0


def attestation(at: Scene) -> Draft:
    committee, members = at.rng.choice(
        list(enumerate(votes.committees(at.spec, at.state, at.slot)))
    )
    seat = at.rng.randrange(len(members))
    return votes.single_attestation(at.spec, at.state, at.slot, committee, seat)


def attestation_subnet(at: Scene, message: Any) -> int:
    spec = at.spec
    committee = message.committee_index if has_requests(spec) else message.data.index
    count = spec.get_committee_count_per_slot(at.state, spec.get_current_epoch(at.state))
    place = int(count) * (int(message.data.slot) % int(spec.SLOTS_PER_EPOCH)) + int(committee)
    return place % int(spec.config.ATTESTATION_SUBNET_COUNT)


def sync_message(at: Scene) -> Draft:
    seat = at.rng.randrange(int(at.spec.SYNC_COMMITTEE_SIZE))
    return votes.sync_message(at.spec, at.state, at.slot, seat)


def sync_subnet(at: Scene, message: Any) -> int:
    members = votes.sync_committee(at.state)
    seats = [seat for seat, member in enumerate(members) if member == int(message.validator_index)]
    return at.rng.choice(seats or [0]) * int(at.spec.SYNC_COMMITTEE_SUBNET_COUNT) // len(members)


def operation(draft: Callable[[Any, Any, int, Random], Draft]) -> Callable[[Scene], Draft]:
    return lambda at: draft(at.spec, at.state, at.validator, at.rng)


@dataclass
class Kind:
    topic: str
    container: str
    draft: Callable[[Scene], Draft] | None = None
    subnet: Callable[[Scene, Any], int] | None = None
    # For a message that counts once for each validator: whom it may name, and its field of `Seen`.
    validators: range = range(VALIDATORS)
    once: str | None = None

    def type(self, spec: Any) -> Any:
        is_single = self.container == "Attestation" and has_requests(spec)
        return getattr(spec, "SingleAttestation" if is_single else self.container)

    def rule(self, spec: Any) -> Any:
        name = "sync_committee_message" if self.topic == "sync_committee" else self.topic
        return getattr(spec, f"validate_{name}_gossip")


KINDS = {
    "block": Kind("beacon_block", "SignedBeaconBlock"),
    "attestation": Kind("beacon_attestation", "Attestation", attestation, attestation_subnet),
    "aggregate": Kind(
        "beacon_aggregate_and_proof",
        "SignedAggregateAndProof",
        lambda at: votes.aggregate(at.spec, at.state, at.slot, at.rng),
    ),
    "sync-vote": Kind("sync_committee", "SyncCommitteeMessage", sync_message, sync_subnet),
    "sync-aggregate": Kind(
        "sync_committee_contribution_and_proof",
        "SignedContributionAndProof",
        lambda at: votes.sync_contribution(at.spec, at.state, at.slot, at.rng),
    ),
    "exit": Kind(
        "voluntary_exit",
        "SignedVoluntaryExit",
        operation(operations.voluntary_exit),
        once="voluntary_exit_indices",
    ),
    "address-change": Kind(
        "bls_to_execution_change",
        "SignedBLSToExecutionChange",
        operation(operations.address_change),
        once="bls_to_execution_change_indices",
    ),
    "proposer-slashing": Kind(
        "proposer_slashing",
        "ProposerSlashing",
        operation(operations.proposer_slashing),
        once="proposer_slashing_indices",
    ),
    "attester-slashing": Kind(
        "attester_slashing",
        "AttesterSlashing",
        operation(operations.attester_slashing),
        validators=SLASHABLE_ATTESTERS,
        once="attester_slashing_indices",
    ),
}
