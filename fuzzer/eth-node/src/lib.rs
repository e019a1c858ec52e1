//! An execution node under test, for any lane.
//!
//! A [`NodeUnderTest`] is offered one chain at a time, and notes what it answers. [`messages`] lists all
//! that the fake peer can send it, honest or forged. A wrong answer or reaction is a [`Violation`].

pub mod forgeries;
pub mod messages;
mod node;
mod violation;

pub use node::NodeUnderTest;
pub use violation::{ENGINE_RESULT, PROPERTIES, Violation, chain_facts, wrong_reaction};
