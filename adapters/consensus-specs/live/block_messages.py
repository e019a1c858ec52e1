"""The hostile peer's blocks. To add a way of proposing one, list it in `MODES`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from builders import blobs
from forks import SLOTS_PER_EPOCH
from live.block_tree import BuiltBlock
from live.gossip.validator import GossipMessage
from live.node_model import NodeModel
from live.proposals import BlockPlan, Proposer
from live.topics import KINDS, sidecar_name
from specs import has_blobs, has_columns
from wire import Json, to_hex

# What dissent does next: it gossips a message, or does what `steps.rs` says of the rest.
Step = GossipMessage | Json
Steps = Iterator[Step]
# How far back a competing branch may start.
DEEPEST_FORK = 2 * SLOTS_PER_EPOCH
NO_DATA = "its data is not available"


@dataclass
class Proposal:
    """One turn of the hostile peer."""

    proposer: Proposer
    nodes: dict[str, NodeModel]
    name: str
    rng: Random
    forgery_rng: Random

    def plan(self, slot: int | None = None) -> BlockPlan:
        """Without a slot, in a free one."""
        rng, free = self.rng, self.proposer.free_slots()
        slot = slot or rng.choice([free[-1], rng.choice(free)])
        share = rng.choice([0, 0.3, 1]) * self.proposer.voting_share(slot)
        return BlockPlan(self.name, slot, rng, participation=share, forgery_rng=self.forgery_rng)

    def publish(self, plan: BlockPlan) -> Steps:
        if block := self.proposer.build(plan):
            yield from publish(self.proposer, self.nodes, block)


def block_gossip(proposer: Proposer, block: BuiltBlock, is_honest: bool = False) -> GossipMessage:
    spec, signed = proposer.tree.forks.at(block.slot), block.signed
    return GossipMessage(block.name, KINDS["block"], spec, signed, block=block, is_honest=is_honest)


def sidecar_gossip(
    proposer: Proposer,
    nodes: dict[str, NodeModel],
    block: BuiltBlock,
    most: int | None = None,
) -> Iterator[GossipMessage]:
    """The block's sidecars that each node listens for, or the first `most` of those."""
    spec = proposer.tree.forks.at(block.slot)
    wanted = {node: model.sidecar_indices(spec)[:most] for node, model in nodes.items()}
    name = sidecar_name(spec)
    for index, sidecar in enumerate(block.sidecars):
        if recipients := [node for node in nodes if index in wanted[node]]:
            yield GossipMessage(
                name, KINDS[name], spec, sidecar, index, is_honest=True, recipients=recipients
            )


def publish(
    proposer: Proposer, nodes: dict[str, NodeModel], block: BuiltBlock, is_honest: bool = False
) -> Steps:
    """With its data. A node that accepts a valid one has to import it."""
    sidecars = list(sidecar_gossip(proposer, nodes, block))
    yield from sidecars
    yield block_gossip(proposer, block, is_honest)
    if block.invalid_reason or block.slot > proposer.tree.current_slot():
        return
    for name, node in nodes.items():
        if block.root in node.accepted and node.fork_choice.extends_finality(block):
            has_refused = sidecars and all(name not in it.forwarded_by for it in sidecars)
            what = "one whose sidecars it has refused" if has_refused else block.name
            yield {"import": {"root": to_hex(block.root), "name": what, "nodes": [name]}}


def equivocation(proposal: Proposal) -> Steps:
    proposer = proposal.proposer
    seen = {int(slot) for slot, _ in proposer.network.validator.surely_seen.proposer_slots}
    if slots := sorted(seen.intersection(proposer.open_slots())):
        yield from proposal.publish(proposal.plan(proposal.rng.choice(slots[-3:])))


def early(proposal: Proposal) -> Steps:
    tree, taken = proposal.proposer.tree, proposal.proposer.network.validator.taken_slots()
    now = tree.current_slot()
    slot = now + proposal.rng.choice([1, 2, 9]) | 1
    if slot not in taken and tree.forks.last_upgrade(slot) <= now:
        yield from proposal.publish(BlockPlan(proposal.name, slot, proposal.rng))


def late(proposal: Proposal) -> Steps:
    proposer = proposal.proposer
    epoch = proposer.network.fork_choice.store.finalized_checkpoint.epoch
    slot = int(epoch) * SLOTS_PER_EPOCH - proposal.rng.choice([1, 3, 9])
    if slot > proposer.tree.forks.last_upgrade(proposer.tree.current_slot()):
        yield from proposal.publish(BlockPlan(proposal.name, slot, proposal.rng))


def withheld_parent(proposal: Proposal) -> Steps:
    """The parent is served to a node that asks for it."""
    proposer, free = proposal.proposer, proposal.proposer.free_slots()
    parent = len(free) > 1 and proposer.build(proposal.plan(free[-2]))
    if parent and not parent.invalid_reason:
        for node in (proposer.network, *proposal.nodes.values()):
            node.validator.may_have_seen(parent)
        yield from proposal.publish(BlockPlan(proposal.name, free[-1], proposal.rng, parent.root))


def on_any_branch(proposal: Proposal) -> BlockPlan:
    """On a recent block that finality has not ruled out, and most often on a tip."""
    proposer, plan = proposal.proposer, proposal.plan()
    tree, fork_choice = proposer.tree, proposer.network.fork_choice
    final = bytes(fork_choice.store.unrealized_finalized_checkpoint.root)
    parents = [
        root
        for root in map(bytes, fork_choice.store.blocks)
        if plan.slot - DEEPEST_FORK <= tree.blocks[root].slot < plan.slot
        and tree.ancestor(root, proposer.finalized_slot()) == final
    ]
    tips = [it for it in fork_choice.tips() if it in parents and it != fork_choice.head]
    plan.parent = proposal.rng.choice([*parents, *tips * 4] or [None])
    return plan


def competing(proposal: Proposal) -> Steps:
    yield from publish_if_safe(proposal, on_any_branch(proposal))


def late_justification(proposal: Proposal) -> Steps:
    """It has every vote of the last epoch's length, which the honest chain may have lacked."""
    plan = on_any_branch(proposal)
    plan.participation, plan.voted_slots = 1, SLOTS_PER_EPOCH
    yield from publish_if_safe(proposal, plan)


def publish_if_safe(proposal: Proposal, plan: BlockPlan) -> Steps:
    """The specification is silent on two branches that are both final."""
    proposer = proposal.proposer
    if not (block := proposer.build(plan)):
        return
    if block.state:
        pulled_up = block.state.copy()
        proposer.tree.forks.at(block.slot).process_justification_and_finalization(pulled_up)
        final = pulled_up.finalized_checkpoint
        slot = int(final.epoch) * SLOTS_PER_EPOCH
        if slot and proposer.network.fork_choice.ancestor(slot) != bytes(final.root):
            return
    yield from publish(proposer, proposal.nodes, block)
    yield {"check": {}}


def with_operations(proposal: Proposal) -> Steps:
    plan = proposal.plan()
    plan.operations = proposal.rng.randint(1, 4)
    yield from proposal.publish(plan)


def invalid_operation(proposal: Proposal) -> Steps:
    plan = proposal.plan()
    plan.has_invalid_operation = True
    yield from proposal.publish(plan)


def invalid_payload(proposal: Proposal) -> Steps:
    plan = proposal.plan()
    plan.payload.has_wrong_state_root = True
    yield from proposal.publish(plan)


def with_blobs(proposal: Proposal, most: bool = False) -> BuiltBlock | None:
    plan = proposal.plan()
    spec = proposal.proposer.tree.forks.at(plan.slot)
    if not has_blobs(spec):
        return None
    plan.payload.blobs = (
        blobs.most_in_block(spec, plan.slot) if most else proposal.rng.randint(1, 2)
    )
    block = proposal.proposer.build(plan)
    return block if block and block.sidecars and not block.invalid_reason else None


def most_blobs(proposal: Proposal) -> Steps:
    if block := with_blobs(proposal, most=True):
        yield from publish(proposal.proposer, proposal.nodes, block)


def too_many_blobs(proposal: Proposal) -> Steps:
    plan = proposal.plan()
    spec = proposal.proposer.tree.forks.at(plan.slot)
    if has_blobs(spec):
        plan.payload.extra_commitments = blobs.most_in_block(spec, plan.slot) + 1
        yield from proposal.publish(plan)


def data_on_request(proposal: Proposal) -> Steps:
    if block := with_blobs(proposal):
        yield block_gossip(proposal.proposer, block)


def withheld_data(proposal: Proposal) -> Steps:
    """A node gets all but one of the sidecars that it needs."""
    if not (block := with_blobs(proposal)):
        return
    spec = proposal.proposer.tree.forks.at(block.slot)
    needed = int(spec.config.SAMPLES_PER_SLOT) if has_columns(spec) else len(block.sidecars)
    partial = list(sidecar_gossip(proposal.proposer, proposal.nodes, block, needed - 1))
    block.sidecars, block.invalid_reason = [], NO_DATA
    yield from partial
    yield block_gossip(proposal.proposer, block)


def forged_data(proposal: Proposal) -> Steps:
    """A node that asks for its sidecars gets them with wrong proofs."""
    if block := with_blobs(proposal):
        block.sidecars = [blobs.with_wrong_proof(sidecar) for sidecar in block.sidecars]
        block.invalid_reason = NO_DATA
        yield block_gossip(proposal.proposer, block)


MODES: dict[str, Callable[[Proposal], Steps]] = {
    "equivocating": equivocation,
    "early": early,
    "late": late,
    "withheld-parent": withheld_parent,
    "competing": competing,
    "late-justification": late_justification,
    "with-operations": with_operations,
    "invalid-operation": invalid_operation,
    "invalid-payload": invalid_payload,
}
BLOB_MODES: dict[str, Callable[[Proposal], Steps]] = {
    "most-blobs": most_blobs,
    "too-many-blobs": too_many_blobs,
    "data-on-request": data_on_request,
    "withheld-data": withheld_data,
    "forged-data": forged_data,
}
MODES |= BLOB_MODES
