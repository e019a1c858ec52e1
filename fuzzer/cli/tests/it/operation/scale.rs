//! Several workers, and several campaigns that share what they find.

use crate::support::{NO_FINDING, Ran, Sandbox, count, eventually, local_addresses, signal};
use serde_json::json;
use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::Child;

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) fn start(sandbox: &Sandbox, arguments: &str, out: &str) -> Child {
    let child = sandbox.command(&format!("{arguments} --time 15m --out {out}")).spawn().unwrap();
    eventually("it has a corpus", || !corpus(sandbox, out).is_empty());
    child
}

pub(crate) fn stop(child: Child) -> Ran {
    signal(&child, libc::SIGINT);
    child.wait_with_output().unwrap().into()
}

pub(crate) fn corpus(sandbox: &Sandbox, out: &str) -> BTreeSet<String> {
    sandbox.list(&format!("{out}/corpus/evm")).into_iter().collect()
}

/// In the order in which they started.
fn in_role(sandbox: &Sandbox, role: &str) -> Vec<i32> {
    let processes = sandbox.processes().into_iter();
    let matching = processes.filter(|(_, command)| command.trim_end().ends_with(role));
    matching.filter_map(|(process, _)| process.file_name()?.to_str()?.parse().ok()).collect()
}

fn kill(process: i32) {
    // SAFETY: it takes plain values.
    assert_eq!(unsafe { libc::kill(process, libc::SIGKILL) }, 0);
}

#[test]
fn several_workers_share_the_cases() {
    let report =
        Sandbox::with_copy().run(&format!("{NO_FINDING} --cores 2 --cases 301 --seed 1")).json(0);
    assert_eq!(report["lanes"]["evm"]["cases"], 301);
}

#[test]
fn a_killed_worker_is_replaced_and_no_client_is_blamed() {
    let sandbox = Sandbox::with_copy();
    let child = start(&sandbox, &format!("{NO_FINDING} --cores 2 --seed 1"), "out");
    eventually("both workers run", || in_role(&sandbox, "worker").len() == 2);
    let killed = in_role(&sandbox, "worker")[0];
    kill(killed);
    eventually("another has started", || {
        let workers = in_role(&sandbox, "worker");
        workers.len() == 2 && !workers.contains(&killed)
    });
    let report = stop(child).json(130);
    assert_eq!((&report["lanes"]["evm"]["restarts"], &report["flaky"]), (&json!(1), &json!([])));
}

#[test]
fn only_the_listen_port_is_open_and_kill_9_leaves_no_process() {
    let sandbox = Sandbox::with_copy();
    let mut child =
        start(&sandbox, &format!("{NO_FINDING} --cores 2 --listen {}", free_port()), "out");
    let processes = sandbox.processes();
    let addresses: Vec<_> =
        processes.iter().flat_map(|(process, _)| local_addresses(process)).collect();
    assert!(addresses.len() == 1, "{addresses:?}");
    assert!(addresses.iter().all(|address| address.starts_with("0100007F:")), "{addresses:?}");

    child.kill().unwrap();
    child.wait().unwrap();
    eventually("all is gone", || sandbox.processes().is_empty());
}

#[test]
fn campaigns_share_corpus_and_findings_and_outlive_each_other() {
    let (sandbox, port) = (Sandbox::with_copy(), free_port());
    sandbox.add_canary("leaks");
    let with_canary = format!("{NO_FINDING},leaks");
    // Without the canary it can confirm nothing, but it still passes everything on.
    let hub = start(&sandbox, &format!("{NO_FINDING} --seed 2 --listen {port}"), "hub");
    let mut finder = start(&sandbox, &format!("{with_canary} --seed 1 --join {port}"), "finder");
    eventually("the finding has reached the hub", || !sandbox.list("hub/findings").is_empty());
    let entries = corpus(&sandbox, "finder");
    eventually("so has the corpus", || corpus(&sandbox, "hub").is_superset(&entries));
    finder.kill().unwrap();
    finder.wait().unwrap();

    let late = start(&sandbox, &format!("{NO_FINDING} --seed 3 --join {port}"), "late");
    eventually("a late one has both", || {
        corpus(&sandbox, "late").is_superset(&entries) && !sandbox.list("late/findings").is_empty()
    });
    let report = stop(hub).json(130);
    let machines = report["machines"].as_object().unwrap();
    let (_, from_finder) = machines.iter().find(|(name, _)| name.starts_with("seed-1-")).unwrap();
    assert!(count(&from_finder["entries"]) > 0 && count(&from_finder["findings"]) == 1, "{report}");

    let before = corpus(&sandbox, "late").len();
    eventually("it goes on alone", || corpus(&sandbox, "late").len() > before + 10);
    stop(late).exits(130);
    let report = sandbox.run(&format!("{with_canary} --cases 1 --out late")).json(1);
    assert_eq!(report["findings"][0]["cause"], "the result of TLOAD");
}

#[test]
fn a_link_that_cannot_be_made_is_explained() {
    let (sandbox, taken) = (Sandbox::with_copy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken, free) = (taken.local_addr().unwrap().port(), free_port());
    sandbox.run(&format!("{NO_FINDING} --join {free}")).fails(3, &["cannot join", "--listen"]);
    sandbox.run(&format!("{NO_FINDING} --listen {taken}")).fails(2, &["cannot listen", "in use"]);
    sandbox.run(&format!("{NO_FINDING} --listen {free} --join {free}")).fails(2, &["both"]);
    sandbox.run(&format!("{NO_FINDING} --listen 0")).fails(2, &["give a port"]);
}

#[test]
fn the_speed_benchmark_gives_its_ratios_and_accounts_for_each_phase() {
    let bench = "bench speed --time 4s --only bare,baseline,adapter,workers --json";
    let report = Sandbox::with_only("geth").run(bench).json(0);
    // A busy machine can make any figure of them, and a baseline this short may be too fast to time.
    assert!(report["ratios"]["of_bare_execution"].as_f64().unwrap() > 0.0, "{report}");
    assert!(report["ratios"]["two_cores"].is_f64() || report["workers"]["skipped"].is_string());
    assert!(count(&report["baseline"]["cases"]) > 20, "{report}");
    assert!(report["geth_adapter"]["of_plain_loop"].as_f64().unwrap() > 0.0, "{report}");
    for phase in ["generating", "revm", "ethrex", "roots", "importing", "corpus"] {
        let time = &report["campaign"]["microseconds_per_case"][phase];
        assert!(time.as_f64().unwrap() != 0.0, "{phase} in {report}");
    }
}
