"""The state transition: sealing a chain from its intent, and running a sealed one."""

from contextlib import nullcontext
from dataclasses import dataclass
from random import Random
from typing import Any

import specs
from builders import genesis, operations, payloads
from builders.blocks import BlockBuilder, needs_execution_layer, signatures_unchecked
from builders.forgery import field_paths
from specs import SPEC_ERRORS, failed_rule
from transition.features import Features, validator_status
from wire import Json, from_hex, to_hex

STATE_ROOT_CHECK = "block.state_root =="
# The deposit contract counts and bounds these, so no proposer can forge them.
UNFORGEABLE = ("deposit.index", "deposit.amount")


def run(fork: str, config: dict[str, int], state: str, blocks: list[Json]) -> list[Json]:
    """Each block runs on the state after the last valid one."""
    spec = specs.load(fork, config)
    current, verdicts = spec.BeaconState.decode_bytes(from_hex(state)), []
    for block in blocks:
        signed = spec.SignedBeaconBlock.decode_bytes(from_hex(block["ssz"]))
        current, verdict = apply_block(spec, current, signed)
        verdicts.append(verdict)
    return verdicts


def apply_block(spec: Any, state: Any, signed: Any) -> tuple[Any, Json]:
    after, rejected = state.copy(), None
    try:
        spec.state_transition(after, signed)
    except SPEC_ERRORS as error:
        rejected = failed_rule(error)
        if STATE_ROOT_CHECK not in rejected:
            return state, {"rejected": rejected}
    roots = {
        name: to_hex(spec.hash_tree_root(getattr(after, name))) for name in type(after).model_fields
    }
    return (state if rejected else after), {"rejected": rejected, "state": roots}


def seal(fork: str, slot: int, oddities: list[int], blocks: list[Json]) -> Json:
    """The parameters are the request's keys. `oddities` holds a seed for each state mutation."""
    config = specs.config_overrides(fork)
    spec, features = specs.load(fork, config), Features()
    start = genesis.mutated_state(spec, slot, oddities)
    state, sealed, verdicts = start.state, [], []
    for plan in blocks:
        with features.record_lines():
            after, candidates = build_planned_blocks(start, state, plan, features)
        for signed, forgery, verdict in candidates:
            features.record(forgery, verdict.get("rejected"))
            sealed.append({"ssz": to_hex(signed.encode_bytes()), "forgery": forgery})
            verdicts.append(verdict)
        features.record_block(spec, state, after)
        state = after
    encoded = to_hex(start.state.encode_bytes())
    chain = {"fork": fork, "config": config, "state": encoded, "blocks": sealed}
    return {"chain": chain, "verdicts": verdicts, "features": sorted(features.seen)}


@dataclass
class DraftedOperation:
    # Where it goes in a block's body, and the operation.
    entry: tuple[str, Any]
    forgery: str | None
    is_valid: bool


def build_planned_blocks(
    start: genesis.StartState, state: Any, plan: Json, features: Features
) -> tuple[Any, list[tuple[Any, str | None, Json]]]:
    """Gives the state after a plan, and its blocks, each with its forgery and its verdict.

    Clients word their rejections as they like, so two cannot be compared. Instead each invalid
    part gets a block of its own, and the same block without any comes last. A client that accepts
    that one can have rejected the others only for their invalid parts.
    """
    spec, rng = start.spec, Random(plan["seed"])
    builder = BlockBuilder(spec, state, int(state.slot) + 1 + plan["skipped_slots"])
    builder.add_votes(plan["voting_percent"] / 100, rng)
    for deposit in start.deposits[int(state.eth1_deposit_index) - genesis.VALIDATORS :]:
        builder.add_operation("deposits", deposit)
    drafts = [
        it for each in plan["operations"] if (it := draft_operation(builder, features, **each))
    ]
    paths = [
        path for path in field_paths(spec.SignedBeaconBlock) if not needs_execution_layer(path)
    ]
    field, seed = rng.choice(paths), rng.getrandbits(64)

    def build_and_apply(
        included: list[DraftedOperation], forged: str | None = None
    ) -> tuple[Any, Any]:
        block = builder.with_operations([it.entry for it in included])
        roots = [bytes(state.block_roots[0])]
        signed = block.finish(payloads.fill_fake, Random(seed), forged, roots)
        names = [it.forgery for it in included if it.forgery] + (
            [f"block.{forged}"] if forged else []
        )
        after, verdict = apply_block(spec, state, signed)
        return after, (signed, names[-1] if names else None, verdict)

    valid, candidates = [it for it in drafts if it.is_valid], []
    honest = build_and_apply(valid)
    # Operations that are each valid can still conflict, which also makes a block invalid.
    while valid and honest[0] is state:
        conflict, valid = honest, valid[:-1]
        honest = build_and_apply(valid)
        candidates = [conflict]
    candidates += [build_and_apply([*valid, it]) for it in drafts if not it.is_valid]
    candidates += [build_and_apply(valid, field)] if plan["forged"] else []
    # A forgery can leave a block valid, and the chain then goes on from that one.
    rejected = [block for after, block in candidates if after is state]
    after, last = next((it for it in candidates if it[0] is not state), honest)
    return after, [*rejected, last]


def draft_operation(
    builder: BlockBuilder, features: Features, seed: int, forged: bool
) -> DraftedOperation | None:
    spec, state, rng = builder.spec, builder.state, Random(seed)
    name, operation = rng.choice(list(operations.of_fork(spec).items()))
    validator, keep_if_invalid = rng.choice(genesis.TARGET_VALIDATORS), rng.randrange(4) == 0
    honest_draft = operation.draft(spec, state, validator, rng)
    paths = [
        path
        for path in field_paths(type(honest_draft.message))
        if f"{name}.{path}" not in UNFORGEABLE
    ]
    field = rng.choice(paths) if forged else None
    message, is_valid = honest_draft.finish(rng, field, [bytes(builder.block.parent_root)]), True
    try:
        with nullcontext() if forged else signatures_unchecked():
            getattr(spec, operation.process_function)(state.copy(), message)
    except SPEC_ERRORS:
        if not (forged or keep_if_invalid):
            return None
        is_valid = False
    features.record(name, validator_status(spec, state, validator))
    return DraftedOperation(
        (operation.body_path, message), f"{name}.{field}" if field else None, is_valid
    )
