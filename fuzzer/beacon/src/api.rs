//! What a beacon node shows over HTTP: its chain, and its verdicts on gossip.

use crate::library::Checkpoint;
use alloy_primitives::B256;
use anyhow::{Context, Result, ensure};
use dissent_devnet::BeaconNode;
use dissent_oracle::bad_input;
use serde::Deserialize;
use serde_json::Value;
use std::net::SocketAddr;
use std::time::Duration;

pub(crate) const ACCEPT: &str = "accept";
pub(crate) const VERDICTS: [&str; 3] = [ACCEPT, "ignore", "reject"];

pub(crate) struct Api {
    agent: ureq::Agent,
    http: SocketAddr,
    metrics: SocketAddr,
    /// For each of [`VERDICTS`].
    counters: Vec<Vec<String>>,
}

#[derive(Debug)]
pub(crate) struct Header {
    pub(crate) root: B256,
    pub(crate) slot: u64,
    pub(crate) state_root: B256,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Finality {
    previous_justified: Checkpoint,
    current_justified: Checkpoint,
    finalized: Checkpoint,
}

impl Api {
    pub(crate) fn new(node: &BeaconNode, time: Duration) -> Result<Self> {
        let counter = |verdict: &str| {
            let missing = || {
                bad_input(format!(
                    "the manifest has no node.verdicts.{verdict}; see docs/beacon.md"
                ))
            };
            node.verdicts.get(verdict).cloned().ok_or_else(missing)
        };
        // A proxy from the environment, or a redirect, would take requests off loopback.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        Ok(Self {
            agent: config.timeout_global(Some(time)).build().into(),
            http: node.http,
            metrics: node.metrics,
            counters: VERDICTS.into_iter().map(counter).collect::<Result<_>>()?,
        })
    }

    /// How often it has given each of [`VERDICTS`].
    pub(crate) fn verdicts(&self) -> Result<Vec<u64>> {
        let page = self
            .agent
            .get(format!("http://{}/metrics", self.metrics))
            .call()?
            .body_mut()
            .read_to_string()?;
        let value = |line: &str| line.rsplit(' ').next()?.parse::<f64>().ok();
        let matches = |line: &str, series: &String| {
            let (name, label) = series.split_once(' ').unwrap_or((series, ""));
            line.starts_with(name) && line.contains(label)
        };
        let sum = |counter: &Vec<String>| {
            let lines =
                page.lines().filter(|line| counter.iter().any(|series| matches(line, series)));
            lines.filter_map(value).sum::<f64>() as u64
        };
        Ok(self.counters.iter().map(sum).collect())
    }

    /// The leaves of its tree of blocks.
    pub(crate) fn tips(&self) -> Result<Vec<B256>> {
        let heads = self.get("v2/debug/beacon/heads")?;
        heads.as_array().into_iter().flatten().map(|head| root(&head["root"])).collect()
    }

    /// `block` is `head` or `finalized`.
    pub(crate) fn header(&self, block: &str) -> Result<Header> {
        let data = self.get(&format!("v1/beacon/headers/{block}"))?;
        let message = &data["header"]["message"];
        Ok(Header {
            root: root(&data["root"])?,
            slot: number(&message["slot"])?,
            state_root: root(&message["state_root"])?,
        })
    }

    /// The root that it works out for the state that it keeps under this one.
    pub(crate) fn state_root(&self, claimed: B256) -> Result<B256> {
        root(&self.get(&format!("v1/beacon/states/{claimed}/root"))?["root"])
    }

    pub(crate) fn finality(&self, state_root: B256) -> Result<Finality> {
        let data = self.get(&format!("v1/beacon/states/{state_root}/finality_checkpoints"))?;
        let checkpoint = |name| {
            anyhow::Ok(Checkpoint {
                epoch: number(&data[name]["epoch"])?,
                root: root(&data[name]["root"])?,
            })
        };
        Ok(Finality {
            previous_justified: checkpoint("previous_justified")?,
            current_justified: checkpoint("current_justified")?,
            finalized: checkpoint("finalized")?,
        })
    }

    fn get(&self, path: &str) -> Result<Value> {
        let get = || {
            let body = self
                .agent
                .get(format!("http://{}/eth/{path}", self.http))
                .call()?
                .body_mut()
                .read_to_vec()?;
            let data = serde_json::from_slice::<Value>(&body)?.get_mut("data").map(Value::take);
            ensure!(data.is_some(), "its answer has no data");
            Ok(data.unwrap_or_default())
        };
        get().with_context(|| format!("GET /eth/{path}"))
    }
}

fn root(value: &Value) -> Result<B256> {
    Ok(B256::deserialize(value)?)
}

/// The API gives numbers as strings.
fn number(value: &Value) -> Result<u64> {
    Ok(String::deserialize(value)?.parse()?)
}
