//! What the generator, the mutators and the shrinker reach.

use crate::support::{cases, revm};
use alloy_primitives::U256;
use dissent_chain::case::AccountRef;
use dissent_chain::opcode::{self, CALL, STATICCALL};
use dissent_chain::{Blocks, Case, Depth, Fork, SealedCase};
use dissent_diff::CaseReproducer;
use dissent_generate::simplify::simplify;
use dissent_generate::{MUTATORS, generator};
use dissent_oracle::Reproducer;
use dissent_seal::{seal, system};
use fastrand::Rng;
use std::collections::BTreeSet;

#[test]
fn cases_run_every_opcode_precompile_transaction_type_and_request() {
    let (mut opcodes, mut precompiles, mut types, mut requests) =
        <[BTreeSet<u64>; 4]>::default().into();
    let mut client = revm();
    for case in cases(Fork::Osaka, 6_000) {
        let sealed = seal(&case, Depth::Execute, &mut client).unwrap();
        let Blocks::Execute(blocks) = &sealed.execute.blocks else {
            panic!("not sealed for execute")
        };
        for (block, outcome) in blocks.iter().zip(&sealed.outcome.blocks) {
            let included = block
                .transactions
                .iter()
                .zip(&outcome.transactions)
                .filter(|(_, tx)| tx.gas_used().is_some());
            types.extend(included.map(|(tx, _)| u64::from(tx.envelope[0]).min(0xc0) % 0xc0));
            requests.extend(
                outcome
                    .verdict
                    .iter()
                    .flat_map(|roots| &roots.requests)
                    .map(|request| u64::from(request[0])),
            );
        }
        for trace in dissent_adapter::trace(&mut client, &sealed.execute, |_, _| true).unwrap() {
            opcodes.extend(trace.steps.iter().map(|step| u64::from(step.opcode)));
            // Only a precompile that took its input leaves return data.
            let returned = |pair: &&[dissent_chain::Step]| {
                matches!(pair[0].opcode, CALL | STATICCALL)
                    && pair[1].stack.first() == Some(&U256::ONE)
                    && pair[1].checksums[1] != 0
            };
            precompiles.extend(
                trace
                    .steps
                    .windows(2)
                    .filter(returned)
                    .map(|pair| pair[0].stack[1].saturating_to::<u64>()),
            );
        }
    }
    let missing = |wanted: Vec<u64>, seen: &BTreeSet<u64>| {
        wanted.into_iter().filter(|one| !seen.contains(one)).collect::<Vec<_>>()
    };
    let defined = (0..=u8::MAX)
        .filter(|&byte| opcode::shape(byte).is_some_and(|shape| shape.since <= Fork::Osaka))
        .map(u64::from)
        .collect();
    assert_eq!(missing(defined, &opcodes), [0; 0], "opcodes");
    assert_eq!(missing((1..=0x11).chain([0x100]).collect(), &precompiles), [0; 0], "precompiles");
    assert_eq!(missing((0..5).collect(), &types), [0; 0], "transaction types");
    assert_eq!(missing((0..3).collect(), &requests), [0; 0], "requests");
}

#[test]
fn system_contracts_that_call_and_create_reach_the_genesis_at_amsterdam() {
    let (mut client, mut opcodes) = (revm(), BTreeSet::new());
    for case in cases(Fork::Amsterdam, 2_000)
        .filter(|case| case.accounts.iter().any(|it| matches!(it.at, AccountRef::System(_))))
    {
        let genesis = seal(&case, Depth::Execute, &mut client).unwrap().execute.genesis;
        let contracts =
            system::CALLED.iter().filter_map(|&it| genesis.alloc.get(&system::address(it)));
        opcodes.extend(contracts.flat_map(|it| opcode::instructions(&it.code)).map(|it| it.1));
    }
    assert!([CALL, opcode::CREATE, opcode::SELFBALANCE].iter().all(|it| opcodes.contains(it)));
}

#[test]
fn every_mutator_can_change_a_case() {
    let mut rng = Rng::with_seed(1);
    for mutator in MUTATORS {
        let changes = |_| {
            let [case, donor] = [(); 2].map(|()| generator::case(Fork::Osaka, &mut rng));
            let mut mutated = case.clone();
            (mutator.apply)(&mut mutated, &donor, &mut rng).is_some() && mutated != case
        };
        assert!((0..100).any(changes), "{}", mutator.name);
    }
}

#[test]
fn a_long_line_of_mutants_still_seals_and_opens_from_the_corpus() {
    let mut rng = Rng::with_seed(2);
    let mut case = generator::case(Fork::Osaka, &mut rng);
    for donor in cases(Fork::Cancun, 400) {
        for _ in 0..10 {
            (rng.choice(MUTATORS).unwrap().apply)(&mut case, &donor, &mut rng);
        }
        dissent_generate::fit::fit(&mut case, Fork::Osaka);
        let stored = serde_json::to_string(&CaseReproducer::INPUT.wrap(&case)).unwrap();
        assert_eq!(CaseReproducer::INPUT.decode::<Case>(&stored).unwrap(), case);
        seal(&case, Depth::Execute, &mut revm()).unwrap();
    }
}

#[test]
fn a_seed_keeps_its_authorization_and_runs_the_delegate() {
    let entries = dissent_chain::fixture::parse(include_str!("../../data/seed-set-code.json"));
    let fixture = entries.unwrap().remove(0).test.unwrap().case;
    let seed = dissent_generate::lift(&fixture);
    let opcodes = |case: &SealedCase| {
        let traces = dissent_adapter::trace(&mut revm(), case, |_, _| true).unwrap();
        Vec::from_iter(traces.iter().flat_map(|trace| &trace.steps).map(|step| step.opcode))
    };
    assert!(opcodes(&fixture).contains(&opcode::SSTORE));
    assert_eq!(
        opcodes(&seal(&seed, Depth::Execute, &mut revm()).unwrap().execute),
        opcodes(&fixture)
    );
}

/// Otherwise shrinking could go round in circles.
#[test]
fn any_chain_of_simplifications_ends() {
    let mut rng = Rng::with_seed(3);
    for mut case in cases(Fork::Osaka, 10) {
        let mut seen = Vec::new();
        while let Some(simpler) = [rng.usize(..2_000), rng.usize(..100), 0]
            .into_iter()
            .find_map(|nth| simplify(&case, nth))
        {
            seen.push(std::mem::replace(&mut case, simpler));
            assert!(!seen.contains(&case));
        }
        assert_eq!(case.blocks.len() + case.accounts.len(), 0);
    }
}
