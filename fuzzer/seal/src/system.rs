//! The system contracts, with the code that they have on mainnet.

use alloy_eips::{eip2935, eip4788, eip6110, eip7002, eip7251, eip8282};
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::{Account, Fork, case::SystemContract, case::SystemContract::*};
use sha2::{Digest, Sha256};

/// The deposit contract's runtime code on mainnet, by the authors of the consensus specifications
/// (CC0).
const DEPOSIT_CODE: &[u8] = include_bytes!("deposit_contract.bin");
const DEPOSIT_TREE_DEPTH: u64 = 32;
/// Where the deposit contract keeps the root of an empty tree of each height.
const ZERO_HASHES_SLOT: u64 = 0x21;

pub fn address(contract: SystemContract) -> Address {
    match contract {
        BeaconRoots => eip4788::BEACON_ROOTS_ADDRESS,
        History => eip2935::HISTORY_STORAGE_ADDRESS,
        Withdrawals => eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_ADDRESS,
        Consolidations => eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_ADDRESS,
        Deposits => eip6110::MAINNET_DEPOSIT_CONTRACT_ADDRESS,
        BuilderDeposits => eip8282::BUILDER_DEPOSIT_CONTRACT_ADDRESS,
        BuilderExits => eip8282::BUILDER_EXIT_CONTRACT_ADDRESS,
        Caller => eip4788::SYSTEM_ADDRESS,
    }
}

/// The contract as deployed, if a chain that reaches `fork` needs it.
pub fn account(contract: SystemContract, fork: Fork) -> Option<Account> {
    let (since, code) = match contract {
        BeaconRoots => (Fork::Cancun, eip4788::BEACON_ROOTS_CODE.clone()),
        History => (Fork::Prague, eip2935::HISTORY_STORAGE_CODE.clone()),
        Withdrawals => (Fork::Prague, eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_CODE.clone()),
        Consolidations => (Fork::Prague, eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_CODE.clone()),
        Deposits => (Fork::Prague, Bytes::from_static(DEPOSIT_CODE)),
        BuilderDeposits => (Fork::Amsterdam, eip8282::BUILDER_DEPOSIT_CONTRACT_CODE.clone()),
        BuilderExits => (Fork::Amsterdam, eip8282::BUILDER_EXIT_CONTRACT_CODE.clone()),
        Caller => return None,
    };
    let mut account = Account { nonce: 1, code, ..Account::default() };
    if contract == Deposits {
        let mut root = [0; 32];
        for height in 1..DEPOSIT_TREE_DEPTH {
            root = Sha256::digest([root, root].concat()).into();
            let slot = U256::from(ZERO_HASHES_SLOT + height);
            account.storage.insert(slot, U256::from_be_bytes(root));
        }
    }
    (fork >= since).then_some(account)
}
