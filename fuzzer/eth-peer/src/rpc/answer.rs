//! What a node answers of a block, and the rules of the Engine API that every such answer keeps.

use crate::{ChainBlock, RpcError, code};
use alloy_primitives::B256;
use alloy_rpc_types_engine::{PayloadStatus, PayloadStatusEnum};
use anyhow::Result;
use std::sync::Arc;

/// The calls that give a payload status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum EngineMethod {
    #[strum(serialize = "newPayload")]
    NewPayload,
    #[strum(serialize = "forkchoiceUpdated")]
    Forkchoice,
}

/// What a node says of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlockStatus {
    Valid,
    Invalid(String),
    /// SYNCING or ACCEPTED.
    Undecided,
    /// `newPayload` turned down the form of the payload, which rejects the block.
    Refused(String),
    /// `forkchoiceUpdated` will not reorg that far. Each client sets its own limit.
    TooDeep,
    /// No verdict, and no legal answer to an honest call. [`EngineAnswer::error_on`] says what it was.
    Error,
}

impl From<PayloadStatusEnum> for BlockStatus {
    fn from(status: PayloadStatusEnum) -> Self {
        match status {
            PayloadStatusEnum::Valid => Self::Valid,
            PayloadStatusEnum::Syncing | PayloadStatusEnum::Accepted => Self::Undecided,
            PayloadStatusEnum::Invalid { validation_error: why } => {
                Self::Invalid(if why.is_empty() { "INVALID".into() } else { why })
            }
        }
    }
}

/// A rule of the Engine API that an answer breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AnswerError {
    /// An error that is no legal refusal.
    Error {
        call: EngineMethod,
        code: i64,
        detail: String,
    },
    /// A result that is null, cannot be read, or has a status that the call may not give.
    Malformed {
        call: EngineMethod,
        detail: String,
    },
    LatestValidHash {
        is_valid: bool,
        detail: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineAnswer {
    pub status: BlockStatus,
    pub latest_valid: Option<B256>,
    error: Option<AnswerError>,
}

impl EngineAnswer {
    /// Of an honest call. The error is that of a node which cannot be talked to.
    pub fn of(
        call: EngineMethod,
        reply: Result<PayloadStatus, RpcError>,
    ) -> Result<Self, RpcError> {
        let plain = |status| Self { status, latest_valid: None, error: None };
        let is_new_payload = call == EngineMethod::NewPayload;
        Ok(match reply {
            Ok(PayloadStatus { status: PayloadStatusEnum::Accepted, .. }) if !is_new_payload => {
                Self::malformed(call, "the status Accepted, which only newPayload may give".into())
            }
            Ok(reply) => {
                Self { latest_valid: reply.latest_valid_hash, ..plain(reply.status.into()) }
            }
            Err(RpcError::Rpc { code, detail }) => match code {
                code::INVALID_PARAMS | code::UNSUPPORTED_FORK if is_new_payload => {
                    let status = BlockStatus::Refused(detail.clone());
                    Self { status, ..Self::failed(call, code, detail) }
                }
                code::TOO_DEEP_REORG if !is_new_payload => plain(BlockStatus::TooDeep),
                _ => Self::failed(call, code, detail),
            },
            Err(RpcError::Malformed(detail)) => Self::malformed(call, detail),
            Err(unusable) => return Err(unusable),
        })
    }

    fn failed(call: EngineMethod, code: i64, detail: String) -> Self {
        let error = Some(AnswerError::Error { call, code, detail });
        Self { status: BlockStatus::Error, latest_valid: None, error }
    }

    pub fn malformed(call: EngineMethod, detail: String) -> Self {
        let error = Some(AnswerError::Malformed { call, detail });
        Self { status: BlockStatus::Error, latest_valid: None, error }
    }

    /// In place of [`BlockStatus::TooDeep`], where the new head only extends the old one.
    pub fn without_a_reorg() -> Self {
        let detail = "it refuses as too deep a reorg a block that extends its head".into();
        Self::failed(EngineMethod::Forkchoice, code::TOO_DEEP_REORG, detail)
    }

    pub fn has_timed_out(&self) -> bool {
        matches!(self.error, Some(AnswerError::Error { code: code::TIMED_OUT, .. }))
    }

    /// `forkchoiceUpdated` may start a sync, and must give an error if that fails. So on a head that the
    /// node lacks, a server's own error says no more than SYNCING. An internal error is never that.
    pub fn may_be_a_failed_sync(&self) -> bool {
        matches!(&self.error, Some(AnswerError::Error { call: EngineMethod::Forkchoice, code, .. })
            if code::SERVER_ERRORS.contains(code))
    }

    /// What is wrong with it as an answer about `block`, other than its verdict.
    pub fn error_on(&self, block: &Arc<ChainBlock>) -> Option<AnswerError> {
        let (is_valid, right) = match &self.status {
            BlockStatus::Valid if block.valid && self.latest_valid != Some(block.hash) => {
                (true, block.hash)
            }
            BlockStatus::Invalid(_) if !may_be_latest_valid(self.latest_valid?, block) => {
                (false, block.first_invalid()?.parent.as_ref()?.hash)
            }
            // A payload that only running it shows to be invalid must get the status INVALID.
            BlockStatus::Refused(_) if block.forgery.is_none() || !block.is_well_formed() => {
                return None;
            }
            _ => return self.error.clone(),
        };
        let given = self.latest_valid.map_or("null".into(), |hash| hash.to_string());
        let detail =
            format!("latestValidHash {given} for block {}, in place of {right}", block.height);
        Some(AnswerError::LatestValidHash { is_valid, detail })
    }
}

/// Whether a node that calls `block` invalid may name `hash` as its last valid ancestor.
pub fn may_be_latest_valid(hash: B256, block: &Arc<ChainBlock>) -> bool {
    let Some(first_invalid) = block.first_invalid() else { return false };
    let invalid = || block.ancestry().take_while(|block| !block.valid);
    if hash.is_zero() {
        // Zero stands for a block of proof of work, which a forged difficulty also makes one.
        let is_mined = |block: &Arc<ChainBlock>| !block.header().difficulty.is_zero();
        return invalid().chain(&first_invalid.parent).any(is_mined);
    }
    // With the honest body in place of a forged one, the first invalid block may be a later one.
    let mut possible_firsts = invalid().filter(|block| {
        block.hash == first_invalid.hash || first_invalid.honest_original.is_some()
    });
    possible_firsts.any(|block| block.parent.as_ref().is_some_and(|parent| parent.hash == hash))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rpc::RpcReply;
    use alloy_consensus::Header;
    use dissent_chain::{RawBlock, ServedBlock};
    use serde::Deserialize;
    use serde_json::{Value, json};

    fn answer(call: EngineMethod, reply: Value) -> EngineAnswer {
        EngineAnswer::of(call, RpcReply::deserialize(reply).unwrap().outcome("a method")).unwrap()
    }

    /// Genesis, a valid block, and two invalid ones.
    fn chain() -> Vec<Arc<ChainBlock>> {
        let genesis = RawBlock::empty(&Header::default());
        let mut chain =
            vec![ChainBlock::new(&ServedBlock::honest(genesis, B256::ZERO, Vec::new()), 0, None)];
        for (number, valid) in [(1, true), (2, false), (3, false)] {
            let parent_hash = chain[chain.len() - 1].hash;
            let raw = RawBlock::empty(&Header { number, parent_hash, ..Header::default() });
            let block = ServedBlock { valid, ..ServedBlock::honest(raw, parent_hash, Vec::new()) };
            chain.push(ChainBlock::new(&block, number, chain.last().cloned()));
        }
        chain
    }

    #[test]
    fn only_the_errors_that_the_specification_names_are_refusals() {
        let status = |call, code: i64| answer(call, json!({ "error": { "code": code } })).status;
        for code in [-32602, -38005] {
            assert!(matches!(status(EngineMethod::NewPayload, code), BlockStatus::Refused(_)));
            assert_eq!(status(EngineMethod::Forkchoice, code), BlockStatus::Error);
        }
        for code in [-32603, -32000, -38006] {
            assert_eq!(status(EngineMethod::NewPayload, code), BlockStatus::Error);
        }
        assert_eq!(status(EngineMethod::Forkchoice, -38006), BlockStatus::TooDeep);
        for (call, code, may_be) in [
            (EngineMethod::Forkchoice, -32000, true),
            (EngineMethod::Forkchoice, -32603, false),
            (EngineMethod::NewPayload, -32000, false),
        ] {
            assert_eq!(
                answer(call, json!({ "error": { "code": code } })).may_be_a_failed_sync(),
                may_be
            );
        }
    }

    #[test]
    fn a_null_result_an_unknown_status_and_accepted_from_forkchoice_are_malformed() {
        let is_malformed = |call, result: Value| {
            let error = answer(call, json!({ "result": result })).error_on(&chain()[1]);
            matches!(error, Some(AnswerError::Malformed { .. }))
        };
        assert!(is_malformed(EngineMethod::NewPayload, Value::Null));
        assert!(is_malformed(EngineMethod::NewPayload, json!({ "status": "INVALID_LATER" })));
        assert!(is_malformed(EngineMethod::Forkchoice, json!({ "status": "ACCEPTED" })));
        assert!(!is_malformed(EngineMethod::NewPayload, json!({ "status": "ACCEPTED" })));
    }

    #[test]
    fn the_latest_valid_hash_is_the_block_or_the_parent_of_the_first_invalid_one() {
        let chain = chain();
        let is_right = |status: &str, hash: Option<B256>, block: usize| {
            let reply = json!({ "result": { "status": status, "latestValidHash": hash } });
            answer(EngineMethod::NewPayload, reply).error_on(&chain[block]).is_none()
        };
        for (named, block) in chain.iter().enumerate() {
            assert_eq!(is_right("VALID", Some(block.hash), 1), named == 1);
            assert_eq!(is_right("INVALID", Some(block.hash), 3), named == 1);
        }
        assert!(is_right("INVALID", None, 3) && !is_right("VALID", None, 1));
        assert!(!is_right("INVALID", Some(B256::ZERO), 3));
    }
}
