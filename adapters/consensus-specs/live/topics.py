"""The kinds of gossip message. To add one, list it in `KINDS`; its forgeries follow."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from builders import blobs, operations, votes
from builders.forgery import Draft, get_field
from builders.genesis import VALIDATORS
from specs import has_columns, has_requests

# A slashed attester's votes count no more, so these messages slash only them and the newest.
SLASHABLE_ATTESTERS = range(VALIDATORS - 20, VALIDATORS)


@dataclass
class MessageContext:
    """What a message is made from."""

    spec: Any
    state: Any
    slot: int
    rng: Random
    # Of the kind's `validators`, one that no such message has named yet, unless it is a repeat.
    validator: int = 0
    # Of a sidecar: one that a node listens for, and how many blobs its block has.
    index: int = 0
    blobs: int = 0


def attestation(context: MessageContext) -> Draft:
    committee, members = context.rng.choice(
        list(enumerate(votes.committees(context.spec, context.state, context.slot)))
    )
    position = context.rng.randrange(len(members))
    return votes.single_attestation(context.spec, context.state, context.slot, committee, position)


def attestation_subnet(context: MessageContext, message: Any) -> int:
    spec = context.spec
    committee = message.committee_index if has_requests(spec) else message.data.index
    count = spec.get_committee_count_per_slot(context.state, spec.get_current_epoch(context.state))
    committee_offset = int(count) * (int(message.data.slot) % int(spec.SLOTS_PER_EPOCH)) + int(
        committee
    )
    # A node need not listen to those that no committee has.
    return committee_offset % (int(count) * int(spec.SLOTS_PER_EPOCH))


def sync_message(context: MessageContext) -> Draft:
    position = context.rng.randrange(int(context.spec.SYNC_COMMITTEE_SIZE))
    return votes.sync_message(context.spec, context.state, context.slot, position)


def sync_subnet(context: MessageContext, message: Any) -> int:
    members = votes.sync_committee(context.state)
    positions = [
        position
        for position, member in enumerate(members)
        if member == int(message.validator_index)
    ]
    return (
        context.rng.choice(positions or [0])
        * int(context.spec.SYNC_COMMITTEE_SUBNET_COUNT)
        // len(members)
    )


def sidecar(context: MessageContext) -> Draft:
    spec, state = context.spec, context.state
    return blobs.lone_sidecar(spec, state, context.index, context.blobs, context.rng)


def operation(draft: Callable[[Any, Any, int, Random], Draft]) -> Callable[[MessageContext], Draft]:
    return lambda context: draft(context.spec, context.state, context.validator, context.rng)


@dataclass
class MessageKind:
    topic: str
    container: str
    draft: Callable[[MessageContext], Draft] | None = None
    subnet: Callable[[MessageContext, Any], int] | None = None
    # For a message that counts once for each validator: whom it may name, and its field of `Seen`.
    validators: range = range(VALIDATORS)
    seen_field: str | None = None
    # The field that names its slot, if any does.
    slot_field: str | None = None
    is_vote: bool = False
    # For a block or a sidecar, it gives what names its parent.
    header: Callable[[Any], Any] | None = None

    @property
    def is_sidecar(self) -> bool:
        return self.container.endswith("Sidecar")

    def is_in(self, spec: Any) -> bool:
        is_replaced = self.container == "BlobSidecar" and has_columns(spec)
        return hasattr(spec, self.container) and not is_replaced

    def slot(self, message: Any) -> int | None:
        return int(get_field(message, self.slot_field)) if self.slot_field else None

    def type(self, spec: Any) -> Any:
        is_single = self.container == "Attestation" and has_requests(spec)
        return getattr(spec, "SingleAttestation" if is_single else self.container)

    def rule(self, spec: Any) -> Any:
        name = "sync_committee_message" if self.topic == "sync_committee" else self.topic
        return getattr(spec, f"validate_{name}_gossip")


def sidecar_kind(topic: str, container: str) -> MessageKind:
    """On the minimal configuration, each index has a subnet of its own."""
    return MessageKind(
        topic,
        container,
        sidecar,
        lambda context, _: context.index,
        slot_field="signed_block_header.message.slot",
        header=lambda message: message.signed_block_header.message,
    )


KINDS = {
    "block": MessageKind(
        "beacon_block", "SignedBeaconBlock", slot_field="message.slot", header=lambda it: it.message
    ),
    "blob": sidecar_kind("blob_sidecar", "BlobSidecar"),
    "column": sidecar_kind("data_column_sidecar", "DataColumnSidecar"),
    "attestation": MessageKind(
        "beacon_attestation",
        "Attestation",
        attestation,
        attestation_subnet,
        slot_field="data.slot",
        is_vote=True,
    ),
    "aggregate": MessageKind(
        "beacon_aggregate_and_proof",
        "SignedAggregateAndProof",
        lambda it: votes.random_aggregate(it.spec, it.state, it.slot, it.rng),
        slot_field="message.aggregate.data.slot",
        is_vote=True,
    ),
    "sync-vote": MessageKind(
        "sync_committee", "SyncCommitteeMessage", sync_message, sync_subnet, slot_field="slot"
    ),
    "sync-aggregate": MessageKind(
        "sync_committee_contribution_and_proof",
        "SignedContributionAndProof",
        lambda it: votes.sync_contribution(it.spec, it.state, it.slot, it.rng),
        slot_field="message.contribution.slot",
    ),
    "exit": MessageKind(
        "voluntary_exit",
        "SignedVoluntaryExit",
        operation(operations.voluntary_exit),
        seen_field="voluntary_exit_indices",
    ),
    "address-change": MessageKind(
        "bls_to_execution_change",
        "SignedBLSToExecutionChange",
        operation(operations.address_change),
        seen_field="bls_to_execution_change_indices",
    ),
    "proposer-slashing": MessageKind(
        "proposer_slashing",
        "ProposerSlashing",
        operation(operations.proposer_slashing),
        seen_field="proposer_slashing_indices",
    ),
    "attester-slashing": MessageKind(
        "attester_slashing",
        "AttesterSlashing",
        operation(operations.attester_slashing),
        validators=SLASHABLE_ATTESTERS,
        seen_field="attester_slashing_indices",
    ),
}


def sidecar_name(spec: Any) -> str:
    return "column" if has_columns(spec) else "blob"
