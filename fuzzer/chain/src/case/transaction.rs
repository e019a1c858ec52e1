//! A transaction's intent. The sealer works out its nonce, fees, gas limit and signature.

use super::account_ref::AccountRef;
use crate::listed_enum::listed_enum;
use alloy_primitives::{Bytes, U256};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transaction {
    pub kind: TxKind,
    pub sender: u8,
    /// Without a recipient, it creates a contract.
    pub to: Option<AccountRef>,
    pub value: U256,
    pub data: Calldata,
    pub gas: Gas,
    pub tip: u64,
    /// How far each fee cap is above its base fee.
    pub headroom: u128,
    pub access_list: Vec<(AccountRef, Vec<U256>)>,
    pub defect: Option<Defect>,
}

impl Transaction {
    /// A plain call with nothing else to it.
    pub fn call(sender: u8, to: Option<AccountRef>, data: Calldata, gas: u64) -> Self {
        Self {
            kind: TxKind::Legacy { protected: true },
            sender,
            to,
            value: U256::ZERO,
            data,
            gas: Gas::Spare(gas),
            tip: 0,
            headroom: 0,
            access_list: Vec::new(),
            defect: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TxKind {
    /// `protected` signs the chain id too (EIP-155).
    Legacy {
        protected: bool,
    },
    AccessList,
    DynamicFee,
    Blob {
        blobs: u8,
    },
    SetCode(Vec<Authorization>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Calldata {
    Bytes(Bytes),
    Program(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gas {
    /// This much above the least that makes the transaction valid.
    Spare(u64),
    /// The sealer traces a run with `Spare(budget)`, and picks the step that lies `at` 65,535ths of
    /// the way through. The limit pays for that step exactly, and `slack` more.
    UpToStep { budget: u64, at: u16, slack: i16 },
}

/// An EIP-7702 authorization.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Authorization {
    /// Which sender signs it.
    pub authority: u8,
    /// Without a delegate, it clears the delegation.
    pub delegate: Option<AccountRef>,
    pub signing: Signing,
}

/// Only the first two give an authorization that takes effect. The others leave the transaction
/// valid all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signing {
    ThisChain,
    AnyChain,
    OtherChain,
    WrongNonce,
    MaxNonce,
    HighS,
    BadParity,
    ZeroSignature,
}

listed_enum! {
    /// One rule that a transaction breaks on purpose.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum Defect {
        NonceTooHigh,
        NonceTooLow,
        BelowIntrinsicGas,
        OverBlockGas,
        OverGasCap,
        FeeBelowBase,
        TipAboveFee,
        Unaffordable,
        BlobFeeBelowBase,
        TooManyBlobs,
        BlobVersion,
        /// A blob or set-code transaction that creates a contract.
        NoRecipient,
        /// No blobs, or no authorizations.
        EmptyList,
        /// The type is kept even though the fork does not have it yet.
        TypeTooEarly,
    }
}
