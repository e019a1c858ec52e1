//! Clients: what their manifests say, how they are installed, and how they are run.
//!
//! A [`Catalog`] holds the manifests. It resolves a name such as `geth@1.17.11` to a [`Client`],
//! installing it on the way. A client can then run behind [an adapter](Client::adapter) or as a [`Node`].

mod adapter;
mod catalog;
mod client;
mod install;
mod manifest;
mod node;

pub use adapter::json::JsonAdapter;
pub use adapter::transition_tool::{ToolVerdict, TransitionInput};
pub use catalog::listing::Listing;
pub use catalog::{Builtin, Catalog};
pub use client::{Client, failure, rules};
pub use manifest::{Layer, Quirks};
pub use node::attach::{ATTACHED, Attachment};
pub use node::beacon::{BeaconGenesis, BeaconNode};
pub use node::execution::{NETWORK_ID, Node};
pub use node::genesis_file::genesis_json;
pub use node::ports::{Endpoints, Ports, listens};
pub use node::process::{NodeProcess, StartFailure, StopOutcome};
