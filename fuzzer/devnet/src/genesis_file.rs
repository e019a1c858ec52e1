//! A genesis in the JSON that Geth defined, and that most nodes read.

use alloy_eips::eip6110::MAINNET_DEPOSIT_CONTRACT_ADDRESS;
use alloy_eips::eip7002::WITHDRAWAL_REQUEST_PREDEPLOY_ADDRESS;
use alloy_eips::eip7251::CONSOLIDATION_REQUEST_PREDEPLOY_ADDRESS;
use alloy_primitives::{B256, U64};
use dissent_chain::{Account, Fork, Genesis};
use serde_json::{Map, Value, json};

const FORKS_BEFORE_ISTANBUL: [&str; 7] =
    ["homestead", "eip150", "eip155", "eip158", "byzantium", "constantinople", "petersburg"];

pub fn genesis_json(genesis: &Genesis) -> String {
    /// Nethermind tells the format by its first key.
    #[derive(serde::Serialize)]
    struct File {
        config: Value,
        #[serde(flatten)]
        block: Value,
    }
    let file = File { config: config(genesis), block: block(genesis) };
    serde_json::to_string_pretty(&file).expect("its keys are strings")
}

fn block(genesis: &Genesis) -> Value {
    let header = &genesis.header;
    let hex = |number: Option<u64>| number.map(U64::from);
    let alloc: Map<_, _> = genesis
        .alloc
        .iter()
        .map(|(address, entry)| (format!("{address:#x}"), account(entry)))
        .collect();
    let mut file = json!({

        "coinbase": header.beneficiary,
        "difficulty": header.difficulty,
        "extraData": header.extra_data,
        "gasLimit": U64::from(header.gas_limit),
        "nonce": header.nonce,
        "mixHash": header.mix_hash,
        "timestamp": U64::from(header.timestamp),
        "alloc": alloc,
    });
    let later_fields = [
        ("baseFeePerGas", header.base_fee_per_gas),
        ("blobGasUsed", header.blob_gas_used),
        ("excessBlobGas", header.excess_blob_gas),
    ];
    for (name, value) in later_fields.into_iter().filter(|(_, value)| value.is_some()) {
        file[name] = json!(hex(value));
    }
    file
}

fn config(genesis: &Genesis) -> Value {
    let mut config = json!({
        "chainId": genesis.chain_id,
        "terminalTotalDifficulty": 0,
        "terminalTotalDifficultyPassed": true,
        "depositContractAddress": MAINNET_DEPOSIT_CONTRACT_ADDRESS,
        "withdrawalRequestContractAddress": WITHDRAWAL_REQUEST_PREDEPLOY_ADDRESS,
        "consolidationRequestContractAddress": CONSOLIDATION_REQUEST_PREDEPLOY_ADDRESS,
        "ethash": {},
        "blobSchedule": {},
    });
    FORKS_BEFORE_ISTANBUL.iter().for_each(|fork| config[format!("{fork}Block")] = json!(0));
    for fork in Fork::ALL {
        let Some(at) = genesis.schedule.activation(fork) else { continue };
        let name = if fork == Fork::Paris {
            "mergeNetsplit".into()
        } else {
            fork.to_string().to_lowercase()
        };
        config[format!("{name}{}", if fork.activates_by_time() { "Time" } else { "Block" })] =
            json!(at);
        if let Some(params) = fork.blob_params() {
            config["blobSchedule"][name] = json!({
                "target": params.target_blob_count,
                "max": params.max_blob_count,
                "baseFeeUpdateFraction": params.update_fraction,
            });
        }
    }
    config
}

fn account(account: &Account) -> Value {
    let word = |value| B256::from(value).to_string();
    let storage: Map<_, _> =
        account.storage.iter().map(|(&slot, &value)| (word(slot), word(value).into())).collect();
    json!({ "nonce": U64::from(account.nonce), "balance": account.balance, "code": account.code, "storage": storage })
}
