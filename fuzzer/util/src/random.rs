//! The few kinds of random choice that generators and mutators make.

use fastrand::Rng;

pub trait RngExt {
    fn one_in(&mut self, odds: u32) -> bool;
    /// `choices` must not be empty. Repeat a choice to favour it.
    fn of<T: Clone>(&mut self, choices: &[T]) -> T;
    /// An index into something of this length, unless it is empty.
    fn index(&mut self, len: usize) -> Option<usize>;
    fn pick<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T>;
    fn bytes(&mut self, len: usize) -> Vec<u8>;
    /// Gives nothing if no item has any weight.
    fn weighted<'a, T>(&mut self, items: &'a [T], weight: impl Fn(&T) -> u32) -> Option<&'a T>;
}

impl RngExt for Rng {
    fn one_in(&mut self, odds: u32) -> bool {
        self.u32(..odds) == 0
    }

    fn of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn index(&mut self, len: usize) -> Option<usize> {
        (len > 0).then(|| self.usize(..len))
    }

    fn pick<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        items.get_mut(self.index(items.len())?)
    }

    fn weighted<'a, T>(&mut self, items: &'a [T], weight: impl Fn(&T) -> u32) -> Option<&'a T> {
        let mut point = self.u32(..items.iter().map(&weight).sum::<u32>().max(1));
        items.iter().find(|item| point.checked_sub(weight(item)).map(|rest| point = rest).is_none())
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.fill(&mut bytes);
        bytes
    }
}
