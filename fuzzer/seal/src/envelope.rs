//! A transaction's fields, and their encoding. Any combination encodes, legal or not.

use crate::Key;
use alloy_consensus::TxType;
use alloy_eips::{eip2930::AccessList, eip7702::SignedAuthorization};
use alloy_primitives::{B256, Bytes, Signature, TxKind, U256, keccak256};
use alloy_rlp::{EMPTY_LIST_CODE, Encodable};
use dissent_chain::raw_block::{items, list};

#[derive(Clone, Debug)]
pub(crate) struct Fields {
    pub(crate) kind: TxType,
    /// Only a legacy transaction can do without.
    pub(crate) chain_id: Option<u64>,
    pub(crate) nonce: u64,
    pub(crate) tip: u128,
    /// The gas price, before dynamic fees.
    pub(crate) fee_cap: u128,
    pub(crate) gas_limit: u64,
    pub(crate) to: TxKind,
    pub(crate) value: U256,
    pub(crate) data: Bytes,
    pub(crate) access_list: AccessList,
    pub(crate) blob_fee_cap: u128,
    pub(crate) blob_hashes: Vec<B256>,
    pub(crate) authorizations: Vec<SignedAuthorization>,
}

impl Fields {
    pub(crate) fn sign(&self, key: &Key) -> Bytes {
        let unsigned = match (self.kind, &self.chain_id) {
            (TxType::Legacy, Some(chain_id)) => self.encode(&[chain_id, &0u8, &0u8]),
            _ => self.encode(&[]),
        };
        self.with_signature(key.sign(keccak256(unsigned)))
    }

    /// For `execute` depth. The signature is false, but keeps two senders' hashes apart.
    pub(crate) fn stamp(&self, key: &Key) -> Bytes {
        self.with_signature(Signature::new(key.address.into_word().into(), U256::ONE, false))
    }

    fn with_signature(&self, signature: Signature) -> Bytes {
        let base = match (self.kind, self.chain_id) {
            (TxType::Legacy, Some(chain_id)) => 35 + 2 * chain_id,
            (TxType::Legacy, None) => 27,
            _ => 0,
        };
        self.encode(&[&(base + u64::from(signature.v())), &signature.r(), &signature.s()])
    }

    fn encode(&self, tail: &[&dyn Encodable]) -> Bytes {
        let chain_id = self.chain_id.unwrap_or_default();
        let head: &[&dyn Encodable] = match self.kind {
            TxType::Legacy => &[&self.nonce],
            TxType::Eip2930 => &[&chain_id, &self.nonce],
            _ => &[&chain_id, &self.nonce, &self.tip],
        };
        let call: &[&dyn Encodable] =
            &[&self.fee_cap, &self.gas_limit, &self.to, &self.value, &self.data];
        let lists: &[&dyn Encodable] = match self.kind {
            TxType::Legacy => &[],
            TxType::Eip2930 | TxType::Eip1559 => &[&self.access_list],
            TxType::Eip4844 => &[&self.access_list, &self.blob_fee_cap, &self.blob_hashes],
            TxType::Eip7702 => &[&self.access_list, &self.authorizations],
        };
        let mut out = Vec::with_capacity(self.data.len() + 192);
        out.extend((self.kind != TxType::Legacy).then_some(self.kind as u8));
        alloy_rlp::encode_list::<_, dyn Encodable>(&[head, call, lists, tail].concat(), &mut out);
        out.into()
    }
}

/// An envelope's type byte, if it has one, and its list of fields.
pub(crate) fn split_type(envelope: &Bytes) -> (&[u8], Bytes) {
    let typed = usize::from(envelope.first().is_some_and(|&first| first < EMPTY_LIST_CODE));
    (&envelope[..typed], envelope.slice(typed..))
}

/// Replaces the signature that [`Fields::stamp`] made.
pub(crate) fn sign_again(envelope: &Bytes, key: &Key) -> Option<Bytes> {
    let (kind, encoded) = split_type(envelope);
    let mut fields = items(&encoded).ok()?;
    let old = fields.split_off(fields.len().checked_sub(3)?);
    let (Ok::<u64, _>(base), Ok(1u8)) =
        (alloy_rlp::decode_exact(&old[0]), alloy_rlp::decode_exact(&old[2]))
    else {
        return None;
    };
    let encode = |tail: &[U256]| {
        let tail: Vec<Bytes> = tail.iter().map(|field| alloy_rlp::encode(field).into()).collect();
        Bytes::from([kind, &list(&[&fields[..], &tail].concat())].concat())
    };
    let protection = base.checked_sub(35).map(|twice| [twice / 2, 0, 0].map(U256::from));
    let signature = key.sign(keccak256(encode(protection.as_ref().map_or(&[], |tail| tail))));
    Some(encode(&[U256::from(base + u64::from(signature.v())), signature.r(), signature.s()]))
}
