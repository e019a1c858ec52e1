//! Moves this run into a network namespace of its own, for a node that cannot turn discovery off.

use anyhow::{Context, Result};
use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Raises loopback, and gives the capabilities up that only that needed.
const INSIDE: &str = r#"ip link set lo up && exec setpriv --ambient-caps=-all -- "$@""#;

/// Whether this process can reach nothing but loopback.
pub fn is_the_only_network() -> Result<bool> {
    let has_ipv4_route = procfs::net::route()?.iter().any(|route| route.iface != "lo");
    let ipv6_routes = std::fs::read_to_string("/proc/net/ipv6_route").unwrap_or_default();
    Ok(!has_ipv4_route && ipv6_routes.lines().all(|route| route.ends_with(" lo")))
}

/// Runs the same command again in one, unless it is in one. Then it returns only an error.
pub fn enter_network_namespace() -> Result<()> {
    if is_the_only_network()? {
        return Ok(());
    }
    let line = ["unshare", "--net", "--map-current-user", "--keep-caps", "sh", "-c", INSIDE, "sh"];
    let trial = [&line[..], &["true"]].concat().into_iter().map(String::from).collect::<Vec<_>>();
    crate::child::Spawn::new(&trial).and_then(crate::child::run).context(
        "cannot make a network namespace; install util-linux and iproute2, and allow user namespaces",
    )?;
    let mut command = Command::new(line[0]);
    Err(command
        .args(&line[1..])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .exec()
        .into())
}
