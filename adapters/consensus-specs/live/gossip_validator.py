"""The specification's verdict on a gossip message, given what a node may have seen."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any

from builders import votes
from live import gossip_conditions
from live.fork_choice import ForkChoiceModel
from live.gossip_conditions import IGNORE, REJECT
from live.topics import KINDS, MessageKind
from specs import SPEC_ERRORS, failed_rule, has_requests

ACCEPT = "accept"
PRUNING_SLOTS = 2


@dataclass
class GossipMessage:
    name: str
    kind: MessageKind
    # Nothing, if its bytes do not decode.
    message: Any
    subnet: int | None
    # What sets it apart, where messages of several names have that in common.
    value_class: str | None = None


def copy_seen(seen: Any) -> Any:
    def copy(entries: Any) -> Any:
        return (
            {key: it.copy() for key, it in entries.items()}
            if isinstance(entries, dict)
            else set(entries)
        )

    return type(seen)(**{name: copy(entries) for name, entries in vars(seen).items()})


def merge_seen(seen: Any, more: Any) -> None:
    for name, entries in vars(more).items():
        if isinstance(entries, dict):
            for key, values in entries.items():
                getattr(seen, name).setdefault(key, set()).update(values)
        else:
            getattr(seen, name).update(entries)


class GossipValidator:
    """A node may also count as seen what came in a block, or by another way than gossip."""

    def __init__(self, fork_choice: ForkChoiceModel) -> None:
        self.fork_choice, self.spec = fork_choice, fork_choice.spec
        empty = {it.name: it.type() for it in dataclasses.fields(self.spec.Seen)}  # type: ignore[operator]
        self.surely_seen = self.spec.Seen(**empty)
        self.maybe_seen = copy_seen(self.surely_seen)
        self.finalized, self.finalized_at_slot = fork_choice.store.finalized_checkpoint, 0

    def verdict(
        self, gossip: GossipMessage, accepted: bool, times_ms: list[int]
    ) -> tuple[str, str]:
        """The node read its clock at one of these times, so it is right if it fits any."""
        self.prune_finalized_operations()
        for time_ms in times_ms:
            seen = copy_seen(self.surely_seen if accepted else self.maybe_seen)
            verdict, rule = self.run_rule(gossip, seen, time_ms)
            if (verdict == ACCEPT) == accepted:
                break
        if accepted and verdict == ACCEPT:
            self.surely_seen = seen
        if verdict == ACCEPT:
            merge_seen(self.maybe_seen, seen)
        elif accepted and isinstance(gossip.message, self.spec.SignedBeaconBlock):
            self.may_have_seen(gossip.message.message, None)
        return verdict, rule

    def may_refuse(self, gossip: GossipMessage, refusal: str, times_ms: list[int]) -> bool:
        """Whether, at one of these times, the message breaks a condition with this refusal."""
        if gossip.message is None:
            # The specification asks only that it fails validation.
            return True
        rule, store = gossip.kind.rule(self.spec), self.fork_choice.store
        with self.fork_choice.cached_head():
            return any(
                refusal
                in gossip_conditions.failure_verdicts(
                    self.spec,
                    rule,
                    copy_seen(self.maybe_seen),
                    store,
                    gossip.message,
                    **self.rule_arguments(gossip, time_ms),
                )
                for time_ms in times_ms
            )

    def prune_finalized_operations(self) -> None:
        """No node can remember them for ever. It prunes its pools soon after finality moves."""
        slot, finalized = self.fork_choice.tick(), self.fork_choice.store.finalized_checkpoint
        if finalized != self.finalized:
            self.finalized, self.finalized_at_slot = finalized, slot
        for kind in KINDS.values():
            if kind.seen_field and slot <= self.finalized_at_slot + PRUNING_SLOTS:
                getattr(self.surely_seen, kind.seen_field).clear()

    def run_rule(self, gossip: GossipMessage, seen: Any, time_ms: int) -> tuple[str, str]:
        spec, rule = self.spec, gossip.kind.rule(self.spec)
        if gossip.message is None:
            return REJECT, "its SSZ does not decode"
        try:
            with self.fork_choice.cached_head():
                rule(
                    seen,
                    self.fork_choice.store,
                    gossip.message,
                    **self.rule_arguments(gossip, time_ms),
                )
        except spec.GossipIgnore as error:
            return IGNORE, str(error)
        except spec.GossipReject as error:
            return REJECT, str(error)
        except SPEC_ERRORS as error:
            return REJECT, failed_rule(error)
        return ACCEPT, "it passes every rule"

    def rule_arguments(self, gossip: GossipMessage, time_ms: int) -> dict[str, Any]:
        """The further arguments that its rule takes."""
        available = {
            "current_time_ms": self.spec.Uint64(time_ms),
            "subnet_id": self.spec.SubnetID(gossip.subnet or 0),
            "block_payload_statuses": {},
        }
        wanted = inspect.signature(gossip.kind.rule(self.spec)).parameters
        return {name: value for name, value in available.items() if name in wanted}

    def may_have_seen(self, block: Any, state: Any) -> None:
        spec = self.spec
        self.maybe_seen.proposer_slots.add((block.slot, block.proposer_index))
        for data in (attestation.data for attestation in block.body.attestations if state):
            root = spec.hash_tree_root(data)
            for index, members in enumerate(votes.committees(spec, state, int(data.slot))):
                key = (root, spec.CommitteeIndex(index)) if has_requests(spec) else root
                everyone = (True,) * len(members)
                self.maybe_seen.aggregate_data_roots.setdefault(key, set()).add(everyone)

    def taken_slots(self) -> set[int]:
        return {int(slot) for slot, _ in self.maybe_seen.proposer_slots}
