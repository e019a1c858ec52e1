//! Where a worker's time goes.

use crate::Tally;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct Phases(BTreeMap<&'static str, Duration>);

impl Phases {
    pub fn add(&mut self, phase: &'static str, time: Duration) {
        *self.0.entry(phase).or_default() += time;
    }

    pub fn count_into(&self, tally: &mut Tally, lane: &str) {
        for (phase, time) in &self.0 {
            tally.add(&["lanes", lane, "microseconds", phase], time.as_micros() as u64);
        }
    }
}
