//! What a client team's CI gets.

use crate::support::{FIND_THE_LEAK, Sandbox, geth_program, repository};
use std::fs;

/// Each test case as `classname name result`, as Python's XML parser reads them.
fn junit_cases(sandbox: &Sandbox) -> Vec<String> {
    let program = "import xml.etree.ElementTree as tree
for case in tree.parse('out/junit.xml').iter('testcase'):
    print(case.get('classname'), case.get('name'), next((part.tag for part in case if part.tag != 'system-out'), 'passed'))";
    sandbox.write("read.py", program);
    sandbox.shell(&[], "python3 read.py").exits(0).stdout.lines().map(String::from).collect()
}

const OUTPUTS: &str = "--junit out/junit.xml --markdown out/summary.md";

#[test]
fn a_finding_fails_until_the_baseline_accepts_it() {
    let sandbox = Sandbox::with_canary("leaks");
    let report = sandbox.run(&format!("{FIND_THE_LEAK} {OUTPUTS}")).json(1);
    let id = report["findings"][0]["id"].as_str().unwrap();
    let cases = junit_cases(&sandbox);
    assert!(cases.contains(&format!("findings {id} failure")), "{cases:?}");
    assert!(
        cases.contains(&"clients revm passed".into())
            && !cases.contains(&"clients leaks passed".into()),
        "{cases:?}"
    );
    assert!(sandbox.read("out/summary.md").contains(&format!(
        "| failed | findings | {id} | leaks: the result of TLOAD (in 2 of 2 runs) |"
    )));

    sandbox.write("accepted.toml", &format!("version = 1\naccept = ['{id}']"));
    let replay = format!("replay dissent-out/findings/{id} {OUTPUTS}");
    sandbox.run(&replay).exits(1);
    assert_eq!(
        junit_cases(&sandbox),
        [format!("dissent-out/findings/{id}/case.json {id} failure")]
    );
    sandbox.run(&format!("{replay} --baseline accepted.toml")).exits(0);
    assert!(!sandbox.read("out/junit.xml").contains("<failure"));
}

#[test]
fn a_run_that_cannot_start_is_an_error_whose_text_stays_text() {
    let sandbox = Sandbox::bare();
    sandbox.run(&format!("fuzz --clients revm,<b>|\u{1b}[31m]]>&\u{ffff} {OUTPUTS}")).exits(2);
    assert_eq!(junit_cases(&sandbox), ["dissent fuzz error"]);
    let summary = sandbox.read("out/summary.md");
    assert!(summary.contains(r"\<b\>\|") && !summary.contains('\u{1b}'), "{summary}");
    sandbox.run(&format!("fuzz --config absent.toml {OUTPUTS}")).exits(2);
    assert!(sandbox.read("out/junit.xml").contains("absent.toml"));
    sandbox.write("case.json", "mine");
    sandbox.run("replay --junit case.json other.json").fails(2, &["looks like an input"]);
    assert_eq!(sandbox.read("case.json"), "mine");
    sandbox.run("fuzz --junit out/junit.xml/below").fails(2, &["cannot write"]);
}

#[test]
fn a_cached_corpus_is_queued_for_a_client_in_another_process() {
    let sandbox = Sandbox::new();
    let fuzz = |rest: &str| {
        sandbox.run(&format!("fuzz --lane evm --seed 1 --json {rest}")).json_with_ethrex(&sandbox)
    };
    fuzz("--clients revm,ethrex --cases 3000");
    let report = fuzz("--clients revm,ethrex,geth --cases 1");
    let count = |value: &serde_json::Value| crate::support::count(value);
    let (geth, corpus) = (&report["clients"]["geth"], count(&report["lanes"]["evm"]["corpus"]));
    assert!(count(&geth["cases"]) + count(&geth["backlog"]) > corpus / 2, "{report}");
}

#[test]
#[ignore = "it builds a checkout of Geth twice; run scripts/test --full"]
fn the_workflows_command_passes_on_geth_and_fails_once_a_gas_constant_is_changed() {
    let sandbox = Sandbox::with_only("geth");
    let workflow = fs::read_to_string(repository("docs/github-actions.yml")).unwrap();
    let flags =
        workflow.lines().find_map(|line| line.trim().strip_prefix("dissent fuzz ")).unwrap();
    let fuzz = format!(r#"GITHUB_STEP_SUMMARY=summary.md; "$DISSENT" fuzz {flags}"#);
    sandbox.write("baseline.toml", "version = 1");
    sandbox.write("module", geth_program("..").to_str().unwrap());
    let copy = r#"cp -r --no-preserve=mode "$(go list -C "$(cat module)" -m -f '{{.Dir}}' github.com/ethereum/go-ethereum)" checkout"#;
    sandbox.shell(&[], copy).exits(0);
    sandbox.shell(&[], &fuzz).exits(0);

    let (file, constant) =
        ("checkout/params/protocol_params.go", "LogTopicGas           uint64 = 375");
    let source = sandbox.read(file);
    assert!(source.contains(constant));
    sandbox.write(file, &source.replace(constant, "LogTopicGas uint64 = 376"));
    sandbox.shell(&[], &fuzz).exits(1);
    assert!(sandbox.read("summary.md").contains("geth@./checkout"));
}
