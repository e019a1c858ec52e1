use super::*;
use crate::sequence::generate::{self, Allowance};
use crate::sequence::{Change, Keys, Work};
use alloy_primitives::U256;
use dissent_diff::against_header;
use fastrand::Rng;

const FIVE: Keys = Keys { first: 2, count: 5, step: 1 };

fn sealer(fork: Fork) -> SequenceSealer {
    let start = ChainStart::default();
    let chain = Chain::new(genesis(&start, fork), &std::env::temp_dir()).unwrap();
    let mut sealer = SequenceSealer::new(&chain, None, 0);
    sealer.begin(&start, &mut drop).unwrap();
    sealer
}

fn seal(sealer: &mut SequenceSealer, steps: impl IntoIterator<Item = Step>) -> Vec<SealedStep> {
    let mut sealed = Vec::new();
    for mut step in steps {
        sealer.seal(&mut step, &mut |it| sealed.push(it)).unwrap();
    }
    sealed
}

fn block(work: Work) -> [Step; 1] {
    [Step::Block(BlockPlan::of([work]))]
}

#[test]
fn slots_are_written_read_and_deleted() {
    let mut sealer = sealer(Fork::Osaka);
    let slots = Vec::from_iter(FIVE.of(keys::slots(4)).map(U256::from));
    let mut after = |change| {
        seal(&mut sealer, block(Work::Slots { table: 4, keys: FIVE, change }));
        let account = sealer.tip.state.account(contracts::table(4), &slots).unwrap();
        Vec::from_iter(account.storage.into_values())
    };
    assert_eq!(after(Change::Write(2)), [U256::from(2); 5]);
    assert_eq!(after(Change::Write(1)), [U256::MAX; 5]);
    assert_eq!(after(Change::Read), [U256::MAX; 5]);
    assert_eq!(after(Change::Delete), [U256::ZERO; 0]);
}

#[test]
fn accounts_are_paid_and_removed_at_every_fork() {
    for fork in [Fork::Paris, Fork::Osaka] {
        let mut sealer = sealer(fork);
        let mut existing_after = |work| {
            seal(&mut sealer, block(work));
            FIVE.of(keys::accounts())
                .filter_map(|it| sealer.tip.state.account(it.address, &[]))
                .count()
        };
        let remove = Work::Accounts { keys: FIVE, change: Change::Delete };
        assert_eq!(existing_after(Work::Accounts { keys: FIVE, change: Change::Write(9) }), 5);
        assert_eq!(existing_after(remove.clone()), 0);
        assert_eq!(existing_after(Work::Transfers(FIVE)), 5);
        assert_eq!(existing_after(remove), 0);
    }
}

#[test]
fn every_block_runs_from_its_bytes_and_no_head_leaves_finality() {
    let (mut sealer, rng) = (sealer(Fork::Osaka), &mut Rng::with_seed(3));
    let allowance = Allowance { allows: &|_| true, ..Allowance::BLOCKS_ONLY };
    let chain = sealer.chain.clone();
    let (mut head, mut last_final, mut counts) = (chain.get(0), chain.get(0), [0; 4]);
    let mut check = |step| match step {
        SealedStep::Payload(block) if block.valid => {
            let parent = chain.find(block.parent).unwrap();
            let Some(before) = chain.executed(parent) else { return };
            let decoded = chain.decode(&block.raw, parent).unwrap();
            let (outcome, _) = Executor::new(&chain.genesis).run(&before.state, &decoded).unwrap();
            against_header(outcome, &decoded.env.header).unwrap();
            counts[0] += decoded.transactions.len();
        }
        SealedStep::Payload(_) => counts[1] += 1,
        SealedStep::Forkchoice { head: new, safe, finalized } => {
            let new = chain.find(new).unwrap();
            assert!(new == head || !chain.descends(head, new));
            counts[2] += usize::from(!chain.descends(new, head));
            if let Some((safe, finalized)) = chain.find(safe).zip(chain.find(finalized)) {
                assert!(chain.descends(new, safe) && chain.descends(safe, finalized));
                assert!(chain.descends(finalized, last_final));
                (last_final, counts[3]) = (finalized, counts[3] + 1);
            }
            head = new;
        }
        _ => {}
    };
    for nth in 0..16 {
        let finalize = (nth % 5 == 4).then_some(Step::Finalize { depth: 6, safe: 2 });
        for mut step in
            generate::sequence(Fork::Osaka, &allowance, rng).steps.into_iter().chain(finalize)
        {
            sealer.seal(&mut step, &mut check).unwrap();
        }
    }
    assert!(counts[0] > 2_000 && counts.iter().all(|&count| count > 3), "{counts:?}");
}

#[test]
fn a_fork_goes_as_deep_as_asked_and_states_do_not_pile_up() {
    let mut sealer = sealer(Fork::Osaka);
    seal(&mut sealer, [Step::Empty(1_500)]);
    let kept = (0..=1_501).filter_map(|id| sealer.chain.executed(sealer.chain.get(id)));
    assert!(kept.count() < 300);
    let mut height_after = |step| {
        seal(&mut sealer, [step]);
        sealer.tip.block.height
    };
    assert_eq!(height_after(Step::Fork(130)), 1_371);
    assert_eq!(height_after(Step::Return(0)), 1_501);
    assert_eq!(height_after(Step::Fork(512)), 896);
    assert_eq!(height_after(Step::Return(0)), 1_501);
    height_after(Step::Finalize { depth: 10, safe: 0 });
    assert_eq!(height_after(Step::Fork(64)), 1_491);
}
