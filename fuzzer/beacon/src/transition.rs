//! Runs a sealed chain through each client's state transition.

use crate::properties::{MISSED_RULE, STATE_FIELD, STATE_ROOT_VERDICT, VALID_BLOCK_REJECTED};
use crate::script::{Chain, SealedChain};
use crate::spec::Spec;
use crate::{LANE, Setup};
use alloy_primitives::B256;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_devnet::{Client, JsonAdapter};
use dissent_oracle::{
    Cause, Check, ClientResult, Dispute, Fact, Facts, Judgement, Kind, RunReport, Side, Spot,
    Tally, generalise,
};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;

/// What came of one block.
#[derive(Clone, Deserialize)]
pub(crate) struct Verdict {
    rejected: Option<String>,
    /// The root of each field of the state after it, also if only its state root is wrong. A client
    /// that misses a rule would otherwise reject the block for that root, and seem to agree.
    state: Option<BTreeMap<String, B256>>,
}

#[derive(Deserialize)]
pub(crate) struct Sealing {
    pub(crate) chain: SealedChain,
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) features: Vec<u32>,
}

#[derive(Deserialize)]
struct Answer {
    answer: Vec<Verdict>,
}

pub(crate) struct Transitions {
    spec: Spec,
    clients: Vec<(Client, JsonAdapter)>,
}

impl Transitions {
    pub(crate) fn new(setup: &Setup) -> Self {
        let adapter = |client: &Client| (client.clone(), JsonAdapter::new(client, setup.limits));
        let clients = setup.transitions.iter().map(adapter).collect();
        Self { spec: Spec::new(&setup.spec, setup.limits), clients }
    }

    pub(crate) fn seal(&mut self, fork: Fork, chain: &Chain) -> Result<Sealing> {
        let mut request = json!(chain);
        request["fork"] = json!(fork.consensus_name());
        self.spec.call("seal", request)
    }

    pub(crate) fn expected(&mut self, chain: &SealedChain) -> Result<Vec<Verdict>> {
        self.spec.call("run", json!(chain))
    }

    pub(crate) fn compare(
        &mut self,
        setup: &Setup,
        fork: Fork,
        chain: &SealedChain,
        expected: &[Verdict],
        tally: &mut Tally,
    ) -> Result<RunReport> {
        let mut request = json!(chain);
        request["method"] = "run".into();
        let rejected = expected.iter().filter(|verdict| verdict.rejected.is_some());
        tally.add(&["lanes", LANE, "chains"], 1);
        tally.add(&["lanes", LANE, "chain_blocks"], expected.len() as u64);
        tally.add(&["lanes", LANE, "invalid_chain_blocks"], rejected.count() as u64);
        let mut report = RunReport::default();
        for (client, adapter) in self.clients.iter_mut().filter(|(client, _)| client.knows(fork)) {
            let facts = Facts::from([(Fact::Fork, fork.into())]);
            let dispute = match adapter.exchange(&request) {
                Ok(Answer { answer }) => {
                    anyhow::ensure!(
                        answer.len() == expected.len(),
                        "{} left blocks without a verdict",
                        client.name
                    );
                    first_difference([&setup.spec, client], chain, expected, &answer, facts)
                }
                Err(fault) => Some(dissent_devnet::failure(fault, LANE, &client.name, facts)?),
            };
            tally.add(&["clients", &client.name, "cases"], 1);
            let judgement = dispute.map_or(Judgement::Agreed, |it| setup.rules.judge(it));
            report.judge(Check::StateTransition, [&client.name], judgement);
            report.note(&setup.spec.name, Check::StateTransition, ClientResult::Passed);
        }
        Ok(report)
    }
}

fn first_difference(
    [spec, client]: [&Client; 2],
    chain: &SealedChain,
    expected: &[Verdict],
    actual: &[Verdict],
    mut facts: Facts,
) -> Option<Dispute> {
    let differing = |(index, (right, given))| Some((index, cause(right, given)?));
    let (index, cause) = expected.iter().zip(actual).enumerate().find_map(differing)?;
    facts.extend(chain.blocks[index].forgery.clone().map(|name| (Fact::Forgery, name.into())));
    let (right, given) = (&expected[index], &actual[index]);
    let side = |client: &Client, own: &Verdict, other, breaks_rule| Side {
        clients: [(client.name.clone(), own.words(other))].into(),
        breaks_rule,
    };
    Some(Dispute {
        kind: Kind::Divergence,
        lane: LANE.into(),
        place: format!("block {} of the state transition", index + 1),
        cause,
        sides: vec![side(spec, right, given, false), side(client, given, right, true)],
        facts,
        spot: Spot { block: Some(index + 1), ..Spot::default() },
    })
}

fn cause(right: &Verdict, given: &Verdict) -> Option<Cause> {
    let why = |verdict: &Verdict| generalise(verdict.rejected.as_deref().unwrap_or_default());
    match (&right.state, &given.state) {
        // The reasons cannot be compared. The block has one flaw, and the same one without it follows.
        (None, None) => None,
        (None, Some(_)) => Some(MISSED_RULE.about(why(right))),
        // Both reject it, and a client may compare the roots before it has checked all else.
        (Some(_), None) if right.rejected.is_some() => None,
        (Some(_), None) => Some(VALID_BLOCK_REJECTED.about(why(given))),
        (Some(_), Some(_)) => match right.differing(given).next() {
            Some((field, _)) => Some(STATE_FIELD.about(field)),
            None => (right.rejected.is_some() != given.rejected.is_some())
                .then(|| STATE_ROOT_VERDICT.cause()),
        },
    }
}

impl Verdict {
    fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a String, &'a B256)> {
        let differs = |(field, root): &(&String, &B256)| {
            other.state.as_ref().is_some_and(|state| state.get(*field) != Some(root))
        };
        self.state.iter().flatten().filter(differs)
    }

    fn words(&self, other: &Self) -> String {
        let verdict =
            self.rejected.as_ref().map_or("accepted".into(), |why| format!("rejected: {why}"));
        verdict
            + &self
                .differing(other)
                .map(|(field, root)| format!("\n{field}: {root}"))
                .collect::<String>()
    }
}
