//! The executable specification's adapter. `adapters/consensus-specs/` documents each method.

use crate::payloads::{Order, Payloads};
use anyhow::{Context, Result, anyhow};
use dissent_devnet::{Client, JsonAdapter, Limits};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub(crate) struct Spec {
    name: String,
    adapter: JsonAdapter,
    /// Present while it serves a live devnet.
    pub(crate) payloads: Option<Payloads>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reply<T> {
    Answer(T),
    Question(Order),
}

impl Spec {
    pub(crate) fn new(client: &Client, limits: Limits) -> Self {
        Self {
            name: client.name.clone(),
            adapter: JsonAdapter::new(client, limits),
            payloads: None,
        }
    }

    /// It is the oracle, so its failure is an error and never a finding.
    pub(crate) fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        mut request: Value,
    ) -> Result<T> {
        request["method"] = method.into();
        let mut line = request.clone();
        loop {
            let reply = self.adapter.exchange(&line);
            match reply.map_err(|fault| {
                anyhow!("{} {fault}\nwhen asked {:.300}", self.name, request.to_string())
            })? {
                Reply::Answer(answer) => return Ok(answer),
                Reply::Question(order) => {
                    line =
                        json!(self.payloads.as_mut().context("no devnet is running")?.seal(order)?)
                }
            }
        }
    }
}
