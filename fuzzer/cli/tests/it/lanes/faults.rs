//! What a fault case says of each client, and what campaigns make of that.

use crate::canaries::faults::{AS_IT_IS, LONG_AND_NOT_FINAL, Node, replay, with_flaw};
use crate::support::{Ran, Sandbox, count, eventually, signal};
use dissent_oracle::InconclusiveReason;
use serde_json::{Value, json};

const ONE_FAULT_CASE: &str =
    "fuzz --lane faults --clients canary --seeds restart.toml --seed 1 --cases 1 --json";

#[track_caller]
fn assert_inconclusive(result: &Value, reason: InconclusiveReason) {
    assert_eq!(
        [&result["results"]["canary"], &result["clients"]["canary"]["reason"]],
        [&json!("inconclusive"), &json!(reason.to_string())]
    );
}

#[test]
fn a_node_that_never_rejects_a_block_that_it_could_run_has_not_passed() {
    let sandbox = with_flaw(Node::Ethrex, "never-rejects", AS_IT_IS);
    assert_inconclusive(&replay(&sandbox, 3), InconclusiveReason::NoVerdict);
}

#[test]
fn a_node_that_turns_to_snap_sync_after_a_kill_is_served_and_checked() {
    let sandbox = with_flaw(Node::Geth, "loses-state-once", LONG_AND_NOT_FINAL);
    sandbox.write("restart.toml", &sandbox.read("restart.toml").replace("{ stop =", "{ kill ="));
    let report = sandbox.run(ONE_FAULT_CASE).json(0);
    let checks = &report["clients"]["canary"]["checks"];
    for check in ["healing", "twin", "clean_stop", "fault_steps", "read_history", "delivery"] {
        assert_eq!(checks[check]["passed"], 1, "{check}: {report}");
    }
}

#[test]
fn a_fault_case_that_no_client_has_a_node_for_is_no_pass() {
    let sandbox = with_flaw(Node::Ethrex, "none", AS_IT_IS);
    let manifest = sandbox.read("home/manifests/canary.toml");
    sandbox.write("home/manifests/canary.toml", &manifest.replace("Osaka", "Prague"));
    assert_eq!(replay(&sandbox, 3)["clients"]["canary"]["reason"], "its node does not know Osaka");
}

#[test]
fn a_wrong_answer_that_never_repeats_is_a_finding_that_says_so() {
    let report = with_flaw(Node::Ethrex, "accepts-once", AS_IT_IS).run(ONE_FAULT_CASE).json(1);
    let finding = &report["findings"][0];
    assert_eq!(finding["code"], "forged-block:state-root", "{report}");
    let frequency = &finding["frequency"];
    assert!(frequency["shown"] == 1 && count(&frequency["runs"]) > 1, "{report}");
}

#[test]
fn a_fault_case_that_is_still_healing_gives_way_to_a_signal_and_is_inconclusive() {
    let sandbox = with_flaw(Node::Ethrex, "stalls-after-faults", AS_IT_IS);
    let campaign = sandbox.command(ONE_FAULT_CASE).spawn().unwrap();
    // The learner is saved once the faults are over.
    eventually("the faults are over", || {
        sandbox.path("dissent-out/models/faults/execution.json").exists()
    });
    signal(&campaign, libc::SIGINT);
    let report = Ran::from(campaign.wait_with_output().unwrap()).json(130);
    let checks = &report["clients"]["canary"]["checks"];
    assert_eq!(checks["fault_steps"]["passed"], 1, "{report}");
    assert_eq!(checks["healing"]["inconclusive"], json!({ "interrupted": 1 }), "{report}");
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_campaign_around_a_scenario_finds_a_flaw_that_replays_and_leaves_no_node() {
    let sandbox = with_flaw(Node::Ethrex, "stays-down", AS_IT_IS);
    let report = sandbox.run(ONE_FAULT_CASE).json(1);
    assert_eq!(count(&report["lanes"]["faults"]["steps"]["finalize"]), 1, "{report}");
    let finding = &report["findings"][0];
    assert_eq!((&finding["lane"], &finding["dissenters"]), (&json!("faults"), &json!(["canary"])));
    let folder = finding["path"].as_str().unwrap();
    let steps = &sandbox.read_json(&format!("{folder}/case.json"))["input"]["plot"]["steps"];
    assert!(steps.as_array().unwrap().len() <= 2, "{steps}");
    assert_eq!(
        sandbox.run(&format!("replay {folder} --json")).json(1)["results"][0]["finding"]["id"],
        finding["id"]
    );
    for clients in ["canary,ethrex", "ethrex,canary"] {
        let ran = sandbox.run(&format!("replay {folder} --clients {clients} --json"));
        assert_eq!(ran.json(1)["results"][0]["finding"]["id"], finding["id"], "{clients}");
    }
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_campaign_steers_its_steps_and_goes_on_from_what_it_learned() {
    const MODEL: &str = "dissent-out/models/faults/execution.json";
    let sandbox = Sandbox::with_only("geth");
    let fuzz = |seed: u8| {
        let line = format!(
            "fuzz --lane faults --clients geth --seeds none --seed {seed} --cases 1 --json"
        );
        sandbox.run(&line).json(0)["lanes"]["faults"].clone()
    };
    // Its first steps hand blocks over, without which no summary changes.
    let first = fuzz(10);
    assert!(count(&first["reads"]) > 0 && count(&first["messages"]) > 0, "{first}");
    let mut model = sandbox.read_json(MODEL);
    let visits = model["visits"].as_object().unwrap().clone();
    assert!(visits.len() > 1 && visits.len() as u64 == count(&first["summaries"]), "{first}");

    // Only a learner that starts from this file, and follows it, takes little but this one step.
    for shaken in [true, false] {
        model["weights"][format!("clock when Up, shaken {shaken}")] = json!(1e12);
    }
    sandbox.write(MODEL, &model.to_string());
    // A mutant of a stored fault case would repeat that one's steps. A fault case that is slow to heal is not stored.
    std::fs::remove_dir_all(sandbox.path("dissent-out/corpus")).ok();
    let second = fuzz(2);
    let steps = second["steps"].as_object().unwrap();
    assert!(2 * count(&steps["clock"]) > steps.values().map(count).sum::<u64>(), "{second}");
    let later = &sandbox.read_json(MODEL)["visits"];
    assert!(visits.iter().all(|(summary, seen)| count(&later[summary]) >= count(seen)), "{later}");
}

#[test]
fn a_campaign_steers_its_steps_on_a_beacon_node() {
    let line = "fuzz --lane faults --clients lodestar@1.5.1 --seeds none --seed 1 --cases 1 --json";
    // That release has bugs, which a fault may bring out.
    let report = Sandbox::new().run(line).json_with_findings_or(0);
    let steps = report["lanes"]["faults"]["steps"].as_object().unwrap();
    assert!(steps.values().map(count).sum::<u64>() > 1, "{report}");
}

#[test]
fn only_a_third_failed_start_of_a_beacon_node_ends_a_campaign() {
    let sandbox = Sandbox::with_only("consensus-specs");
    let command = "echo out of order";
    let manifest = format!(
        "version = '1.0.0'\nlayer = 'consensus'\n[[build]]\nversions = '*'\nforks = ['Capella', 'Capella']\n\
         node = {{ binary = 'sh', command = ['sh', '-c', {command:?}, '{{http_port}}'] }}"
    );
    sandbox.write("home/manifests/broken.toml", &manifest);
    let fuzz = |cases| {
        sandbox.run(&format!("fuzz --lane faults --clients broken --seeds none --cases {cases}"))
    };
    let two = fuzz(2);
    assert!(two.exits(3).stdout.contains("2 of 2 inconclusive"), "{}", two.stdout);
    fuzz(9).fails(3, &["out of order"]);
}
