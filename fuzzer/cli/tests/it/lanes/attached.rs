//! A Geth that the user started.

use crate::support::{Sandbox, count, eventually, geth_program};
use dissent_clients::NETWORK_ID;
use dissent_process::child::{self, Process, Spawn};
use dissent_seal::Key;
use std::net::{TcpListener, TcpStream};

/// Gives the node, and its enode and Engine API address.
fn start_geth(sandbox: &Sandbox) -> (Process, String, String) {
    let [p2p, engine] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|held| held.local_addr().unwrap());
    let key = Key::derive("a node").secret;
    sandbox.write("genesis.json", &sandbox.run("genesis").exits(0).stdout);
    sandbox.write("geth.toml", &format!("[Node.P2P]\nListenAddr = \"{p2p}\""));
    let geth = |arguments: String| {
        let words: Vec<_> = [geth_program("geth").display().to_string()]
            .into_iter()
            .chain(arguments.split(' ').map(String::from))
            .collect();
        Spawn::new(&words).unwrap().in_folder(&sandbox.path(""))
    };
    child::run(geth("--datadir data init genesis.json".into())).unwrap();
    let node = geth(format!(
        "--config geth.toml --datadir data --networkid {NETWORK_ID} --cache 64 --syncmode full --nodiscover --nat none \
         --netrestrict 127.0.0.0/8 --ipcdisable --engine.maxreorgdepth 0 --authrpc.port {} --nodekeyhex {}",
        engine.port(),
        key.display_secret()
    ));
    let node = node.start().unwrap();
    eventually("Geth listens", || {
        [p2p, engine].iter().all(|address| TcpStream::connect(address).is_ok())
    });
    let id = alloy_primitives::hex::encode(
        &key.public_key(secp256k1::SECP256K1).serialize_uncompressed()[1..],
    );
    (node, format!("enode://{id}@{p2p}?discport=0"), engine.to_string())
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn an_attached_geth_is_fuzzed_twice_and_each_wrong_setting_is_named() {
    let sandbox = Sandbox::bare();
    let (node, enode, engine) = start_geth(&sandbox);
    let fuzz = "fuzz --lane devp2p --clients revm --cases 6 --seed 1 --json";
    let flags =
        format!("{fuzz} --enode {enode} --engine {engine} --jwt-secret data/geth/jwtsecret");
    sandbox.write("attach.toml", &format!("[attach.geth]\nenode = {enode:?}\nengine = {engine:?}\njwt_secret = \"data/geth/jwtsecret\""));
    for (arguments, name) in [
        (flags.clone(), "node@attached"),
        (format!("{fuzz} --config attach.toml --out second"), "geth@attached"),
    ] {
        let report = sandbox.run(&arguments).json(0);
        assert!(count(&report["clients"][name]["chains_synced"]) > 2, "{report}");
    }

    sandbox.write("other.hex", &"11".repeat(32));
    sandbox
        .run(&format!("{flags} --fork prague"))
        .fails(3, &["not on dissent's genesis", "dissent genesis --fork Prague"]);
    sandbox.run(&flags.replace("data/geth/jwtsecret", "other.hex")).fails(3, &["JWT"]);
    sandbox.run(&flags.replace("data/geth/jwtsecret", "geth.toml")).fails(2, &["64 hex digits"]);
    sandbox.run(&flags.replace("enode://", "")).fails(2, &["not an enode"]);
    drop(node);
    sandbox.run(&flags).fails(3, &["does not listen"]);
}
