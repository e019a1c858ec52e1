//! Installing clients, and starting and watching their processes.
//!
//! A [`Catalog`] holds the manifests. It resolves a name such as `geth@1.17.11` to a [`Client`],
//! installing it on the way. A client can then run behind [an adapter](Client::adapter) or as a [`Node`].

mod attach;
mod bundle;
mod catalog;
mod client;
mod conversation;
mod genesis_file;
mod inherit;
mod install;
mod manifest;
mod node;
pub mod process;
mod process_adapter;
mod source;
mod stock;
mod stopwatch;
mod template;

pub use attach::{ATTACHED, Attachment};
pub use catalog::{Builtin, Catalog, Listing};
pub use client::{Client, rules};
pub use dissent_oracle::Limits;
pub use genesis_file::genesis_json;
pub use node::{Endpoints, Node, Ports};
pub use stopwatch::Stopwatch;
