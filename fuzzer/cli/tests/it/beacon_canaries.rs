//! Each property of the beacon lane, against a real client with one flaw. A flaw is switched on while
//! the client runs, so that the same instance first passes the same script without it.

use crate::support::{Sandbox, repository};
use dissent_beacon::properties::*;
use dissent_beacon::{BeaconJudge, BeaconLane, Script, Setup};
use dissent_chain::Fork;
use dissent_devnet::{Catalog, Client, Limits};
use dissent_oracle::{Check, Judge, Lane, Property, RunReport};
use serde_json::{Value, json};
use std::time::Duration;

const NODE: &str = "lodestar@1.5.1";
const ENGINE: &str = "ethrex";
const TRANSITION: &str = "flawed";

/// The property, the flaw, and what shows it.
type Canary = (Property, &'static str, Input);

#[derive(Clone, Copy)]
enum Input {
    /// One block: its seed, whether it is forged, and the seeds of its operations.
    Block(u32, bool, &'static [u32]),
    /// In three variants.
    Message(&'static str),
    /// An epoch of the honest chain.
    Epoch,
    /// A new node, whose first peer lies.
    Lie,
}
use Input::*;

const FORGED_SIGNATURE: Input = Block(1, true, &[]);
const FORGED_STATE_ROOT: Input = Block(8, true, &[]);
const EXIT_IN_A_FORGED_BLOCK: Input = Block(1, true, &[0]);
const PLAIN: Input = Block(0, false, &[]);

const OF_THE_TRANSITION: &[Canary] = &[
    (MISSED_RULE, "unsigned-blocks", FORGED_SIGNATURE),
    // The specification rejects this block too, for another reason.
    (VALID_BLOCK_REJECTED, "no-exits", EXIT_IN_A_FORGED_BLOCK),
    (STATE_FIELD, "no-rewards", PLAIN),
    (STATE_ROOT_VERDICT, "any-state-root", FORGED_STATE_ROOT),
    (CRASH, "crashes", PLAIN),
];

/// The node lives through all but the last.
const ON_ONE_DEVNET: &[Canary] = &[
    (INVALID_GOSSIP_ACCEPTED, "accepts-invalid", Message("attestation:wrong-subnet")),
    (NOT_SNAPPY, "accepts-any-bytes", Message("gossip:bad-snappy")),
    (VALID_GOSSIP_REFUSED, "ignores-valid", Message("address-change")),
    (VALID_GOSSIP_UNJUDGED, "forgets-verdicts", Message("attestation")),
    (REJECTS_FOR_IGNORE, "rejects-for-ignore", Message("attestation:early")),
    (IGNORES_FOR_REJECT, "ignores-for-reject", Message("attestation:wrong-subnet")),
    (MALFORMED_REQUEST_ANSWERED, "takes-any-size", Message("status:malformed")),
    (REQUEST_REFUSED, "refuses", Message("ping")),
    (REQUEST_REFUSED, "serves-nothing", Message("by-root")),
    (MALFORMED_ANSWER, "garbles", Message("ping")),
    (FOREIGN_BLOCK, "serves-all", Message("by-range")),
    (CRASH, "engine-crashes", Epoch),
];

/// Each ends its devnet.
const ON_A_DEVNET_EACH: &[Canary] = &[
    (INVALID_BLOCK_IMPORTED, "holds-a-stranger", Message("ping")),
    (VALID_BLOCK_NOT_IMPORTED, "imports-nothing", Epoch),
    (FORK_CHOICE, "stale-head", Message("ping")),
    (HEAD_STATE, "wrong-state", Message("ping")),
    (FINALITY_GOES_BACK, "forgets-finality", Message("ping")),
    (FINAL_OFF_CHAIN, "finalises-a-stranger", Message("ping")),
    (EARLY_FINALITY, "finalises-its-head", Message("ping")),
    (NO_FINALITY, "finalises-no-more", Epoch),
    (API_ERROR, "api-fails", Message("ping")),
    (CRASH, "crashes", Message("ping")),
    (HANG, "hangs", Message("ping")),
    (HANG, "engine-hangs", Epoch),
    (NO_RECOVERY, "imports-nothing", Lie),
];

fn script(input: Input) -> Script {
    let mut script = json!(Script::honest(Fork::Shanghai));
    script["live"]["finalises"] = u8::from(matches!(input, Epoch)).into();
    match input {
        Block(seed, forged, operations) => {
            let operation = |seed| json!({ "seed": seed, "forged": false });
            let operations: Value = operations.iter().map(operation).collect();
            script["chain"]["blocks"] = json!([{
                "seed": seed, "skipped_slots": 0, "voting_percent": 100, "forged": forged, "operations": operations,
            }]);
        }
        Message(name) => {
            let turn = |variant| json!({ "send": { "message": name, "variant": variant } });
            script["live"]["dialogue"] = (1..=3).map(turn).collect();
        }
        Lie => script["live"]["opening"] = json!({ "forgery": "range:empty", "variant": 0 }),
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

fn setup(sandbox: &Sandbox, is_live: bool) -> Setup {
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
    Setup {
        fork: Fork::Shanghai,
        transitions: (!is_live).then_some(transition).into_iter().collect(),
        nodes: node.into_iter().collect(),
        engine: behind(&resolve(ENGINE), &["sh", &canary("flawed_engine.sh")]),
        sealer: resolve("revm"),
        limits: Limits { time: Duration::from_secs(4), ..Limits::default() },
        rules: Default::default(),
        scratch: sandbox.path("nodes"),
        spec,
    }
}

fn blamed(report: &RunReport) -> Vec<(&str, &str)> {
    let findings = report.findings.iter();
    findings.map(|it| (it.dispute.cause.code.as_str(), it.dissenters[0].as_str())).collect()
}

fn try_all(canaries: &[Canary], client: &str) {
    let sandbox = Sandbox::new();
    let mut judge = BeaconJudge::new(setup(&sandbox, client == NODE));
    let mut wrong = Vec::new();
    for &(property, flaw, input) in canaries {
        let [control, flawed] = ["", flaw].map(|flaw| {
            sandbox.write("flaw", flaw);
            judge.try_input(&script(input)).unwrap().1
        });
        let culprit = if flaw.starts_with("engine-") { ENGINE } else { client };
        let is_caught = blamed(&flawed) == [(property.code, culprit)] && !flawed.passed(client);
        eprintln!("{flaw}: {:?}, then {:?}", control.result(client), flawed.result(client));
        if !control.passed(client) || !is_caught {
            wrong.push((flaw, control, flawed));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_property_has_a_canary() {
    let canaries = [OF_THE_TRANSITION, ON_ONE_DEVNET, ON_A_DEVNET_EACH].concat();
    for property in ALL {
        assert!(canaries.iter().any(|canary| canary.0 == *property), "{}", property.code);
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
#[ignore = "a devnet for each flaw; run scripts/test --full"]
fn each_flaw_in_a_nodes_chain_is_caught() {
    try_all(ON_A_DEVNET_EACH, NODE);
}

#[test]
fn a_replayed_history_tells_the_finding_of_each_script() {
    let sandbox = Sandbox::new();
    let mut judge = BeaconJudge::new(setup(&sandbox, false));
    let history = [FORGED_SIGNATURE, FORGED_STATE_ROOT]
        .map(|input| judge.try_input(&script(input)).unwrap().0);
    // The specification skips the signature along with the root.
    sandbox.write("flaw", "any-state-root");
    let both = [(MISSED_RULE.code, TRANSITION), (STATE_ROOT_VERDICT.code, TRANSITION)];
    assert_eq!(blamed(&judge.replay(&history).unwrap()), both);
}

#[test]
#[ignore = "two devnets; run scripts/test --full"]
fn a_campaign_ends_by_checking_that_each_node_still_follows() {
    for flaw in ["", "imports-nothing"] {
        let sandbox = Sandbox::new();
        let mut lane = BeaconLane::new(setup(&sandbox, true), sandbox.path("models")).unwrap();
        lane.run(&script(Message("ping")), &mut vec![0; lane.features()]).unwrap();
        sandbox.write("flaw", flaw);
        lane.finish(false).unwrap();
        let last = &lane.results().clients[NODE].checks[&Check::FinalBeaconChain];
        let failures = u64::from(!flaw.is_empty());
        assert_eq!((last.passed, last.failed), (1 - failures, failures));
        assert_eq!(lane.suspects().len() as u64, failures);
    }
}
