//! Runs one block at a time on the built-in revm, whose states can be kept, read and served.

use crate::{TxAccount, World};
use alloy_primitives::Address;
use dissent_adapter::{ClientError, Embedded, Session};
use dissent_adapter_revm::{Effects, Revm};
use dissent_chain::{BlockOutcome, ExecuteBlock, Genesis, SealedTx};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What running a block leaves.
pub struct Executed {
    pub state: Arc<World>,
    pub effects: Effects,
}

pub struct Executor {
    genesis: Arc<Genesis>,
    client: Embedded<Revm>,
}

impl Executor {
    /// The client that it runs.
    pub const NAME: &str = "revm";

    pub fn new(genesis: &Arc<Genesis>) -> Self {
        let client = Embedded::new(|| Box::new(Revm::configured(|evm| evm)));
        Self { genesis: genesis.clone(), client }
    }

    pub fn at_genesis(genesis: &Genesis) -> Executed {
        Executed { state: World::new(&genesis.alloc, None).into(), effects: Effects::default() }
    }

    /// For one block, whose parent is state 0.
    pub fn on(&mut self, state: &Arc<World>) -> Session<'_> {
        self.client.client.resume(&self.genesis, state);
        Session(&mut self.client)
    }

    /// The same, once that block is open.
    pub fn session(&mut self) -> Session<'_> {
        Session(&mut self.client)
    }

    /// Of the block that was closed last.
    pub fn take_executed(&mut self) -> Executed {
        let (state, effects) = self.client.client.take_last().expect("it was given a state");
        Executed { state, effects }
    }

    pub fn run(
        &mut self,
        parent: &Arc<World>,
        block: &ExecuteBlock,
    ) -> Result<(BlockOutcome, Executed), ClientError> {
        let outcome = self.on(parent).execute(block)?;
        Ok((outcome, self.take_executed()))
    }

    /// Every account that a transaction would use in the open block.
    pub fn accounts_after(&mut self, tx: &SealedTx) -> BTreeMap<Address, TxAccount> {
        self.client.client.accounts_after(tx).unwrap_or_default()
    }
}
