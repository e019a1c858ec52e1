"""The specification's verdict on a gossip message, given what a node may have seen."""

import dataclasses
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

from builders import votes
from live.block_tree import BuiltBlock
from live.fork_choice import ForkChoiceModel
from live.gossip import conditions
from live.gossip.conditions import IGNORE, REJECT
from live.gossip.seen import SeenCopy, empty_seen
from live.topics import KINDS, MessageKind
from specs import SPEC_ERRORS, failed_rule, has_columns, has_requests

ACCEPT = "accept"
PRUNING_SLOTS = 2
# No state is advanced further than this beyond the clock, whatever slot a message names.
MOST_SLOTS_AHEAD = 16
# Stands for the head in the store that a rule is given.
HEAD = b"\xff" * 32


@dataclass
class GossipMessage:
    name: str
    kind: MessageKind
    # The fork of its topic.
    spec: Any
    # Nothing, if its bytes do not decode.
    message: Any
    subnet: int | None = None
    block: BuiltBlock | None = None
    # What sets it apart, where messages of several names have that in common.
    value_class: str | None = None
    is_honest: bool = False
    # The nodes that it goes to, if not to all.
    recipients: list[str] | None = None
    # Its verdict rests on what a node's engine has told it so far.
    is_unconstrained: bool = False
    # What a malformed one was made from, and a lenient decoder may read it as.
    original: "GossipMessage | None" = None

    def __post_init__(self) -> None:
        self.data: bytes = self.message.encode_bytes()
        self.forwarded_by: set[str] = set()

    @property
    def topic(self) -> str:
        return self.kind.topic + ("" if self.subnet is None else f"_{self.subnet}")

    @property
    def vote(self) -> Any:
        """The attestation, if it is or holds one."""
        if self.message is None or not self.kind.is_vote:
            return None
        return self.message.message.aggregate if self.subnet is None else self.message


def own_sidecar_keys(built: BuiltBlock) -> list[tuple[Any, Any, Any]]:
    block = built.signed.message
    return [(block.slot, block.proposer_index, sidecar.index) for sidecar in built.sidecars]


class RuleStates:
    """The states that a rule reads: one for the head, and each other at the message's slot."""

    def __init__(self, fork_choice: ForkChoiceModel, head_state: Any, slot: int) -> None:
        self.fork_choice, self.head_state, self.slot = fork_choice, head_state, slot

    def __contains__(self, root: Any) -> bool:
        return bytes(root) in self.fork_choice.held

    def __getitem__(self, root: Any) -> Any:
        if bytes(root) == HEAD:
            return self.head_state
        if root not in self:
            raise KeyError(root)
        return self.fork_choice.tree.state_at(bytes(root), self.slot)


@contextmanager
def given_states(spec: Any) -> Iterator[None]:
    """Has a rule take its states as `RuleStates` gives them. Its own cannot cross a fork."""
    originals = spec.get_head, spec.process_slots
    spec.get_head, spec.process_slots = lambda _: SimpleNamespace(root=HEAD), lambda *_: None
    try:
        yield
    finally:
        spec.get_head, spec.process_slots = originals


@cache
def parameters(rule: Any) -> list[str]:
    return list(inspect.signature(rule).parameters)


class GossipValidator:
    """A node may also count as seen what came in a block, or by another way than gossip."""

    def __init__(self, fork_choice: ForkChoiceModel) -> None:
        self.fork_choice, self.tree = fork_choice, fork_choice.tree
        self.surely_seen = empty_seen(self.tree.forks)
        self.maybe_seen = empty_seen(self.tree.forks)
        self.finalized, self.finalized_at_slot = fork_choice.store.finalized_checkpoint, 0

    def verdict(
        self, gossip: GossipMessage, accepted: bool, times_ms: list[int]
    ) -> tuple[str, str, Any]:
        """The node read its clock at one of these times, so it is right if it fits any.

        It also gives the parts of what has been seen that the rule has touched.
        """
        self.prune_finalized_operations()
        if "current_time_ms" not in parameters(gossip.kind.rule(gossip.spec)):
            times_ms = times_ms[:1]
        found = []
        for state in self.head_states(gossip):
            for time_ms in times_ms:
                seen = SeenCopy(self.surely_seen if accepted else self.maybe_seen)
                found.append((*self.run_rule(gossip, seen, state, time_ms), seen))
                if (found[-1][0] == ACCEPT) == accepted:
                    return found[-1]
        return found[len(times_ms) - 1]

    def may_refuse(self, gossip: GossipMessage, refusal: str, times_ms: list[int]) -> bool:
        """Whether, at one of these times, the message breaks a condition with this refusal."""
        if gossip.message is None:
            # The specification asks only that it fails validation.
            return True
        rule = gossip.kind.rule(gossip.spec)
        for state in self.head_states(gossip):
            for time_ms in times_ms:
                arguments = self.arguments(gossip, SeenCopy(self.maybe_seen), state, time_ms)
                with given_states(gossip.spec):
                    if refusal in conditions.failure_verdicts(gossip.spec, rule, arguments):
                        return True
        return False

    def prune_finalized_operations(self) -> None:
        """No node can remember them for ever. It prunes its pools soon after finality moves."""
        slot, finalized = self.fork_choice.tick(), self.fork_choice.store.finalized_checkpoint
        if finalized != self.finalized:
            self.finalized, self.finalized_at_slot = finalized, slot
        for kind in KINDS.values():
            if kind.seen_field and slot <= self.finalized_at_slot + PRUNING_SLOTS:
                getattr(self.surely_seen, kind.seen_field).clear()

    def slot_of(self, gossip: GossipMessage) -> int:
        now = self.tree.current_slot()
        named = gossip.kind.slot(gossip.message) if gossip.message is not None else None
        return now if named is None or named > now + MOST_SLOTS_AHEAD else named

    def head_states(self, gossip: GossipMessage) -> Iterator[Any]:
        """The rules read the head's state. A node advances that, and has a vote's own target's."""
        fork_choice, slot = self.fork_choice, self.slot_of(gossip)
        yield self.tree.state_in_epoch(fork_choice.head, slot)
        if gossip.vote:
            voted = bytes(gossip.vote.data.beacon_block_root)
            if voted in fork_choice.held and voted != fork_choice.head:
                yield self.tree.state_in_epoch(voted, slot)
        elif gossip.kind.seen_field:
            # An operation is valid on one branch and not on another, and the head may have moved.
            recent = [it for it in fork_choice.tips() if self.tree.blocks[it].slot > slot - 8]
            yield from (self.tree.blocks[root].state for root in {fork_choice.head, *recent})

    def run_rule(
        self, gossip: GossipMessage, seen: Any, head_state: Any, time_ms: int
    ) -> tuple[str, str]:
        spec = gossip.spec
        if gossip.message is None:
            return REJECT, "its SSZ does not decode"
        arguments = self.arguments(gossip, seen, head_state, time_ms)
        try:
            with given_states(spec):
                gossip.kind.rule(spec)(*arguments)
        except spec.GossipIgnore as error:
            return IGNORE, str(error)
        except spec.GossipReject as error:
            return REJECT, str(error)
        except SPEC_ERRORS as error:
            return REJECT, failed_rule(error)
        return ACCEPT, "it passes every rule"

    def arguments(
        self, gossip: GossipMessage, seen: Any, head_state: Any, time_ms: int
    ) -> list[Any]:
        spec, slot = gossip.spec, self.slot_of(gossip)
        # It is made now, since `given_states` turns `process_slots` off.
        parent = gossip.kind.header and bytes(gossip.kind.header(gossip.message).parent_root)
        if parent in self.fork_choice.held:
            self.tree.state_at(parent, slot)
        states = RuleStates(self.fork_choice, head_state, slot)
        store = dataclasses.replace(self.fork_choice.store, block_states=states)
        further = {
            "current_time_ms": spec.Uint64(time_ms),
            "subnet_id": spec.SubnetID(gossip.subnet or 0),
            "block_payload_statuses": {},
        }
        names = parameters(gossip.kind.rule(spec))[3:]
        return [seen, store, gossip.message, *(further[name] for name in names)]

    def may_have_seen(self, built: BuiltBlock) -> None:
        """The block, and all that it holds or that comes with it."""
        spec, block, seen = self.tree.forks.at(built.slot), built.signed.message, self.maybe_seen
        body, key = block.body, (block.slot, block.proposer_index)
        if key in seen.proposer_slots:
            # A node may publish the slashing itself.
            seen.proposer_slashing_indices.add(block.proposer_index)
        seen.proposer_slots.add(key)
        if built.state is None:
            return
        for data in (attestation.data for attestation in body.attestations):
            root = spec.hash_tree_root(data)
            for index, members in enumerate(votes.committees(spec, built.state, int(data.slot))):
                committee = (root, spec.CommitteeIndex(index)) if has_requests(spec) else root
                seen.aggregate_data_roots.setdefault(committee, set()).add((True,) * len(members))
        seen.voluntary_exit_indices |= {it.message.validator_index for it in body.voluntary_exits}
        for change in body.bls_to_execution_changes:
            seen.bls_to_execution_change_indices.add(change.message.validator_index)
        for slashing in body.proposer_slashings:
            seen.proposer_slashing_indices.add(slashing.signed_header_1.message.proposer_index)
        for slashing in body.attester_slashings:
            seen.attester_slashing_indices.update(slashing.attestation_1.attesting_indices)

    def may_have_taken(self, gossip: GossipMessage, time_ms: int) -> None:
        """As if it had passed every condition."""
        arguments = self.arguments(gossip, self.maybe_seen, next(self.head_states(gossip)), time_ms)
        with given_states(gossip.spec):
            conditions.note_as_seen(gossip.kind.rule(gossip.spec), arguments)

    def may_have_aggregated(self, gossip: GossipMessage) -> None:
        """A node may join each vote that it has taken with the others for the same thing."""
        spec, message, seen = gossip.spec, gossip.message, self.maybe_seen
        state = next(self.head_states(gossip))
        if gossip.vote:
            data, known = gossip.vote.data, seen.aggregate_data_roots
            key = spec.hash_tree_root(data)
            if gossip.subnet is not None and has_requests(spec):
                key = (key, message.committee_index)
                members = spec.get_beacon_committee(state, data.slot, message.committee_index)
                bits = [member == message.attester_index for member in members]
            else:
                committee = has_requests(spec) and spec.get_committee_indices(
                    gossip.vote.committee_bits
                )
                key, bits = (key, committee[0]) if committee else key, gossip.vote.aggregation_bits
        elif gossip.kind is KINDS["sync-vote"] and gossip.subnet is not None:
            key = (message.slot, message.beacon_block_root, spec.Uint64(gossip.subnet))
            own = state.validators[message.validator_index].pubkey
            bits = [it == own for it in spec.get_sync_subcommittee_pubkeys(state, key[2])]
            known = seen.sync_contribution_data
        elif gossip.kind is KINDS["sync-aggregate"]:
            part, known = message.message.contribution, seen.sync_contribution_data
            key = (part.slot, part.beacon_block_root, part.subcommittee_index)
            bits = part.aggregation_bits
        else:
            return
        alike = [it for it in known.setdefault(key, set()) if len(it) == len(bits)]
        known[key].add(tuple(map(any, zip(bits, *alike, strict=True))))

    def may_have_sidecars(self, built: BuiltBlock) -> None:
        for key in own_sidecar_keys(built):
            self.sidecar_keys(built.slot).add(key)

    def unseen_sidecars(self, built: BuiltBlock) -> set[int]:
        """The indices of the block's that no other has taken the place of."""
        keys = own_sidecar_keys(built)
        return {int(key[2]) for key in keys if key not in self.sidecar_keys(built.slot)}

    def sidecar_keys(self, slot: int) -> Any:
        is_column = has_columns(self.tree.forks.at(slot))
        seen = self.maybe_seen
        return seen.data_column_sidecar_tuples if is_column else seen.blob_sidecar_tuples

    def taken_slots(self) -> set[int]:
        return {int(slot) for slot, _ in self.maybe_seen.proposer_slots}
