//! An execution node under test, for any lane.
//!
//! A [`NodeUnderTest`] is offered one chain at a time, and notes what it answers. [`messages`] lists all
//! that the fake peer can send it, honest or forged. A wrong answer or reaction is a [`Violation`].

pub mod forgeries;
mod genesis;
pub mod messages;
mod node;
mod pack;
pub mod properties;
mod violation;

pub use genesis::{rich_book, shared_genesis};
pub use node::NodeUnderTest;
pub use pack::{CasePacker, PackedBlock};
pub use violation::{
    CALL_ERROR, ENGINE_ERROR, ENGINE_RESULT, FORGED_MESSAGE, LATEST_VALID_HASH, PROPERTIES,
    Violation, chain_facts, wrong_reaction,
};
