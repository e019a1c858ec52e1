//! Each property of the beacon lane, against a real client with one flaw. A flaw is switched on while
//! the client runs, so that the same instance first passes the same script without it.

use crate::support::{Sandbox, repository};
use Input::*;
use dissent_beacon::{BeaconReproducer, BeaconScript, BeaconSetup};
use dissent_beacon_node::BeaconDevnetSetup;
use dissent_chain::Fork;
use dissent_clients::{Catalog, Client};
use dissent_engine::WorkerShmem;
use dissent_oracle::{Check, Lane, Property, Reproducer, RunReport};
use dissent_process::Limits;
use dissent_registration::{LaneRegistration, WorkerContext};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

const NODE: &str = "lodestar@1.5.1";
const ENGINE: &str = "ethrex";
const TRANSITION: &str = "flawed";

/// The property, the flaw, and what shows it.
type Canary = (&'static str, &'static str, Input);

#[derive(Clone, Copy)]
enum Input {
    /// One block: its seed, whether it is forged, and the seeds of its operations.
    Block(u32, bool, &'static [u32]),
    /// In three variants.
    Message(&'static str),
    /// In so many.
    Variants(&'static str, u32),
    /// An operation, and then another for the same validator.
    Repeated(&'static str),
    /// An epoch of the honest chain.
    Epoch,
    /// A new node, whose first peer forges its ranges.
    ForgedRange,
}

const FORGED_SIGNATURE: Input = Block(1, true, &[]);
const FORGED_STATE_ROOT: Input = Block(8, true, &[]);
const EXIT_IN_A_FORGED_BLOCK: Input = Block(1, true, &[0]);
const PLAIN: Input = Block(0, false, &[]);

const OF_THE_TRANSITION: &[Canary] = &[
    ("missed-rule", "unsigned-blocks", FORGED_SIGNATURE),
    // The specification rejects this block too, for another reason.
    ("valid-block-rejected", "no-exits", EXIT_IN_A_FORGED_BLOCK),
    ("state-field", "no-rewards", PLAIN),
    ("state-root-verdict", "any-state-root", FORGED_STATE_ROOT),
    ("crash", "crashes", PLAIN),
];

/// The node lives through all but the last.
const ON_ONE_DEVNET: &[Canary] = &[
    ("invalid-gossip", "accepts-invalid", Message("attestation:wrong-subnet")),
    ("not-snappy", "accepts-any-bytes", Message("gossip:bad-snappy")),
    ("valid-gossip", "ignores-valid", Message("address-change")),
    ("valid-gossip-unjudged", "forgets-verdicts", Message("attestation")),
    ("rejects-for-ignore", "rejects-for-ignore", Message("attestation:early")),
    ("ignores-for-reject", "ignores-for-reject", Message("attestation:wrong-subnet")),
    ("malformed-request", "takes-any-size", Message("status:malformed")),
    ("request-refused", "refuses", Message("ping")),
    ("request-refused", "serves-nothing", Message("by-root")),
    ("malformed-answer", "garbles", Message("ping")),
    ("foreign-block", "serves-all", Message("by-range")),
    ("crash", "engine-crashes", Epoch),
];

/// Each ends its devnet.
const ON_A_DEVNET_EACH: &[Canary] = &[
    ("invalid-block-imported", "holds-a-stranger", Message("ping")),
    ("valid-block-not-imported", "imports-nothing", Epoch),
    ("fork-choice", "stale-head", Message("ping")),
    ("proposer-boost", "no-boost", Message("race")),
    // The tie-break hides it in every other race.
    ("proposer-boost", "boosts-late", Variants("race:late", 16)),
    ("optimistic-status", "never-optimistic", Message("optimistic")),
    ("invalid-head", "keeps-invalid-head", Message("optimistic:invalid")),
    ("whole-state", "serves-another-state", Epoch),
    ("head-state", "wrong-state", Message("ping")),
    ("finality-goes-back", "forgets-finality", Epoch),
    ("finality-off-chain", "finalises-a-stranger", Message("ping")),
    ("finality-checkpoint", "finalises-its-head", Message("ping")),
    ("no-finality", "finalises-no-more", Epoch),
    ("beacon-api-error", "api-fails", Message("ping")),
    ("crash", "crashes", Message("ping")),
    ("hang", "hangs", Message("ping")),
    ("hang", "engine-hangs", Epoch),
    ("no-recovery", "imports-nothing", ForgedRange),
];

const OF_THE_WEIGHTS: &[Canary] = &[
    ("block-weight", "shows-no-weights", Message("ping")),
    ("block-weight", "doubles-weights", Message("ping")),
    ("justified-checkpoint", "justifies-a-stranger", Message("ping")),
];

/// Flaws of `flawed_node.py`.
const OF_THE_ENGINE: &[Canary] = &[
    ("valid-payload-rejected", "runs-and-rejects", Message("ping")),
    ("invalid-payload-accepted", "accepts-once", Message("block:invalid-payload")),
];

fn script(input: Input) -> BeaconScript {
    let mut script = json!(BeaconScript::honest(Fork::Shanghai));
    script["live"]["finalises"] = u8::from(matches!(input, Epoch)).into();
    let turn =
        |name: &str, variant: u32| json!({ "send": { "message": name, "variant": variant } });
    match input {
        Block(seed, forged, operations) => {
            let operation = |seed| json!({ "seed": seed, "forged": false });
            let operations: Value = operations.iter().map(operation).collect();
            script["chain"]["blocks"] = json!([{
                "seed": seed, "skipped_slots": 0, "voting_percent": 100, "forged": forged, "operations": operations,
            }]);
        }
        Message(name) => return self::script(Variants(name, 3)),
        Variants(name, count) => {
            script["live"]["dialogue"] = (1..=count).map(|variant| turn(name, variant)).collect();
        }
        Repeated(name) => {
            script["live"]["dialogue"] =
                json!([turn(name, 1), turn(&format!("{name}:repeated"), 2)]);
        }
        ForgedRange => {
            script["live"]["opening"] = json!({ "forgery": "range:empty", "variant": 0 })
        }
        Epoch => {}
    }
    serde_json::from_value(script).unwrap()
}

/// The same client, with a change to its manifest.
fn changed(client: &Client, change: impl FnOnce(&mut Value)) -> Client {
    let mut client = json!(client);
    change(&mut client);
    serde_json::from_value(client).unwrap()
}

fn setup(sandbox: &Sandbox, is_live: bool) -> BeaconSetup {
    sandbox.write("flaw", "");
    let (catalog, file) = (Catalog::open().unwrap(), sandbox.path("flaw"));
    let canary = |name| repository("fuzzer/cli/tests/canaries").join(name).display().to_string();
    let file = format!("FLAW_FILE={}", file.display());
    let behind = |client: &Client, words: &[&str]| {
        changed(client, |client| {
            let command = client["node"]["command"].as_array_mut().unwrap();
            command.splice(..0, ["env", &file].iter().chain(words).map(|&word| word.into()));
        })
    };
    let resolve =
        |name| catalog.resolve(name).unwrap().hosted_by(env!("CARGO_BIN_EXE_dissent").as_ref());
    let spec = resolve("consensus-specs");
    let preload = format!("NODE_OPTIONS=--import={:?}", canary("flawed_lodestar.mjs"));
    let node = is_live.then(|| behind(&resolve(NODE), &[&preload, "MODULES={home}/node_modules"]));
    let transition = changed(&spec, |client| {
        let python = "{home}/venv/bin/python";
        client["name"] = TRANSITION.into();
        client["adapter"] = json!(["env", file, python, canary("flawed_transition.py"), "{home}"]);
    });
    BeaconSetup {
        gives_way: false,
        fork: Fork::Shanghai,
        transitions: (!is_live).then_some(transition).into_iter().collect(),
        nodes: node.into_iter().collect(),
        rules: Default::default(),
        devnet: BeaconDevnetSetup {
            lane: "beacon".into(),
            engines: [(
                NODE.into(),
                behind(&resolve(ENGINE), &["sh", &canary("flawed_engine.sh")]),
            )]
            .into(),
            tests_engines: false,
            limits: Limits { time: Duration::from_secs(4), ..Limits::default() },
            scratch: sandbox.path("nodes"),
            spec,
        },
    }
}

fn blamed(report: &RunReport) -> Vec<(&str, &str)> {
    let findings = report.findings.iter();
    findings.map(|it| (it.mismatch.cause.code.as_str(), it.dissenters[0].as_str())).collect()
}

fn try_all(canaries: &[Canary], client: &str) {
    let sandbox = Sandbox::new();
    try_on(setup(&sandbox, client == NODE), &sandbox, canaries, client);
}

fn try_on(setup: BeaconSetup, sandbox: &Sandbox, canaries: &[Canary], client: &str) {
    let mut reproducer = BeaconReproducer::new(setup);
    let mut wrong = Vec::new();
    for &(property, flaw, input) in canaries {
        let [control, flawed] = ["", flaw].map(|flaw| {
            sandbox.write("flaw", flaw);
            reproducer.try_input(&script(input)).unwrap().1
        });
        let dissenter = if flaw.starts_with("engine-") { ENGINE } else { client };
        let is_caught = blamed(&flawed) == [(property, dissenter)] && !flawed.passed(client);
        eprintln!("{flaw}: {:?}, then {:?}", control.result(client), flawed.result(client));
        if !control.passed(client) || !is_caught {
            wrong.push((flaw, control, flawed));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_property_has_a_canary() {
    let canaries =
        [OF_THE_TRANSITION, ON_ONE_DEVNET, ON_A_DEVNET_EACH, OF_THE_WEIGHTS, OF_THE_ENGINE]
            .concat();
    for Property { code: property, .. } in (BeaconSetup::INFO.properties)() {
        assert!(canaries.iter().any(|canary| canary.0 == property), "{property}");
    }
}

#[test]
fn each_flaw_of_a_state_transition_is_caught() {
    try_all(OF_THE_TRANSITION, TRANSITION);
}

#[test]
fn each_flaw_in_gossip_and_requests_is_caught_and_so_is_a_crash_of_the_execution_node() {
    try_all(ON_ONE_DEVNET, NODE);
}

#[test]
fn what_a_node_forwards_shows_its_flaws_without_its_counters() {
    let sandbox = Sandbox::new();
    let mut setup = setup(&sandbox, true);
    setup.nodes[0] = changed(&setup.nodes[0], |node| node["node"]["verdicts"] = json!({}));
    try_on(setup, &sandbox, &ON_ONE_DEVNET[..3], NODE);
}

#[test]
fn a_node_that_accepts_a_second_slashing_of_a_proposer_is_caught() {
    let sandbox = Sandbox::new();
    let mut reproducer = BeaconReproducer::new(setup(&sandbox, true));
    let mut play = |flaw| {
        sandbox.write("flaw", flaw);
        reproducer.try_input(&script(Repeated("proposer-slashing"))).unwrap().1
    };
    assert!(play("").passed(NODE));
    // For some slots after finality moves, a node may have forgotten the first.
    let is_caught = (0..8).any(|_| {
        std::thread::sleep(Duration::from_secs(1));
        blamed(&play("accepts-repeats")) == [("invalid-gossip", NODE)]
    });
    assert!(is_caught);
}

#[test]
fn a_node_that_has_taken_a_forged_operation_is_not_blamed_for_ignoring_the_real_one() {
    let sandbox = Sandbox::new();
    let mut reproducer = BeaconReproducer::new(setup(&sandbox, true));
    for (forged, repeated) in [
        ("address-change.signature", "address-change:repeated"),
        ("attester-slashing.attestation_1.signature", "attester-slashing:repeated"),
        ("proposer-slashing.signed_header_1.signature", "proposer-slashing:repeated"),
    ] {
        sandbox.write("flaw", "takes-any-signature");
        let report = reproducer.try_input(&script(Message(forged))).unwrap().1;
        assert_eq!(blamed(&report), [("invalid-gossip", NODE)]);
        sandbox.write("flaw", "");
        let report = reproducer.try_input(&script(Variants(repeated, 1))).unwrap().1;
        assert!(report.passed(NODE), "{report:#?}");
    }
}

#[test]
#[ignore = "a devnet for each flaw; run scripts/test --full"]
fn each_flaw_in_a_nodes_chain_is_caught() {
    try_all(ON_A_DEVNET_EACH, NODE);
}

#[test]
#[ignore = "a devnet for each flaw; run scripts/test --full"]
fn each_flaw_in_a_nodes_weights_is_caught() {
    let sandbox = Sandbox::new();
    let mut setup = setup(&sandbox, true);
    // The canary serves the dump of fork choice that this release lacks.
    setup.nodes[0] = changed(&setup.nodes[0], |node| node["quirks"]["shows_weights"] = true.into());
    try_on(setup, &sandbox, OF_THE_WEIGHTS, NODE);
}

#[test]
#[ignore = "a devnet for each flaw; run scripts/test --full"]
fn an_execution_nodes_wrong_verdict_is_blamed_on_it_and_not_on_the_beacon_node() {
    for &(property, flaw, input) in OF_THE_ENGINE {
        let sandbox = Sandbox::new();
        let mut setup = setup(&sandbox, true);
        let proxy = repository("fuzzer/cli/tests/canaries/flawed_node.py");
        let geth = changed(&Catalog::open().unwrap().resolve("geth").unwrap(), |geth| {
            let words = [json!("python3"), json!(proxy), json!(flaw), json!(sandbox.path(""))];
            geth["node"]["command"].as_array_mut().unwrap().splice(..0, words);
        });
        setup.devnet.engines.insert(NODE.into(), geth);
        let (mut reproducer, script) = (BeaconReproducer::new(setup), script(input));
        let report = reproducer.try_input(&script).unwrap().1;
        assert_eq!(blamed(&report), [(property, "geth")], "{report:#?}");
        let exports = reproducer.exports(&script, &report.findings[0]).unwrap();
        for export in &exports {
            sandbox.write(&export.name, &export.content);
            sandbox.run(&format!("replay {} --clients geth", export.name)).exits(0);
        }
        assert_eq!(exports.len(), usize::from(flaw == "runs-and-rejects"));
    }
}

#[test]
fn a_replayed_history_tells_the_finding_of_each_script() {
    let sandbox = Sandbox::new();
    let mut reproducer = BeaconReproducer::new(setup(&sandbox, false));
    let history = [FORGED_SIGNATURE, FORGED_STATE_ROOT]
        .map(|input| reproducer.try_input(&script(input)).unwrap().0);
    // The specification skips the signature along with the root.
    sandbox.write("flaw", "any-state-root");
    let both = [("missed-rule", TRANSITION), ("state-root-verdict", TRANSITION)];
    assert_eq!(blamed(&reproducer.replay(&history).unwrap()), both);
}

#[test]
#[ignore = "two devnets; run scripts/test --full"]
fn a_campaign_ends_by_checking_that_each_node_still_follows() {
    for flaw in ["", "imports-nothing"] {
        let sandbox = Sandbox::new();
        let tracker = Arc::new(WorkerShmem::open(&sandbox.path("shmem")).unwrap());
        let worker = WorkerContext {
            models: sandbox.path("models"),
            is_reproducible: false,
            builtins: &[],
            tracker,
        };
        let mut lane = setup(&sandbox, true).start(worker).unwrap();
        lane.run(&script(Message("ping")), &mut vec![0; lane.features()]).unwrap();
        sandbox.write("flaw", flaw);
        while lane.wind_down().unwrap() {}
        lane.finish(false).unwrap();
        let last = &lane.results().clients[NODE].checks[&Check::FinalBeaconChain];
        let failures = u64::from(!flaw.is_empty());
        assert_eq!((last.passed, last.failed), (1 - failures, failures));
        assert_eq!(lane.candidates().len() as u64, failures);
    }
}
