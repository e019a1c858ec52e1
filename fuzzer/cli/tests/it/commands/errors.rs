//! Each error names its cause, and gives the exit status of the command-line contract.

use crate::support::{Ran, Sandbox};
use std::fs::File;
use std::net::TcpListener;

#[test]
fn wrong_usage_exits_2() {
    let sandbox = Sandbox::bare();
    sandbox.run("fuzz --clients revm,gteh").fails(2, &["gteh", "geth"]);
    sandbox.run("clients install gteh").fails(2, &["gteh"]);
    sandbox.run("fuzz --clients geth@newest").fails(2, &["newest", "not a version"]);
    sandbox.run("fuzz --fork frontier").fails(2, &["frontier", "Osaka"]);
    sandbox.run("fuzz --time soon").fails(2, &["90s"]);
    sandbox.run("fuzz --clients revm").fails(2, &["no client to compare"]);
    assert!(!sandbox.path("dissent-out").exists());
}

#[test]
fn unreadable_input_exits_2() {
    let sandbox = Sandbox::bare();
    sandbox.write("cut.json", r#"{"test": {"blocks": ["#);
    sandbox.write("odd.json", r#"{"test": {"blocks": [{"rlp": "0xzz"}]}}"#);
    sandbox.write("future.json", r#"{"format": "dissent-case", "version": 99}"#);
    sandbox.write("typo.toml", "tiem = \"1m\"");
    sandbox.run("replay absent.json").fails(2, &["absent.json", "No such file"]);
    sandbox.run("replay cut.json").fails(2, &["cut.json", "not valid JSON", "line 1"]);
    sandbox.run("replay odd.json").fails(2, &["odd.json", "blocks[0].rlp"]);
    sandbox.run("replay future.json").fails(2, &["future.json", "upgrade dissent"]);
    sandbox.run("fuzz --config typo.toml").fails(2, &["typo.toml", "tiem"]);
    sandbox.run("fuzz --baseline absent.toml").fails(2, &["absent.toml"]);
    sandbox.run("fuzz --seeds absent").fails(2, &["absent"]);
}

#[test]
fn input_past_a_limit_or_in_another_encoding_is_refused() {
    let sandbox = Sandbox::bare();
    File::create(sandbox.path("huge.json")).unwrap().set_len(1 << 40).unwrap();
    sandbox.run("replay huge.json").fails(2, &["huge.json", "over 512 MiB"]);
    sandbox.run("fuzz --config /dev/zero").fails(2, &["over 4 MiB"]);
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    sandbox.write("deep.json", &format!(r#"{{"test": {{"blocks": {deep}}}}}"#));
    sandbox.run("replay deep.json").fails(2, &["deep.json", "recursion limit"]);
    sandbox.write("deep.toml", &format!("clients = {deep}"));
    sandbox.run("fuzz --config deep.toml").fails(2, &["deep.toml", "recurs"]);
    std::fs::write(sandbox.path("wide.json"), b"\xff\xfe{\0}\0").unwrap();
    sandbox.run("replay wide.json").fails(2, &["wide.json", "save it as UTF-8"]);
    sandbox.write("odd.json", r#"{"format": "dissent-finding", "version": "1"}"#);
    sandbox.run("replay odd.json").fails(2, &["odd.json", "expected u32"]);
}

#[test]
fn a_missing_toolchain_exits_3() {
    let ran = Ran::from(
        Sandbox::bare().command("clients install geth").env("PATH", "").output().unwrap(),
    );
    ran.fails(3, &["`go` is not on PATH", "install Go"]);
}

#[test]
fn a_client_that_cannot_run_exits_3() {
    let sandbox = Sandbox::bare();
    sandbox.run("clients install geth@0.1.0").fails(3, &["0.1.0", "its manifest covers"]);
    sandbox.run("fuzz --clients revm,ethrex --fork berlin").fails(3, &["ethrex", "Berlin"]);
    let manifest = "version = \"1.0.0\"\n[[build]]\nversions = \"*\"\nforks = [\"Paris\", \"Osaka\"]\ndepths = [\"execute\"]\nadapter = [\"false\"]";
    sandbox.write("home/manifests/broken.toml", manifest);
    sandbox.run("fuzz --clients revm,broken --cases 200").fails(3, &["broken", "did not start"]);
}

#[test]
fn a_port_in_use_exits_3() {
    let (sandbox, holder) = (Sandbox::bare(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = holder.local_addr().unwrap().port().to_string();
    sandbox.write("ports.toml", &format!("[ports.ethrex]\nengine = {port}"));
    sandbox.run("fuzz --config ports.toml").fails(3, &["ethrex", &port, "in use"]);
}
