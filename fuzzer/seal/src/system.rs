//! The system contracts, with the code that they have on mainnet.

use alloy_eips::{eip2935, eip4788, eip6110, eip7002, eip7251, eip8282};
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::{Account, Fork, case::SystemContract};
use sha2::{Digest, Sha256};

/// The deposit contract's runtime code on mainnet, by the authors of the consensus specifications
/// (CC0).
const DEPOSIT_CODE: &[u8] = include_bytes!("deposit_contract.bin");
const DEPOSIT_TREE_DEPTH: u64 = 32;
/// Where the deposit contract keeps the root of an empty tree of each height.
const ZERO_HASHES_SLOT: u64 = 0x21;

pub fn address(contract: SystemContract) -> Address {
    match contract {
        SystemContract::BeaconRoots => eip4788::BEACON_ROOTS_ADDRESS,
        SystemContract::History => eip2935::HISTORY_STORAGE_ADDRESS,
        SystemContract::Withdrawals => eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_ADDRESS,
        SystemContract::Consolidations => eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_ADDRESS,
        SystemContract::Deposits => eip6110::MAINNET_DEPOSIT_CONTRACT_ADDRESS,
        SystemContract::BuilderDeposits => eip8282::BUILDER_DEPOSIT_CONTRACT_ADDRESS,
        SystemContract::BuilderExits => eip8282::BUILDER_EXIT_CONTRACT_ADDRESS,
        SystemContract::Caller => eip4788::SYSTEM_ADDRESS,
    }
}

/// The contract as deployed, if a chain that reaches `fork` needs it.
pub fn account(contract: SystemContract, fork: Fork) -> Option<Account> {
    let (since, code) = match contract {
        SystemContract::BeaconRoots => (Fork::Cancun, eip4788::BEACON_ROOTS_CODE.clone()),
        SystemContract::History => (Fork::Prague, eip2935::HISTORY_STORAGE_CODE.clone()),
        SystemContract::Withdrawals => {
            (Fork::Prague, eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_CODE.clone())
        }
        SystemContract::Consolidations => {
            (Fork::Prague, eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_CODE.clone())
        }
        SystemContract::Deposits => (Fork::Prague, Bytes::from_static(DEPOSIT_CODE)),
        SystemContract::BuilderDeposits => {
            (Fork::Amsterdam, eip8282::BUILDER_DEPOSIT_CONTRACT_CODE.clone())
        }
        SystemContract::BuilderExits => {
            (Fork::Amsterdam, eip8282::BUILDER_EXIT_CONTRACT_CODE.clone())
        }
        SystemContract::Caller => return None,
    };
    let mut account = Account { nonce: 1, code, ..Account::default() };
    if contract == SystemContract::Deposits {
        let mut root = [0; 32];
        for height in 1..DEPOSIT_TREE_DEPTH {
            root = Sha256::digest([root, root].concat()).into();
            account
                .storage
                .insert(U256::from(ZERO_HASHES_SLOT + height), U256::from_be_bytes(root));
        }
    }
    (fork >= since).then_some(account)
}
