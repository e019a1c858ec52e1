//! The devp2p lane: dissent joins live nodes as a fake peer, and drives their Engine APIs.
//!
//! The `strategy` makes a [`Script`] with a forged block or a dialogue, also around cases of the evm
//! corpus, and keeps it for a new shape or a new transition in a node's state model. It is sealed on top of the nodes' chain (`script`), and
//! played in `rounds`. A property that breaks is voted on at once. Differing verdicts on a chain end the
//! script (`early_end`), and are tried on the clients' libraries for a closer cause (`offline`).
//! `target` joins the lane to `dissent_live`, and `registration` to the command line.

pub mod bench;
mod devnet;
mod early_end;
mod follower;
mod least_sent;
mod node;
mod offline;
mod registration;
mod replacement;
mod rounds;
mod script;
mod setup;
mod strategy;
mod target;

pub use script::{Padding, PeerOptions, Script};
pub use setup::{Devp2pSetup, LANE, PeerRole};
pub use target::Devp2pReproducer;
