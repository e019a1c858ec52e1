//! For `bench speed`: the clients run a campaign's sealed cases again, with nothing of dissent between.
//!
//! Rounds of it alternate with the campaign, so that a machine's changing speed weighs on both alike.

use crate::panel::{Member, Panel};
use crate::trial::Trial;
use dissent_adapter::{Adapter, Fault, Reply, Request, semantics};
use dissent_chain::{Depth, SealedCase};
use dissent_oracle::Tally;
use std::sync::Arc;
use std::time::{Duration, Instant};

const ROUND: usize = 256;

#[derive(Default)]
pub(crate) struct BareLoop(Vec<Arc<Trial>>);

impl BareLoop {
    pub(crate) fn note(&mut self, trial: &Arc<Trial>) {
        self.0.push(trial.clone());
    }

    pub(crate) fn is_due(&self) -> bool {
        self.0.len() >= ROUND
    }

    /// Counts under `bare.CLIENT`. It hands the trials back, since freeing them is the campaign's work.
    pub(crate) fn run(&mut self, Panel { members, tally, .. }: &mut Panel) -> Vec<Arc<Trial>> {
        let cases = || self.0.iter().map(|trial| trial.case());
        for case in cases() {
            for member in members.iter_mut().filter(|member| member.client.runs(case)) {
                let started = Instant::now();
                // The campaign has dealt with whatever this gives.
                member.run(case).ok();
                count(tally, member, &case.depth().to_string(), started.elapsed());
            }
        }
        let mut features = vec![0; semantics::FEATURES];
        for case in cases().filter(|case| case.depth() == Depth::Execute) {
            semantics::record(&mut features, || {
                members.iter_mut().for_each(|member| take_apart(member, case, tally));
            });
        }
        std::mem::take(&mut self.0)
    }
}

/// Runs a case as a campaign does, with its semantics observed, and times the roots apart.
fn take_apart(member: &mut Member, case: &SealedCase, tally: &mut Tally) {
    let mut timed = RootsTimed { adapter: &mut *member.adapter, roots: Duration::ZERO };
    let started = Instant::now();
    dissent_adapter::run(&mut timed, case).ok();
    let (whole, roots) = (started.elapsed(), timed.roots);
    count(tally, member, "observed", whole);
    count(tally, member, "roots", roots);
}

fn count(tally: &mut Tally, member: &Member, what: &str, time: Duration) {
    tally.add(&["bare", &member.client.name, what, "cases"], 1);
    tally.add(&["bare", &member.client.name, what, "nanoseconds"], time.as_nanos() as u64);
}

struct RootsTimed<'a> {
    adapter: &'a mut dyn Adapter,
    roots: Duration,
}

impl Adapter for RootsTimed<'_> {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, Fault> {
        let has_root = |request: &Request| matches!(request, Request::Load(..) | Request::Close);
        let mut replies = Vec::with_capacity(batch.len());
        for part in batch.chunk_by(|first, second| has_root(first) == has_root(second)) {
            let started = Instant::now();
            replies.extend(self.adapter.call(part)?);
            if has_root(&part[0]) {
                self.roots += started.elapsed();
            }
        }
        Ok(replies)
    }
}
