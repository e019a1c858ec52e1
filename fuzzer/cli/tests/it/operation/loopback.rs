//! Nodes stay private. One that leaves loopback runs in a network namespace of its own, with no way out.

use crate::support::{Ran, Sandbox, eventually, local_addresses, repository, skip};
use dissent_chain::Fork;
use dissent_clients::{Catalog, NETWORK_ID, Node, Ports};
use dissent_process::Limits;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

pub(crate) const OWN_NETWORK: [&str; 3] = ["unshare", "--map-root-user", "--net"];
pub(crate) const SET_UP: &str = "ip link set lo up && ip address add 192.0.2.1/32 dev lo";

pub(crate) fn if_it_can_have_own_network(sandbox: Sandbox) -> Option<Sandbox> {
    if sandbox.shell(&OWN_NETWORK, SET_UP).status != 0 {
        skip("a test off loopback, since this user cannot set up a network namespace with `ip`");
        return None;
    }
    Some(sandbox)
}

/// Its ethrex node runs beside the socket that the file `exposure` asks for.
fn with_mock_node() -> Option<Sandbox> {
    let sandbox = if_it_can_have_own_network(Sandbox::bare())?;
    wrap_node(&sandbox, "ethrex", r#""{binary}", "ethrex-node""#);
    Some(sandbox)
}

/// Puts the mock before those words of the client's command.
fn wrap_node(sandbox: &Sandbox, client: &str, words: &str) {
    let mock = repository("fuzzer/cli/tests/canaries/exposed_node.py");
    let manifest = fs::read_to_string(repository(&format!("clients/{client}.toml"))).unwrap();
    assert!(manifest.contains(words));
    let manifest = manifest.replace(words, &format!(r#""python3", {mock:?}, {words}"#));
    sandbox.write(&format!("home/manifests/{client}.toml"), &manifest);
}

fn run(sandbox: &Sandbox, arguments: &str) -> Ran {
    let line =
        format!(r#"{SET_UP} && EXPOSURE="$PWD/exposure" TMPDIR="$PWD" "$DISSENT" {arguments}"#);
    sandbox.shell(&OWN_NETWORK, &line)
}

#[track_caller]
fn assert_stopped(sandbox: &Sandbox, ran: &Ran, client: &str, socket: &str) {
    ran.fails(3, &[&format!("the {client} node was stopped"), socket, "change its manifest"]);
    assert_eq!(sandbox.list("dissent-out/findings"), [""; 0]);
    eventually("every child is gone", || sandbox.processes().is_empty());
}

#[test]
fn a_node_that_starts_off_loopback_is_stopped_and_one_on_it_is_not() {
    let Some(sandbox) = with_mock_node() else { return };
    let fuzz = "fuzz --lane devp2p --clients revm,ethrex --seeds none --seed 1 --cases 1 --json";
    for (exposure, socket) in [
        ("tcp bind 0.0.0.0", "a TCP socket bound to 0.0.0.0:"),
        ("udp bind 192.0.2.1", "a UDP socket bound to 192.0.2.1:"),
        ("udp connect 192.0.2.1", " to 192.0.2.1:53"),
    ] {
        sandbox.write("exposure", exposure);
        assert_stopped(&sandbox, &run(&sandbox, fuzz), "ethrex", socket);
    }
    if fs::exists("/proc/net/tcp6").unwrap() {
        sandbox.write("exposure", "tcp bind ::");
        assert_stopped(&sandbox, &run(&sandbox, fuzz), "ethrex", "bound to [::]:");
    }
    sandbox.write("exposure", "udp connect 127.0.0.2");
    run(&sandbox, &format!("{fuzz} --out safe")).json_with_ethrex(&sandbox);

    sandbox.write("exposure", "udp bind 0.0.0.0");
    for command in ["replay safe/corpus/devp2p", "clients check ethrex"] {
        assert_stopped(
            &sandbox,
            &run(&sandbox, command),
            "ethrex",
            "a UDP socket bound to 0.0.0.0:",
        );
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

/// It is Geth, because a campaign on ethrex can find a real bug before the socket opens.
#[test]
fn a_node_that_leaves_loopback_during_a_campaign_is_an_error_and_no_crash() {
    for lane in ["devp2p", "faults"] {
        let Some(sandbox) = if_it_can_have_own_network(Sandbox::with_only("geth")) else { return };
        wrap_node(&sandbox, "geth", r#""{binary}", "--config""#);
        let has_run = || !sandbox.list(&format!("dissent-out/corpus/{lane}")).is_empty();
        let fuzz = format!("fuzz --lane {lane} --clients geth --seeds none --seed 1 --time 5m");
        let ran = expose_later(&sandbox, &fuzz, has_run);
        assert_stopped(&sandbox, &ran, "geth", "a UDP socket bound to 0.0.0.0:");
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
    assert_stopped(&sandbox, &ran, "ethrex", "a UDP socket bound to 0.0.0.0:");
    assert!(!sandbox.read("junit.xml").contains("<failure"));
}

#[test]
fn a_beacon_node_or_the_execution_node_beside_it_is_stopped_too() {
    const BEACON: &str = "lodestar@1.5.1";
    for exposed in ["ethrex", BEACON] {
        let Some(sandbox) = with_mock_node() else { return };
        Sandbox::new().run(&format!("clients install consensus-specs {BEACON}")).exits(0);
        let installed = Catalog::open().unwrap().home().join("clients");
        std::os::unix::fs::symlink(installed, sandbox.path("home/clients")).unwrap();
        if exposed == BEACON {
            fs::remove_file(sandbox.path("home/manifests/ethrex.toml")).unwrap();
            wrap_node(&sandbox, "lodestar", r#""{binary}", "beacon""#);
        }
        let has_run = || !sandbox.list("dissent-out/corpus/beacon").is_empty();
        let fuzz =
            format!("fuzz --lane beacon --clients {BEACON} --seeds none --seed 1 --time 15m");
        let stopped = format!("the {exposed} node was stopped");
        expose_later(&sandbox, &fuzz, has_run).fails(3, &[&stopped, "bound to 0.0.0.0:"]);
        let findings = sandbox.list("dissent-out/findings");
        assert!(
            findings.iter().all(|id| !id.starts_with("crash") && !id.starts_with("hang")),
            "{findings:?}"
        );
    }
}

#[test]
fn geth_has_the_private_network_id_and_keeps_the_chain_id() {
    let (sandbox, genesis) = (
        Sandbox::new(),
        dissent_eth_node::shared_genesis(dissent_chain::ForkSchedule::fixed(Fork::Osaka)),
    );
    let geth = Catalog::open().unwrap().resolve("geth").unwrap();
    let node = Node::start(&geth, &genesis, Ports::default(), Limits::default(), &sandbox.path(""));
    let node = node.unwrap();
    for (method, result) in [("net_version", NETWORK_ID.to_string()), ("eth_chainId", "0x1".into())]
    {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}"}}"#);
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        let (mut stream, mut reply) =
            (TcpStream::connect(node.endpoints.http).unwrap(), String::new());
        write!(stream, "POST / HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(&format!(r#""result":"{result}""#)), "{reply}");
    }
}
