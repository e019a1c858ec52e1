//! Signs EIP-7702 authorizations, rightly or wrongly.

use super::TxBuilder;
use crate::Key;
use crate::key::{CURVE_ORDER, OFF_CURVE};
use alloy_eips::eip7702::{self, SignedAuthorization};
use alloy_primitives::{Address, U256};
use dissent_adapter::{ClientError, Session};
use dissent_chain::case::{Authorization, Signing};

impl TxBuilder<'_> {
    pub(super) fn authorizations(
        &self,
        list: &[Authorization],
        sender: &Key,
        session: &mut Session,
    ) -> Result<Vec<SignedAuthorization>, ClientError> {
        // The sender's nonce goes up first, and then each authority's whenever one takes effect.
        let mut raised = vec![sender.address];
        let mut signed = Vec::new();
        for Authorization { authority, delegate, signing } in list {
            let key = self.linker.book.sender(*authority);
            let earlier = raised.iter().filter(|&&address| address == key.address).count();
            let nonce = session.nonce_and_balance(key.address)?.0.saturating_add(earlier as u64);
            let delegate = delegate.as_ref().map_or(Address::ZERO, |to| self.linker.address(to));
            signed.push(authorize(key, self.chain_id, delegate, nonce, *signing));
            raised.extend(
                matches!(signing, Signing::ThisChain | Signing::AnyChain).then_some(key.address),
            );
        }
        Ok(signed)
    }
}

/// Clients recover authorities even at `execute` depth, so these signatures must be real.
fn authorize(
    key: &Key,
    chain_id: u64,
    address: Address,
    nonce: u64,
    signing: Signing,
) -> SignedAuthorization {
    let chain_id = U256::from(chain_id);
    let (chain_id, nonce) = match signing {
        Signing::AnyChain => (U256::ZERO, nonce),
        Signing::OtherChain => (chain_id + U256::ONE, nonce),
        Signing::WideChain => (chain_id + (U256::ONE << 64), nonce),
        Signing::WrongNonce => (chain_id, nonce.wrapping_add(1)),
        Signing::OldNonce => (chain_id, nonce.wrapping_sub(1)),
        Signing::MaxNonce => (chain_id, u64::MAX),
        // A stranger's nonce is zero.
        Signing::HighestS | Signing::UnderHighestS | Signing::LowestHighS => (chain_id, 0),
        _ => (chain_id, nonce),
    };
    let unsigned = eip7702::Authorization { chain_id, address, nonce };
    let signature = key.sign(unsigned.signature_hash());
    let (parity, r, s) = (u8::from(signature.v()), signature.r(), signature.s());
    let (parity, r, s) = match signing {
        Signing::HighS => (parity ^ 1, r, CURVE_ORDER - s),
        Signing::BadParity => (parity + 27, r, s),
        Signing::ParityTwo => (parity + 2, r, s),
        Signing::ZeroSignature => (parity, U256::ZERO, U256::ZERO),
        Signing::ZeroR => (parity, U256::ZERO, s),
        Signing::ZeroS => (parity, r, U256::ZERO),
        Signing::HighR => (parity, CURVE_ORDER, s),
        Signing::ROffCurve => (parity, OFF_CURVE, s),
        Signing::HighestS => (parity, r, CURVE_ORDER >> 1),
        Signing::UnderHighestS => (parity, r, (CURVE_ORDER >> 1) - U256::ONE),
        Signing::LowestHighS => (parity, r, (CURVE_ORDER >> 1) + U256::ONE),
        _ => (parity, r, s),
    };
    SignedAuthorization::new_unchecked(unsigned, parity, r, s)
}
