//! The rounds that a script is played in, each on all of a devnet's nodes at once.

mod ask;
mod build;
mod dialogue;
pub(crate) mod schedule;
mod serve;
mod show;
