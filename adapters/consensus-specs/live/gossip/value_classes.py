"""What a message shares with those of other names, so that a node's one fault is one finding."""

from typing import Any

from eth_consensus_specs.utils import bls

from builders.forgery import SIGNATURE_BYTES
from live.gossip.validator import GossipMessage, GossipValidator
from live.topics import KINDS
from specs import has_requests

# A double cannot hold it.
OVER_2_POW_53 = "a number over 2^53"
# A library refuses it on decoding, before any check of a signature.
INVALID_POINT = "a signature that is infinity, or not in the group"
# It is valid only by the allowance for clocks that differ.
NEXT_OR_LAST_SLOT = "a sync committee's message for the next or the last slot"
OLD_TARGET = "a vote for an old target"
SHARED_DATA = "an aggregate with the data of another committee's"
OTHER_SUBNET = "a sync vote that has come on another subnet"
OVERLAPPING = "a sync aggregate that has some of another's votes"
# These may be why a valid message is refused, and say nothing of an invalid one.
OF_VALID_MESSAGES = (OLD_TARGET, SHARED_DATA, OTHER_SUBNET, OVERLAPPING)


def of_forged_value(forged: Any) -> str | None:
    if isinstance(forged, int):
        return OVER_2_POW_53 if int(forged) > 2**53 else None
    if isinstance(forged, bytes) and len(forged) == SIGNATURE_BYTES:
        is_infinity = bytes(forged) == bls.G2_POINT_AT_INFINITY
        is_point = bls._valid_signature_point(bytes(forged)) is not None
        return INVALID_POINT if is_infinity or not is_point else None
    return None


def of_message(gossip: GossipMessage, validator: GossipValidator) -> str | None:
    message, spec, seen = gossip.message, gossip.spec, validator.maybe_seen
    is_vote, is_aggregate = (gossip.kind is KINDS[it] for it in ("sync-vote", "sync-aggregate"))
    slot = gossip.kind.slot(message) or 0
    if (is_vote or is_aggregate) and abs(slot - validator.tree.current_slot()) == 1:
        return NEXT_OR_LAST_SLOT
    if is_vote:
        voters = (key[:2] for key in seen.sync_message_validator_slots)
        return OTHER_SUBNET if (message.slot, message.validator_index) in voters else None
    if is_aggregate:
        part = message.message.contribution
        key = (part.slot, part.beacon_block_root, part.subcommittee_index)
        pairs = (
            zip(it, part.aggregation_bits, strict=True)
            for it in seen.sync_contribution_data.get(key, ())
        )
        return OVERLAPPING if any(any(map(all, it)) for it in pairs) else None
    if gossip.name.endswith(":old-target"):
        return OLD_TARGET
    if gossip.kind is KINDS["aggregate"] and has_requests(spec):
        root, own = (
            spec.hash_tree_root(gossip.vote.data),
            spec.get_committee_indices(gossip.vote.committee_bits),
        )
        keys = (it for it in seen.aggregate_data_roots if isinstance(it, tuple))
        return SHARED_DATA if any(it[0] == root and it[1] not in own for it in keys) else None
    return None
