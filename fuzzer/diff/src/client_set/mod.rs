//! The clients that are compared, and what they make of one sealed case.

mod report;
mod tie_break;

use crate::compare::{execute, import};
use crate::handle::OrFailure;
use crate::{ClientFailure, ClientHandle, ComparisonSetup};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_chain::{Case, Depth, SealedCase};
use dissent_oracle::{Fact, Mismatch, Rules, VoteResult};
use dissent_process::Limits;
use dissent_seal::SealOutput;
use std::collections::BTreeMap;
use std::time::Duration;

/// The first client is the sealer.
pub struct ClientSet {
    pub handles: Vec<ClientHandle>,
    pub rules: Rules,
    reference: TieBreaker,
}

impl ClientSet {
    pub fn new(handles: Vec<ClientHandle>, rules: Rules) -> Self {
        Self { handles, rules, reference: TieBreaker::default() }
    }

    /// With the setup's rules, and its reference to break ties.
    pub fn with_reference(handles: Vec<ClientHandle>, setup: &ComparisonSetup) -> Self {
        let limits = Limits { time: TIE_BREAK_TIME, ..setup.limits };
        let handle = setup.reference.as_ref().map(|it| ClientHandle::in_own_process(it, limits));
        Self { handles, rules: setup.rules.clone(), reference: TieBreaker { handle, cache: None } }
    }

    /// From now on the reference is asked once for each finding.
    pub fn cache_tie_breaks(&mut self) {
        self.reference.cache = Some(BTreeMap::new());
    }

    /// If the sealer itself crashes or hangs, gives what it had been given, and the vote on that.
    pub fn seal(
        &mut self,
        case: &Case,
        depth: Depth,
    ) -> Result<Result<SealOutput, (SealedCase, VoteResult)>> {
        let sealer = &mut self.handles[0];
        match sealer.seal(case, depth) {
            Ok(sealed) => Ok(Ok(sealed)),
            Err(failed) => {
                let mismatch = sealer.mismatch(sealer.failure(failed.error), &failed.so_far)?;
                Ok(Err((failed.so_far, self.rules.judge(mismatch))))
            }
        }
    }

    /// The names of the clients that can run a case.
    fn able(&self, case: &SealedCase) -> Vec<String> {
        let clients = self.handles.iter().map(|handle| &handle.client);
        clients.filter(|it| it.can_vote_on(case)).map(|it| it.name.clone()).collect()
    }

    /// The first difference between these clients, or else the first of them to crash or hang.
    fn first_difference(
        &mut self,
        asked: &[String],
        case: &SealedCase,
    ) -> OrFailure<Option<Mismatch>> {
        let mut handles: Vec<_> =
            self.handles.iter_mut().filter(|handle| asked.contains(&handle.client.name)).collect();
        match case.depth() {
            Depth::Execute => execute::compare(&mut handles, case),
            Depth::Import => import::compare(&mut handles, case),
        }
    }

    /// A hang also says how heavy the case is, since a slow client may only have needed longer.
    /// Gives nothing where its manifest says so.
    fn blame(&mut self, failure: ClientFailure, case: &SealedCase) -> Result<Option<Mismatch>> {
        let index = self.handles.iter().position(|handle| handle.client.name == failure.client);
        let index = index.expect("only a client of the set can fail");
        let is_hang = failure.error == ClientError::Hung && index > 0;
        let gas = is_hang.then(|| self.handles[0].gas_used(case)).flatten();
        let handle = &mut self.handles[index];
        if gas.is_some_and(|gas| handle.client.may_time_out_on(gas)) {
            return Ok(None);
        }
        let mut mismatch = handle.mismatch(failure, case)?;
        mismatch.facts.extend(gas.map(|gas| (Fact::GasUsed, gas.into())));
        Ok(Some(mismatch))
    }
}

/// Times its slowness. A tie that takes the reference longer stays a tie.
const TIE_BREAK_TIME: Duration = Duration::from_secs(2);

/// The reference client, which takes no other part.
#[derive(Default)]
struct TieBreaker {
    handle: Option<ClientHandle>,
    /// The dissenters of each tie, by id, where the reference is too slow to ask again every time.
    cache: Option<BTreeMap<String, Vec<String>>>,
}
