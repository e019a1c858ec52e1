//! What a campaign's processes do to the machine.

use crate::support::{
    Ran, Sandbox, THREE_CLIENTS, eventually, local_addresses, repository, signal,
};
use std::fs;
use std::process::Child;

/// Returns once both nodes have been served a script.
fn running_campaign(sandbox: &Sandbox) -> Child {
    sandbox.run("clients install geth").exits(0);
    let child = sandbox
        .command(&format!("fuzz --clients {THREE_CLIENTS} --time 10m --seed 3 --json"))
        .spawn()
        .unwrap();
    eventually("the nodes run", || {
        let runs = |word| sandbox.processes().iter().any(|(_, command)| command.contains(word));
        !sandbox.list("dissent-out/corpus/devp2p").is_empty()
            && runs("ethrex-node")
            && runs("--syncmode")
    });
    child
}

#[test]
fn ctrl_c_gives_the_summary_and_leaves_nothing_running() {
    let sandbox = Sandbox::new();
    let child = running_campaign(&sandbox);
    sandbox.run("fuzz --cases 1").fails(2, &["another campaign"]);
    signal(&child, libc::SIGINT);
    let report = Ran::from(child.wait_with_output().unwrap()).json_with_ethrex_or(130, &sandbox);
    assert_eq!(report["interrupted"], true);
    assert!(report["elapsed_s"].as_f64().unwrap() < 600.0);
    eventually("every child is gone", || sandbox.processes().is_empty());
    assert!(!sandbox.path("dissent-out/.scratch").exists());
}

#[test]
fn kill_9_leaves_nothing_running_and_the_folder_resumes() {
    let sandbox = Sandbox::new();
    let mut child = running_campaign(&sandbox);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("every child is gone", || sandbox.processes().is_empty());
    let kept = sandbox.list("dissent-out/corpus/evm").len() as u64;
    let report = sandbox
        .run("fuzz --lane evm --clients revm,ethrex --cases 1 --json")
        .json_with_ethrex(&sandbox);
    assert!(report["lanes"]["evm"]["corpus"].as_u64().unwrap() >= kept);
}

#[test]
fn every_socket_of_a_campaign_is_on_loopback() {
    const LOOPBACK: &str = "0100007F:";
    let sandbox = Sandbox::new();
    let mut child = running_campaign(&sandbox);
    let mut sockets = Vec::new();
    eventually("both nodes listen", || {
        sockets = sandbox
            .processes()
            .into_iter()
            .map(|(process, command)| (command, local_addresses(&process)))
            .collect();
        let listens = |word| {
            sockets
                .iter()
                .any(|(command, addresses)| command.contains(word) && addresses.len() >= 3)
        };
        listens("ethrex-node") && listens("--syncmode")
    });
    child.kill().unwrap();
    child.wait().unwrap();
    for (command, addresses) in sockets {
        assert!(
            addresses.iter().all(|address| address.starts_with(LOOPBACK)),
            "{command}: {addresses:?}"
        );
    }
}

#[test]
fn a_node_behind_a_wrapper_script_dies_with_dissent() {
    let sandbox = Sandbox::bare();
    let manifest = fs::read_to_string(repository("clients/ethrex.toml")).unwrap();
    let wrapped = r#""/bin/sh", "-c", '"$@"; true', "wrapper", "{binary}", "ethrex-node""#;
    let manifest = manifest.replace(r#""{binary}", "ethrex-node""#, wrapped);
    sandbox.write("home/manifests/ethrex.toml", &manifest);
    let mut child = sandbox.command("fuzz --lane devp2p").spawn().unwrap();
    eventually("the wrapper and its node run", || {
        let processes = sandbox.processes();
        let of_node = processes.iter().filter(|(_, command)| command.contains("ethrex-node"));
        !sandbox.list("dissent-out/corpus/devp2p").is_empty() && of_node.count() >= 2
    });
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("every child is gone", || sandbox.processes().is_empty());
}
