//! A run that checked nothing, or whose results were lost, is not green.

use crate::support::{FIND_THE_LEAK, Sandbox, repository};
use serde_json::{Value, json};

/// A bundled blockchain test, as `runs` and as `dropped` at a fork that dissent does not know.
fn fixture(names: &[&str]) -> String {
    let seed = std::fs::read_to_string(repository("seeds/corpus/modexp-empty-base.json")).unwrap();
    let seed: Value = serde_json::from_str(&seed).unwrap();
    let runs = seed.as_object().unwrap().values().next().unwrap();
    let mut dropped = runs.clone();
    dropped["network"] = json!("Frontier");
    let mut all = json!({ "runs": runs, "dropped": dropped, "_comment": "no test", "odd": 7 });
    all.as_object_mut().unwrap().retain(|name, _| names.contains(&name.as_str()));
    all.to_string()
}

#[test]
fn replay_and_explain_name_each_entry_that_they_drop() {
    let sandbox = Sandbox::bare();
    sandbox.write("half.json", &fixture(&["runs", "dropped"]));
    let replayed = sandbox.run("replay half.json");
    assert!(
        replayed.exits(0).stdout.contains("SKIPPED dropped (half.json)"),
        "{}",
        replayed.stdout
    );
    let explained = sandbox.run("explain half.json");
    for words in ["agree on 1 of 2 entries", "Not compared: dropped", "Frontier"] {
        assert!(explained.exits(0).stdout.contains(words), "{}", explained.stdout);
    }
    assert_eq!(
        sandbox.run("explain half.json --json").json(0)["not_compared"][0]["name"],
        "dropped"
    );
}

#[test]
fn a_key_that_is_no_test_hides_none_beside_it() {
    let sandbox = Sandbox::bare();
    sandbox.write("folder/tests.json", &fixture(&["runs", "_comment", "odd"]));
    let report = sandbox.run("replay folder --json").json(0);
    assert_eq!((&report["passed"], &report["skipped"]), (&json!(1), &json!(1)), "{report}");
    assert_eq!(report["results"][1]["name"], "odd");
}

#[test]
fn a_damaged_file_loses_no_result_of_the_others() {
    let sandbox = Sandbox::bare();
    sandbox.write("folder/a.json", "{");
    sandbox.write("folder/b.json", &fixture(&["runs"]));
    let ran = sandbox.run("replay folder --json");
    ran.fails(2, &["a.json", "not valid JSON"]);
    assert_eq!(ran.json(2)["passed"], 1);
}

#[test]
fn a_replay_in_which_nothing_ran_exits_3() {
    let sandbox = Sandbox::bare();
    sandbox.write("none.json", &fixture(&["dropped"]));
    sandbox.run("replay none.json --junit out.xml").fails(3, &["nothing ran", "Frontier"]);
    assert!(sandbox.read("out.xml").contains("<error"));
    sandbox.write("folder/package.json", r#"{"name": "no test"}"#);
    sandbox.run("replay folder").fails(3, &["nothing to replay"]);
    sandbox.run("explain none.json").fails(3, &["dropped", "Frontier"]);
}

#[test]
fn a_finding_whose_dissenter_cannot_run_is_not_fixed() {
    let sandbox = Sandbox::with_canary("leaks");
    let report = sandbox.run(FIND_THE_LEAK).json(1);
    let [id, folder] = ["id", "path"].map(|key| report["findings"][0][key].as_str().unwrap());
    let without = sandbox.run(&format!("replay {folder} --clients revm,ethrex"));
    assert!(without.exits(0).stdout.contains("leaks, its dissenter, is not among the clients"));

    let manifest = sandbox.read("home/manifests/leaks.toml");
    let old = manifest.replacen(r#"["Istanbul", "Amsterdam"]"#, r#"["Istanbul", "Berlin"]"#, 1);
    sandbox.write("home/manifests/leaks.toml", &old);
    sandbox.run(&format!("replay {folder}")).fails(3, &["leaks dissents in", id]);
    sandbox.run(&format!("explain {folder}")).fails(3, &["dissenter", "leaks"]);
}

#[test]
fn a_failed_write_to_standard_output_exits_3() {
    let sandbox = Sandbox::bare();
    sandbox.write("test.json", &fixture(&["runs"]));
    for command in [
        "replay test.json",
        "explain test.json",
        "fuzz --lane evm --cases 20 --seed 1 --json",
        "config",
        "clients list",
    ] {
        let ran = sandbox.shell(&[], &format!(r#""$DISSENT" {command} >/dev/full"#));
        ran.fails(3, &["cannot write to standard output"]);
    }
}
