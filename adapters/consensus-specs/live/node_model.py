"""What one node has taken so far, and what follows from that for its verdicts and its head."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from builders.operations import OPERATIONS, is_valid
from live.block_tree import BlockTree, BuiltBlock, now_ms
from live.fork_choice import ForkChoiceModel
from live.gossip.conditions import IGNORE, REJECT
from live.gossip.seen import merge_seen
from live.gossip.validator import ACCEPT, GossipMessage, GossipValidator
from live.topics import KINDS, sidecar_name
from specs import SPEC_ERRORS, has_requests

# A node did not forward the message, and has no counters that tell why.
REFUSE = "refuse"
EITHER = "either"
NO_BLOCK = "no block could include it"
# The rules with these words refuse a message that a node may keep, and take later.
DEFERRING_RULES = ("future", "not been seen", "not for the current slot")


@dataclass
class Judgement:
    # The node's own, wherever that is legal.
    verdict: str
    rule: str


def verdict_for(given: str | None, refusal: str) -> str:
    """The node's own, unless it only shows that it is some refusal."""
    return given if given and given != REFUSE else refusal


class NodeModel:
    def __init__(self, tree: BlockTree) -> None:
        self.tree, self.fork_choice = tree, ForkChoiceModel(tree)
        self.validator = GossipValidator(self.fork_choice)
        # Without the fork's digest.
        self.topics: set[str] = set()
        # The blocks that it has forwarded.
        self.accepted: set[bytes] = set()

    def sidecar_indices(self, spec: Any) -> list[int]:
        """Those that it listens for."""
        prefix = f"{KINDS[sidecar_name(spec)].topic}_"
        return sorted(int(it.removeprefix(prefix)) for it in self.topics if it.startswith(prefix))

    def import_chain(self, root: bytes) -> BuiltBlock | None:
        """Imports a block and its ancestors. Gives the first of them that is invalid."""
        block = self.tree.blocks[root]
        if root in self.fork_choice.held:
            return None
        if block.parent in self.tree.blocks and (invalid := self.import_chain(block.parent)):
            return invalid
        if block.invalid_reason:
            return None if block.may_be_optimistic else block
        # It is imported later, if its slot has not begun.
        if block.slot <= self.fork_choice.tick() and block.parent in self.fork_choice.held:
            self.fork_choice.import_block(block, is_gossiped=root in self.accepted)
            if root not in self.accepted:
                self.validator.may_have_seen(block)
            self.validator.may_have_sidecars(block)
        return None

    def expectation(self, gossip: GossipMessage, time_ms: int) -> str:
        """What it has to do with a message that it gets now."""
        if gossip.is_unconstrained:
            return EITHER
        if self.validator.verdict(gossip, True, [time_ms])[0] != ACCEPT:
            return REFUSE
        may_refuse = self.validator.verdict(gossip, False, [time_ms])[0] != ACCEPT
        return (
            EITHER if may_refuse or gossip.kind.is_sidecar or self.why_invalid(gossip) else ACCEPT
        )

    def why_invalid(self, gossip: GossipMessage) -> str | None:
        """Gossip needs only some of a message's checks, and a node may make the others too."""
        if gossip.block:
            return gossip.block.invalid_reason
        if gossip.vote:
            block = self.tree.blocks.get(bytes(gossip.vote.data.beacon_block_root))
            is_early = block and block.slot > int(gossip.vote.data.slot)
            return "it is for a block of a later slot" if is_early else None
        operation = next(
            (it for name, it in OPERATIONS.items() if KINDS.get(name) is gossip.kind), None
        )
        if operation and gossip.message is not None:
            state = next(self.validator.head_states(gossip))
            return None if is_valid(gossip.spec, state, operation, gossip.message) else NO_BLOCK
        return None

    def judge(self, gossip: GossipMessage, given: str | None, times_ms: list[int]) -> Judgement:
        verdict, rule, _ = self.validator.verdict(gossip, given == ACCEPT, times_ms)
        if gossip.is_unconstrained or (given == REFUSE and verdict != ACCEPT):
            return Judgement(verdict_for(given, IGNORE if verdict == ACCEPT else verdict), rule)
        if verdict == ACCEPT and given != ACCEPT:
            if gossip.kind.is_sidecar and given != REJECT:
                return Judgement(IGNORE, "its proposer may not be known yet")
            if invalid_reason := self.why_invalid(gossip):
                return Judgement(verdict_for(given, REJECT), invalid_reason)
        if given and {given, verdict} == {IGNORE, REJECT}:
            block = gossip.block
            has_parent = block and block.parent in self.fork_choice.held
            is_invalid = given == REJECT and has_parent and self.why_invalid(gossip)
            if is_invalid or self.validator.may_refuse(gossip, given, times_ms):
                return Judgement(given, rule)
        return Judgement(verdict, rule)

    def record(self, gossip: GossipMessage, is_accepted: bool, times_ms: list[int]) -> None:
        """Notes a message that the node has taken, or may yet take."""
        validator = self.validator
        verdict, rule, seen = validator.verdict(gossip, True, times_ms)
        # What follows from a wrong verdict is no further finding.
        is_kept = is_accepted or any(words in rule for words in DEFERRING_RULES)
        if gossip.message is None:
            if is_accepted and gossip.original:
                self.record(gossip.original, False, times_ms)
            return
        if gossip.block and (is_kept or verdict == ACCEPT):
            validator.may_have_seen(gossip.block)
            self.accepted |= {gossip.block.root} if is_accepted else set()
        elif gossip.block and rule.startswith("block is not the first"):
            validator.may_have_seen(gossip.block)
        if verdict == ACCEPT:
            merge_seen(validator.maybe_seen, seen)
            if is_accepted:
                merge_seen(validator.surely_seen, seen)
        elif is_kept and not gossip.block:
            self.record_kept(gossip)
            if is_accepted:
                validator.may_have_taken(gossip, times_ms[0])
        if verdict == ACCEPT or is_kept:
            # A forged one that is kept may have no committee.
            with suppress(*SPEC_ERRORS):
                validator.may_have_aggregated(gossip)
            self.record_votes(gossip, times_ms[0], is_accepted and verdict == ACCEPT)

    def record_kept(self, gossip: GossipMessage) -> None:
        """As seen, though it does not pass every rule now."""
        message, seen = gossip.message, self.validator.maybe_seen
        if gossip.kind.is_sidecar and gossip.kind.header:
            header = gossip.kind.header(message)
            key = (header.slot, header.proposer_index, message.index)
            self.validator.sidecar_keys(self.tree.forks.first_slots[gossip.spec]).add(key)
        elif gossip.vote and bytes(gossip.vote.data.beacon_block_root) in self.tree.blocks:
            epoch = gossip.vote.data.target.epoch
            if gossip.subnet is None:
                seen.aggregator_epochs.add((epoch, message.message.aggregator_index))
            seen.attestation_validator_epochs |= {(epoch, it) for it in self.voters(gossip)}
        its_time = self.tree.start_ms(self.validator.slot_of(gossip))
        verdict, _, later = self.validator.verdict(gossip, True, [its_time])
        if verdict == ACCEPT:
            merge_seen(seen, later)

    def voters(self, gossip: GossipMessage) -> list[Any]:
        vote, spec = gossip.vote, gossip.spec
        block = self.tree.blocks.get(bytes(vote.data.beacon_block_root))
        if gossip.subnet is not None and has_requests(spec):
            return [vote.attester_index]
        if not (block and block.state) or self.validator.slot_of(gossip) != int(vote.data.slot):
            return []
        try:
            state = self.tree.state_in_epoch(block.root, int(vote.data.slot))
            return list(spec.get_attesting_indices(state, vote))
        except SPEC_ERRORS:
            return []

    def record_votes(self, gossip: GossipMessage, sent_ms: int, is_accepted: bool) -> None:
        tree, fork_choice = self.tree, self.fork_choice
        # Nodes count what is in their pools when a slot starts, if it came some time before.
        gathered = tree.slot_at(now_ms() + tree.slot_ms // 2)
        due_slot = max(gathered, self.validator.slot_of(gossip)) + 1
        due_ms = tree.start_ms(due_slot) if is_accepted else None
        if gossip.kind is KINDS["attester-slashing"]:
            fork_choice.add_equivocators(gossip.message, due_ms)
        elif gossip.vote:
            voters = self.voters(gossip)
            # A node may leave a lone vote out, until it has another to aggregate it with.
            fork_choice.add_vote(voters, gossip.vote.data, sent_ms, due_ms if voters[1:] else None)
