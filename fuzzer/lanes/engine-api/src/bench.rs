//! A bare loop that makes the calls which a campaign has made, and nothing else.

use crate::EngineApiSetup;
use crate::chain::Chain;
use anyhow::{Context, Result, ensure};
use dissent_chain::Genesis;
use dissent_clients::{Node, Ports};
use dissent_eth_peer::RpcClient;
use serde_json::Value;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

const CALL_TIME: Duration = Duration::from_secs(120);

/// A line with the genesis, and then one for each call.
pub(crate) struct CallLog(BufWriter<File>);

impl CallLog {
    /// A second chain would not follow the first, so the file has to be new.
    pub(crate) fn open(path: &Path, chain: &Chain) -> Result<Self> {
        let file = File::create_new(path).context("the node did not last through the benchmark")?;
        let mut log = BufWriter::new(file);
        writeln!(log, "{}", serde_json::to_string(&chain.genesis)?)?;
        Ok(Self(log))
    }

    pub(crate) fn add(&mut self, method: &str, params: &Value) -> Result<()> {
        Ok(writeln!(self.0, "{method} {params}")?)
    }
}

/// How long a new node takes over the calls of a setup's log. They are all read beforehand.
pub fn bare_loop(setup: &EngineApiSetup) -> Result<Duration> {
    let mut lines =
        BufReader::new(File::open(setup.call_log.as_ref().context("no calls were logged")?)?)
            .lines();
    let genesis: Genesis = serde_json::from_str(&lines.next().context("the log is empty")??)?;
    let mut calls = Vec::new();
    for line in lines {
        let line = line?;
        let (method, params) = line.split_once(' ').context("the log is cut short")?;
        calls.push((method.to_owned(), serde_json::from_str::<Value>(params)?));
    }
    let (started, limits) = (Instant::now(), setup.comparison.limits);
    let node = Node::start(&setup.nodes[0], &genesis, Ports::default(), limits, &setup.scratch)?;
    let (rpc, mut last) = (RpcClient::new(&node).with_time(CALL_TIME), Value::Null);
    for (method, params) in calls {
        // A forged payload may get an error.
        last = rpc
            .call(&method, params)
            .or_else(|it| if it.is_answer() { Ok(Value::Null) } else { Err(it) })?;
    }
    let status = last.get("payloadStatus").unwrap_or(&last);
    ensure!(status["status"] == "VALID", "the bare loop's node did not follow the chain: {last}");
    Ok(started.elapsed())
}
