//! The evm lane: cases go straight to each client's libraries, with no network between.
//!
//! [`generate`] and [`MUTATORS`] make cases. [`EvmLane`] seals and runs them in a worker. Where
//! clients differ, a [`Panel`] runs the case again with traces to find the cause. [`EvmJudge`] does
//! the same on fresh processes, for confirming, shrinking and replaying.

mod backlog;
mod bare_loop;
mod cause;
pub mod checkup;
mod cost;
mod diagnose;
mod difference;
mod draft;
mod examine;
mod export;
mod fit;
pub mod fixtures;
pub mod generate;
mod import;
mod judge;
mod lane;
mod lift;
mod mutate;
mod panel;
pub mod properties;
mod queue;
mod reference;
mod simplify;
mod state_diff;
mod storage_only;
mod trace_diff;
mod trial;
mod walk;
mod watched;

pub use bare_loop::serve_bare_loop;
pub use export::state_test;
pub use fit::fit;
pub use import::against_header;
pub use judge::EvmJudge;
pub use lane::EvmLane;
pub use lift::lift;
pub use mutate::MUTATORS;
pub use panel::{Failure, Member, Panel};
pub use simplify::simplify;
pub use watched::Watched;

use dissent_chain::Fork;
use dissent_devnet::{Client, Limits};
use dissent_oracle::Rules;
use serde::{Deserialize, Serialize};

pub const LANE: &str = "evm";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The first one seals.
    pub clients: Vec<Client>,
    /// It is asked only to break a tie.
    pub reference: Option<Client>,
    pub fork: Fork,
    pub limits: Limits,
    pub rules: Rules,
    /// Gives every case exactly this many transactions.
    pub transactions: Option<usize>,
    /// Without it, no case joins the corpus, and each is generated afresh.
    pub feedback: bool,
    /// Whether every case also runs in a bare loop, for comparison.
    pub measured: bool,
}

impl Setup {
    pub fn sealer(&self) -> &Client {
        &self.clients[0]
    }
}
