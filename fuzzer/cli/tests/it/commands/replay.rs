//! `dissent replay`: standard fixtures, regressions and known deviations.

use crate::support::{Ran, Sandbox, THREE_CLIENTS, count, repository};
use alloy_primitives::{U256, bytes};
use dissent_chain::Fork;
use dissent_chain::case::{Account, AccountRef, Block, Calldata, Code, ForgeryChoice, Transaction};
use dissent_devp2p::{Devp2pReproducer, Script};
use dissent_diff::CaseReproducer;
use serde_json::{Value, json};
use std::fs;

#[test]
fn the_shared_fixtures_pass_with_few_skips_each_with_a_reason() {
    assert_shared_fixtures_pass(THREE_CLIENTS);
}

#[test]
#[ignore = "slow clients; run scripts/test --full"]
fn the_shared_fixtures_pass_on_the_slow_clients() {
    assert_shared_fixtures_pass("ethereumjs,eels");
}

fn assert_shared_fixtures_pass(clients: &str) {
    let fixtures = repository("../shared/fixtures");
    if !fixtures.exists() {
        return crate::support::skip("there are no fixtures in ../shared/fixtures");
    }
    let sandbox = Sandbox::new();
    let report = Ran::from(
        sandbox
            .command(&format!("replay --json --clients {clients}"))
            .arg(&fixtures)
            .output()
            .unwrap(),
    )
    .json(0);
    for (name, client) in report["clients"].as_object().unwrap() {
        let in_scope_skips = count(&client["skipped"]) - count(&client["out_of_scope"]);
        assert!(50 * in_scope_skips < count(&client["passed"]), "{name}: {client}");
    }
    let statuses = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["clients"].as_object().unwrap().values());
    assert!(
        statuses
            .filter(|status| status["status"] == "skipped")
            .all(|status| status["reason"].is_string())
    );

    let state_test =
        fs::read_to_string(fixtures.join("state/stSStoreTest/sstore_gasLeft.json")).unwrap();
    let mut state_test: Value = serde_json::from_str(&state_test).unwrap();
    change_last_digit(&mut only_test(&mut state_test)["post"]["Cancun"][0]["hash"]);
    assert_fails_on_every_client(&sandbox, &state_test);
}

fn only_test(fixture: &mut Value) -> &mut Value {
    fixture.as_object_mut().unwrap().values_mut().next().unwrap()
}

fn change_last_digit(hex: &mut Value) {
    let mut text = hex.as_str().unwrap().to_owned();
    let other = if text.pop() == Some('0') { '1' } else { '0' };
    *hex = json!(format!("{text}{other}"));
}

#[track_caller]
fn assert_fails_on_every_client(sandbox: &Sandbox, fixture: &Value) {
    sandbox.write("changed.json", &fixture.to_string());
    let report =
        sandbox.run(&format!("replay changed.json --json --clients {THREE_CLIENTS}")).json(1);
    assert!(
        report["clients"].as_object().unwrap().values().all(|client| client["failed"] == 1),
        "{report}"
    );
}

fn seed(name: &str) -> String {
    fs::read_to_string(repository("seeds/corpus").join(name)).unwrap()
}

#[test]
fn a_blockchain_test_with_one_digit_changed_fails() {
    let sandbox = Sandbox::new();
    let original: Value = serde_json::from_str(&seed("modexp-empty-base.json")).unwrap();
    let places = [
        "/blocks/0/blockHeader/stateRoot",
        "/blocks/0/blockHeader/receiptTrie",
        "/genesisBlockHeader/stateRoot",
        "/lastblockhash",
        "/postState/0x000000000000000000000000000000000000c0de/balance",
    ];
    for place in places {
        let mut changed = original.clone();
        change_last_digit(only_test(&mut changed).pointer_mut(place).unwrap());
        assert_fails_on_every_client(&sandbox, &changed);
    }
}

#[test]
fn a_known_deviation_is_a_skip_for_its_clients_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("eip7610.json", &seed("create-over-storage.json"));
    let report =
        sandbox.run(&format!("replay eip7610.json --json --clients {THREE_CLIENTS}")).json(0);
    let skipped = json!({ "status": "skipped", "reason": "known deviation eip-7610" });
    let expected = json!({ "revm": skipped, "geth": skipped, "ethrex": { "status": "passed", "reason": null } });
    assert_eq!((&report["passed"], &report["results"][0]["clients"]), (&json!(1), &expected));
}

#[test]
fn tests_at_bpo2_with_only_a_key_and_with_another_log_of_the_deposit_contract_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("tests/bpo.json", include_str!("../../data/bpo-state.json"));
    sandbox.write("tests/key.json", include_str!("../../data/state-key-only.json"));
    sandbox.write("tests/log.json", include_str!("../../data/deposit-other-log.json"));
    let report = sandbox.run(&format!("replay tests --json --clients {THREE_CLIENTS}")).json(0);
    for (name, client) in report["clients"].as_object().unwrap() {
        assert_eq!((&client["passed"], &client["skipped"]), (&json!(5), &json!(0)), "{name}");
    }
}

#[test]
fn a_folder_of_mixed_files_saved_on_windows_replays() {
    let sandbox = Sandbox::bare();
    sandbox.write(
        "mixed/TEST.JSON",
        &format!("\u{feff}{}", seed("modexp-short-input.json").replace('\n', "\r\n")),
    );
    sandbox.write("mixed/notes.txt", "not a fixture");
    sandbox.write("mixed/package.json", r#"{"name": "not a fixture"}"#);
    let ran = sandbox.run("replay mixed --json");
    assert_eq!(ran.json(0)["passed"], 1);
    assert!(ran.stderr.contains("Passing over mixed/package.json"), "{}", ran.stderr);
}

#[test]
fn every_current_client_passes_the_bundled_regressions() {
    let ran = Sandbox::new()
        .command(&format!("replay --json --clients {THREE_CLIENTS},ethereumjs,eels"))
        .arg(repository("seeds/corpus"))
        .output();
    let report = Ran::from(ran.unwrap()).json(0);
    assert!(
        report["clients"].as_object().unwrap().values().all(|client| count(&client["passed"]) >= 5),
        "{report}"
    );
}

#[test]
fn a_known_deviation_is_explained_and_named() {
    let sandbox = Sandbox::bare();
    sandbox.write("eip7610.json", &seed("create-over-storage.json"));
    let explained = sandbox.run("explain eip7610.json --json").json(0);
    assert_eq!(
        (&explained["block"], &explained["known_deviations"]),
        (&json!(1), &json!(["revm: eip-7610"]))
    );
}

#[test]
fn a_creation_over_storage_is_known_when_a_later_transaction_shows_it() {
    let created = AccountRef::Created { by: Box::new(AccountRef::Sender(0)), nth: 0 };
    let deploys_code_that_clears_slot_1 = Calldata::Bytes(bytes!("645f600155005f526005601bf3"));
    let transactions = vec![
        Transaction::call(0, None, deploys_code_that_clears_slot_1, 100_000),
        Transaction::call(1, Some(created.clone()), Calldata::Bytes(bytes!("")), 100_000),
    ];
    let mut case = dissent_diff::plain_case(Fork::Osaka);
    let storage = vec![(U256::ONE, U256::ONE)];
    case.accounts =
        vec![Account { at: created, nonce: 0, balance: U256::ONE, code: Code::None, storage }];
    case.blocks = vec![Block { transactions, ..Block::default() }];
    let sandbox = Sandbox::new();
    sandbox.write_input::<CaseReproducer>("case.json", &case);
    let explained = sandbox.run("explain case.json --clients revm,geth --json").json(0);
    assert_eq!((&explained["transaction"], &explained["opcode"]), (&json!(1), &json!("SSTORE")));
    assert_eq!(explained["known_deviations"], json!(["geth: eip-7610", "revm: eip-7610"]));
}

#[test]
fn a_node_is_served_a_block_whose_encoding_no_decoder_takes_apart() {
    let mut case = dissent_diff::plain_case(Fork::Osaka);
    case.blocks[1].forgery = Some(ForgeryChoice { name: "transaction-rlp".into(), variant: 0 });
    let sandbox = Sandbox::bare();
    sandbox.write_input::<Devp2pReproducer>("script.json", &Script::from_case(case));
    assert_eq!(sandbox.run("replay script.json --json").json(0)["passed"], 1);
}

#[test]
fn an_absurd_allocation_costs_no_restart_and_is_told_by_its_function() {
    let mut case = dissent_diff::plain_case(Fork::Prague);
    let lengths = [1u64 << 47, 1, 1, 1].map(|length| U256::from(length).to_be_bytes_vec()).concat();
    case.blocks[0].transactions = vec![Transaction::call(
        0,
        Some(AccountRef::Precompile(5)),
        Calldata::Bytes(lengths.into()),
        100_000,
    )];
    let sandbox = Sandbox::bare();
    sandbox.write_input::<CaseReproducer>("seeds/case.json", &case);
    let report = sandbox
        .run("fuzz --lane evm --fork prague --seeds seeds --cases 2 --seed 1 --json")
        .json(0);
    assert!(count(&report["known_deviations"]["ethrex: modexp-allocates-first"]) > 0, "{report}");
    assert_eq!(count(&report["lanes"]["evm"]["restarts"]), 0);
}
