"""One live devnet. Each public method is a request, and its parameters are the JSON keys."""

from random import Random
from typing import Any

import specs
from builders import genesis
from live import messages
from live.fork_choice import BuiltBlock, ForkChoiceModel, Vote
from live.gossip_conditions import IGNORE, REJECT
from live.gossip_validator import ACCEPT, GossipMessage, GossipValidator
from live.proposals import Proposer
from live.topics import KINDS
from wire import Json, from_hex, to_hex

# How often a message is built again when it comes out as one that was sent.
MAX_BUILD_ATTEMPTS = 4


class Session:
    def __init__(self, fork: str, genesis_time: int, execution_hash: str) -> None:
        self.spec = spec = specs.load(fork, specs.config_overrides(fork))
        start = genesis.default_state(spec, genesis_time)
        start.state.latest_execution_payload_header.block_hash = from_hex(execution_hash)
        genesis.fill_derived_fields(start)
        self.genesis_state, self.fork_choice = start.state, ForkChoiceModel(spec, start.state)
        self.gossip_validator = GossipValidator(self.fork_choice)
        self.proposer = Proposer(self.fork_choice, self.gossip_validator)
        self.message_builder = messages.MessageBuilder(self.proposer)
        # A node drops a repeat without validating it.
        self.sent: set[bytes] = set()
        self.last_message: GossipMessage

    def genesis(self) -> Json:
        spec = self.spec
        digest = spec.compute_fork_digest(
            self.genesis_state.genesis_validators_root, spec.GENESIS_EPOCH
        )
        return {
            "state": to_hex(self.genesis_state.encode_bytes()),
            "config": specs.config_file(spec),
            "digest": to_hex(digest),
            "messages": list(messages.names(spec)),
        }

    def view(self) -> Json:
        """Where the chain stands, with the blocks made since the last view."""
        fork_choice = self.fork_choice
        unreported, self.proposer.unreported = self.proposer.unreported, []
        slot = fork_choice.tick()
        head = fork_choice.head.root
        final = fork_choice.store.finalized_checkpoint
        return {
            "slot": slot,
            "head": to_hex(head),
            "head_slot": fork_choice.slot_of(head),
            "finalized": self._checkpoint(final),
            "oldest_served_slot": self._oldest_served_slot(slot),
            "is_block_due": bool(self.proposer.due_honest_slots()),
            "is_forked": len(self.message_builder.recent_tips()) > 1,
            "spent_kinds": self.message_builder.spent_kinds(),
            "blocks": [
                {
                    "root": to_hex(self.spec.hash_tree_root(signed.message)),
                    "parent": to_hex(signed.message.parent_root),
                    "slot": int(signed.message.slot),
                    "ssz": to_hex(signed.encode_bytes()),
                }
                for signed in unreported
            ],
        }

    def catch_up(self) -> None:
        """Makes the honest blocks that are due, for the node to sync."""
        for slot in self.proposer.due_honest_slots():
            signed = self.proposer.build_honest(slot)
            if invalid := self._import_block(bytes(self.spec.hash_tree_root(signed.message))):
                raise RuntimeError(f"an honest block is invalid: {invalid.invalid_reason}")

    def set_voting(self, percent: int) -> None:
        self.proposer.participation = percent / 100

    def honest_block(self) -> Json:
        self.fork_choice.update_head()
        signed = self.proposer.build_honest(self.proposer.due_honest_slots()[-1])
        gossip = GossipMessage("honest-block", KINDS["block"], signed, None)
        return self._prepare_to_send(gossip, signed.encode_bytes())

    def message(self, name: str, variant: int) -> Json | None:
        rng = Random(variant)
        for _ in range(MAX_BUILD_ATTEMPTS):
            built = self.message_builder.build(name, rng)
            if built and built[1] not in self.sent:
                return self._prepare_to_send(*built)
        return None

    def judge(self, given: str | None, times_ms: list[int]) -> Json:
        """The verdict on the last message. It is the `given` one wherever that is legal.

        A block that it says is `due` is valid, and must be imported.
        """
        gossip, spec, due, accepted = self.last_message, self.spec, None, given == ACCEPT
        self.fork_choice.tick()
        verdict, rule = self.gossip_validator.verdict(gossip, accepted, times_ms)
        message = gossip.message
        if accepted and isinstance(message, spec.SignedBeaconBlock):
            root = spec.hash_tree_root(message.message)
            if verdict == ACCEPT and not self._import_block(bytes(root)):
                due = to_hex(root) if root in self.fork_choice.store.blocks else None
        elif verdict == ACCEPT and isinstance(message, spec.SignedBeaconBlock):
            # Gossip needs only some of a block's checks, and a node may make more.
            if invalid_reason := self.fork_choice.why_invalid(message):
                verdict, rule = given or REJECT, invalid_reason
        elif accepted and verdict == ACCEPT:
            self._record_votes(message)
        elif given and {given, verdict} == {IGNORE, REJECT}:
            verdict = given if self._may_refuse(given, times_ms) else verdict
        return {"verdict": verdict, "rule": rule, "trait": gossip.value_class, "due": due}

    def hold(self, tips: list[str]) -> Json | None:
        """Imports the blocks that the node holds. Gives the first that it must not."""
        for tip in map(from_hex, tips):
            if (
                tip not in self.fork_choice.built_blocks
                and self.spec.Root(tip) not in self.fork_choice.store.blocks
            ):
                return {"name": "an unknown block", "fault": "no peer has sent it"}
            if invalid := self._import_block(tip):
                return {"name": invalid.name, "fault": invalid.invalid_reason}
        return None

    def expected(self, head: str) -> Json | None:
        """What a node with this head must show, if it may have this head."""
        if not self.fork_choice.may_be_head(from_hex(head)):
            return None
        store, root = self.fork_choice.store, self.spec.Root(from_hex(head))
        state = store.block_states[root]
        return {
            "state_root": to_hex(store.blocks[root].state_root),
            "previous_justified": self._checkpoint(state.previous_justified_checkpoint),
            "current_justified": self._checkpoint(state.current_justified_checkpoint),
            "finalized": self._checkpoint(state.finalized_checkpoint),
        }

    def final_slots(self) -> list[int]:
        """The oldest and newest block that a node may call final. Some pull finality up early."""
        store = self.fork_choice.store
        realized = store.block_states[self.fork_choice.head.root].finalized_checkpoint
        checkpoints = (realized, store.unrealized_finalized_checkpoint)
        return [self.fork_choice.slot_of(it.root) if int(it.epoch) else 0 for it in checkpoints]

    def _may_refuse(self, refusal: str, times_ms: list[int]) -> bool:
        if self.gossip_validator.may_refuse(self.last_message, refusal, times_ms):
            return True
        # A node may check all of a block before it gives its verdict.
        is_block = isinstance(self.last_message.message, self.spec.SignedBeaconBlock)
        return (
            refusal == REJECT
            and is_block
            and bool(self.fork_choice.why_invalid(self.last_message.message))
        )

    def _import_block(self, root: bytes) -> BuiltBlock | None:
        store, before = self.fork_choice.store, len(self.fork_choice.store.blocks)
        invalid = self.fork_choice.import_block(root)
        for new in list(store.blocks)[before:]:
            self.gossip_validator.may_have_seen(store.blocks[new], store.block_states[new])
        return invalid

    def _record_votes(self, message: Any) -> None:
        spec, fork_choice = self.spec, self.fork_choice
        state = fork_choice.store.block_states[fork_choice.head.root]
        if isinstance(message, spec.AttesterSlashing):
            spec.on_attester_slashing(fork_choice.store, message)
        elif isinstance(message, spec.SignedAggregateAndProof):
            vote = message.message.aggregate
            fork_choice.queued_votes.append(
                Vote(list(spec.get_attesting_indices(state, vote)), vote, False)
            )
        elif isinstance(message, spec.Attestation):
            voters = list(spec.get_attesting_indices(state, message))
            fork_choice.queued_votes.append(Vote(voters, message, True))
        elif hasattr(message, "attester_index"):
            fork_choice.queued_votes.append(Vote([message.attester_index], message, True))

    def _prepare_to_send(self, gossip: GossipMessage, data: bytes) -> Json:
        self.last_message = gossip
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
