//! Runs a rejected block on the clients' libraries, from a genesis that holds only what the block uses.

use super::RejectedBlock;
use anyhow::Result;
use dissent_chain::case::SystemContract;
use dissent_chain::{Blocks, Genesis, SealedCase};
use dissent_diff::{ClientHandle, ClientSet};
use dissent_eth_peer::Executor;
use dissent_oracle::VoteResult;
use dissent_seal::system;

pub(super) enum Opinion {
    /// The node's own library differs too, which gives a closer cause, or is a known deviation.
    Explains(VoteResult),
    /// These give the sealer's results.
    Agree(Vec<String>),
}

pub(super) fn ask(rejected: &RejectedBlock) -> Result<Opinion> {
    let (comparison, name) = (&rejected.node.context.setup.comparison, &rejected.node.client.name);
    // A full block would take the slow ones minutes.
    let fast = comparison.clients.iter().filter(|client| client.slowness == 1);
    let handles = fast.map(|client| ClientHandle::in_own_process(client, comparison.limits));
    let report =
        ClientSet::new(handles.collect(), comparison.rules.clone()).report(&case(rejected))?;
    if let Some(finding) = report.findings.iter().find(|it| it.dissenters.contains(name)) {
        return Ok(Opinion::Explains(VoteResult::Found(finding.clone().into())));
    }
    let known = Vec::from_iter(report.known().filter(|(client, _)| client == name).cloned());
    if !known.is_empty() {
        return Ok(Opinion::Explains(VoteResult::Known(known)));
    }
    let others = report.clients().filter(|client| ![name, Executor::NAME].contains(client));
    let agreeing = others.filter(|client| report.passed(client) && report.passed(Executor::NAME));
    Ok(Opinion::Agree(agreeing.map(String::from).collect()))
}

fn case(rejected: &RejectedBlock) -> SealedCase {
    let (mut accessed, state) = (rejected.accessed(), &rejected.state);
    // The system calls read queues that they do not change.
    for address in SystemContract::ALL.map(system::address) {
        let is_ring = system::OPENING.map(system::address).contains(&address);
        accessed.entry(address).or_default().extend(state.slots(address).filter(|_| !is_ring));
    }
    let accounts = accessed.iter().filter_map(|(&at, slots)| Some((at, state.account(at, slots)?)));
    let mut genesis =
        Genesis { alloc: accounts.collect(), ..(*rejected.node.chain.genesis).clone() };
    genesis.header.state_root = dissent_chain::state_root(&genesis.alloc);
    SealedCase { genesis: genesis.into(), blocks: Blocks::Execute(vec![rejected.decoded.clone()]) }
}
