//! A node that leaves loopback. Each test has a network namespace of its own, with no way out.

use crate::support::{Ran, Sandbox, eventually, local_addresses, repository, skip};
use std::fs;

pub(crate) const OWN_NETWORK: [&str; 3] = ["unshare", "--map-root-user", "--net"];
pub(crate) const SET_UP: &str = "ip link set lo up && ip address add 192.0.2.1/32 dev lo";
const FUZZ: &str = "fuzz --clients revm,ethrex --seeds none --seed 1 --json";

/// Its ethrex node runs beside the socket that the file `exposure` asks for.
fn with_mock_node() -> Option<Sandbox> {
    let sandbox = Sandbox::bare();
    if sandbox.shell(&OWN_NETWORK, SET_UP).status != 0 {
        skip("a node off loopback, since this user cannot set up a network namespace with `ip`");
        return None;
    }
    let mock = repository("fuzzer/cli/tests/canaries/exposed_node.py");
    let node = r#""{binary}", "ethrex-node""#;
    let manifest = fs::read_to_string(repository("clients/ethrex.toml")).unwrap();
    let manifest = manifest.replace(node, &format!(r#""python3", {mock:?}, {node}"#));
    sandbox.write("home/manifests/ethrex.toml", &manifest);
    Some(sandbox)
}

fn run(sandbox: &Sandbox, arguments: &str) -> Ran {
    let line =
        format!(r#"{SET_UP} && EXPOSURE="$PWD/exposure" TMPDIR="$PWD" "$DISSENT" {arguments}"#);
    sandbox.shell(&OWN_NETWORK, &line)
}

#[track_caller]
fn assert_stopped(sandbox: &Sandbox, ran: &Ran, socket: &str) {
    ran.fails(3, &["the ethrex node was stopped", socket, "change its manifest"]);
    assert_eq!(sandbox.list("dissent-out/findings"), [""; 0]);
    eventually("every child is gone", || sandbox.processes().is_empty());
}

#[test]
fn a_node_that_starts_off_loopback_is_stopped_and_one_on_it_is_not() {
    let Some(sandbox) = with_mock_node() else { return };
    let fuzz = format!("{FUZZ} --lane devp2p --cases 1");
    for (exposure, socket) in [
        ("tcp bind 0.0.0.0", "a TCP socket bound to 0.0.0.0:"),
        ("udp bind 192.0.2.1", "a UDP socket bound to 192.0.2.1:"),
        ("udp connect 192.0.2.1", " to 192.0.2.1:53"),
    ] {
        sandbox.write("exposure", exposure);
        assert_stopped(&sandbox, &run(&sandbox, &fuzz), socket);
    }
    if fs::exists("/proc/net/tcp6").unwrap() {
        sandbox.write("exposure", "tcp bind ::");
        assert_stopped(&sandbox, &run(&sandbox, &fuzz), "bound to [::]:");
    }
    sandbox.write("exposure", "udp connect 127.0.0.2");
    run(&sandbox, &fuzz).exits(0);

    sandbox.write("exposure", "udp bind 0.0.0.0");
    for command in ["replay dissent-out/corpus/devp2p", "clients check ethrex"] {
        assert_stopped(&sandbox, &run(&sandbox, command), "a UDP socket bound to 0.0.0.0:");
    }
}

/// Opens the socket once `is_due`, while the command runs.
fn expose_later(sandbox: &Sandbox, arguments: &str, is_due: impl Fn() -> bool) -> Ran {
    std::thread::scope(|scope| {
        let running = scope.spawn(|| run(sandbox, arguments));
        eventually("its nodes are at work", || running.is_finished() || is_due());
        sandbox.write("draft", "udp bind 0.0.0.0");
        fs::rename(sandbox.path("draft"), sandbox.path("exposure")).unwrap();
        running.join().unwrap()
    })
}

#[test]
fn a_node_that_leaves_loopback_during_a_campaign_is_an_error_and_no_crash() {
    for lane in ["devp2p", "faults"] {
        let Some(sandbox) = with_mock_node() else { return };
        let has_run = || !sandbox.list(&format!("dissent-out/corpus/{lane}")).is_empty();
        let ran = expose_later(&sandbox, &format!("{FUZZ} --lane {lane} --time 2m"), has_run);
        assert_stopped(&sandbox, &ran, "a UDP socket bound to 0.0.0.0:");
    }
}

#[test]
fn a_node_that_leaves_loopback_during_a_replay_is_an_error_and_no_failure() {
    let Some(sandbox) = with_mock_node() else { return };
    let scenario = fs::read_to_string(repository("seeds/scenarios/partition-and-reorg.toml"));
    sandbox.write("scenario.toml", &scenario.unwrap());
    // It listens on three ports and has a UDP socket, so any further ones are connections.
    let is_connected = || {
        let processes = sandbox.processes();
        processes.iter().any(|(process, command)| {
            command.contains("ethrex-node") && local_addresses(process).len() > 5
        })
    };
    let replay = "replay scenario.toml --clients revm,ethrex --junit junit.xml";
    let ran = expose_later(&sandbox, replay, is_connected);
    assert_stopped(&sandbox, &ran, "a UDP socket bound to 0.0.0.0:");
    assert!(!sandbox.read("junit.xml").contains("<failure"));
}
