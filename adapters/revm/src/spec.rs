//! A case's fork schedule, in `alloy-evm`'s terms.

use alloy_evm::eth::spec::EthExecutorSpec;
use alloy_hardforks::{EthereumHardfork, EthereumHardforks, ForkCondition};
use alloy_primitives::{Address, U256};
use dissent_chain::{Fork, Genesis};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct ChainSpec(pub(crate) Arc<Genesis>);

impl EthereumHardforks for ChainSpec {
    fn ethereum_fork_activation(&self, hardfork: EthereumHardfork) -> ForkCondition {
        use EthereumHardfork as H;
        let fork = match hardfork {
            H::Dao => return ForkCondition::Never,
            early if early <= H::MuirGlacier => Fork::Istanbul,
            H::Berlin => Fork::Berlin,
            H::London | H::ArrowGlacier | H::GrayGlacier => Fork::London,
            H::Paris => Fork::Paris,
            H::Shanghai => Fork::Shanghai,
            H::Cancun => Fork::Cancun,
            H::Prague => Fork::Prague,
            H::Osaka => Fork::Osaka,
            H::Bpo1 => Fork::Bpo1,
            H::Bpo2 => Fork::Bpo2,
            H::Amsterdam => Fork::Amsterdam,
            _ => return ForkCondition::Never,
        };
        match self.0.schedule.activation(fork) {
            None => ForkCondition::Never,
            Some(time) if fork.activates_by_time() => ForkCondition::Timestamp(time),
            Some(number) if fork == Fork::Paris => ForkCondition::TTD {
                activation_block_number: number,
                fork_block: Some(number),
                total_difficulty: U256::ZERO,
            },
            Some(number) => ForkCondition::Block(number),
        }
    }
}

impl EthExecutorSpec for ChainSpec {
    fn deposit_contract_address(&self) -> Option<Address> {
        Some(self.0.deposit_contract)
    }
}
