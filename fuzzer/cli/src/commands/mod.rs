//! One module for each subcommand.

pub(crate) mod bench;
pub(crate) mod clients;
pub(crate) mod explain;
pub(crate) mod fuzz;
pub(crate) mod genesis;
pub(crate) mod internal;
pub(crate) mod models;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod scenarios;
