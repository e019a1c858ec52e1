"""One live devnet. Each public method is a request, and its parameters are the JSON keys."""

from random import Random
from typing import Any

from builders import genesis
from forks import SLOTS_PER_EPOCH, Forks, overrides
from live import block_messages, messages
from live.block_messages import Steps
from live.block_tree import BlockTree, BuiltBlock, now_ms
from live.gossip.validator import ACCEPT, GossipMessage
from live.gossip.value_classes import OF_VALID_MESSAGES
from live.node_model import NodeModel
from live.proposals import BAD_PAYLOAD, Proposer
from specs import has_blobs, has_columns
from wire import Json, from_hex, to_hex

# How often a message is built again when it comes out as one that was sent.
MAX_BUILD_ATTEMPTS = 16
# With these beyond the usual ones, a slot keeps two committees when some validators have left.
SPARE_VALIDATORS = 16
GENESIS_MUTATIONS = 8
# The kinds that there are many valid messages of, in the order in which they are tried.
CONTROL_KINDS = ["sync-vote"] * 6 + ["attestation"] * 12 + ["aggregate"] * 6
CONTROL_MS = 150


class Session:
    def __init__(
        self,
        upgrades: list[Json],
        slot_seconds: int,
        seed: int | None,
        nodes: list[str],
        genesis_time: int,
        execution: Json,
    ) -> None:
        """`execution` has the genesis `hash`, the `config` and the validators' `owner` there."""
        blob_schedule = tuple(
            {"EPOCH": it["epoch"], "MAX_BLOBS_PER_BLOCK": it["max_blobs"]}
            for it in upgrades
            if it["max_blobs"]
        )
        config = overrides(upgrades, slot_seconds) | execution["config"]
        forks = Forks(config | ({"BLOB_SCHEDULE": blob_schedule} if blob_schedule else {}))
        count, owner = genesis.VALIDATORS + SPARE_VALIDATORS, from_hex(execution["owner"])
        start = genesis.default_state(forks.at(0), genesis_time, 0, count, owner)
        start.state.latest_execution_payload_header.block_hash = from_hex(execution["hash"])
        start.new_keys, rng = 1, Random(seed)
        genesis.mutate(
            start, forks, [rng.getrandbits(32) for _ in range(GENESIS_MUTATIONS) if seed]
        )
        self.tree = BlockTree(forks, start.state)
        self.nodes = {name: NodeModel(self.tree) for name in nodes}
        self.network = NodeModel(self.tree)
        self.proposer = Proposer(self.network, start, seed)
        self.builder = messages.MessageBuilder(self.proposer, self.nodes)
        # By their numbers. A node drops a repeat without validating it.
        self.sent: list[GossipMessage] = []
        self.sent_data: set[bytes] = set()
        self.steps: Steps = iter(())

    def genesis(self) -> Json:
        return {
            "state": to_hex(self.tree.genesis.encode_bytes()),
            "config": self.tree.forks.config_file(),
            "messages": messages.names(self.tree.forks),
        }

    def view(self) -> Json:
        """Where the chain stands, with the blocks made since the last view."""
        fork_choice, tree = self.network.fork_choice, self.tree
        unreported, tree.unreported = tree.unreported, []
        slot = fork_choice.tick()
        return {
            "slot": slot,
            "digest": self._digest(slot),
            "has_blobs": has_blobs(tree.forks.at(slot)),
            "has_columns": has_columns(tree.forks.at(slot)),
            "head": to_hex(fork_choice.head),
            "head_slot": tree.blocks[fork_choice.head].slot,
            "finalized": checkpoint(tree.blocks[fork_choice.head].state.finalized_checkpoint),
            "oldest_served_slot": self._oldest_served_slot(slot),
            "is_block_due": bool(self.proposer.due_honest_slots()),
            "is_forked": len(self.builder.recent_tips()) > 1,
            "spent_kinds": self.builder.spent_kinds(),
            "blocks": [self._served(block) for block in unreported],
        }

    def set_topics(self, node: str, topics: list[str]) -> None:
        self.nodes[node].topics = set(topics)

    def set_voting(self, percent: int | None) -> None:
        """Without a share, it is the devnet's own again."""
        usual = None if self.proposer.seed else 1
        self.proposer.participation = usual if percent is None else percent / 100

    def catch_up(self) -> None:
        """Makes the honest blocks that are due, for the nodes to sync."""
        for slot in self.proposer.due_honest_slots():
            if block := self.proposer.build_honest(slot):
                self.network.import_chain(block.root)

    def honest_block(self) -> Json | None:
        """Gives its first step."""
        self.network.fork_choice.update_head()
        if not (block := self.proposer.build_honest(self.proposer.due_honest_slots()[-1])):
            return None
        self.steps = self._honest_steps(block)
        return self.step()

    def message(self, name: str, variant: int) -> Json | None:
        """Gives its first step."""
        rng = Random(variant)
        for _ in range(MAX_BUILD_ATTEMPTS):
            self.steps = self.builder.steps(name, rng)
            if (step := next(self.steps, None)) is None:
                return None
            if not isinstance(step, GossipMessage):
                return step
            if step.data not in self.sent_data:
                return self._send(step)
        return None

    def step(self) -> Json | None:
        """The next one of the last message or honest block."""
        step = next(self.steps, None)
        return self._send(step) if isinstance(step, GossipMessage) else step

    def control(self) -> Json | None:
        """A message that every node has to forward, if it still listens to its sender."""
        rng = Random()
        # Not every node allows for clocks that differ, so a sync vote must stay in its slot.
        is_slot_ending = self.tree.slot_at(now_ms() + CONTROL_MS) > self.tree.current_slot()
        for name in CONTROL_KINDS:
            for gossip in (
                self.builder.steps(name, rng) if name != "sync-vote" or not is_slot_ending else ()
            ):
                assert isinstance(gossip, GossipMessage)
                expected = {node.expectation(gossip, now_ms()) for node in self.nodes.values()}
                if expected == {ACCEPT} and gossip.data not in self.sent_data:
                    return self._send(gossip)
        return None

    def judge(self, node: str, number: int, given: str | None, times_ms: list[int]) -> Json:
        gossip = self.sent[number]
        judgement = self.nodes[node].judge(gossip, given, times_ms)
        is_moot = judgement.verdict != ACCEPT and gossip.value_class in OF_VALID_MESSAGES
        return vars(judgement) | {"trait": None if is_moot else gossip.value_class}

    def record(self, nodes: dict[str, bool], number: int, times_ms: list[int]) -> None:
        """`nodes` tells of each that got the message whether it has forwarded it."""
        for name, is_accepted in nodes.items():
            self.nodes[name].record(self.sent[number], is_accepted, times_ms)
        self.network.record(self.sent[number], any(nodes.values()), times_ms)
        self.sent[number].forwarded_by.update(name for name in nodes if nodes[name])

    def hold(self, node: str, tips: list[str]) -> Json | None:
        """Imports the blocks that a node holds. Gives the first that it must not."""
        for tip in map(from_hex, tips):
            if tip not in self.tree.blocks:
                return {
                    "name": "an unknown block",
                    "fault": "no peer has sent it with a valid signature",
                    "needs_engine": False,
                }
            if invalid := self.nodes[node].import_chain(tip):
                fault = invalid.invalid_reason
                return {"name": invalid.name, "fault": fault, "needs_engine": fault == BAD_PAYLOAD}
            self.network.import_chain(tip)
        return None

    def expected(self, node: str, head: str, invalid_payloads: list[str]) -> Json:
        """What a node with this head must show, or else the head that it should have."""
        fork_choice, block = self.nodes[node].fork_choice, self.tree.blocks.get(from_hex(head))
        if block and block.invalid_reason and block.may_be_optimistic:
            known = [
                it for it in self.tree.blocks.values() if block.root in self.tree.chains[it.root]
            ]
            if not any(to_hex(it.payload_hash) in invalid_payloads for it in known):
                return {"optimistic": {}}
        if block and block.invalid_reason:
            return {"invalid": {"reason": block.invalid_reason}}
        if block and fork_choice.may_be_head(block.root):
            fork_choice.head = block.root
            return {"right": state_summary(self.tree, block.state)}
        boost = fork_choice.boost_fault(block.root) if block else None
        fork_choice.update_head()
        right = self.tree.blocks[fork_choice.head]
        wrong = {"root": to_hex(right.root), "slot": right.slot, "boost": boost}
        return {"wrong": wrong | {"weights": fork_choice.explain(block.root) if block else ""}}

    def wrong_weight(self, node: str, weights: dict[str, int]) -> Json | None:
        """The oldest block since justification whose weight cannot be the one that a node shows."""
        fork_choice = self.nodes[node].fork_choice
        fork_choice.tick()
        justified = bytes(fork_choice.store.justified_checkpoint.root)
        roots = [
            root
            for root in fork_choice.held.intersection(map(from_hex, weights))
            if justified in self.tree.chains[root] and root != justified
        ]
        # Nodes differ in whether they show the boost, and in when they take it away.
        model = fork_choice.weights(is_boost_sure=False)
        for root in sorted(roots, key=lambda it: self.tree.blocks[it].slot):
            least, most = model.bounds(root)
            if not least <= weights[to_hex(root)] <= most:
                slot = self.tree.blocks[root].slot
                return {"root": to_hex(root), "slot": slot, "least": least, "most": most}
        return None

    def head_state(self) -> str:
        return to_hex(self.tree.blocks[self.network.fork_choice.head].state.encode_bytes())

    def payloads(self) -> list[list[str]]:
        """The hashes of those that an engine must find valid, and of those that it must not."""
        blocks = self.tree.blocks.values()
        valid = [to_hex(it.payload_hash) for it in blocks if not it.invalid_reason]
        return [valid, [to_hex(it.payload_hash) for it in blocks if it.has_wrong_state_root]]

    def checkpoints(self, node: str) -> Json:
        """The oldest and newest that a node may show. Some pull them up early, and others late."""
        fork_choice = self.nodes[node].fork_choice
        fork_choice.tick()
        store, state = fork_choice.store, self.tree.blocks[fork_choice.head].state
        finals = (state.finalized_checkpoint, store.unrealized_finalized_checkpoint)
        return {
            "final_slots": [
                self.tree.blocks[bytes(it.root)].slot if int(it.epoch) else 0 for it in finals
            ],
            "justified": checkpoint(store.justified_checkpoint),
        }

    def _honest_steps(self, block: BuiltBlock) -> Steps:
        first = len(self.sent)
        # A node may have kept an early sidecar in the place of one of these.
        owed = {
            name: it.validator.unseen_sidecars(block)
            for name, it in self.nodes.items()
            if it.fork_choice.head == block.parent
        }
        yield from block_messages.publish(self.proposer, self.nodes, block, is_honest=True)
        sidecars: dict[str, list[int]] = {}
        for number, gossip in enumerate(self.sent[first:], first):
            for name in set(owed).intersection(gossip.recipients or ()):
                if block.root in self.nodes[name].accepted and gossip.subnet in owed[name]:
                    sidecars.setdefault(name, []).append(number)
        yield {"sidecars": sidecars}
        # The chain goes on from it, even if no node has taken it.
        self.network.import_chain(block.root)

    def _send(self, gossip: GossipMessage) -> Json:
        self.sent.append(gossip)
        self.sent_data.add(gossip.data)
        if gossip.block:
            gossip.block.first_sent_ms = now_ms()
        slot = gossip.block.slot if gossip.block else self.tree.current_slot()
        expected = {
            name: node.expectation(gossip, now_ms())
            for name, node in self.nodes.items()
            if gossip.recipients is None or name in gossip.recipients
        }
        return {
            "gossip": {
                "number": len(self.sent) - 1,
                "name": "block" if gossip.name == "honest-block" else gossip.name,
                "topic": f"/eth2/{self._digest(slot)[2:]}/{gossip.topic}/ssz_snappy",
                "ssz": to_hex(gossip.data),
                "is_block": gossip.kind.topic == "beacon_block",
                "is_honest": gossip.is_honest,
                "expected": expected,
            }
        }

    def _served(self, block: BuiltBlock) -> Json:
        name = "columns" if has_columns(self.tree.forks.at(block.slot)) else "blobs"
        return {
            "root": to_hex(block.root),
            "parent": to_hex(block.parent),
            "slot": block.slot,
            "digest": self._digest(block.slot),
            "ssz": to_hex(block.signed.encode_bytes()),
            name: [to_hex(sidecar.encode_bytes()) for sidecar in block.sidecars],
        }

    def _digest(self, slot: int) -> str:
        spec, root = self.tree.forks.at(slot), self.tree.genesis.genesis_validators_root
        return to_hex(spec.compute_fork_digest(root, spec.Epoch(slot // SLOTS_PER_EPOCH)))

    def _oldest_served_slot(self, slot: int) -> int:
        """It leaves an epoch to spare, since the node reads its clock later."""
        served = int(self.tree.forks.last.compute_min_epochs_for_block_requests())
        return max(slot // SLOTS_PER_EPOCH + 1 - served, 0) * SLOTS_PER_EPOCH


def checkpoint(value: Any) -> Json:
    return {"epoch": int(value.epoch), "root": to_hex(value.root)}


def state_summary(tree: BlockTree, state: Any) -> Json:
    return {
        "state_root": to_hex(tree.forks.last.hash_tree_root(state)),
        "previous_justified": checkpoint(state.previous_justified_checkpoint),
        "current_justified": checkpoint(state.current_justified_checkpoint),
        "finalized": checkpoint(state.finalized_checkpoint),
    }
