//! Feedback from what a case means, which edges miss: which instruction met which kind of account,
//! how deep and with what end; and what a transaction did with something that an earlier one used.
//!
//! An embedded client reports events here while [`record`] runs. It needs no instrumentation.

use alloy_primitives::map::{DefaultHashBuilder, HashMap};
use alloy_primitives::{Address, U256};
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

/// The size of the map.
pub const FEATURES: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccountKind {
    /// The transaction has not looked at it yet.
    Unloaded,
    Empty,
    Funded,
    Contract,
    Delegated,
    Precompile,
    Created,
    Destroyed,
    /// The one whose code is running.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Success,
    Revert,
    OutOfGas,
    OtherHalt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Read,
    Write,
    Call,
    Pay,
    Create,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Account(Address),
    Slot(Address, U256),
    Transient(Address, U256),
}

/// A set of [`Use`]s.
type Uses = u8;

/// What the last transaction to use a resource did.
#[derive(Clone, Copy)]
struct Earlier {
    uses: Uses,
    succeeded: bool,
    block: u32,
    /// Its number in the case, if it was a creation. Clients end those in code of their own.
    creation: Option<u32>,
}

#[derive(Default)]
pub struct FeatureRecorder {
    marks: Vec<usize>,
    work: u64,
    earlier: HashMap<Resource, Earlier>,
    current: HashMap<Resource, Uses>,
    block: u32,
    transaction: u32,
    is_creation: bool,
}

thread_local!(static RECORDER: RefCell<Option<FeatureRecorder>> = const { RefCell::new(None) });

/// Marks in `map` the features of what `run` has an embedded client do.
pub fn record<T>(map: &mut [u8], run: impl FnOnce() -> T) -> T {
    RECORDER.set(Some(FeatureRecorder::default()));
    let result = run();
    RECORDER.take().into_iter().flat_map(|recorder| recorder.marks).for_each(|mark| map[mark] = 1);
    result
}

pub fn is_recording() -> bool {
    RECORDER.with_borrow(Option::is_some)
}

pub fn report(event: impl FnOnce(&mut FeatureRecorder)) {
    RECORDER.with_borrow_mut(|recorder| recorder.as_mut().map(event));
}

impl FeatureRecorder {
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// The client's estimate of what it has just done, from which a case's cost comes.
    pub fn add_work(&mut self, nanoseconds: u64) {
        self.work = self.work.saturating_add(nanoseconds);
    }

    pub fn mark(&mut self, feature: impl Hash) {
        self.marks.push(DefaultHashBuilder::default().hash_one(feature) as usize % FEATURES);
    }

    /// `account` is the one that it names, if it names any. The outermost frame has depth 1.
    pub fn instruction(
        &mut self,
        opcode: u8,
        end: End,
        depth: usize,
        account: Option<AccountKind>,
    ) {
        self.mark((opcode, end, account.map(|kind| (kind, depth > 1))));
    }

    pub fn used(&mut self, resource: Resource, how: Use) {
        let uses = self.current.entry(resource).or_default();
        let is_new = *uses & 1 << how as u8 == 0;
        *uses |= 1 << how as u8;
        if let Some(&Earlier { uses, succeeded, block, creation }) =
            self.earlier.get(&resource).filter(|_| is_new)
        {
            let kind = std::mem::discriminant(&resource);
            // Only within a block can a client's caches remember a failed transaction.
            let context = (block == self.block).then_some(succeeded);
            let follows_creation =
                creation.is_some_and(|creation| creation + 1 == self.transaction);
            self.mark((kind, how, uses, context, follows_creation));
        }
    }

    pub fn transaction_creates(&mut self) {
        self.is_creation = true;
    }

    /// A transaction gets one gas too little, and ends soon after an instruction of this price.
    pub fn one_gas_short(&mut self, opcode: u8, price: u64) {
        self.mark((opcode, price.checked_ilog2()));
    }

    pub fn transaction_ended(&mut self, succeeded: bool) {
        let (block, creation) =
            (self.block, std::mem::take(&mut self.is_creation).then_some(self.transaction));
        self.transaction += 1;
        let ended = self
            .current
            .drain()
            .map(|(resource, uses)| (resource, Earlier { uses, succeeded, block, creation }));
        self.earlier.extend(ended);
    }

    pub fn block_ended(&mut self) {
        self.block += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn features(transactions: &[&[Use]]) -> Vec<u8> {
        let mut map = vec![0; FEATURES];
        let play = |recorder: &mut FeatureRecorder| {
            for uses in transactions {
                uses.iter().for_each(|&how| recorder.used(Resource::Account(Address::ZERO), how));
                recorder.transaction_ended(true);
            }
        };
        record(&mut map, || report(play));
        map
    }

    #[test]
    fn only_uses_in_different_transactions_conflict_and_their_order_counts() {
        assert!(!features(&[&[Use::Destroy, Use::Pay]]).contains(&1));
        let destroy_then_fund = features(&[&[Use::Destroy], &[Use::Pay]]);
        assert!(destroy_then_fund.contains(&1));
        assert_ne!(destroy_then_fund, features(&[&[Use::Pay], &[Use::Destroy]]));
    }
}
