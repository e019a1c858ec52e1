//! Known deviations are as narrow as their inputs show, hide nothing, and blame nobody who is right.

use crate::support::{Ran, Sandbox, repository, skip};
use alloy_primitives::Bytes;
use dissent_chain::Case;
use dissent_chain::case::{AccountRef, Calldata, Expr, Statement, SystemContract, Transaction};
use dissent_chain::opcode::{BALANCE, CREATE, SLOAD};
use dissent_clients::Catalog;
use dissent_diff::CaseReproducer;
use dissent_oracle::{Deviation, Reproducer};
use dissent_seal::system_call::INIT_CODE;
use dissent_util::files;
use serde_json::{Value, json};
use std::fs;

const UNDER_TEST: &str = "the-one-under-test";

/// The name of a release that is installed and has the deviation, the pinned one first.
fn installed_release(client: &str, deviation: &Deviation) -> Option<String> {
    let catalog = Catalog::open().unwrap();
    let listing = catalog.list().unwrap().into_iter().find(|it| it.name == client)?;
    if deviation.is_in(&listing.version.parse().unwrap()) {
        return listing.installed.then(|| client.into());
    }
    let releases = files::visible_entries(&catalog.home().join("clients").join(client)).unwrap();
    let mut versions = releases.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok());
    versions.find(|version| deviation.is_in(version)).map(|version| format!("{client}@{version}"))
}

#[test]
fn every_bundled_deviation_names_its_forks_and_versions_and_its_input_shows_it() {
    let paths = files::visible_entries(&repository("clients")).unwrap();
    for path in paths.iter().filter(|path| path.is_file()) {
        let client = path.file_stem().unwrap().to_str().unwrap();
        let manifest: toml::Table = files::read_toml(path).unwrap();
        let entries = manifest.get("deviation").map_or(&[][..], |list| list.as_array().unwrap());
        for entry in entries {
            let deviation: Deviation = entry.clone().try_into().unwrap();
            let what = format!("{client}'s deviation {}", deviation.name);
            assert!(
                deviation.forks.is_some() && deviation.versions.is_some(),
                "{what} is open-ended"
            );
            let input = repository("clients").join(deviation.input.as_ref().expect(&what));
            assert!(input.is_file(), "{what} has no {}", input.display());
            let Some(release) = installed_release(client, &deviation) else {
                skip(&format!("{what}: no release that has it is installed"));
                continue;
            };
            // It goes first under a name of its own, since several entries may share one.
            let (mut manifest, mut renamed) = (manifest.clone(), entry.clone());
            renamed["name"] = UNDER_TEST.into();
            manifest["deviation"].as_array_mut().unwrap().insert(0, renamed);
            let sandbox = Sandbox::with_only("geth");
            sandbox.also_installed(client);
            sandbox.write(&format!("home/manifests/{client}.toml"), &manifest.to_string());
            // The built-in ethrex follows another draft than revm.
            let is_of_draft = deviation.forks.is_some_and(|(first, _)| first.is_experimental());
            let peers =
                if is_of_draft { &["revm", "geth", "levm"][..] } else { &["revm", "ethrex"] };
            let entry_name = format!("name = \"{}\"", deviation.name);
            let lacks_it = |peer: &&&str| {
                let manifest = fs::read_to_string(repository(&format!("clients/{peer}.toml")));
                !manifest.unwrap().contains(&entry_name)
            };
            let peer = peers.iter().find(lacks_it).expect(&what);
            sandbox.also_installed(peer);
            if *peer == "levm" && !sandbox.path("home/clients/levm").exists() {
                skip(&format!("{what}: only levm lacks it, and that is not installed"));
                continue;
            }
            let mut replay = sandbox.command(&format!("replay --json --clients {release},{peer}"));
            let ran = Ran::from(replay.arg(&input).output().unwrap());
            let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
            let result = &report["results"][0];
            let known = json!(format!("{release}: {UNDER_TEST}"));
            assert!(
                result["known_deviations"].as_array().unwrap().contains(&known),
                "{what}: {result}"
            );
            assert_eq!(report["failed"], 0, "{what}: {result}");
        }
    }
}

fn input(name: &str) -> Case {
    let text = fs::read_to_string(repository("clients/deviations").join(name)).unwrap();
    CaseReproducer::INPUT.decode(&text).unwrap()
}

/// Each client's result.
fn replay(sandbox: &Sandbox, case: &Case, clients: &str, status: i32) -> Value {
    sandbox.write_input::<CaseReproducer>("case.json", case);
    let replay = format!("replay case.json --clients {clients} --json");
    sandbox.run(&replay).json(status)["results"][0]["results"].take()
}

#[test]
fn a_deviation_hides_no_fault_that_comes_after_it() {
    let hashes =
        Transaction::call(0, Some(AccountRef::Precompile(2)), Calldata::Bytes(Bytes::new()), 100);
    for name in ["create-over-storage.json", "fee-over-64-bits.json", "fee-over-128-bits.json"] {
        let mut case = input(name);
        case.blocks[0].transactions.push(hashes.clone());
        let results = replay(&Sandbox::with_canary("dear-sha256"), &case, "ethrex,dear-sha256", 1);
        assert_eq!(results["dear-sha256"], "failed", "{name}: {results}");
        replay(&Sandbox::with_canary("sound"), &case, "ethrex,sound", 0);
    }
}

#[test]
fn a_fault_in_the_transaction_that_a_third_client_deviates_on_is_no_tie() {
    let mut case = input("fee-over-64-bits.json");
    case.blocks[0].transactions[0].to = Some(AccountRef::Precompile(2));
    let results = replay(&Sandbox::with_canary("dear-sha256"), &case, "ethrex,dear-sha256", 1);
    assert_eq!(results, json!({ "revm": "passed", "ethrex": "known", "dear-sha256": "failed" }));
}

#[test]
fn a_creation_over_storage_excuses_no_other_difference_in_its_block() {
    let (sandbox, case) = (Sandbox::with_canary("wrong-bloom"), input("create-over-storage.json"));
    assert_eq!(replay(&sandbox, &case, "revm,wrong-bloom", 1)["wrong-bloom"], "failed");
}

#[test]
fn system_calls_that_use_accounts_excuse_no_other_fault_in_a_list() {
    let sandbox = Sandbox::with_canary("lists-no-idle-account");
    let mut case = input("system-call-sees-withdrawal.json");
    case.programs[0] = vec![
        Statement::Op(SLOAD, vec![]),
        Statement::Op(BALANCE, vec![Expr::Address(AccountRef::Vacant(0))]),
    ];
    let results = replay(&sandbox, &case, "revm,lists-no-idle-account", 1);
    assert_eq!(results["lists-no-idle-account"], "failed");

    let create = Statement::Op(CREATE, [0, 0, 4].map(Expr::from).into());
    case.programs[0] = vec![Statement::Write(0, INIT_CODE.into()), create];
    case.accounts[0].at = AccountRef::System(SystemContract::History);
    let sandbox = Sandbox::with_canary("lists-no-opening-nonce");
    let results = replay(&sandbox, &case, "revm,lists-no-opening-nonce", 1);
    assert_eq!(results["lists-no-opening-nonce"], "failed");
}

#[test]
fn two_deviations_in_one_case_are_both_known() {
    let (mut case, other) =
        (input("create-over-storage.json"), input("system-call-reads-gas.json"));
    case.programs = other.programs;
    case.accounts.extend(other.accounts);
    let results = replay(&Sandbox::new(), &case, "revm,ethrex", 0);
    assert_eq!(results, json!({ "revm": "known", "ethrex": "passed" }));
}

#[test]
fn a_crash_is_known_only_in_the_blocks_before_the_fork_that_mends_it() {
    let mut case = input("modexp-length-of-47-bits.json");
    case.schedule = "PragueToOsakaAtTime15k".parse().unwrap();
    case.blocks.extend([Default::default(), Default::default()]);
    assert_eq!(replay(&Sandbox::new(), &case, "revm,ethrex,geth", 0)["ethrex"], "known");
}

#[test]
fn a_client_that_answers_as_a_known_deviation_does_is_the_one_to_fail() {
    let sandbox = Sandbox::with_canary("sound");
    let manifest = sandbox.read("home/manifests/sound.toml");
    sandbox.write("home/manifests/sound.toml", manifest.split("[[deviation]]").next().unwrap());
    let results = replay(&sandbox, &input("create-over-storage.json"), "revm,ethrex,sound", 1);
    assert_eq!(results, json!({ "revm": "known", "ethrex": "passed", "sound": "failed" }));
}

#[test]
#[ignore = "old releases; run scripts/test --full"]
fn a_stored_tie_on_eip_7610_blames_only_the_release_that_has_no_excuse() {
    let sandbox = Sandbox::with_only("geth");
    Sandbox::new().run("clients install ethereumjs@7.1.0").exits(0);
    sandbox.also_installed("ethereumjs");
    sandbox.write("case.json", include_str!("../../data/tie-after-deviations.json"));
    let expected = json!({ "revm": "known", "geth": "known", "ethrex": "passed", "ethereumjs@7.1.0": "failed" });
    assert_eq!(sandbox.run("replay case.json --json").json(1)["results"][0]["results"], expected);
}

#[test]
fn the_reference_breaks_a_tie_if_it_is_installed_and_leaves_the_id_as_it_is() {
    Sandbox::new().run("clients install eels").exits(0);
    let sandbox = Sandbox::with_canary("dear-value");
    sandbox.write_input::<CaseReproducer>(
        "seeds/case.json",
        &dissent_diff::plain_case(dissent_chain::Fork::Osaka),
    );
    let replay = "replay seeds/case.json --clients revm,dear-value --json";
    let tie = sandbox.run(replay).json(1)["results"][0]["finding"].take();
    assert_eq!(tie["dissenters"], json!(["dear-value", "revm"]));
    assert!(!sandbox.path("home/clients/eels").exists());

    sandbox.also_installed("eels");
    let mut replayed = sandbox.run(replay).json(1);
    assert_eq!(
        replayed["results"][0]["results"],
        json!({ "revm": "passed", "dear-value": "failed" })
    );
    let explain = "explain seeds/case.json --clients revm,dear-value --json";
    let fuzz = "fuzz --lane evm --clients revm,dear-value --seeds seeds --cases 1 --seed 1 --json";
    for finding in [
        replayed["results"][0]["finding"].take(),
        sandbox.run(explain).json(1)["finding"].take(),
        sandbox.run(fuzz).json(1)["findings"][0].take(),
    ] {
        assert_eq!((&finding["dissenters"], &finding["id"]), (&json!(["dear-value"]), &tie["id"]));
    }
}

#[test]
fn a_client_that_is_too_slow_for_a_case_is_inconclusive_and_one_that_hangs_on_less_fails() {
    use dissent_chain::case::Statement;
    let mut case = dissent_diff::plain_case(dissent_chain::Fork::Osaka);
    case.programs[0].insert(0, Statement::Op(dissent_chain::opcode::SIGNEXTEND, vec![257.into()]));
    let too_slow = json!({ "too_slow": 1 });
    for (gas_in_time, status, inconclusive) in [(1_000, 3, too_slow), (100_000_000, 1, json!({}))] {
        let sandbox = Sandbox::with_canary("hangs");
        let manifest = sandbox
            .read("home/manifests/hangs.toml")
            .replace("embedded = true", &format!("gas_in_time = {gas_in_time}"));
        sandbox.write("home/manifests/hangs.toml", &manifest);
        sandbox.write_input::<CaseReproducer>("seeds/case.json", &case);
        sandbox.write("limits.toml", "hang_time = \"1s\"");
        let fuzz = "fuzz --lane evm --clients revm,hangs --seeds seeds --cases 1 --seed 1 --config limits.toml --json";
        let report = sandbox.run(fuzz).json(status);
        assert_eq!(report["clients"]["hangs"]["checks"]["execution"]["inconclusive"], inconclusive);
    }
}
