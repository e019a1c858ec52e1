//! Decides who is at fault in a mismatch: the `vote`, after known `deviation`s (each with its `when`)
//! and the user's `baseline` are set aside.

pub(crate) mod baseline;
pub(crate) mod deviation;
pub(crate) mod vote;
pub(crate) mod when;
