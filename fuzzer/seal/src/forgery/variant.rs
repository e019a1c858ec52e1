//! A number from which a forgery draws its choices, as digits in mixed bases. Unlike a seeded
//! generator, it gives the same choices whatever the versions of dissent's libraries.

#[derive(Clone, Copy)]
pub struct Variant(usize);

impl Variant {
    pub fn new(number: u32) -> Self {
        Self(number as usize)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let choice = self.0 % bound.max(1);
        self.0 /= bound.max(1);
        choice
    }

    /// As [`Variant::below`], but each power of two is as likely as the next.
    pub fn small_below(&mut self, bound: usize) -> usize {
        let bits = self.below(bound.max(1).ilog2() as usize + 1) + 1;
        self.below(bound.min(1 << bits))
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.below(choices.len())).cloned()
    }

    pub fn of<T: Clone, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N)].clone()
    }
}
