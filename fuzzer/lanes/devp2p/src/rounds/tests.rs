//! The property that `docs/extending.md` shows.

use super::accepted_chain::{AcceptedChain, ChainCheck, WrongValue};
use dissent_eth_peer::RpcError;
use dissent_oracle::Property;

dissent_oracle::properties! {
    BLOCK_NUMBER = Property::new("block-number", "eth_blockNumber is not the number of its head");
}

fn block_number(chain: &AcceptedChain) -> Result<Vec<WrongValue>, RpcError> {
    let Some(tip) = chain.blocks.last() else { return Ok(Vec::new()) };
    let shown = chain.rpc.height();
    let wrong = WrongValue::unless_equal(BLOCK_NUMBER.cause(), "", shown, &tip.height)?;
    Ok(Vec::from_iter(wrong))
}

/// It fits `CHAIN_CHECKS`.
const _: ChainCheck = block_number;

#[test]
fn the_manual_shows_this_property_and_a_canary_for_it() {
    let manual = include_str!("../../../../../docs/extending.md");
    let (shown, rest) = manual.split("```rust\n").nth(2).unwrap().split_once("```").unwrap();
    assert!(include_str!("tests.rs").contains(shown), "copy it from this file:\n{shown}");
    assert!(rest.contains(&format!("({:?}, ", PROPERTIES[0].code)));
}
