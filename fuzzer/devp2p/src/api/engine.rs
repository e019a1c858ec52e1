//! The Engine API, at the version that each fork uses.

use super::answer::{Answer, Call, PayloadStatus, StatusName};
use super::payload::{ExecutionPayload, Payload};
use super::{Api, ApiError};
use alloy_consensus::Header;
use alloy_primitives::{B64, B256, Bytes, U64};
use dissent_chain::Fork;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ForkchoiceUpdated {
    payload_status: PayloadStatus,
    payload_id: Option<B64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Built {
    execution_payload: ExecutionPayload,
    #[serde(default)]
    execution_requests: Option<Vec<Bytes>>,
}

/// The version of each method that a fork uses.
pub(crate) struct Versions {
    pub(crate) new_payload: u8,
    pub(crate) forkchoice: u8,
    get_payload: u8,
}

impl Versions {
    pub(crate) fn of(fork: Fork) -> Self {
        let (new_payload, forkchoice, get_payload) = match fork {
            Fork::Istanbul | Fork::Berlin | Fork::London | Fork::Paris => (1, 1, 1),
            Fork::Shanghai => (2, 2, 2),
            Fork::Cancun => (3, 3, 3),
            Fork::Prague => (4, 3, 4),
            Fork::Osaka => (4, 3, 5),
            Fork::Amsterdam => (5, 4, 6),
        };
        Self { new_payload, forkchoice, get_payload }
    }
}

impl Api {
    pub(crate) fn new_payload(&self, payload: &Payload, fork: Fork) -> Result<Answer, ApiError> {
        let version = Versions::of(fork).new_payload;
        Answer::of(Call::NewPayload, self.new_payload_with(version, payload.params(version)))
    }

    pub(crate) fn new_payload_with(
        &self,
        version: u8,
        params: Vec<Value>,
    ) -> Result<PayloadStatus, ApiError> {
        self.call(&format!("engine_newPayloadV{version}"), params.into())
    }

    /// Nothing is final, so that any block can be replaced.
    pub(crate) fn set_head(&self, head: B256, fork: Fork) -> Result<Answer, ApiError> {
        self.set_head_and_final(head, B256::ZERO, fork)
    }

    pub(crate) fn set_head_and_final(
        &self,
        head: B256,
        finalized: B256,
        fork: Fork,
    ) -> Result<Answer, ApiError> {
        let version = Versions::of(fork).forkchoice;
        let reply = self.forkchoice_updated(version, [head, finalized, finalized], Value::Null);
        Answer::of(Call::Forkchoice, reply.map(|reply| reply.payload_status))
    }

    pub(crate) fn forkchoice_with(
        &self,
        version: u8,
        head: B256,
        safe: B256,
        attributes: Value,
    ) -> Result<PayloadStatus, ApiError> {
        Ok(self.forkchoice_updated(version, [head, safe, B256::ZERO], attributes)?.payload_status)
    }

    fn forkchoice_updated(
        &self,
        version: u8,
        [head, safe, finalized]: [B256; 3],
        attributes: Value,
    ) -> Result<ForkchoiceUpdated, ApiError> {
        let state = json!({ "headBlockHash": head, "safeBlockHash": safe, "finalizedBlockHash": finalized });
        self.call(&format!("engine_forkchoiceUpdatedV{version}"), json!([state, attributes]))
    }

    /// Asks for a block with the parent, time, coinbase and randomness of `like`. A node that is syncing
    /// gives no id.
    pub(crate) fn start_building(
        &self,
        like: &Header,
        fork: Fork,
    ) -> Result<Option<B64>, ApiError> {
        let mut attributes = json!({
            "timestamp": U64::from(like.timestamp),
            "prevRandao": like.mix_hash,
            "suggestedFeeRecipient": like.beneficiary,
        });
        if fork >= Fork::Shanghai {
            attributes["withdrawals"] = json!([]);
        }
        if let Some(root) = like.parent_beacon_block_root {
            attributes["parentBeaconBlockRoot"] = json!(root);
        }
        let reply = self.forkchoice_updated(
            Versions::of(fork).forkchoice,
            [like.parent_hash, B256::ZERO, B256::ZERO],
            attributes,
        )?;
        match (reply.payload_status.status, reply.payload_id) {
            (StatusName::Valid, Some(id)) => Ok(Some(id)),
            (StatusName::Syncing, _) => Ok(None),
            (status, id) => Err(ApiError::Malformed(format!(
                "forkchoiceUpdated gives the status {status:?}, and the payload id {id:?}"
            ))),
        }
    }

    pub(crate) fn finish_building(
        &self,
        id: B64,
        like: &Header,
        fork: Fork,
    ) -> Result<Payload, ApiError> {
        let (version, beacon_root) =
            (Versions::of(fork).get_payload, like.parent_beacon_block_root);
        let method = format!("engine_getPayloadV{version}");
        let Built { execution_payload: execution, execution_requests } = match version {
            1 => Built {
                execution_payload: self.call(&method, json!([id]))?,
                execution_requests: None,
            },
            _ => self.call(&method, json!([id]))?,
        };
        Ok(Payload {
            execution,
            beacon_root,
            requests: execution_requests.filter(|_| fork >= Fork::Prague),
        })
    }
}
