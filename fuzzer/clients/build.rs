//! Compiles the library that skews a node's clock, and tells Cargo which files `include_dir!` reads.

use std::env::var;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../clients");
    println!("cargo::rerun-if-changed=../../adapters");
    println!("cargo::rerun-if-changed=../chain");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["--target", &var("TARGET")?, "-o", &(var("OUT_DIR")? + "/clock.so")]);
    let status = rustc.arg("../../adapters/clock/src/lib.rs").status()?;
    if status.success() { Ok(()) } else { Err("rustc cannot compile adapters/clock".into()) }
}
