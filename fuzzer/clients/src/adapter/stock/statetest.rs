//! One transaction's state root from a `statetest` runner.

use super::runner::FixtureRunner;
use super::unsupported;
use crate::adapter::piped::broken;
use alloy_primitives::B256;
use anyhow::Result;
use dissent_adapter::{Adapter, ClientError, Reply, Request};
use dissent_chain::Roots;
use dissent_chain::fixture::export::{self, StateTest};
use dissent_seal::AddressBook;

pub(crate) struct Statetest(pub(crate) FixtureRunner);

impl Adapter for Statetest {
    /// The state root is all that the replies tell.
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, ClientError> {
        let [Request::Load(genesis, _), Request::Open(env), Request::Transact(tx), Request::Close] =
            batch
        else {
            return Err(unsupported());
        };
        let book = AddressBook::standard();
        let (tx, secret_key) = (&book.sign(tx), book.secret_key(tx.sender));
        // A runner gives its own root whether or not that is the expected one.
        let (root, logs_hash, exception) = (B256::ZERO, B256::ZERO, None);
        let test = StateTest { genesis, env, tx, secret_key, root, logs_hash, exception };
        let report =
            self.0.run(&export::state_test("dissent", "", &test).ok_or_else(unsupported)?, 1)?;
        let state_root = report.state_root.ok_or_else(|| {
            broken(format!("it gives no stateRoot: {}", report.error.unwrap_or_default()))
        })?;
        let block = Reply::Block(Box::new(Ok(Roots { state_root, ..Roots::default() })));
        Ok(vec![Reply::Opened, Reply::Opened, Reply::Opened, block])
    }
}
