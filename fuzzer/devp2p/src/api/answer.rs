//! What a node answers of a block, and the rules of the Engine API that every such answer keeps.

use super::{ApiError, code};
use crate::library::Block;
use alloy_primitives::B256;
use serde::Deserialize;
use std::sync::Arc;

/// The calls that give a payload status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    NewPayload,
    Forkchoice,
}

/// What a node says of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Valid,
    Invalid(String),
    /// SYNCING or ACCEPTED.
    Undecided,
    /// `newPayload` turned down the form of the payload, which rejects the block.
    Refused(String),
    /// `forkchoiceUpdated` will not reorg that far. Each client sets its own limit.
    TooDeep,
    /// No verdict, and no legal answer to an honest call. [`Answer::violation`] says what it was.
    Error,
}

/// A rule of the Engine API that an answer breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Violation {
    /// An error that is no legal refusal.
    Error {
        call: Call,
        code: i64,
        says: String,
    },
    /// A result that is null, cannot be read, or has a status that the call may not give.
    Malformed {
        call: Call,
        says: String,
    },
    LatestValidHash {
        is_valid: bool,
        says: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Answer {
    pub(crate) status: Status,
    pub(crate) latest_valid: Option<B256>,
    error: Option<Violation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PayloadStatus {
    pub(crate) status: StatusName,
    pub(crate) latest_valid_hash: Option<B256>,
    validation_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum StatusName {
    Valid,
    Invalid,
    InvalidBlockHash,
    Syncing,
    Accepted,
}

impl Call {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NewPayload => "newPayload",
            Self::Forkchoice => "forkchoiceUpdated",
        }
    }
}

impl Answer {
    /// Of an honest call. The error is that of a node which cannot be talked to.
    pub(super) fn of(call: Call, reply: Result<PayloadStatus, ApiError>) -> Result<Self, ApiError> {
        let plain = |status| Self { status, latest_valid: None, error: None };
        let broken = |violation| Self { error: Some(violation), ..plain(Status::Error) };
        Ok(match (call, reply) {
            (_, Ok(PayloadStatus { status, latest_valid_hash, validation_error })) => {
                let status = match (status, call) {
                    (StatusName::Accepted | StatusName::InvalidBlockHash, Call::Forkchoice) => {
                        let says = format!("the status {status:?}, which only newPayload may give");
                        return Ok(broken(Violation::Malformed { call, says }));
                    }
                    (StatusName::Valid, _) => Status::Valid,
                    (StatusName::Syncing | StatusName::Accepted, _) => Status::Undecided,
                    (StatusName::Invalid | StatusName::InvalidBlockHash, _) => {
                        Status::Invalid(validation_error.unwrap_or_else(|| "INVALID".into()))
                    }
                };
                Self { latest_valid: latest_valid_hash, ..plain(status) }
            }
            (
                Call::NewPayload,
                Err(ApiError::Rpc {
                    code: code @ (code::INVALID_PARAMS | code::UNSUPPORTED_FORK),
                    says,
                }),
            ) => Self {
                status: Status::Refused(says.clone()),
                ..broken(Violation::Error { call, code, says })
            },
            (Call::Forkchoice, Err(ApiError::Rpc { code: code::TOO_DEEP_REORG, .. })) => {
                plain(Status::TooDeep)
            }
            (_, Err(ApiError::Rpc { code, says })) => broken(Violation::Error { call, code, says }),
            (_, Err(ApiError::Malformed(says))) => broken(Violation::Malformed { call, says }),
            (_, Err(unusable)) => return Err(unusable),
        })
    }

    /// In place of [`Status::TooDeep`], where the new head only extends the old one.
    pub(crate) fn without_a_reorg() -> Self {
        let says = "it refuses as too deep a reorg a block that extends its head".into();
        let error = Violation::Error { call: Call::Forkchoice, code: code::TOO_DEEP_REORG, says };
        Self { status: Status::Error, latest_valid: None, error: Some(error) }
    }

    /// Of a node that ends the call with no reply, and lives on.
    pub(crate) fn dropped(call: Call, error: &ApiError) -> Self {
        let error = Violation::Malformed { call, says: format!("no reply: {error}") };
        Self { status: Status::Error, latest_valid: None, error: Some(error) }
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        matches!(self.error, Some(Violation::Error { code: code::TIMED_OUT, .. }))
    }

    /// `forkchoiceUpdated` may start a sync, and must give an error if that fails. So on a head that the
    /// node lacks, a server's own error says no more than SYNCING. An internal error is never that.
    pub(crate) fn may_be_a_failed_sync(&self) -> bool {
        matches!(&self.error, Some(Violation::Error { call: Call::Forkchoice, code, .. })
            if code::SERVER_ERRORS.contains(code))
    }

    /// What is wrong with it as an answer about `block`, other than its verdict.
    pub(crate) fn violation(&self, block: &Arc<Block>) -> Option<Violation> {
        let (is_valid, right) = match &self.status {
            Status::Valid if block.valid && self.latest_valid != Some(block.hash) => {
                (true, block.hash)
            }
            Status::Invalid(_) if !may_be_latest_valid(self.latest_valid?, block) => {
                (false, block.culprit()?.parent.as_ref()?.hash)
            }
            // A payload that only running it shows to be invalid must get the status INVALID.
            Status::Refused(_) if block.forgery.is_none() || !block.is_well_formed() => {
                return None;
            }
            _ => return self.error.clone(),
        };
        let given = self.latest_valid.map_or("null".into(), |hash| hash.to_string());
        let says =
            format!("latestValidHash {given} for block {}, in place of {right}", block.height);
        Some(Violation::LatestValidHash { is_valid, says })
    }
}

/// Whether a node that calls `block` invalid may name `hash` as its last valid ancestor.
pub(crate) fn may_be_latest_valid(hash: B256, block: &Arc<Block>) -> bool {
    let Some(culprit) = block.culprit() else { return false };
    let invalid = || block.lineage().take_while(|block| !block.valid);
    if hash.is_zero() {
        // Zero stands for a block of proof of work, which a forged difficulty also makes one.
        let is_mined = |block: &Arc<Block>| {
            block.raw.decode_header().is_ok_and(|header| !header.difficulty.is_zero())
        };
        return invalid().chain(&culprit.parent).any(is_mined);
    }
    // With the honest body in place of a forged one, the first invalid block may be a later one.
    let mut first_invalid =
        invalid().filter(|block| block.hash == culprit.hash || culprit.honest_twin.is_some());
    first_invalid.any(|block| block.parent.as_ref().is_some_and(|parent| parent.hash == hash))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reply;
    use crate::library::Library;
    use crate::script::SealedBlock;
    use alloy_consensus::Header;
    use dissent_chain::RawBlock;
    use serde_json::{Value, json};

    fn answer(call: Call, reply: Value) -> Answer {
        Answer::of(call, Reply::deserialize(reply).unwrap().outcome("a method")).unwrap()
    }

    /// Genesis, a valid block, and two invalid ones.
    fn chain() -> Vec<Arc<Block>> {
        let mut library = Library::new(&Header::default());
        let mut chain = vec![library.genesis.clone()];
        for (number, valid) in [(1, true), (2, false), (3, false)] {
            let parent_hash = chain[chain.len() - 1].hash;
            let raw = RawBlock::empty(&Header { number, parent_hash, ..Header::default() });
            let block = SealedBlock { valid, ..SealedBlock::honest(raw, parent_hash, Vec::new()) };
            chain.push(library.add(&block).unwrap());
        }
        chain
    }

    #[test]
    fn only_the_errors_that_the_specification_names_are_refusals() {
        let status = |call, code: i64| answer(call, json!({ "error": { "code": code } })).status;
        for code in [-32602, -38005] {
            assert!(matches!(status(Call::NewPayload, code), Status::Refused(_)));
            assert_eq!(status(Call::Forkchoice, code), Status::Error);
        }
        for code in [-32603, -32000, -38006] {
            assert_eq!(status(Call::NewPayload, code), Status::Error);
        }
        assert_eq!(status(Call::Forkchoice, -38006), Status::TooDeep);
        for (call, code, may_be) in [
            (Call::Forkchoice, -32000, true),
            (Call::Forkchoice, -32603, false),
            (Call::NewPayload, -32000, false),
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
            let violation = answer(call, json!({ "result": result })).violation(&chain()[1]);
            matches!(violation, Some(Violation::Malformed { .. }))
        };
        assert!(is_malformed(Call::NewPayload, Value::Null));
        assert!(is_malformed(Call::NewPayload, json!({ "status": "INVALID_LATER" })));
        assert!(is_malformed(Call::Forkchoice, json!({ "status": "ACCEPTED" })));
        assert!(!is_malformed(Call::NewPayload, json!({ "status": "ACCEPTED" })));
    }

    #[test]
    fn the_latest_valid_hash_is_the_block_or_the_parent_of_the_first_invalid_one() {
        let chain = chain();
        let is_right = |status: &str, hash: Option<B256>, block: usize| {
            let reply = json!({ "result": { "status": status, "latestValidHash": hash } });
            answer(Call::NewPayload, reply).violation(&chain[block]).is_none()
        };
        for (named, block) in chain.iter().enumerate() {
            assert_eq!(is_right("VALID", Some(block.hash), 1), named == 1);
            assert_eq!(is_right("INVALID", Some(block.hash), 3), named == 1);
        }
        assert!(is_right("INVALID", None, 3) && !is_right("VALID", None, 1));
        assert!(!is_right("INVALID", Some(B256::ZERO), 3));
    }
}
