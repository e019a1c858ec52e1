//! What a beacon node shows over HTTP: its chain, and its verdicts on gossip.

use crate::{Checkpoint, NoAnswer};
use alloy_primitives::B256;
use anyhow::{Context, Result, ensure};
use dissent_clients::{BeaconNode, Node};
use dissent_process::{Deadline, Timer, Wait};
use dissent_util::bad_input;
use prometheus_parse::{Sample, Scrape};
use serde::Deserialize;
use serde_json::Value;
use std::net::SocketAddr;
use std::time::Duration;

/// A node with one thread answers nothing while it imports a batch.
pub const BUSY: Wait = Wait::Import { blocks: 64 };
const INTERNAL_ERROR: u16 = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// On a gossip message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GossipVerdict {
    Accept,
    Ignore,
    Reject,
}

impl GossipVerdict {
    pub const ALL: [Self; 3] = [Self::Accept, Self::Ignore, Self::Reject];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub struct BeaconApi {
    agent: ureq::Agent,
    timer: Timer,
    http: SocketAddr,
    metrics: SocketAddr,
    /// For each of [`GossipVerdict::ALL`].
    series: Vec<Vec<String>>,
}

#[derive(Debug)]
pub struct BeaconHeader {
    pub root: B256,
    pub slot: u64,
    pub state_root: B256,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct Finality {
    previous_justified: Checkpoint,
    current_justified: Checkpoint,
    finalized: Checkpoint,
}

/// A node keeps answering, with status 500, a question that always has an answer.
#[derive(Debug, thiserror::Error)]
#[error("status {INTERNAL_ERROR} for GET /eth/{path}")]
pub struct InternalError {
    pub path: &'static str,
}

/// Whether an execution node leaves a plain call unanswered.
pub fn is_silent(engine: &Node) -> bool {
    let deadline = engine.timer().deadline(Wait::Import { blocks: 1 });
    let request = agent(&deadline).post(format!("http://{}", engine.endpoints.http));
    let call = r#"{"jsonrpc":"2.0","id":0,"method":"eth_blockNumber","params":[]}"#;
    deadline.run(move || drop(request.content_type("application/json").send(call))).is_none()
}

fn agent(deadline: &Deadline) -> ureq::Agent {
    // A proxy from the environment, or a redirect, would take requests off loopback.
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    config.timeout_global(Some(deadline.wall_limit())).build().into()
}

impl BeaconApi {
    pub fn new(node: &BeaconNode) -> Result<Self> {
        let series = |verdict: GossipVerdict| {
            let name = verdict.name();
            let missing = format!("the manifest has no node.verdicts.{name}; see docs/beacon.md");
            node.verdicts.get(name).cloned().ok_or_else(|| bad_input(missing))
        };
        let series = GossipVerdict::ALL.into_iter().map(series).collect::<Result<_>>()?;
        let (timer, http, metrics) = (node.launched.timer().clone(), node.http, node.metrics);
        Ok(Self { agent: agent(&timer.deadline(BUSY)), timer, http, metrics, series })
    }

    /// How often it has given each of [`GossipVerdict::ALL`].
    pub fn verdicts(&self) -> Result<Vec<u64>> {
        let page = self.fetch(format!("http://{}/metrics", self.metrics))?;
        self.series.iter().map(|all| all.iter().map(|series| sum(&page, series)).sum()).collect()
    }

    /// The leaves of its tree of blocks.
    pub fn tips(&self) -> Result<Vec<B256>> {
        let heads = self.get_retrying("v2/debug/beacon/heads")?;
        heads.as_array().into_iter().flatten().map(|head| root(&head["root"])).collect()
    }

    pub fn head(&self) -> Result<BeaconHeader> {
        self.header("v1/beacon/headers/head")
    }

    pub fn finalized(&self) -> Result<BeaconHeader> {
        self.header("v1/beacon/headers/finalized")
    }

    fn header(&self, path: &'static str) -> Result<BeaconHeader> {
        let data = self.get_retrying(path)?;
        let message = &data["header"]["message"];
        Ok(BeaconHeader {
            root: root(&data["root"])?,
            slot: number(&message["slot"])?,
            state_root: root(&message["state_root"])?,
        })
    }

    /// The root that it works out for the state that it keeps under this one.
    pub fn state_root(&self, claimed: B256) -> Result<B256> {
        root(&self.get(&format!("v1/beacon/states/{claimed}/root"))?["root"])
    }

    pub fn finality(&self, state_root: B256) -> Result<Finality> {
        let data = self.get(&format!("v1/beacon/states/{state_root}/finality_checkpoints"))?;
        let checkpoint = |name| {
            let checkpoint: &Value = &data[name];
            let (epoch, root) = (number(&checkpoint["epoch"])?, root(&checkpoint["root"])?);
            anyhow::Ok(Checkpoint { epoch, root })
        };
        Ok(Finality {
            previous_justified: checkpoint("previous_justified")?,
            current_justified: checkpoint("current_justified")?,
            finalized: checkpoint("finalized")?,
        })
    }

    /// An error may be a race, as with moving a final block to the archive, so it is asked again.
    fn get_retrying(&self, path: &'static str) -> Result<Value> {
        let deadline = self.timer.deadline(Wait::Rpc);
        loop {
            let answer = self.get(path);
            let error = answer.as_ref().err().and_then(anyhow::Error::downcast_ref);
            let Some(&ureq::Error::StatusCode(status)) = error else { return answer };
            if deadline.has_passed() {
                ensure!(status != INTERNAL_ERROR, InternalError { path });
                return answer;
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    fn get(&self, path: &str) -> Result<Value> {
        let get = || {
            let body = self.fetch(format!("http://{}/eth/{path}", self.http))?;
            let data = serde_json::from_str::<Value>(&body)?.get_mut("data").map(Value::take);
            data.context("its answer has no data")
        };
        get().with_context(|| format!("GET /eth/{path}"))
    }

    fn fetch(&self, url: String) -> Result<String> {
        let request = self.agent.get(url);
        let answer = self.timer.deadline(BUSY).run(|| request.call()?.body_mut().read_to_string());
        Ok(answer.ok_or(NoAnswer)??)
    }
}

fn root(value: &Value) -> Result<B256> {
    Ok(B256::deserialize(value)?)
}

/// The API gives numbers as strings.
fn number(value: &Value) -> Result<u64> {
    Ok(String::deserialize(value)?.parse()?)
}

/// `series` is the name of a metric, and may go on with one label, as in `name label="value"`.
fn sum(page: &str, series: &str) -> Result<u64> {
    let (name, label) = series.split_once(' ').unwrap_or((series, ""));
    let label = label.split_once('=').map(|(key, value)| (key, value.trim_matches('"')));
    // A page has thousands of lines, and is read for every message.
    let lines = page.lines().filter(|line| line.starts_with(name)).map(|line| Ok(line.into()));
    let value = |sample: Sample| {
        let has_label = label.is_none_or(|(key, value)| sample.labels.get(key) == Some(value));
        match sample.value {
            prometheus_parse::Value::Untyped(count) if sample.metric == name && has_label => count,
            _ => 0.0,
        }
    };
    Ok(Scrape::parse(lines)?.samples.into_iter().map(value).sum::<f64>() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_matched_by_its_whole_name_and_its_label() {
        let page = "# TYPE seen counter\nseen{topic=\"a\",result=\"accept\"} 3\nseen{topic=\"b\",result=\"accept\"} 4 1700000000000\nseen{topic=\"a\",result=\"reject\"} 1\nseen_bytes 900\n";
        assert_eq!(sum(page, "seen").unwrap(), 8);
        assert_eq!(sum(page, "seen result=\"accept\"").unwrap(), 7);
        assert_eq!(sum(page, "unseen").unwrap(), 0);
    }
}
