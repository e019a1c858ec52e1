"""The state transition: sealing a chain from its intent, and running a sealed one."""

from random import Random
from typing import Any

import genesis
import network
import operations
import payloads
from blocks import Builder, is_for_the_engine, signatures_unchecked
from features import Features, standing
from forgery import fields
from network import INVALID, reason
from wire import Json, from_hex, to_hex

ROOT_CHECK = "block.state_root =="
# The deposit contract counts and bounds these, so no proposer can forge them.
UNFORGEABLE = ("deposit.index", "deposit.amount")


def run(fork: str, config: dict[str, int], state: str, blocks: list[Json]) -> list[Json]:
    """Each block runs on the state after the last valid one."""
    spec = network.load(fork, config)
    current, verdicts = spec.BeaconState.decode_bytes(from_hex(state)), []
    for block in blocks:
        signed = spec.SignedBeaconBlock.decode_bytes(from_hex(block["ssz"]))
        current, verdict = apply(spec, current, signed)
        verdicts.append(verdict)
    return verdicts


def apply(spec: Any, state: Any, signed: Any) -> tuple[Any, Json]:
    after, rejected = state.copy(), None
    try:
        spec.state_transition(after, signed)
    except INVALID as error:
        rejected = reason(error)
        if ROOT_CHECK not in rejected:
            return state, {"rejected": rejected}
    roots = {
        name: to_hex(spec.hash_tree_root(getattr(after, name))) for name in type(after).model_fields
    }
    return (state if rejected else after), {"rejected": rejected, "state": roots}


def seal(fork: str, slot: int, oddities: list[int], blocks: list[Json]) -> Json:
    config = network.settings(fork)
    spec, features = network.load(fork, config), Features()
    start = genesis.unusual(spec, slot, oddities)
    state, sealed, verdicts = start.state, [], []
    for plan in blocks:
        with features.lines():
            signed, forgery = build(start, state, plan, features)
            after, verdict = apply(spec, state, signed)
        features.mark(forgery, verdict.get("rejected"))
        features.block(spec, state, after)
        sealed.append({"ssz": to_hex(signed.encode_bytes()), "forgery": forgery})
        verdicts.append(verdict)
        state = after
    encoded = to_hex(start.state.encode_bytes())
    chain = {"fork": fork, "config": config, "state": encoded, "blocks": sealed}
    return {"chain": chain, "verdicts": verdicts, "features": sorted(features.seen)}


def build(
    start: genesis.Start, state: Any, plan: Json, features: Features
) -> tuple[Any, str | None]:
    """Gives with the block the name of its last forgery."""
    spec, rng, forgery = start.spec, Random(plan["seed"]), None
    builder = Builder(spec, state, int(state.slot) + 1 + plan["skipped_slots"])
    builder.add_votes(plan["voting_percent"] / 100, rng)
    for owed in start.deposits[int(state.eth1_deposit_index) - genesis.VALIDATORS :]:
        builder.add("deposits", owed)
    for operation in plan["operations"]:
        forgery = add_operation(builder, features, **operation) or forgery
    paths = [path for path in fields(spec.SignedBeaconBlock) if not is_for_the_engine(path)]
    forged = rng.choice(paths) if plan["forged"] else None
    signed = builder.finish(payloads.made_up, rng, forged, [bytes(state.block_roots[0])])
    return signed, f"block.{forged}" if forged else forgery


def add_operation(builder: Builder, features: Features, seed: int, forged: bool) -> str | None:
    spec, state, rng = builder.spec, builder.state, Random(seed)
    name, operation = rng.choice(list(operations.of_fork(spec).items()))
    validator, insists = rng.choice(genesis.CAST), rng.randrange(4) == 0
    draft = operation.draft(spec, state, validator, rng)
    paths = [path for path in fields(type(draft.message)) if f"{name}.{path}" not in UNFORGEABLE]
    field = rng.choice(paths) if forged else None
    message = draft.finish(rng, field, [bytes(builder.block.parent_root)])
    try:
        with signatures_unchecked():
            getattr(spec, operation.rule)(state.copy(), message)
    except INVALID:
        # One that does not apply spoils the block, and all else in it.
        if not (forged or insists):
            return None
    features.mark(name, standing(spec, state, validator))
    builder.add(operation.list, message)
    return f"{name}.{field}" if field else None
