"""Models a node's fork choice: the specification's, over the blocks and votes that it took.

The specification knows when each message came. dissent knows only bounds, so a block's weight is a
range here, and more than one head may be right.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from forks import SLOTS_PER_EPOCH
from live.block_tree import BlockTree, BuiltBlock, now_ms
from live.latest_votes import LatestVotes, Vote

# How far the moment at which a node reads its clock may lie from dissent's.
CLOCK_SLACK_MS = 50
SLOW_COUNTING_SLOTS = 2
# A balance, and the blocks that it may be supporting.
Supporter = tuple[int, set[bytes | None]]


@dataclass
class Weights:
    """Of one moment."""

    tree: BlockTree
    supporters: list[Supporter]

    @cached_property
    def chains(self) -> list[tuple[int, list[frozenset[bytes]]]]:
        return [
            (balance, [self.tree.chains[root] if root else frozenset() for root in roots])
            for balance, roots in self.supporters
        ]

    def bounds(self, root: bytes) -> tuple[int, int]:
        least = sum(balance for balance, some in self.chains if all(root in it for it in some))
        most = sum(balance for balance, some in self.chains if any(root in it for it in some))
        return least, most

    def may_win(self, root: bytes, sibling: bytes) -> bool:
        lead = sum(
            balance * max((root in it) - (sibling in it) for it in some)
            for balance, some in self.chains
        )
        return (lead, root) > (0, sibling)


class ForkChoiceModel:
    def __init__(self, tree: BlockTree) -> None:
        self.tree, self.spec = tree, tree.forks.last
        self.store = self.spec.get_forkchoice_store(tree.genesis, tree.anchor.message)
        self.held = {bytes(root) for root in self.store.blocks}
        self.head = next(iter(self.held))
        self.votes = LatestVotes(tree.slot_ms)
        # A validator that has equivocated counts no more from then on, if the node must know.
        self.equivocators: dict[int, int | None] = {}
        # The block that surely has the proposer boost, and those that may have it instead.
        self.boosted: bytes | None = None
        self.maybe_boosted: list[bytes] = []
        # A node may time any other block in whole seconds, which here can be a whole slot.
        self.gossiped: set[bytes] = set()

    def tick(self) -> int:
        """Gives the current slot."""
        self.spec.on_tick(self.store, self.spec.Uint64(max(now_ms(), int(self.store.time_ms))))
        return int(self.spec.get_current_slot(self.store))

    def tips(self) -> list[bytes]:
        parents = {self.tree.blocks[root].parent for root in self.held}
        return [root for root in map(bytes, self.store.blocks) if root not in parents]

    def ancestor(self, slot: int) -> bytes:
        return self.tree.ancestor(self.head, slot)

    def extends_finality(self, block: BuiltBlock) -> bool:
        """Also that which some nodes have pulled up early."""
        final = self.store.unrealized_finalized_checkpoint
        slot = int(final.epoch) * SLOTS_PER_EPOCH
        return block.slot > slot and self.tree.ancestor(block.parent, slot) == bytes(final.root)

    def import_block(self, block: BuiltBlock, is_gossiped: bool) -> None:
        """The rest of `on_block`, for a valid block whose parent is held."""
        spec, store, root = self.spec, self.store, self.spec.Root(block.root)
        self.tick()
        self.held.add(block.root)
        self.gossiped |= {block.root} if is_gossiped else set()
        store.blocks[root], store.block_states[root] = block.signed.message, block.state
        self.note_boost(block)
        state = block.state
        spec.update_checkpoints(
            store, state.current_justified_checkpoint, state.finalized_checkpoint
        )
        spec.compute_pulled_up_tip(store, root)
        for attestation in block.signed.message.body.attestations:
            voters = self.tree.forks.at(block.slot).get_attesting_indices(state, attestation)
            # A node that syncs may leave the votes of old blocks out.
            due_ms = now_ms() if is_gossiped else None
            self.add_vote(voters, attestation.data, block.first_sent_ms, due_ms)
        for slashing in block.signed.message.body.attester_slashings:
            self.add_equivocators(slashing, now_ms() if is_gossiped else None)
        self.update_head()

    def note_boost(self, block: BuiltBlock) -> None:
        spec, store, root = self.spec, self.store, self.spec.Root(block.root)
        due_ms = self.tree.start_ms(block.slot) + int(spec.get_attestation_due_ms())
        if block.first_sent_ms > due_ms + CLOCK_SLACK_MS:
            return
        has_rival = any(self.tree.blocks[it].slot == block.slot for it in self.maybe_boosted)
        self.maybe_boosted = [*self.maybe_boosted[-3:], block.root]
        spec.record_block_timeliness(store, root)
        spec.update_proposer_boost_root(store, spec.Root(self.head), root)
        # A node may keep a block that came before its slot for a while.
        was_due = self.tree.start_ms(block.slot) <= block.first_sent_ms
        if store.proposer_boost_root == root and was_due and not has_rival:
            self.boosted = block.root

    def has_sure_boost(self, slot: int) -> bool:
        return self.boosted is not None and self.tree.blocks[self.boosted].slot == slot

    def add_vote(self, voters: Any, data: Any, sent_ms: int, due_ms: int | None) -> None:
        root, epoch = bytes(data.beacon_block_root), int(data.target.epoch)
        block = self.tree.blocks.get(root)
        if not (block and block.state and block.slot <= int(data.slot)):
            return
        is_on_target = self.tree.ancestor(root, epoch * SLOTS_PER_EPOCH) == bytes(data.target.root)
        is_recent = epoch + 1 >= self.tree.slot_at(due_ms or 0) // SLOTS_PER_EPOCH
        # A node may keep one that it cannot count yet, or count one that it should not.
        due_ms = due_ms if root in self.held and is_on_target and is_recent else None
        self.votes.add(map(int, voters), Vote(epoch, root, sent_ms, due_ms))

    def add_equivocators(self, slashing: Any, due_ms: int | None) -> None:
        sides = (slashing.attestation_1, slashing.attestation_2)
        for index in set.intersection(*({*map(int, it.attesting_indices)} for it in sides)):
            self.equivocators[index] = self.equivocators.get(index) or due_ms

    def voters(self, now: int) -> list[Supporter]:
        store, justified = self.store, self.store.justified_checkpoint
        state = self.tree.state_at(bytes(justified.root), int(justified.epoch) * SLOTS_PER_EPOCH)
        store.checkpoint_states[justified] = state
        active = set(map(int, self.spec.get_active_validator_indices(state, justified.epoch)))
        supporters = []
        for voter, roots in self.votes.possible(now).items():
            since = self.equivocators.get(voter)
            if voter in active and not state.validators[voter].slashed and (since or now) >= now:
                options = roots | {None} if voter in self.equivocators else roots
                supporters.append((int(state.validators[voter].effective_balance), options))
        return supporters

    def with_boost(self, voters: list[Supporter], boosts: set[bytes | None]) -> Weights:
        return Weights(
            self.tree, [*voters, (int(self.spec.get_proposer_score(self.store)), boosts)]
        )

    def any_boost(self, slot: int) -> set[bytes | None]:
        """Also one that ended with the last slot."""
        return {None, *(it for it in self.held if self.tree.blocks[it].slot >= slot - 1)}

    def weights(self, is_boost_sure: bool = True) -> Weights:
        now = now_ms()
        slot = self.tree.slot_at(now)
        if not is_boost_sure:
            boosts = self.any_boost(slot)
        elif self.has_sure_boost(slot):
            boosts = {self.boosted}
        else:
            boosts = {None, *(it for it in self.maybe_boosted if self.tree.blocks[it].slot == slot)}
        return self.with_boost(self.voters(now), boosts)

    def boost_fault(self, head: bytes) -> str | None:
        """Whether a wrong head lacks a boost that is due, or has one though it came too late."""
        slot = self.tick()
        if self.has_sure_boost(slot) and self.may_be_head(head, is_boost_sure=False):
            return "missing"
        is_late = self.tree.blocks[head].slot == slot and head not in self.maybe_boosted
        if not (is_late and head in self.gossiped):
            return None
        # A node that is slow to count votes, or to end the last boost, must not pass for one.
        voters = self.voters(now_ms() - SLOW_COUNTING_SLOTS * self.tree.slot_ms)
        with_it = self.possible_heads(self.with_boost(voters, {head}))
        without = self.possible_heads(self.with_boost(voters, self.any_boost(slot) - {head}))
        return "undue" if head in with_it and head not in without else None

    def viable(self) -> set[bytes]:
        return {bytes(node.root) for node in self.spec.get_filtered_node_tree(self.store)}

    def possible_heads(self, weights: Weights) -> list[bytes]:
        """The first is the one that the fewest late votes lead to."""
        viable = self.viable()

        def heads_from(root: bytes) -> list[bytes]:
            children = [it for it in viable if self.tree.blocks[it].parent == root]
            if len(children) > 1:
                children.sort(key=lambda it: (sum(weights.bounds(it)), it), reverse=True)
            winners = [
                child
                for child in children
                if all(weights.may_win(child, other) for other in children if other != child)
            ]
            return [head for child in winners for head in heads_from(child)] or [root]

        return heads_from(bytes(self.store.justified_checkpoint.root))

    def update_head(self) -> None:
        self.tick()
        self.head = self.possible_heads(self.weights())[0]

    def may_be_head(self, root: bytes, is_boost_sure: bool = True) -> bool:
        self.tick()
        return root in self.possible_heads(self.weights(is_boost_sure))

    def explain(self, other: bytes) -> str:
        """Why the head is not this block, unless it only descends from it."""
        chains, blocks, weights = self.tree.chains, self.tree.blocks, self.weights()
        justified = self.store.justified_checkpoint
        is_candidate = other in self.held and bytes(justified.root) in chains[other]
        if is_candidate and other not in {*self.viable(), bytes(justified.root)}:
            tips = [self.spec.Root(it) for it in self.tips() if other in chains[it]]
            source = max(int(self.spec.get_voting_source(self.store, it).epoch) for it in tips)
            return (
                f". No tip of the other block's is viable: the newest voting source among them is"
                f" epoch {source}, and epoch {int(justified.epoch)} is justified"
            )
        parts = (chains[self.head] - chains[other], chains[other] - chains[self.head])
        if not all(parts):
            return ""
        own, rival = (min(part, key=lambda it: blocks[it].slot) for part in parts)
        boost = int(self.spec.get_proposer_score(self.store))
        least, most = weights.bounds(own)[0], weights.bounds(rival)[1]
        return (
            f". Its branch from slot {blocks[own].slot} weighs at least {least} gwei, and the other"
            f" from slot {blocks[rival].slot} at most {most}. The boost is {boost},"
            f" and epoch {int(justified.epoch)} is justified"
        )
