//! The error for a node that lets a deadline pass.

#[derive(Debug, thiserror::Error)]
#[error("{}", dissent_adapter::ClientError::Hung)]
pub struct NoAnswer;
