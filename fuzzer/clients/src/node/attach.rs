//! A node that the user started.

use crate::Endpoints;
use alloy_primitives::{B256, B512};
use anyhow::{Context, Result};
use dissent_util::{bad_input, files};
use serde::Deserialize;
use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;

/// What follows the `@` in such a node's name.
pub const ATTACHED: &str = "attached";

/// How to reach it, as the user wrote that.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub enode: String,
    pub engine: String,
    /// A file with the secret in hex.
    pub jwt_secret: PathBuf,
    /// Without it, the chain is read through the Engine API's port.
    pub http: Option<String>,
}

impl Attachment {
    pub(crate) fn endpoints(&self, allow_remote: bool) -> Result<Endpoints> {
        let enode =
            self.enode.trim().strip_prefix("enode://").and_then(|rest| rest.split_once('@'));
        let enode = enode.and_then(|(id, rest)| Some((id.parse::<B512>().ok()?, rest)));
        let (node_id, p2p) = enode.ok_or_else(|| {
            bad_input(format!(
                "{:?} is not an enode; it looks like enode://128 hex digits@127.0.0.1:30303",
                self.enode
            ))
        })?;
        let engine = address(&self.engine, allow_remote)?;
        let http = self.http.as_ref().map_or(Ok(engine), |http| address(http, allow_remote))?;
        let jwt_secret = files::read_text(&self.jwt_secret)?.trim().parse::<B256>();
        let jwt_secret = jwt_secret
            .map_err(|_| files::unreadable(&self.jwt_secret, "a JWT secret is 64 hex digits"))?;
        Ok(Endpoints { p2p: address(p2p, allow_remote)?, node_id, http, engine, jwt_secret })
    }
}

/// No name is looked up, so that nothing but the configuration decides whom dissent talks to.
fn address(text: &str, allow_remote: bool) -> Result<SocketAddr> {
    let bare =
        text.trim().trim_start_matches("http://").split(['/', '?']).next().unwrap_or_default();
    let address: SocketAddr =
        bare.replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| {
            bad_input(format!("{text:?} is not an IP address and a port, such as 127.0.0.1:8551"))
        })?;
    if !address.ip().is_loopback() && !allow_remote {
        return Err(bad_input(format!(
            "{address} is not on loopback; if it is a node of your own devnet, add --allow-remote"
        )));
    }
    Ok(address)
}

/// Waits until no other part of any dissent on this machine uses the node. Whoever waits holds a
/// second lock, so the one that let go cannot take the node straight back.
pub(crate) fn lock_node(endpoints: &Endpoints) -> Result<File> {
    let lock = |role: &str| {
        let path = std::env::temp_dir().join(format!("dissent-{}.{role}", endpoints.engine));
        let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
        locked.with_context(|| format!("cannot lock {}", path.display()))
    };
    let _queue = lock("turnstile")?;
    lock("lock")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_taken_without_the_flag() {
        for text in ["localhost:8551", "http://127.0.0.1:8551/", "127.0.0.1:8551?discport=0"] {
            assert_eq!(address(text, false).unwrap().to_string(), "127.0.0.1:8551");
        }
        assert!(
            address("192.0.2.1:8551", false).unwrap_err().to_string().contains("--allow-remote")
        );
        assert!(address("192.0.2.1:8551", true).is_ok());
        assert!(address("node.example:8551", true).is_err());
    }

    #[test]
    fn parser_of_addresses_never_leaves_loopback() {
        dissent_parser_fuzz::check_text(
            ["http://localhost:8551/", "127.0.0.1:30303?discport=0", "[::1]:80"],
            |text| {
                address(text, false).inspect(|address| assert!(address.ip().is_loopback())).is_ok()
            },
        );
    }
}
