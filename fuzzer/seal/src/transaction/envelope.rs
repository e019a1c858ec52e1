//! A transaction's fields, and their encoding. Any combination encodes, legal or not.

use crate::Key;
use alloy_consensus::{Transaction, TxType};
use alloy_eips::{eip2930::AccessList, eip7702::SignedAuthorization};
use alloy_primitives::{Address, B256, Bytes, Signature, TxKind, U256, keccak256};
use alloy_rlp::{EMPTY_LIST_CODE, Encodable};
use dissent_chain::SealedTx;
use dissent_chain::raw_block::{items, list};

#[derive(Clone, Debug, Default)]
pub struct TxFields {
    pub sender: Address,
    pub kind: TxType,
    /// Only a legacy transaction can do without.
    pub chain_id: Option<u64>,
    pub nonce: u64,
    pub tip: u128,
    /// The gas price, before dynamic fees.
    pub fee_cap: u128,
    pub gas_limit: u64,
    pub to: TxKind,
    pub value: U256,
    pub data: Bytes,
    pub access_list: AccessList,
    pub blob_fee_cap: u128,
    pub blob_hashes: Vec<B256>,
    pub authorizations: Vec<SignedAuthorization>,
    /// These are encoded in place of the fee caps. Nobody can afford them, and few clients decode them.
    pub wide_fee_cap: Option<U256>,
    pub wide_blob_fee_cap: Option<U256>,
}

impl TxFields {
    /// Gives nothing for an envelope that does not decode.
    pub fn of(sealed: &SealedTx) -> Option<Self> {
        let tx = sealed.decode()?;
        Some(Self {
            kind: tx.tx_type(),
            sender: sealed.sender,
            chain_id: tx.chain_id(),
            nonce: tx.nonce(),
            gas_limit: tx.gas_limit(),
            fee_cap: tx.max_fee_per_gas(),
            tip: tx.priority_fee_or_price(),
            to: tx.kind(),
            value: tx.value(),
            data: tx.input().clone(),
            access_list: tx.access_list().cloned().unwrap_or_default(),
            blob_fee_cap: tx.max_fee_per_blob_gas().unwrap_or(0),
            blob_hashes: tx.blob_versioned_hashes().unwrap_or_default().into(),
            authorizations: tx.authorization_list().unwrap_or_default().into(),
            ..Self::default()
        })
    }

    pub(crate) fn sign(&self, key: &Key) -> Bytes {
        let unsigned = match (self.kind, &self.chain_id) {
            (TxType::Legacy, Some(chain_id)) => self.encode(&[chain_id, &0u8, &0u8]),
            _ => self.encode(&[]),
        };
        self.with_signature(key.sign(keccak256(unsigned)))
    }

    /// For `execute` depth. The signature is false, but keeps two senders' hashes apart.
    pub fn fake_sign(&self) -> SealedTx {
        let signature = Signature::new(self.sender.into_word().into(), U256::ONE, false);
        SealedTx { envelope: self.with_signature(signature), sender: self.sender }
    }

    fn with_signature(&self, signature: Signature) -> Bytes {
        let base = match (self.kind, self.chain_id) {
            (TxType::Legacy, Some(chain_id)) => 35 + 2 * u128::from(chain_id),
            (TxType::Legacy, None) => 27,
            _ => 0,
        };
        self.encode(&[&(base + u128::from(signature.v())), &signature.r(), &signature.s()])
    }

    fn encode(&self, tail: &[&dyn Encodable]) -> Bytes {
        let chain_id = self.chain_id.unwrap_or_default();
        let fee_cap = self.wide_fee_cap.unwrap_or(U256::from(self.fee_cap));
        let blob_fee_cap = self.wide_blob_fee_cap.unwrap_or(U256::from(self.blob_fee_cap));
        let head: &[&dyn Encodable] = match self.kind {
            TxType::Legacy => &[&self.nonce],
            TxType::Eip2930 => &[&chain_id, &self.nonce],
            _ => &[&chain_id, &self.nonce, &self.tip],
        };
        let call: &[&dyn Encodable] =
            &[&fee_cap, &self.gas_limit, &self.to, &self.value, &self.data];
        let lists: &[&dyn Encodable] = match self.kind {
            TxType::Legacy => &[],
            TxType::Eip2930 | TxType::Eip1559 => &[&self.access_list],
            TxType::Eip4844 => &[&self.access_list, &blob_fee_cap, &self.blob_hashes],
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

/// Replaces the signature that [`TxFields::fake_sign`] made.
pub(crate) fn sign_again(envelope: &Bytes, key: &Key) -> Option<Bytes> {
    let (kind, encoded) = split_type(envelope);
    let mut fields = items(&encoded).ok()?;
    let old = fields.split_off(fields.len().checked_sub(3)?);
    let (Ok::<u128, _>(base), Ok(1u8)) =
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
    Some(encode(&[U256::from(base + u128::from(signature.v())), signature.r(), signature.s()]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_eips::Encodable2718;
    use alloy_primitives::{address, hex};

    #[test]
    fn the_example_of_eip_155_is_encoded_to_the_byte_and_signed_for_its_sender() {
        let secret = secp256k1::SecretKey::from_byte_array(&[0x46; 32]).unwrap();
        let key = Key { secret, address: address!("9d8A62f656a8d1615C1294fd71e9CFb3E4855A4F") };
        let fields = TxFields {
            chain_id: Some(1),
            nonce: 9,
            fee_cap: 20_000_000_000,
            gas_limit: 21_000,
            to: Address::repeat_byte(0x35).into(),
            value: U256::from(10u64.pow(18)),
            ..TxFields::default()
        };
        let expected = hex!(
            "f86c098504a817c800825208943535353535353535353535353535353535353535880de0b6b3a764000080"
            "25a028ef61340bd939bc2195fe537567866003e1a15d3c71ff63e1590620aa636276"
            "a067cbe9d8997f761aecb703304b3800ccf555c9f3dc64214b297fb1966a3b6d83"
        );
        let [r, s] = [45, 78].map(|at| U256::from_be_slice(&expected[at..at + 32]));
        assert_eq!(fields.with_signature(Signature::new(r, s, false))[..], expected);
        assert_eq!(SealedTx::recover(fields.sign(&key)).unwrap().sender, key.address);
    }

    #[test]
    fn every_type_encodes_as_alloy_does_and_can_be_opened_and_signed_again() {
        use TxType::*;
        let key = Key::derive("test");
        let typed = [Legacy, Eip2930, Eip1559, Eip4844, Eip7702].map(|kind| (kind, Some(7)));
        for (kind, chain_id) in typed.into_iter().chain([(Legacy, None)]) {
            let fields = TxFields {
                sender: key.address,
                kind,
                chain_id,
                nonce: 1,
                tip: 2,
                fee_cap: 3,
                gas_limit: 4,
                to: Address::repeat_byte(5).into(),
                value: U256::from(6),
                data: [7].into(),
                blob_fee_cap: 8,
                blob_hashes: vec![B256::repeat_byte(9)],
                ..TxFields::default()
            };
            let fake = fields.fake_sign();
            assert_eq!(fake.decode().unwrap().encoded_2718(), fake.envelope[..], "{kind}");
            assert_eq!(TxFields::of(&fake).unwrap().fake_sign(), fake, "{kind}");
            assert_eq!(sign_again(&fake.envelope, &key), Some(fields.sign(&key)), "{kind}");
            assert_eq!(SealedTx::recover(fields.sign(&key)).unwrap().sender, key.address, "{kind}");
        }
    }
}
