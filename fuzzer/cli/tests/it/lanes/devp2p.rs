//! The fake peer, against live nodes.

use crate::support::{Ran, Sandbox, count, geth_program, repository};
use dissent_chain::Fork;
use dissent_chain::case::{Block, Defect, ForgeryChoice, TxKind};
use dissent_devp2p::{Devp2pReproducer, Padding, PeerOptions, Script};
use dissent_model::Turn;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Its chain is a setup block and one more.
pub(crate) fn script(messages: &[&str]) -> Script {
    script_at(Fork::Osaka, messages)
}

pub(crate) fn script_at(fork: Fork, messages: &[&str]) -> Script {
    let mut case = dissent_diff::plain_case(fork);
    case.blocks.truncate(1);
    let turn = |&message: &&str| Turn::Send { message: message.into(), variant: 0 };
    let peer = PeerOptions { may_stall: true, ..PeerOptions::default() };
    Script {
        own_genesis: false,
        peer,
        dialogues: vec![messages.iter().map(turn).collect()],
        ..Script::from_case(case)
    }
}

fn replay_in(sandbox: &Sandbox, script: &Script, clients: &str) -> Ran {
    sandbox.write_input::<Devp2pReproducer>("script.json", script);
    sandbox.run(&format!("replay script.json --clients {clients} --json"))
}

/// With one transaction, on a genesis of its own, it meets no node's known deviation.
fn smallest(mut script: Script) -> Script {
    script.case.blocks[0].transactions.truncate(1);
    Script { own_genesis: true, ..script }
}

/// No node may break a property. Gives their paths.
#[track_caller]
fn replay(script: &Script, nodes: &str) -> Value {
    replay_in(&Sandbox::new(), script, nodes).json(0)["results"][0]["paths"].take()
}

/// No check may be inconclusive either.
#[track_caller]
pub(crate) fn assert_passes(script: &Script, nodes: &str) {
    let report = replay_in(&Sandbox::new(), script, nodes).json(0);
    assert!(nodes.split(',').all(|node| report["clients"][node]["passed"] == 1), "{report}");
}

fn reactions<'a>(paths: &'a Value, node: &str) -> Vec<&'a str> {
    paths[node].as_array().unwrap().iter().map(|step| step["reaction"].as_str().unwrap()).collect()
}

/// A forgery proves nothing unless the honest message that it is made from gets through.
#[test]
fn the_honest_form_of_each_kind_of_message_is_taken() {
    let honest = [
        "ping",
        "get-headers",
        "get-bodies",
        "get-receipts",
        "get-pooled",
        "get-state",
        "transaction",
        "announcement",
        "blob",
    ];
    let paths = replay(&script(&honest), "ethrex,geth");
    for node in ["ethrex", "geth"] {
        assert_eq!(
            reactions(&paths, node),
            [&["answered"; 6][..], &["pooled"; 3]].concat(),
            "{node}"
        );
    }
}

#[test]
fn a_chain_syncs_over_each_version_of_eth_and_the_answers_agree() {
    for eth in 68..=72 {
        // With no dialogue, a node that has to be handed the chain does not pass. Nor does an empty answer.
        let peer = PeerOptions { eth, may_stall: false };
        let plain = Script { queries: Some(eth.into()), peer, ..smallest(script(&[])) };
        assert_passes(&plain, "ethrex,geth");
    }
}

#[test]
fn a_second_peer_is_taken_on_each_version_of_eth_that_a_node_has() {
    for eth in 68..=72 {
        let paths =
            replay(&script(&["dial", &format!("hello-eth-{eth}"), "status"]), "ethrex,geth");
        for (node, versions) in [("ethrex", 68..=71), ("geth", 69..=72)] {
            let has_two_peers = paths[node][2]["to"]
                .as_str()
                .is_some_and(|state| state.starts_with("ready and ready"));
            assert_eq!(has_two_peers, versions.contains(&eth), "{node} on eth/{eth}: {paths}");
        }
    }
}

#[test]
fn nodes_come_to_the_right_head_after_hostile_replies() {
    let paths = replay(&script(&["new-payload-tip", "forkchoice", "empty-reply"]), "ethrex,geth");
    for node in ["ethrex", "geth"] {
        assert!(paths[node][2]["from"].as_str().unwrap().contains("asks for"), "{paths}");
    }
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn a_campaign_sends_every_forgery_and_geth_judges_each() {
    let report = Sandbox::new().run("fuzz --lane devp2p --clients geth --time 2m --json").json(0);
    for (name, forgery) in report["forgeries"].as_object().unwrap() {
        assert!(count(&forgery["judged"]["geth"]) > 0, "{name}: {forgery}");
    }
}

#[test]
fn a_bad_block_is_refused_at_the_start_middle_and_tip_of_a_long_chain() {
    for (before, after) in [(0, 150), (75, 75), (150, 0)] {
        let mut script = Script { padding: Padding { before, after }, ..script(&[]) };
        script.case.blocks[0].forgery =
            Some(ForgeryChoice { name: "state-root".into(), variant: 0 });
        // A node that leaves it undecided does not pass.
        assert_passes(&script, "geth");
    }
}

/// A node that cannot read a reply asks again, and would wait out each one that it got.
#[test]
fn the_honest_peer_does_not_serve_a_body_that_cannot_be_decoded() {
    let mut script = script(&[]);
    let mut block = script.case.blocks[0].clone();
    block.transactions.truncate(1);
    block.transactions[0].kind = TxKind::Blob { blobs: 1 };
    block.transactions[0].defect = Some(Defect::NoRecipient);
    script.case.blocks.insert(0, Block { keeps_rejected: true, ..block });
    replay(&script, "ethrex,geth");
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn two_models_give_a_script_that_tells_their_nodes_apart() {
    let sandbox = Sandbox::new();
    let fuzz = "fuzz --lane devp2p --clients ethrex,geth --seed 3 --json --cases";
    let report = sandbox.run(&format!("{fuzz} 50")).json_with_ethrex(&sandbox);
    let forgeries = report["forgeries"].as_object().unwrap();
    assert!(
        forgeries
            .values()
            .all(|forgery| forgery["sent"].is_u64() && forgery["correct_node"].is_string())
    );
    let drops = forgeries.values().filter(|forgery| forgery["answers"]["geth"]["dropped"].is_u64());
    assert!(drops.count() > 3, "{report}");
    assert!(count(&report["clients"]["geth"]["answers"]["GetAccountRange"]) > 0, "{report}");

    let compared = sandbox.run("models ethrex geth --json").json(0);
    let explain =
        format!("explain {} --clients ethrex,geth --json", compared["script"].as_str().unwrap());
    let paths = &sandbox.run(&explain).json(0)["paths"];
    assert_ne!(paths["ethrex"], paths["geth"], "{}", compared["differences"][0]);
    sandbox.run("models ethrex reth").fails(2, &["reth.json"]);

    let transitions = |report: &Value| count(&report["lanes"]["devp2p"]["transitions"]);
    assert!(
        transitions(&sandbox.run(&format!("{fuzz} 1")).json_with_ethrex(&sandbox))
            >= transitions(&report)
    );
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn the_model_benchmark_gives_both_strategies() {
    let report =
        Sandbox::bare().run("bench model --messages 40 --runs 1 --replays 2 --json").json(0);
    for strategy in ["uniform", "model"] {
        assert!(
            (10.0..=40.0)
                .contains(&report["strategies"][strategy]["transitions"].as_f64().unwrap()),
            "{report}"
        );
    }
    assert_eq!(report["replays"]["scripts"], 2);
}

/// Geth, behind those of Reth's flags that say where to listen.
const RETH_STAND_IN: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec echo "Reth Version: 2.1.0"
while [ $# -gt 0 ]; do
    case $1 in
        --chain) "$GETH" --datadir data init "$2" ;;
        --port) printf '[Node.P2P]\nListenAddr = "127.0.0.1:%s"\n' "$2" > geth.toml ;;
        --p2p-secret-key) key=$2 ;;
        --http.port) http=$2 ;;
        --authrpc.port) engine=$2 ;;
        --authrpc.jwtsecret) secret=$2 ;;
    esac
    shift
done
exec "$GETH" --config geth.toml --datadir data --networkid 1337 --cache 64 --syncmode full --ipcdisable \
    --nodiscover --nat none --netrestrict 127.0.0.0/8 --nodekey "$key" --http --http.port "$http" \
    --authrpc.port "$engine" --authrpc.jwtsecret "$secret"
"#;

#[test]
fn reth_takes_part_if_it_is_on_the_path() {
    let sandbox = Sandbox::bare();
    sandbox.write_input::<Devp2pReproducer>("script.json", &smallest(script(&[])));
    let replay = |path: &str| {
        let mut command = sandbox.command("replay script.json --clients reth --json");
        command.env("PATH", path).env("GETH_CRYPTO_KZG_LAZY", "true");
        Ran::from(command.output().unwrap())
    };
    replay("").fails(3, &["`reth` is not on PATH", "reth@./"]);

    let geth = format!("{:?}", geth_program("geth"));
    sandbox.write("bin/reth", &RETH_STAND_IN.replace("\"$GETH\"", &geth));
    std::fs::set_permissions(sandbox.path("bin/reth"), PermissionsExt::from_mode(0o755)).unwrap();
    let report = replay(&format!("{}:/usr/bin:/bin", sandbox.path("bin").display())).json(0);
    assert_eq!(report["clients"]["reth"]["passed"], 1, "{report}");
}

#[test]
#[ignore = "it needs the user's own reth; run scripts/test --full"]
fn a_real_reth_syncs_chains_and_none_of_its_findings_shows_on_geth() {
    if Command::new("reth").arg("--version").output().is_err() {
        return crate::support::skip("Reth is untested, since there is no reth on PATH");
    }
    let fuzz = "fuzz --lane devp2p --clients reth --cases 40 --seed 1 --json";
    let sandbox = Sandbox::with_only("geth");
    let report = sandbox.run(fuzz).json_with_findings_or(0);
    assert!(count(&report["clients"]["reth"]["chains_synced"]) > 20, "{report}");
    // The user's release may mishandle a forgery. A finding that Geth has too would more likely be dissent's.
    for finding in report["findings"].as_array().unwrap() {
        let code = finding["code"].as_str().unwrap();
        let on_honest_input =
            ["shown-chain", "no-answer", "request-answer", "no-build", "built-", "no-sync"];
        assert!(!on_honest_input.iter().any(|it| code.starts_with(it)), "{finding}");
        let replay = format!("replay --json --clients geth {}", finding["path"].as_str().unwrap());
        // Geth may give no verdict on a forged block.
        let replay = sandbox.run(&replay);
        let geth = &replay.json(if replay.status == 3 { 3 } else { 0 })["clients"]["geth"];
        assert_eq!(count(&geth["passed"]) + count(&geth["inconclusive"]), 1, "{finding}");
    }
}

#[test]
fn an_untested_manifest_joins_campaigns_only_once_it_has_passed_and_its_stop_command_runs() {
    let sandbox = Sandbox::bare();
    let manifest =
        std::fs::read_to_string(crate::support::repository("clients/ethrex.toml")).unwrap();
    let stop =
        format!("binary = \"{{dissent}}\"\nstop = [\"touch\", {:?}]", sandbox.path("stopped"));
    let manifest = manifest
        .replace("binary = \"{dissent}\"", &stop)
        .replace("embedded = true", "")
        .replace("\"Paris\", \"Amsterdam\"", "\"Osaka\", \"Osaka\"");
    sandbox.write("home/manifests/newcomer.toml", &format!("untested = true\n{manifest}"));
    let joins = || {
        sandbox.run("fuzz --lane evm --cases 1 --seed 1 --json").json(0)["clients"]["newcomer"]
            != json!(null)
    };
    let list = sandbox.run("clients list").stdout;
    let is_its_row =
        |line: &str| line.split_whitespace().take(3).eq(["newcomer", "24.0.0", "untested"]);
    assert!(!joins() && list.lines().any(is_its_row), "{list}");
    sandbox.run("clients check newcomer").exits(0);
    assert!(joins() && sandbox.path("stopped").exists());
}

#[test]
fn a_node_that_syncs_by_snap_is_served_and_passes() {
    let sandbox = Sandbox::with_only("geth");
    let manifest = std::fs::read_to_string(repository("clients/geth.toml")).unwrap();
    let manifest = manifest.replace(r#""--syncmode", "full""#, r#""--syncmode", "snap""#);
    sandbox.write("home/manifests/geth.toml", &manifest);
    let script = Script { padding: Padding { before: 100, after: 0 }, ..script(&[]) };
    assert_eq!(replay_in(&sandbox, &script, "revm,geth").json(0)["clients"]["geth"]["passed"], 1);
}

/// The node gets the honest body when it asks again, and then syncs the whole forged chain.
#[test]
fn a_node_that_an_honest_original_has_led_far_away_is_not_blamed() {
    let mut script = Script { padding: Padding { before: 0, after: 300 }, ..smallest(script(&[])) };
    // The state of genesis is never pruned, so the forged block is the second.
    script.case.blocks.insert(0, Block::default());
    script.case.blocks[1].forgery =
        Some(ForgeryChoice { name: "other-transactions".into(), variant: 0 });
    let ran = replay_in(&Sandbox::bare(), &script, "revm,ethrex");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(report["failed"], 0, "{report}");
    let ethrex = &report["clients"]["ethrex"];
    assert_eq!(count(&ethrex["passed"]) + count(&ethrex["inconclusive"]), 1, "{report}");
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn a_finding_that_has_become_a_known_deviation_does_not_replay_as_passed() {
    let sandbox = Sandbox::bare();
    let manifest = std::fs::read_to_string(repository("clients/ethrex.toml")).unwrap();
    let cause = "the receipts that it shows";
    sandbox.write("home/manifests/ethrex.toml", &manifest.replace(":receipts", ":other"));
    let report = sandbox.fuzz_until("--lane devp2p --clients ethrex --seed 1", cause);
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["cause"].to_string().contains(cause)).unwrap();

    sandbox.write("home/manifests/ethrex.toml", &manifest);
    let replayed =
        sandbox.run(&format!("replay {} --json", finding["path"].as_str().unwrap())).json(0);
    let reason = replayed["results"][0]["clients"]["ethrex"]["reason"].to_string();
    assert!(reason.contains("known deviation"), "{replayed}");
}
