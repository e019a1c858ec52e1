//! What a beacon node shows over HTTP: its chain, and its verdicts on gossip.

use crate::failure::Silence;
use crate::library::Checkpoint;
use alloy_primitives::B256;
use anyhow::{Context, Result, ensure};
use dissent_devnet::{BeaconNode, Deadline, Node, Timer, Wait};
use dissent_oracle::bad_input;
use serde::Deserialize;
use serde_json::Value;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

/// A node with one thread answers nothing while it imports a batch.
pub(crate) const BUSY: Wait = Wait::Import { blocks: 64 };
const INTERNAL_ERROR: u16 = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// On a gossip message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Accept,
    Ignore,
    Reject,
}

impl Verdict {
    pub(crate) const ALL: [Self; 3] = [Self::Accept, Self::Ignore, Self::Reject];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Ignore => "ignore",
            Self::Reject => "reject",
        }
    }
}

pub(crate) struct Api {
    agent: ureq::Agent,
    timer: Timer,
    http: SocketAddr,
    metrics: SocketAddr,
    /// For each of [`Verdict::ALL`].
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

/// A node keeps answering, with status 500, a question that always has an answer.
#[derive(Debug)]
pub(crate) struct InternalError {
    pub(crate) path: &'static str,
}

impl fmt::Display for InternalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {INTERNAL_ERROR} for GET /eth/{}", self.path)
    }
}

impl std::error::Error for InternalError {}

/// Whether an execution node leaves a plain call unanswered.
pub(crate) fn is_silent(engine: &Node) -> bool {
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

impl Api {
    pub(crate) fn new(node: &BeaconNode) -> Result<Self> {
        let counter = |verdict: &str| {
            let missing = || {
                bad_input(format!(
                    "the manifest has no node.verdicts.{verdict}; see docs/beacon.md"
                ))
            };
            node.verdicts.get(verdict).cloned().ok_or_else(missing)
        };
        Ok(Self {
            agent: agent(&node.timer().deadline(BUSY)),
            timer: node.timer().clone(),
            http: node.http,
            metrics: node.metrics,
            counters: Verdict::ALL
                .into_iter()
                .map(Verdict::name)
                .map(counter)
                .collect::<Result<_>>()?,
        })
    }

    /// How often it has given each of [`Verdict::ALL`].
    pub(crate) fn verdicts(&self) -> Result<Vec<u64>> {
        let page = self.fetch(format!("http://{}/metrics", self.metrics))?;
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
        let heads = self.insist("v2/debug/beacon/heads")?;
        heads.as_array().into_iter().flatten().map(|head| root(&head["root"])).collect()
    }

    pub(crate) fn head(&self) -> Result<Header> {
        self.header("v1/beacon/headers/head")
    }

    pub(crate) fn finalized(&self) -> Result<Header> {
        self.header("v1/beacon/headers/finalized")
    }

    fn header(&self, path: &'static str) -> Result<Header> {
        let data = self.insist(path)?;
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

    /// An error may be a race, as with moving a final block to the archive, so it is asked again.
    fn insist(&self, path: &'static str) -> Result<Value> {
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
        Ok(answer.ok_or(Silence)??)
    }
}

fn root(value: &Value) -> Result<B256> {
    Ok(B256::deserialize(value)?)
}

/// The API gives numbers as strings.
fn number(value: &Value) -> Result<u64> {
    Ok(String::deserialize(value)?.parse()?)
}
