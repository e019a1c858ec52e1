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
    /// Puts it at a limit that depends on the state or the block, plus an offset.
    #[serde(default)]
    pub aim: Option<(Limit, i8)>,
    #[serde(default)]
    pub copies: Copies,
}

/// How many more times a transaction is sent, right after itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Copies {
    pub count: u16,
    /// How many senders, after its own, take turns with that one.
    pub other_senders: u8,
}

listed_enum! {
    /// An offset above zero breaks each of these but the target.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum Limit {
        /// Its value is all that the sender has left after the highest fees that it allows.
        Balance,
        /// Its gas limit is all that the block has left.
        BlockGas,
        /// Its gas limit is what the block lacks to its target (EIP-1559).
        GasTarget,
        /// Its gas limit is the cap of EIP-7825.
        GasCap,
        /// Its gas limit is the cap that EIP-8037 sets on execution gas and state gas together.
        TotalGasCap,
        /// It has calldata until its intrinsic gas or its floor is at the cap of EIP-7825.
        IntrinsicGas,
        /// Its gas limit is all the execution gas that the block has left beyond the cap of EIP-7825.
        BlockGasBeyondCap,
    }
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
            aim: None,
            copies: Copies::default(),
        }
    }

    /// Its own sender, and that of each copy.
    pub fn senders(&self) -> impl Iterator<Item = u8> + use<> {
        let (first, Copies { count, other_senders }) = (self.sender, self.copies);
        (0..=count).map(move |nth| first.wrapping_add((nth % (u16::from(other_senders) + 1)) as u8))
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
    /// One byte many times over.
    Fill(u8, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gas {
    /// This much above the least that makes the transaction valid.
    Spare(u64),
    /// The sealer traces a run with `Spare(budget)`, and picks the step that lies `at` 65,535ths of
    /// the way through. The limit pays for that step exactly, and `slack` more.
    UpToStep { budget: u64, at: u16, slack: i16 },
    /// All the execution gas that a transaction may have, and this much in its reservoir of state gas
    /// (EIP-8037). Before that EIP, it is as `Spare`.
    Reservoir(u64),
}

impl Gas {
    pub fn budget(mut self) -> u64 {
        *self.budget_mut()
    }

    pub fn budget_mut(&mut self) -> &mut u64 {
        let (Self::Spare(budget) | Self::UpToStep { budget, .. } | Self::Reservoir(budget)) = self;
        budget
    }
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

listed_enum! {
    /// Only the first two delegate the authority. The others leave the transaction valid all the same.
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
        /// A chain id that equals the right one in its low 64 bits.
        WideChain,
        OldNonce,
        ParityTwo,
        ZeroR,
        ZeroS,
        /// The order of the curve.
        HighR,
        /// No point has it as its coordinate.
        ROffCurve,
        /// The highest `s` that EIP-2 allows. It delegates an account that nobody holds the key of.
        HighestS,
        UnderHighestS,
        LowestHighS,
    }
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
        LastBlobVersion,
        /// Its gas limit times its fee cap wraps around 2^256 to next to nothing.
        CostOverflows,
        BlobCostOverflows,
    }
}
