//! A node's state model, learned from outside. It knows no protocol: states, messages and reactions
//! are names.
//!
//! A lane tells the [`Model`] each [`Transition`] that it saw, and asks it which message to send next.
//! The faults lane has a [`Learner`] instead, which picks its next step by Q-learning.

mod chooser;
mod difference;
mod drawing;
mod learner;
mod model;
mod sequences;
mod store;
mod turn;

pub use difference::ModelDifference;
pub use learner::{Keys, Learner};
pub use model::{Model, Transition};
pub use store::{Models, Paths, read_model, read_models};
pub use turn::Turn;
