//! Works out a transaction's fields from its intent and the block so far.

pub(crate) mod envelope;
mod intrinsic;

use crate::{CHAIN_ID, Key, Linker, TxFields};
use alloy_consensus::{Header, TxType};
use alloy_eips::eip2930::{AccessList, AccessListItem};
use alloy_eips::eip4844::kzg_to_versioned_hash;
use alloy_eips::eip7702::{self, SignedAuthorization};
use alloy_eips::eip7825::MAX_TX_GAS_LIMIT_OSAKA;
use alloy_primitives::{Address, B256, U256};
use dissent_adapter::{ClientError, Session, semantics};
use dissent_chain::case::{Authorization, Calldata, Defect, Gas, Signing, Transaction, TxKind};
use dissent_chain::opcode::{CALL, CALLCODE, SSTORE};
use dissent_chain::{Fork, Step, Trace};
use intrinsic::least_gas;

/// The block that a transaction goes into.
pub(crate) struct TxBuilder<'a> {
    pub(crate) linker: &'a Linker<'a>,
    pub(crate) header: &'a Header,
    pub(crate) fork: Fork,
    pub(crate) gas_left: u64,
    pub(crate) blobs_left: u64,
}

impl TxBuilder<'_> {
    /// The fields with the gas limit of `Gas::Spare`, and no defect yet.
    pub(crate) fn fields(
        &self,
        tx: &Transaction,
        session: &mut Session,
    ) -> Result<TxFields, ClientError> {
        let sender = self.linker.book.sender(tx.sender);
        let kind = self.kind(tx);
        let base_fee = u128::from(self.header.base_fee_per_gas.unwrap_or(0));
        let mut fields = TxFields {
            sender: sender.address,
            kind,
            chain_id: (tx.kind != TxKind::Legacy { protected: false }).then_some(CHAIN_ID),
            nonce: session.nonce(sender.address)?,
            tip: tx.tip.into(),
            fee_cap: (base_fee + u128::from(tx.tip)).saturating_add(tx.headroom),

            to: tx.to.as_ref().map(|to| self.linker.address(to)).into(),
            value: tx.value,
            data: match &tx.data {
                Calldata::Bytes(bytes) => bytes.clone(),
                Calldata::Program(program) => self.linker.code(*program),
            },
            access_list: self.access_list(tx, kind),
            blob_fee_cap: self.blob_fee().saturating_add(tx.headroom),
            ..TxFields::default()
        };
        match (&tx.kind, kind) {
            (TxKind::Blob { blobs }, TxType::Eip4844) => {
                let room = self.blobs_left.min(self.max_blobs_per_tx());
                fields.blob_hashes = blob_hashes(u64::from(*blobs).min(room).max(1));
            }
            (TxKind::SetCode(list), TxType::Eip7702) => {
                fields.authorizations = self.authorizations(list, sender, session)?;
            }
            _ => {}
        }
        let (Gas::Spare(spare) | Gas::UpToStep { budget: spare, .. }) = tx.gas;
        let cap = if self.fork >= Fork::Osaka { MAX_TX_GAS_LIMIT_OSAKA } else { u64::MAX };
        fields.gas_limit =
            least_gas(&fields, self.fork).saturating_add(spare).min(cap).min(self.gas_left);
        Ok(fields)
    }

    /// The newest type that the fork and the intent allow, up to the one asked for.
    fn kind(&self, tx: &Transaction) -> TxType {
        let has = |fork| self.fork >= fork || tx.defect == Some(Defect::TypeTooEarly);
        let calls = tx.to.is_some() || tx.defect == Some(Defect::NoRecipient);
        match &tx.kind {
            TxKind::Legacy { .. } => TxType::Legacy,
            TxKind::SetCode(list) if has(Fork::Prague) && calls && !list.is_empty() => {
                TxType::Eip7702
            }
            TxKind::Blob { .. } if has(Fork::Cancun) && calls && self.blobs_left > 0 => {
                TxType::Eip4844
            }
            kind if *kind != TxKind::AccessList && has(Fork::London) => TxType::Eip1559,
            _ if has(Fork::Berlin) => TxType::Eip2930,
            _ => TxType::Legacy,
        }
    }

    fn access_list(&self, tx: &Transaction, kind: TxType) -> AccessList {
        let item = |(target, slots): &(_, Vec<U256>)| AccessListItem {
            address: self.linker.address(target),
            storage_keys: slots.iter().map(|&slot| slot.into()).collect(),
        };
        AccessList(tx.access_list.iter().filter(|_| kind != TxType::Legacy).map(item).collect())
    }

    fn blob_fee(&self) -> u128 {
        self.fork.blob_params().and_then(|params| self.header.blob_fee(params)).unwrap_or(1)
    }

    fn max_blobs_per_tx(&self) -> u64 {
        self.fork.blob_params().map_or(1, |params| params.max_blobs_per_tx)
    }

    fn authorizations(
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
            let nonce = session.nonce(key.address)?.saturating_add(earlier as u64);
            let delegate = delegate.as_ref().map_or(Address::ZERO, |to| self.linker.address(to));
            signed.push(authorize(key, delegate, nonce, *signing));
            raised.extend(
                matches!(signing, Signing::ThisChain | Signing::AnyChain).then_some(key.address),
            );
        }
        Ok(signed)
    }

    /// Lowers the limit so that gas runs out around one step of a traced run.
    pub(crate) fn stop_at_step(&self, fields: &mut TxFields, trace: &Trace, at: u16, slack: i16) {
        let index = trace.steps.len().saturating_sub(1) * usize::from(at) / usize::from(u16::MAX);
        let Some(step) = trace.steps.get(index) else { return };
        let in_frame = |pair: &&[Step]| pair.iter().all(|other| other.depth == step.depth);
        let so_far = trace.steps[..trace.steps.len().min(index + 2)]
            .windows(2)
            .rev()
            .take_while(|pair| pair[0].depth >= step.depth);
        let spare = so_far
            .filter(in_frame)
            .map(|pair| spare_during(&pair[0], &pair[1]))
            .fold(step.gas, u64::min);
        if (at, slack) == (u16::MAX, -1) {
            note_last_price(&trace.steps);
        }
        // Each caller kept back a 64th of what it had (EIP-150), and would keep less of less.
        let spare = (1..step.depth).fold(spare, |spare, _| spare.saturating_add(spare / 63));
        let limit = fields.gas_limit.saturating_sub(spare).saturating_add_signed(slack.into());
        fields.gas_limit = limit.max(least_gas(fields, self.fork)).min(fields.gas_limit);
    }

    pub(crate) fn apply_defect(&self, fields: &mut TxFields, defect: Defect) {
        match defect {
            Defect::NonceTooHigh => fields.nonce = fields.nonce.saturating_add(1),
            Defect::NonceTooLow => fields.nonce = fields.nonce.wrapping_sub(1),
            Defect::BelowIntrinsicGas => fields.gas_limit = least_gas(fields, self.fork) - 1,
            Defect::OverBlockGas => fields.gas_limit = self.gas_left.saturating_add(1),
            Defect::OverGasCap => fields.gas_limit = MAX_TX_GAS_LIMIT_OSAKA + 1,
            Defect::FeeBelowBase => {
                fields.fee_cap = self.header.base_fee_per_gas.unwrap_or(0).saturating_sub(1).into();
                fields.tip = fields.tip.min(fields.fee_cap);
            }
            Defect::TipAboveFee => fields.tip = fields.fee_cap.saturating_add(1),
            Defect::Unaffordable => fields.value = U256::MAX - fields.value,
            Defect::BlobFeeBelowBase => fields.blob_fee_cap = self.blob_fee() - 1,
            Defect::TooManyBlobs if fields.kind == TxType::Eip4844 => {
                fields.blob_hashes = blob_hashes(self.max_blobs_per_tx() + 1);
            }
            Defect::BlobVersion => {
                fields.blob_hashes.iter_mut().take(1).for_each(|hash| hash[0] += 1)
            }
            Defect::EmptyList => (fields.blob_hashes, fields.authorizations) = Default::default(),
            Defect::NoRecipient if fields.kind >= TxType::Eip4844 => fields.to = None.into(),
            Defect::TooManyBlobs | Defect::NoRecipient | Defect::TypeTooEarly => {}
        }
    }
}

/// Reports the dearest of the last steps, whose price the transaction's success then turns on.
fn note_last_price(steps: &[Step]) {
    const LAST: usize = 12;
    let pairs = steps[steps.len().saturating_sub(LAST)..]
        .windows(2)
        .filter(|pair| pair[0].depth == pair[1].depth);
    if let Some((price, opcode)) =
        pairs.map(|pair| (pair[0].gas.saturating_sub(pair[1].gas), pair[0].opcode)).max()
    {
        semantics::report(|recorder| recorder.one_gas_short(opcode, price));
    }
}

/// The gas that a step could have done without. Some need more than they use up in the end.
fn spare_during(step: &Step, next: &Step) -> u64 {
    const STIPEND: u64 = 2_300;
    const VALUE_TRANSFER: u64 = 9_000;
    match step.opcode {
        // The callee gives back what it leaves of the stipend.
        CALL | CALLCODE if step.gas.saturating_sub(next.gas) >= VALUE_TRANSFER - STIPEND => {
            next.gas.saturating_sub(STIPEND)
        }
        // EIP-2200 wants more than the stipend to be left.
        SSTORE => next.gas.min(step.gas.saturating_sub(STIPEND + 1)),
        _ => next.gas,
    }
}

fn blob_hashes(count: u64) -> Vec<B256> {
    (0..count).map(|index| kzg_to_versioned_hash(&[index as u8; 48])).collect()
}

/// Clients recover authorities even at `execute` depth, so these signatures must be real.
fn authorize(key: &Key, address: Address, nonce: u64, signing: Signing) -> SignedAuthorization {
    let (chain_id, nonce) = match signing {
        Signing::AnyChain => (0, nonce),
        Signing::OtherChain => (CHAIN_ID + 1, nonce),
        Signing::WrongNonce => (CHAIN_ID, nonce.wrapping_add(1)),
        Signing::MaxNonce => (CHAIN_ID, u64::MAX),
        _ => (CHAIN_ID, nonce),
    };
    let unsigned = eip7702::Authorization { chain_id: U256::from(chain_id), address, nonce };
    let signature = key.sign(unsigned.signature_hash());
    let (parity, r, s) = (u8::from(signature.v()), signature.r(), signature.s());
    let (parity, r, s) = match signing {
        Signing::HighS => (parity ^ 1, r, crate::key::CURVE_ORDER - s),
        Signing::BadParity => (parity + 27, r, s),
        Signing::ZeroSignature => (parity, U256::ZERO, U256::ZERO),
        _ => (parity, r, s),
    };
    SignedAuthorization::new_unchecked(unsigned, parity, r, s)
}
