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

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn choices_are_the_digits_of_the_number() {
        let mut variant = Variant::new(7 + 10 * (1 + 2 * 2));
        assert_eq!(
            (variant.below(10), variant.flag(), variant.of(['a', 'b', 'c'])),
            (7, true, 'c')
        );
        assert_eq!(variant.below(100), 0);
    }

    #[test]
    fn an_empty_choice_gives_nothing_and_uses_no_digit() {
        let mut variant = Variant::new(3);
        assert_eq!((variant.pick::<u8>(&[]), variant.below(10)), (None, 3));
    }
}
