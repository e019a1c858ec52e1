//! A mistake in a baseline or in a manifest's deviation is refused, since it would excuse too much or nothing.

use crate::support::{Sandbox, repository};
use serde_json::json;
use std::fs;

fn with_fixture() -> Sandbox {
    let sandbox = Sandbox::bare();
    fs::copy(repository("seeds/corpus/modexp-empty-base.json"), sandbox.path("test.json")).unwrap();
    sandbox
}

const MISTAKES: [(&str, &str); 6] = [
    ("version = '=1.0.0'\nwhen = { opcode = 'CALL' }", "unknown field `version`"),
    ("when = { opcod = 'CALL' }", "unknown fact `opcod`"),
    ("when = { says = '' }", "`says` is empty"),
    ("when = { cause = '' }", "`cause` is empty"),
    ("when = { lane = 'ewm' }", "\"ewm\" is no `lane`"),
    ("when = {}", "`when` is empty"),
];

#[test]
fn a_baseline_with_an_unknown_key_fact_or_client_or_an_empty_text_is_refused() {
    let sandbox = with_fixture();
    for version in [1, 2] {
        let replay = |client: &str, rest: &str| {
            let baseline =
                format!("version = {version}\n[[deviation.{client}]]\nname = 'mine'\n{rest}");
            sandbox.write("baseline.toml", &baseline);
            sandbox.run("replay test.json --baseline baseline.toml")
        };
        for (rest, words) in MISTAKES {
            replay("revm", rest).fails(2, &["baseline.toml", words]);
        }
        replay("gteh", "when = { opcode = 'CALL' }").fails(2, &["\"gteh\" is no client"]);
        replay("'geth@1.16.7'", "when = { opcode = 'CALL' }").exits(0);
    }
}

#[test]
fn a_manifest_with_such_a_deviation_is_refused() {
    let (sandbox, own) =
        (with_fixture(), fs::read_to_string(repository("clients/revm.toml")).unwrap());
    let prose = ("when = { cause = 'validity of a transaction' }", "is no `cause`");
    for (rest, words) in MISTAKES.into_iter().chain([prose]) {
        sandbox.write(
            "home/manifests/revm.toml",
            &format!("{own}\n[[deviation]]\nname = 'mine'\n{rest}"),
        );
        sandbox.run("replay test.json").fails(2, &["revm", words]);
    }
}

#[test]
fn an_id_that_matches_nothing_is_named() {
    let sandbox = with_fixture();
    sandbox.write("baseline.toml", "version = 1\naccept = ['crash-0123456789']");
    for command in ["replay test.json", "fuzz --lane evm --cases 20 --seed 1"] {
        let command = format!("{command} --baseline baseline.toml");
        assert!(
            sandbox
                .run(&command)
                .exits(0)
                .stdout
                .contains("matched nothing in this run: crash-0123456789")
        );
        let report = sandbox.run(&format!("{command} --json")).json(0);
        assert_eq!(report["unmatched_baseline_ids"], json!(["crash-0123456789"]));
    }
}
