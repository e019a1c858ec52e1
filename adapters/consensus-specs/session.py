"""One live devnet. Each public method is a request that dissent can make."""

from random import Random
from typing import Any

import genesis
import messages
import network
from conditions import IGNORE, REJECT
from mirror import Made, Mirror, Vote
from proposals import Proposer
from referee import ACCEPT, Gossip, Referee
from topics import KINDS
from wire import Json, from_hex, to_hex

# How often a message is written again when it comes out as one that was sent.
ATTEMPTS = 4


class Session:
    def __init__(self, fork: str, genesis_time: int, execution_hash: str) -> None:
        self.spec = spec = network.load(fork, network.settings(fork))
        start = genesis.plain(spec, genesis_time)
        start.state.latest_execution_payload_header.block_hash = from_hex(execution_hash)
        genesis.complete(start)
        self.start, self.mirror = start.state, Mirror(spec, start.state)
        self.referee = Referee(self.mirror)
        self.proposer = Proposer(self.mirror, self.referee)
        self.author = messages.Author(self.proposer)
        # A node drops a repeat without judging it.
        self.sent: set[bytes] = set()
        self.last: Gossip

    def genesis(self) -> Json:
        spec = self.spec
        digest = spec.compute_fork_digest(self.start.genesis_validators_root, spec.GENESIS_EPOCH)
        return {
            "state": to_hex(self.start.encode_bytes()),
            "config": network.config_file(spec),
            "digest": to_hex(digest),
            "messages": list(messages.names(spec)),
        }

    def view(self) -> Json:
        """Where the chain stands, with the blocks made since the last view."""
        mirror, fresh, self.proposer.fresh = self.mirror, self.proposer.fresh, []
        slot, head, final = mirror.tick(), mirror.head.root, mirror.store.finalized_checkpoint
        return {
            "slot": slot,
            "head": to_hex(head),
            "head_slot": mirror.slot_of(head),
            "finalized": self._checkpoint(final),
            "oldest_served_slot": self._oldest_served_slot(slot),
            "is_block_due": bool(self.proposer.honest_slots()),
            "is_forked": len(self.author.recent_tips()) > 1,
            "spent_kinds": self.author.spent_kinds(),
            "blocks": [
                {
                    "root": to_hex(self.spec.hash_tree_root(signed.message)),
                    "parent": to_hex(signed.message.parent_root),
                    "slot": int(signed.message.slot),
                    "ssz": to_hex(signed.encode_bytes()),
                }
                for signed in fresh
            ],
        }

    def catch_up(self) -> None:
        """Makes the honest blocks that are due, for the node to sync."""
        for slot in self.proposer.honest_slots():
            signed = self.proposer.honest(slot)
            if invalid := self._adopt(bytes(self.spec.hash_tree_root(signed.message))):
                raise RuntimeError(f"an honest block is invalid: {invalid.fault}")

    def set_voting(self, percent: int) -> None:
        self.proposer.voting = percent / 100

    def honest_block(self) -> Json:
        self.mirror.choose_head()
        signed = self.proposer.honest(self.proposer.honest_slots()[-1])
        gossip = Gossip("honest-block", KINDS["block"], signed, None)
        return self._post(gossip, signed.encode_bytes())

    def message(self, name: str, variant: int) -> Json | None:
        rng = Random(variant)
        for _ in range(ATTEMPTS):
            written = self.author.write(name, rng)
            if written and written[1] not in self.sent:
                return self._post(*written)
        return None

    def judge(self, given: str | None, times_ms: list[int]) -> Json:
        """Of the last message. The verdict is the `given` one wherever that is legal.

        A block that it says is `due` is valid, and must be imported.
        """
        gossip, spec, due, accepted = self.last, self.spec, None, given == ACCEPT
        self.mirror.tick()
        verdict, rule = self.referee.verdict(gossip, accepted, times_ms)
        message = gossip.message
        if accepted and isinstance(message, spec.SignedBeaconBlock):
            root = spec.hash_tree_root(message.message)
            if verdict == ACCEPT and not self._adopt(bytes(root)):
                due = to_hex(root) if root in self.mirror.store.blocks else None
        elif verdict == ACCEPT and isinstance(message, spec.SignedBeaconBlock):
            # Gossip needs only some of a block's checks, and a node may make more.
            if fault := self.mirror.fault(message):
                verdict, rule = given or REJECT, fault
        elif accepted and verdict == ACCEPT:
            self._count(message)
        elif given and {given, verdict} == {IGNORE, REJECT}:
            verdict = given if self._may_refuse(given, times_ms) else verdict
        return {"verdict": verdict, "rule": rule, "trait": gossip.trait, "due": due}

    def hold(self, tips: list[str]) -> Json | None:
        """Takes in the blocks that the node holds. Gives the first that it must not."""
        for tip in map(from_hex, tips):
            if tip not in self.mirror.made and self.spec.Root(tip) not in self.mirror.store.blocks:
                return {"name": "an unknown block", "fault": "no peer has sent it"}
            if invalid := self._adopt(tip):
                return {"name": invalid.name, "fault": invalid.fault}
        return None

    def expected(self, head: str) -> Json | None:
        """What a node with this head must show, if it may have this head."""
        if not self.mirror.may_be_head(from_hex(head)):
            return None
        store, root = self.mirror.store, self.spec.Root(from_hex(head))
        state = store.block_states[root]
        return {
            "state_root": to_hex(store.blocks[root].state_root),
            "previous_justified": self._checkpoint(state.previous_justified_checkpoint),
            "current_justified": self._checkpoint(state.current_justified_checkpoint),
            "finalized": self._checkpoint(state.finalized_checkpoint),
        }

    def final_slots(self) -> list[int]:
        """The oldest and newest block that a node may call final. Some pull finality up early."""
        store = self.mirror.store
        settled = store.block_states[self.mirror.head.root].finalized_checkpoint
        checkpoints = (settled, store.unrealized_finalized_checkpoint)
        return [self.mirror.slot_of(it.root) if int(it.epoch) else 0 for it in checkpoints]

    def _may_refuse(self, refusal: str, times_ms: list[int]) -> bool:
        if self.referee.may_refuse(self.last, refusal, times_ms):
            return True
        # A node may check all of a block before it gives its verdict.
        is_block = isinstance(self.last.message, self.spec.SignedBeaconBlock)
        return refusal == REJECT and is_block and bool(self.mirror.fault(self.last.message))

    def _adopt(self, root: bytes) -> Made | None:
        store, before = self.mirror.store, len(self.mirror.store.blocks)
        invalid = self.mirror.adopt(root)
        for new in list(store.blocks)[before:]:
            self.referee.may_have_seen(store.blocks[new], store.block_states[new])
        return invalid

    def _count(self, message: Any) -> None:
        spec, mirror = self.spec, self.mirror
        state = mirror.store.block_states[mirror.head.root]
        if isinstance(message, spec.AttesterSlashing):
            spec.on_attester_slashing(mirror.store, message)
        elif isinstance(message, spec.SignedAggregateAndProof):
            vote = message.message.aggregate
            mirror.waiting.append(Vote(list(spec.get_attesting_indices(state, vote)), vote, False))
        elif isinstance(message, spec.Attestation):
            voters = list(spec.get_attesting_indices(state, message))
            mirror.waiting.append(Vote(voters, message, True))
        elif hasattr(message, "attester_index"):
            mirror.waiting.append(Vote([message.attester_index], message, True))

    def _post(self, gossip: Gossip, data: bytes) -> Json:
        self.last = gossip
        self.sent.add(data)
        subnet = "" if gossip.subnet is None else f"_{gossip.subnet}"
        return {"topic": gossip.kind.topic + subnet, "ssz": to_hex(data)}

    def _oldest_served_slot(self, slot: int) -> int:
        """It leaves an epoch to spare, since the node reads its clock later."""
        length = int(self.spec.SLOTS_PER_EPOCH)
        served = int(self.spec.compute_min_epochs_for_block_requests())
        return max(slot // length + 1 - served, 0) * length

    def _checkpoint(self, checkpoint: Any) -> Json:
        return {"epoch": int(checkpoint.epoch), "root": to_hex(checkpoint.root)}
