//! Makes and changes cases. It runs no client.
//!
//! [`generator`] makes a new case, [`lift`] recovers one from a fixture, and [`MUTATORS`] change one
//! from the corpus. [`fit`] then keeps it within a campaign's limits, and it is ready to be sealed.
//! [`simplify`] gives the smaller cases that shrinking tries.

pub mod fit;
pub mod generator;
mod lift;
mod mutate;
pub mod numbers;
pub mod simplify;
pub mod walk;

pub use lift::lift;
pub use mutate::MUTATORS;
