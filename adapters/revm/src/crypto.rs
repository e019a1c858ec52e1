//! Picks among revm's own backends.

use revm::precompile::kzg_point_evaluation::blst;
use revm::precompile::{Crypto, PrecompileHalt, install_crypto};

/// revm's default for KZG is c-kzg, which ethrex calls too, and which takes seconds to load its setup.
/// Its other backend needs no setup, and is a second opinion.
#[derive(Debug)]
struct KzgOnBlst;

impl Crypto for KzgOnBlst {
    fn verify_kzg_proof(
        &self,
        z: &[u8; 32],
        y: &[u8; 32],
        commitment: &[u8; 48],
        proof: &[u8; 48],
    ) -> Result<(), PrecompileHalt> {
        blst::verify_kzg_proof(commitment, z, y, proof)
            .then_some(())
            .ok_or(PrecompileHalt::BlobVerifyKzgProofFailed)
    }
}

/// Only the first call has any effect.
pub(crate) fn install() {
    install_crypto(KzgOnBlst);
}
