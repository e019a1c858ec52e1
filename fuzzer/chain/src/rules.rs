//! What a chain configures besides its forks.

use alloy_eips::eip6110::MAINNET_DEPOSIT_CONTRACT_ADDRESS;
use alloy_primitives::Address;
use serde::{Deserialize, Serialize};

/// The default is mainnet's, which standard fixtures assume. No node joins mainnet for that: its
/// genesis is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChainRules {
    pub chain_id: u64,
    pub deposit_contract: Address,
}

impl ChainRules {
    pub const MAINNET: Self =
        Self { chain_id: 1, deposit_contract: MAINNET_DEPOSIT_CONTRACT_ADDRESS };

    pub(crate) fn mainnet_deposit_contract() -> Address {
        Self::MAINNET.deposit_contract
    }
}

impl Default for ChainRules {
    fn default() -> Self {
        Self::MAINNET
    }
}
