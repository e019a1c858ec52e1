"""Turns that take the next slots for themselves. To add one, list it in `EPISODES`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from builders import operations, votes
from live.block_messages import Proposal, Steps, block_gossip, publish
from live.block_tree import BuiltBlock, now_ms
from live.fork_choice import CLOCK_SLACK_MS
from live.gossip.validator import GossipMessage
from live.proposals import BlockPlan
from live.topics import KINDS
from wire import Json, to_hex

SLOTS = 2
# Building the first block takes about this long.
PREPARATION_MS = 200


def next_block(proposal: Proposal, has_invalid_payload: bool = False) -> BuiltBlock | None:
    """For the next slot, on the head. Nothing, if the episode's slots are not free."""
    proposer, tree = proposal.proposer, proposal.proposer.tree
    slot = tree.slot_at(now_ms() + PREPARATION_MS) + 1
    is_taken = proposer.network.validator.taken_slots().intersection(range(slot, slot + SLOTS))
    if is_taken or tree.forks.last_upgrade(slot + SLOTS + 1) > slot - 2:
        return None
    proposer.network.fork_choice.update_head()
    plan = proposer.honest_plan(slot, proposal.name)
    plan.operations, plan.payload.has_wrong_state_root = 0, has_invalid_payload
    # A node may go on counting the votes of a block that has turned out invalid.
    plan.participation *= not has_invalid_payload
    block = proposer.build(plan)
    return block if block and block.state else None


def wait_for(proposal: Proposal, slot: int, is_late: bool = False) -> Json:
    tree = proposal.proposer.tree
    delay_ms = int(tree.forks.last.get_attestation_due_ms()) + CLOCK_SLACK_MS if is_late else 0
    return {"wait": {"until_ms": tree.start_ms(slot) + delay_ms + CLOCK_SLACK_MS}}


def vote_for(proposal: Proposal, block: BuiltBlock, count: int) -> tuple[list[int], GossipMessage]:
    """Some of those whose slot it is, and their aggregate."""
    spec, state, slot = proposal.proposer.tree.forks.at(block.slot), block.state, block.slot
    index, members = max(enumerate(votes.committees(spec, state, slot)), key=lambda it: len(it[1]))
    bits = [position < count for position in range(len(members))]
    message = votes.aggregate(spec, state, slot, {index: bits}, members[-1]).finish(proposal.rng)
    gossip = GossipMessage("aggregate", KINDS["aggregate"], spec, message)
    return members[:count], gossip


def slashing_of(proposal: Proposal, block: BuiltBlock, voter: int) -> GossipMessage:
    spec, kind = proposal.proposer.tree.forks.at(block.slot), KINDS["attester-slashing"]
    draft = operations.conflicting_votes(spec, block.state, {voter}, proposal.rng)
    return GossipMessage("attester-slashing", kind, spec, draft.finish(proposal.rng))


def race(proposal: Proposal, is_late: bool = False, slashes: bool = False) -> Steps:
    """Two blocks on one parent. First the boost decides between them, and then one vote or none."""
    proposer, nodes, rng = proposal.proposer, proposal.nodes, proposal.rng
    if not (first := next_block(proposal)):
        return
    # The boost is worth about four votes, and a node need not count a lone one.
    count = rng.randint(2, 5)
    first_voters, aggregate = vote_for(proposal, first, count)
    yield wait_for(proposal, first.slot)
    yield from publish(proposer, nodes, first)
    yield aggregate
    second = proposer.build(BlockPlan(proposal.name, first.slot + 1, rng, first.parent))
    if not (second and second.state):
        return
    second_voters, aggregate = vote_for(proposal, second, max(count + rng.randint(-1, 1), 2))
    yield wait_for(proposal, second.slot, is_late)
    yield from publish(proposer, nodes, second)
    yield {"check": {}}
    yield aggregate
    if slashes:
        yield slashing_of(proposal, second, rng.choice(max(first_voters, second_voters, key=len)))
    yield wait_for(proposal, second.slot + 1)
    yield {"check": {}}


def optimistic(proposal: Proposal, is_valid: bool) -> Steps:
    """The engine is syncing when a block comes, and gives its verdict with the block's child."""
    proposer, nodes = proposal.proposer, proposal.nodes
    if not (first := next_block(proposal, has_invalid_payload=not is_valid)):
        return
    first.may_be_optimistic = True
    yield wait_for(proposal, first.slot)
    yield {"engine": {"is_syncing": True}}
    yield block_gossip(proposer, first)
    takers = [name for name, node in nodes.items() if first.root in node.accepted]
    block: dict[str, Any] = {"root": to_hex(first.root), "name": first.name, "nodes": takers}
    yield {"import": block}
    yield {"optimistic": block | {"is_optimistic": True}}
    child = proposer.build(BlockPlan(proposal.name, first.slot + 1, proposal.rng, first.root))
    yield wait_for(proposal, first.slot + 1)
    yield {"engine": {"is_syncing": False}}
    if not (child and child.state):
        return
    if is_valid:
        yield from publish(proposer, nodes, child)
        takers = [name for name in takers if child.root in nodes[name].fork_choice.held]
        yield {"optimistic": block | {"nodes": takers, "is_optimistic": False}}
    else:
        child.may_be_optimistic, gossip = True, block_gossip(proposer, child)
        gossip.is_unconstrained = True
        yield gossip
        yield wait_for(proposal, child.slot, is_late=True)
    yield {"check": {}}


EPISODES: dict[str, Callable[[Proposal], Steps]] = {
    "race": race,
    "race:late": partial(race, is_late=True),
    "race:slashed-voter": partial(race, slashes=True),
    "optimistic": partial(optimistic, is_valid=True),
    "optimistic:invalid": partial(optimistic, is_valid=False),
}
