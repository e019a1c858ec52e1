//! Installing clients, and starting and watching their processes.
//!
//! A [`Catalog`] holds the manifests. It resolves a name such as `geth@1.17.11` to a [`Client`],
//! installing it on the way. A client can then run behind [an adapter](Client::adapter) or as a [`Node`].

mod attach;
mod beacon_node;
mod bundle;
mod catalog;
mod client;
mod clock;
mod conversation;
pub mod cores;
mod deadline;
mod genesis_file;
mod huddle;
mod inherit;
mod install;
mod json_adapter;
mod launch;
pub mod loopback;
mod manifest;
mod node;
mod parallel;
pub mod process;
mod process_adapter;
mod source;
mod stock;
mod template;

pub use attach::{ATTACHED, Attachment};
pub use beacon_node::{BeaconGenesis, BeaconNode};
pub use catalog::{Builtin, Catalog, Listing};
pub use client::{Client, failure, rules};
pub use deadline::{Deadline, Timer, Wait};
pub use dissent_oracle::Limits;
pub use genesis_file::genesis_json;
pub use huddle::Huddle;
pub use json_adapter::JsonAdapter;
pub use launch::{Launched, StartFailure, Stop};
pub use manifest::{Layer, Quirks};
pub use node::{Endpoints, NETWORK_ID, Node, Ports};
pub use parallel::in_parallel;
