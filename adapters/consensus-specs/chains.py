"""The state transition: sealing a chain from its intent, and running a sealed one."""

from contextlib import nullcontext
from dataclasses import dataclass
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
            after, tried = play(start, state, plan, features)
        for signed, forgery, verdict in tried:
            features.mark(forgery, verdict.get("rejected"))
            sealed.append({"ssz": to_hex(signed.encode_bytes()), "forgery": forgery})
            verdicts.append(verdict)
        features.block(spec, state, after)
        state = after
    encoded = to_hex(start.state.encode_bytes())
    chain = {"fork": fork, "config": config, "state": encoded, "blocks": sealed}
    return {"chain": chain, "verdicts": verdicts, "features": sorted(features.seen)}


@dataclass
class Drafted:
    # Where it goes in a block's body, and the operation.
    entry: tuple[str, Any]
    forgery: str | None
    is_valid: bool


def play(
    start: genesis.Start, state: Any, plan: Json, features: Features
) -> tuple[Any, list[tuple[Any, str | None, Json]]]:
    """Gives the state after a plan, and its blocks, each with its forgery and its verdict.

    Clients word their rejections as they like, so two cannot be compared. Instead each flaw gets a
    block of its own, and the same block without any comes last. A client that takes that one can
    have rejected the others only for their flaws.
    """
    spec, rng = start.spec, Random(plan["seed"])
    builder = Builder(spec, state, int(state.slot) + 1 + plan["skipped_slots"])
    builder.add_votes(plan["voting_percent"] / 100, rng)
    for owed in start.deposits[int(state.eth1_deposit_index) - genesis.VALIDATORS :]:
        builder.add("deposits", owed)
    drafts = [it for each in plan["operations"] if (it := draft(builder, features, **each))]
    paths = [path for path in fields(spec.SignedBeaconBlock) if not is_for_the_engine(path)]
    field, seed = rng.choice(paths), rng.getrandbits(64)

    def attempt(held: list[Drafted], forged: str | None = None) -> tuple[Any, Any]:
        block, roots = builder.plus([it.entry for it in held]), [bytes(state.block_roots[0])]
        signed = block.finish(payloads.made_up, Random(seed), forged, roots)
        names = [it.forgery for it in held if it.forgery] + ([f"block.{forged}"] if forged else [])
        after, verdict = apply(spec, state, signed)
        return after, (signed, names[-1] if names else None, verdict)

    valid, tried = [it for it in drafts if it.is_valid], []
    honest = attempt(valid)
    # Operations that are each valid can still conflict, which is a flaw of its own.
    while valid and honest[0] is state:
        conflict, valid = honest, valid[:-1]
        honest = attempt(valid)
        tried = [conflict]
    tried += [attempt([*valid, it]) for it in drafts if not it.is_valid]
    tried += [attempt(valid, field)] if plan["forged"] else []
    # A forgery can leave a block valid, and the chain then goes on from that one.
    rejected = [block for after, block in tried if after is state]
    after, last = next((it for it in tried if it[0] is not state), honest)
    return after, [*rejected, last]


def draft(builder: Builder, features: Features, seed: int, forged: bool) -> Drafted | None:
    spec, state, rng = builder.spec, builder.state, Random(seed)
    name, operation = rng.choice(list(operations.of_fork(spec).items()))
    validator, insists = rng.choice(genesis.CAST), rng.randrange(4) == 0
    plain = operation.draft(spec, state, validator, rng)
    paths = [path for path in fields(type(plain.message)) if f"{name}.{path}" not in UNFORGEABLE]
    field = rng.choice(paths) if forged else None
    message, is_valid = plain.finish(rng, field, [bytes(builder.block.parent_root)]), True
    try:
        with nullcontext() if forged else signatures_unchecked():
            getattr(spec, operation.rule)(state.copy(), message)
    except INVALID:
        if not (forged or insists):
            return None
        is_valid = False
    features.mark(name, standing(spec, state, validator))
    return Drafted((operation.list, message), f"{name}.{field}" if field else None, is_valid)
