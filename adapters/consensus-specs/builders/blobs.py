"""Blobs, and the sidecars that carry them: whole before Fulu, and as data columns since."""

import hashlib
from functools import cache, cached_property
from random import Random
from typing import Any

from eth_consensus_specs.utils import kzg

from builders.forgery import Draft
from specs import has_columns, sign

# Proofs take a quarter of a second for each blob, so all blocks share these few.
DISTINCT_BLOBS = 2
FIELD_ELEMENTS = 4_096
HEADER = "signed_block_header"


class Blob:
    def __init__(self, number: int) -> None:
        kzg.load_trusted_setup()
        rng = Random(number)
        self.data = b"".join(b"\0" + rng.randbytes(31) for _ in range(FIELD_ELEMENTS))
        self.commitment: bytes = kzg.blob_to_kzg_commitment(self.data)
        self.versioned_hash = b"\1" + hashlib.sha256(self.commitment).digest()[1:]

    @cached_property
    def proof(self) -> Any:
        return kzg.compute_blob_kzg_proof(self.data, self.commitment)

    @cached_property
    def cells_and_proofs(self) -> Any:
        return kzg.compute_cells_and_kzg_proofs(self.data)


numbered_blob = cache(Blob)


def first(count: int) -> list[Blob]:
    return [numbered_blob(index % DISTINCT_BLOBS) for index in range(count)]


def most_in_block(spec: Any, slot: int) -> int:
    if has_columns(spec):
        epoch = spec.compute_epoch_at_slot(spec.Slot(slot))
        return int(spec.get_blob_parameters(epoch).max_blobs_per_block)
    config = spec.config
    return int(getattr(config, "MAX_BLOBS_PER_BLOCK_ELECTRA", None) or config.MAX_BLOBS_PER_BLOCK)


def sidecars_of(spec: Any, signed: Any) -> list[Any]:
    """By index."""
    blobs = first(len(signed.message.body.blob_kzg_commitments))
    if has_columns(spec):
        cells = [blob.cells_and_proofs for blob in blobs]
        return list(spec.get_data_column_sidecars_from_block(signed, cells))
    return list(
        spec.get_blob_sidecars(signed, [it.data for it in blobs], [it.proof for it in blobs])
    )


def with_wrong_proof(sidecar: Any) -> Any:
    """The proof is a point of the group, and for other data."""
    forged, other = sidecar.copy(), numbered_blob(0).commitment
    if hasattr(forged, "kzg_proofs"):
        forged.kzg_proofs[len(forged.kzg_proofs) - 1] = other
    else:
        forged.kzg_proof = other
    return forged


def lone_sidecar(spec: Any, state: Any, index: int, count: int, rng: Random) -> Draft:
    """Of a block with `count` blobs that is never made, at the slot of the state.

    Gossip looks only at the block's header, so the rest of its body can be any hashes.
    """
    blobs = first(count)
    if has_columns(spec):
        sidecar, proof_name = spec.DataColumnSidecar(index=index), "kzg_commitments_inclusion_proof"
        for blob in blobs:
            sidecar.column.append(blob.cells_and_proofs[0][index])
            sidecar.kzg_proofs.append(blob.cells_and_proofs[1][index])
            sidecar.kzg_commitments.append(blob.commitment)
    else:
        blob, proof_name = blobs[-1], "kzg_commitment_inclusion_proof"
        sidecar = spec.BlobSidecar(
            index=index, blob=blob.data, kzg_commitment=blob.commitment, kzg_proof=blob.proof
        )
    header, empty_branch = sidecar.signed_block_header.message, getattr(sidecar, proof_name)
    branch = type(empty_branch)(data=[rng.randbytes(32) for _ in empty_branch])
    header.slot, header.proposer_index = state.slot, spec.get_beacon_proposer_index(state)
    header.parent_root = spec.hash_tree_root(state.latest_block_header)
    header.state_root = rng.randbytes(32)

    def body_root() -> Any:
        if has_columns(spec):
            leaf, path = sidecar.kzg_commitments, []
        else:
            leaf, path = sidecar.kzg_commitment, [int(sidecar.index)]
        place = spec.get_generalized_index(spec.BeaconBlockBody, "blob_kzg_commitments", *path)
        return spec.compute_merkle_branch_root(
            spec.hash_tree_root(leaf), branch, len(branch), spec.get_subtree_index(place)
        )

    domain = spec.get_domain(state, spec.DOMAIN_BEACON_PROPOSER)
    derived = {
        f"{HEADER}.message.body_root": body_root,
        proof_name: branch.copy,
        f"{HEADER}.signature": lambda: sign(spec, [header.proposer_index], header, domain),
    }
    return Draft(sidecar, derived)
