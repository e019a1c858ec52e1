"""The specification's verdict on a gossip message, given what a node may have seen."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any

import conditions
import votes
from conditions import IGNORE, REJECT
from mirror import Mirror
from network import INVALID, has_requests, reason
from topics import KINDS, Kind

ACCEPT = "accept"
PRUNING_SLOTS = 2


@dataclass
class Gossip:
    name: str
    kind: Kind
    # Nothing, if its bytes do not decode.
    message: Any
    subnet: int | None
    # What sets it apart, where messages of several names have that in common.
    trait: str | None = None


def copied(seen: Any) -> Any:
    def copy(held: Any) -> Any:
        return {key: it.copy() for key, it in held.items()} if isinstance(held, dict) else set(held)

    return type(seen)(**{name: copy(held) for name, held in vars(seen).items()})


def absorb(seen: Any, more: Any) -> None:
    for name, held in vars(more).items():
        if isinstance(held, dict):
            for key, values in held.items():
                getattr(seen, name).setdefault(key, set()).update(values)
        else:
            getattr(seen, name).update(held)


class Referee:
    """A node may also count as seen what came in a block, or by another way than gossip."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror, self.spec = mirror, mirror.spec
        empty = {it.name: it.type() for it in dataclasses.fields(self.spec.Seen)}  # type: ignore[operator]
        self.surely_seen = self.spec.Seen(**empty)
        self.maybe_seen = copied(self.surely_seen)
        self.final, self.final_since = mirror.store.finalized_checkpoint, 0

    def verdict(self, gossip: Gossip, accepted: bool, times_ms: list[int]) -> tuple[str, str]:
        """The node read its clock at one of these times, and gets the benefit of the doubt."""
        self.forget_final_operations()
        for time_ms in times_ms:
            seen = copied(self.surely_seen if accepted else self.maybe_seen)
            verdict, rule = self.apply(gossip, seen, time_ms)
            if (verdict == ACCEPT) == accepted:
                break
        if accepted and verdict == ACCEPT:
            self.surely_seen = seen
        if verdict == ACCEPT:
            absorb(self.maybe_seen, seen)
        elif accepted and isinstance(gossip.message, self.spec.SignedBeaconBlock):
            self.may_have_seen(gossip.message.message, None)
        return verdict, rule

    def may_refuse(self, gossip: Gossip, refusal: str, times_ms: list[int]) -> bool:
        """Whether, at one of these times, the message breaks a condition with this refusal."""
        if gossip.message is None:
            # The specification asks only that it fails validation.
            return True
        rule, store = gossip.kind.rule(self.spec), self.mirror.store
        with self.mirror.settled_head():
            return any(
                refusal
                in conditions.refusals(
                    self.spec,
                    rule,
                    copied(self.maybe_seen),
                    store,
                    gossip.message,
                    **self.context(gossip, time_ms),
                )
                for time_ms in times_ms
            )

    def forget_final_operations(self) -> None:
        """No node can remember them for ever. It prunes its pools soon after finality moves."""
        slot, final = self.mirror.tick(), self.mirror.store.finalized_checkpoint
        if final != self.final:
            self.final, self.final_since = final, slot
        for kind in KINDS.values():
            if kind.once and slot <= self.final_since + PRUNING_SLOTS:
                getattr(self.surely_seen, kind.once).clear()

    def apply(self, gossip: Gossip, seen: Any, time_ms: int) -> tuple[str, str]:
        spec, rule = self.spec, gossip.kind.rule(self.spec)
        if gossip.message is None:
            return REJECT, "its SSZ does not decode"
        try:
            with self.mirror.settled_head():
                rule(seen, self.mirror.store, gossip.message, **self.context(gossip, time_ms))
        except spec.GossipIgnore as error:
            return IGNORE, str(error)
        except spec.GossipReject as error:
            return REJECT, str(error)
        except INVALID as error:
            return REJECT, reason(error)
        return ACCEPT, "it passes every rule"

    def context(self, gossip: Gossip, time_ms: int) -> dict[str, Any]:
        """The further arguments that its rule takes."""
        offered = {
            "current_time_ms": self.spec.Uint64(time_ms),
            "subnet_id": self.spec.SubnetID(gossip.subnet or 0),
            "block_payload_statuses": {},
        }
        wanted = inspect.signature(gossip.kind.rule(self.spec)).parameters
        return {name: value for name, value in offered.items() if name in wanted}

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
