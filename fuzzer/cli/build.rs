//! `include_dir!` does not tell Cargo which files it read.

fn main() {
    println!("cargo::rerun-if-changed=../../seeds");
    // `scripts/rustc-with-coverage` sets it.
    println!("cargo::rustc-check-cfg=cfg(allocation_hook)");
}
