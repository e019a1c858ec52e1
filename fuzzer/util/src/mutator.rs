//! The shape of every lane's mutators.

use fastrand::Rng;

/// A small named change to an input.
pub struct Mutator<Input> {
    pub name: &'static str,
    /// How often it is picked, against the others.
    pub weight: u32,
    /// Takes the input, and another from the corpus. Gives nothing where it does not apply.
    pub apply: fn(&mut Input, &Input, &mut Rng) -> Option<()>,
}

impl<Input> Mutator<Input> {
    pub const fn new(
        name: &'static str,
        weight: u32,
        apply: fn(&mut Input, &Input, &mut Rng) -> Option<()>,
    ) -> Self {
        Self { name, weight, apply }
    }
}
