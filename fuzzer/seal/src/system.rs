//! The system contracts, with the code that they have on mainnet.

use alloy_eips::{eip2935, eip4788, eip6110, eip7002, eip7251, eip8282};
use alloy_primitives::{Address, B256, Bytes, U256, address, b256, hex};
use dissent_chain::{Account, Alloc, Eip, Fork, case::SystemContract, case::SystemContract::*};
use sha2::{Digest, Sha256};

/// The deposit contract's runtime code on mainnet, by the authors of the consensus specifications
/// (CC0).
const DEPOSIT_CODE: &[u8] = include_bytes!("deposit_contract.bin");
const DEPOSIT_TREE_DEPTH: u64 = 32;
/// Where the deposit contract keeps the root of an empty tree of each height.
const ZERO_HASHES_SLOT: u64 = 0x21;

/// As EIP-7997 gives them.
const FACTORY_ADDRESS: Address = address!("4e59b44847b379578588920cA78FbF26c0B4956C");
const FACTORY_CODE: [u8; 69] = hex!(
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe0"
    "3601600081602082378035828234f58015156039578182fd5b8082525050506014600cf3"
);

/// The topic of a deposit's log, and the sizes of its five fields.
pub const DEPOSIT_EVENT: B256 =
    b256!("649bbc62d0e31342afea4e5cd82d4049e7e1ee912fc0889aa790803be39038c5");
pub const DEPOSIT_FIELD_SIZES: [usize; 5] = [48, 32, 8, 96, 8];

/// Those that each block calls.
pub const CALLED: [SystemContract; 6] =
    [BeaconRoots, History, Withdrawals, Consolidations, BuilderDeposits, BuilderExits];

/// Those that a block calls before its transactions.
pub const OPENING: [SystemContract; 2] = [BeaconRoots, History];

/// And after its withdrawals.
pub const CLOSING: [SystemContract; 4] =
    [Withdrawals, Consolidations, BuilderDeposits, BuilderExits];

/// Whether one of the opening ones has code that is not mainnet's.
pub fn has_other_opening_code(alloc: &Alloc) -> bool {
    OPENING.into_iter().any(|contract| {
        let own = alloc.get(&address(contract)).filter(|it| !it.code.is_empty());
        own.zip(account(contract, Fork::LAST)).is_some_and(|(own, usual)| own.code != usual.code)
    })
}

pub fn address(contract: SystemContract) -> Address {
    match contract {
        BeaconRoots => eip4788::BEACON_ROOTS_ADDRESS,
        History => eip2935::HISTORY_STORAGE_ADDRESS,
        Withdrawals => eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_ADDRESS,
        Consolidations => eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_ADDRESS,
        Deposits => eip6110::MAINNET_DEPOSIT_CONTRACT_ADDRESS,
        BuilderDeposits => eip8282::BUILDER_DEPOSIT_CONTRACT_ADDRESS,
        BuilderExits => eip8282::BUILDER_EXIT_CONTRACT_ADDRESS,
        Factory => FACTORY_ADDRESS,
        Caller => eip4788::SYSTEM_ADDRESS,
    }
}

/// The contract as deployed, if a chain that reaches `fork` needs it.
pub fn account(contract: SystemContract, fork: Fork) -> Option<Account> {
    let (eip, code) = match contract {
        BeaconRoots => (Eip::BeaconRoots, eip4788::BEACON_ROOTS_CODE.clone()),
        History => (Eip::HistoryContract, eip2935::HISTORY_STORAGE_CODE.clone()),
        Withdrawals => {
            (Eip::WithdrawalRequests, eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_CODE.clone())
        }
        Consolidations => {
            (Eip::ConsolidationRequests, eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_CODE.clone())
        }
        Deposits => (Eip::DepositRequests, Bytes::from_static(DEPOSIT_CODE)),
        BuilderDeposits => (Eip::BuilderRequests, eip8282::BUILDER_DEPOSIT_CONTRACT_CODE.clone()),
        BuilderExits => (Eip::BuilderRequests, eip8282::BUILDER_EXIT_CONTRACT_CODE.clone()),
        Factory => (Eip::Factory, Bytes::from_static(&FACTORY_CODE)),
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
    fork.has(eip).then_some(account)
}
