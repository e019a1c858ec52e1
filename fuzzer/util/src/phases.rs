//! Where a worker's time goes.

use crate::Counters;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct Phases(BTreeMap<&'static str, Duration>);

impl Phases {
    pub fn add(&mut self, phase: &'static str, time: Duration) {
        *self.0.entry(phase).or_default() += time;
    }

    pub fn count_into(&self, counters: &mut Counters, lane: &str) {
        for (phase, time) in &self.0 {
            counters.add(&["lanes", lane, "microseconds", phase], time.as_micros() as u64);
        }
    }
}
