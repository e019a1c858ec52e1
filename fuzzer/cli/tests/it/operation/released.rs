//! What the release before this one stored opens, and means the same. `data/released` has its files.

use crate::support::{Sandbox, count, repository};
use dissent_oracle::store::{self, FindingHeader};
use dissent_oracle::{Fact, Reproducer};
use dissent_util::files;
use serde_json::{Value, json};

const NONCE: &str = "divergence-3267085ece";
const CREATION: &str = "divergence-3ab7f09c1b";
const IDENTITY: &str = "divergence-935666e626";
const IDS: [&str; 3] = [NONCE, CREATION, IDENTITY];
const CLIENTS: &str = "--clients revm,geth@1.10.7";

fn released() -> Sandbox {
    let (sandbox, data) = (Sandbox::new(), repository("fuzzer/cli/tests/data/released"));
    sandbox.shell(&[], &format!("cp -r '{}'/. .", data.display())).exits(0);
    sandbox
}

/// Takes out the keys that a later version has added.
fn keep_keys_of(stored: &Value, written: &mut Value) {
    match (stored, written) {
        (Value::Object(stored), Value::Object(written)) => written.retain(|key, value| {
            stored.get(key).map(|stored| keep_keys_of(stored, value)).is_some()
        }),
        (Value::Array(stored), Value::Array(written)) => {
            stored.iter().zip(written).for_each(|(stored, written)| keep_keys_of(stored, written))
        }
        _ => {}
    }
}

/// Each entry is read, and written again with all that it had.
fn assert_opens_whole<J: Reproducer>(sandbox: &Sandbox) {
    let entries = files::visible_entries(&sandbox.path("out/corpus").join(J::LANE)).unwrap();
    assert!(!entries.is_empty());
    for path in entries {
        let input: J::Input = files::read_stored(&path, J::INPUT).unwrap();
        let stored: Value = serde_json::from_str(&files::read_text(&path).unwrap()).unwrap();
        let mut written = json!(J::INPUT.wrap(&input));
        written["version"] = json!(1);
        keep_keys_of(&stored, &mut written);
        assert_eq!(written, stored, "{}", path.display());
    }
}

#[test]
fn each_released_corpus_entry_opens_whole() {
    let sandbox = released();
    assert_opens_whole::<dissent_diff::CaseReproducer>(&sandbox);
    assert_opens_whole::<dissent_devp2p::Devp2pReproducer>(&sandbox);
    assert_opens_whole::<dissent_beacon::BeaconReproducer>(&sandbox);
    assert_opens_whole::<dissent_faults::FaultsReproducer>(&sandbox);
}

#[test]
fn a_released_finding_keeps_its_id_and_its_cause() {
    let sandbox = released();
    let codes = ["transaction-validity", "creation", "precompile"];
    for (id, code) in IDS.into_iter().zip(codes) {
        let file = format!("out/findings/{id}/case.json");
        let FindingHeader { finding, .. } = store::read(&sandbox.path(&file)).unwrap();
        let (stored, cause) = (&sandbox.read_json(&file)["finding"], &finding.mismatch.cause);
        assert_eq!((finding.id.as_str(), cause.code.as_str()), (id, code));
        assert_eq!(cause.text, stored["cause"]);
        assert_eq!(finding.mismatch.facts[&Fact::Fork], "London".into());
        assert_eq!(finding.mismatch.facts.len(), stored["facts"].as_object().unwrap().len());
    }
}

#[test]
fn the_report_shows_the_released_runs_findings_and_models() {
    let sandbox = released();
    let page = || {
        assert_eq!(sandbox.run("report out").exits(0).stderr, "");
        sandbox.read("out/report.html")
    };
    let all = page();
    for words in IDS.into_iter().chain(["Agree in beacon", "Findings: 3", "<svg"]) {
        assert!(all.contains(words), "{words}");
    }
    assert_eq!(all.matches("<td>2026-12-31T").count(), 3);
    let last = sandbox.list("out/runs").pop().unwrap();
    std::fs::remove_file(sandbox.path("out/runs").join(last)).unwrap();
    let earlier = page();
    for words in ["ethrex: in-memory-receipts</td><td>272", "Agree in devp2p, faults"] {
        assert!(earlier.contains(words), "{words}");
    }
}

#[test]
fn the_released_findings_replay_under_their_ids_and_the_released_baseline_accepts_its_two() {
    let sandbox = released();
    let each = |report: &Value, pointer: &str| -> Vec<Value> {
        let results = report["results"].as_array().unwrap().iter();
        results.map(|result| result.pointer(pointer).cloned().unwrap_or_default()).collect()
    };
    assert_eq!(each(&sandbox.run("replay out/findings --json").json(1), "/finding/id"), IDS);
    let report = sandbox.run("replay out/findings --baseline baseline.toml --json").json(1);
    assert_eq!(each(&report, "/results/geth@1.10.7"), ["known", "failed", "known"]);
    assert_eq!(report["unmatched_baseline_ids"], json!([]));
    sandbox.run("replay out/findings --clients revm,geth").exits(0);
}

#[test]
fn a_campaign_resumes_on_the_released_folder() {
    let sandbox = released();
    let origins = || {
        IDS.map(|id| sandbox.read_json(&format!("out/findings/{id}/case.json"))["origin"].clone())
    };
    let before = origins();
    let fuzz =
        format!("fuzz --lane evm {CLIENTS} --seeds none --seed 21 --cases 300 --out out --json");
    let report = sandbox.run(&fuzz).json(1);
    let listed: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert!(IDS.iter().all(|id| listed.contains(&&json!(id))), "{report}");
    assert!(count(&report["lanes"]["evm"]["corpus"]) >= 24);
    assert_eq!(origins(), before);

    let sequences =
        sandbox.read_json("out/models/ethrex.json")["sequences"].as_array().unwrap().len();
    let report =
        sandbox.run("fuzz --lane devp2p --clients ethrex --seed 1 --cases 1 --out out --json");
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    assert!(count(&report["lanes"]["devp2p"]["sequences"]) >= sequences as u64, "{report}");
}

#[test]
#[ignore = "it installs the release with the fix too; run scripts/test --full"]
fn the_benchmark_takes_its_released_results_and_runs_nothing_again() {
    let sandbox = released();
    sandbox.write("dissent-bench/runs.json", &sandbox.read("bug-runs.json"));
    let ran = sandbox.run("bench bugs --only geth-cve-2021-39137 --runs 1 --time 40s --json");
    assert_eq!(ran.json(0)["bugs"][0]["found"], 1);
    assert!(!ran.stderr.contains("Looking for"));
}
