//! What must hold of a node's chain. To add a property, declare it here and call its check from [`check`].

use crate::{BeaconDevnet, failure};
use alloy_primitives::B256;
use dissent_beacon_peer::api::Finality;
use dissent_live::{Abort, Checked};
use dissent_oracle::{Fact, Property};
use dissent_process::Wait;
use serde::Deserialize;
use serde_json::json;

dissent_oracle::properties! {
    INVALID_BLOCK_IMPORTED = dissent_oracle::INVALID_BLOCK_IMPORTED;
    VALID_BLOCK_NOT_IMPORTED = Property::timeout("valid-block-not-imported", "does not import a valid block: {}");
    FORK_CHOICE = Property::timeout("fork-choice", "its fork choice gives another head");
    HEAD_STATE = Property::new("head-state", "its head has another state");
    FINALITY_GOES_BACK = Property::new("finality-goes-back", "its finality goes back");
    FINAL_OFF_CHAIN = Property::new("finality-off-chain", "it finalises another chain");
    EARLY_FINALITY = Property::new("finality-checkpoint", "it finalises another checkpoint");
    NO_FINALITY = Property::timeout("no-finality", "does not finalise an honest chain");
}

#[derive(Deserialize)]
struct InvalidBlock {
    name: String,
    #[serde(rename = "fault")]
    flaw: String,
}

#[derive(Deserialize)]
struct ExpectedHead {
    state_root: B256,
    #[serde(flatten)]
    finality: Finality,
}

pub fn check(devnet: &mut BeaconDevnet) -> Checked {
    has_the_right_head(devnet)?;
    keeps_finality(devnet)?;
    failure::check_both_alive(devnet)
}

/// Whether the node has a block. It must have no invalid one.
pub(crate) fn holds(devnet: &mut BeaconDevnet, root: B256) -> Checked<bool> {
    let tips = devnet.api.tips()?;
    if let Some(InvalidBlock { name, flaw }) = devnet.spec.call("hold", json!({ "tips": tips }))? {
        let mut mismatch = devnet.mismatch(INVALID_BLOCK_IMPORTED.about(&flaw), "imported", &flaw);
        mismatch.facts.insert(Fact::Forgery, name.into());
        return Err(Abort::Violation(mismatch));
    }
    let store = devnet.store();
    Ok(tips.iter().any(|&tip| store.ancestry(tip).any(|block| block.root == root)))
}

pub(crate) fn await_import(devnet: &mut BeaconDevnet, root: B256, name: &str) -> Checked {
    let imported =
        devnet.poll(Wait::Import { blocks: 1 }, |devnet| Ok(holds(devnet, root)?.then_some(())))?;
    imported.ok_or_else(|| {
        let actual = format!(
            "accepted on gossip, and never imported\n{}",
            devnet.node.launched.last_lines()
        );
        devnet.violation(VALID_BLOCK_NOT_IMPORTED.about(name), &actual, "valid")
    })
}

/// Proposer boost, and votes that count from the next slot on, depend on timing. They wear off
/// while this waits.
fn has_the_right_head(devnet: &mut BeaconDevnet) -> Checked {
    let agreed = devnet.poll(Wait::Import { blocks: 1 }, |devnet| {
        let head = devnet.api.head()?;
        holds(devnet, head.root)?;
        let expected: Option<ExpectedHead> =
            devnet.spec.call("expected", json!({ "head": head.root }))?;
        Ok(expected.map(|expected| (head, expected)))
    })?;
    devnet.refresh_view()?;
    let Some((head, ExpectedHead { state_root, finality })) = agreed else {
        let (head, view) = (devnet.api.head()?, &devnet.view);
        let [actual, expected] = [(head.root, head.slot), (view.head, view.head_slot)]
            .map(|(root, slot)| format!("{root}, of slot {slot}"));
        return Err(devnet.violation(FORK_CHOICE.cause(), &actual, &expected));
    };
    let api = &devnet.api;
    let shown = (api.state_root(head.state_root)?, api.finality(head.state_root)?);
    let expected = (state_root, finality);
    if shown != expected {
        let [shown, expected] = [shown, expected].map(|it| format!("{it:?}"));
        return Err(devnet.violation(HEAD_STATE.cause(), &shown, &expected));
    }
    Ok(())
}

fn keeps_finality(devnet: &mut BeaconDevnet) -> Checked {
    let mut shown = None;
    devnet.poll(Wait::Rpc, |devnet| {
        let finalized = devnet.api.finalized()?;
        holds(devnet, finalized.root)?;
        let (least, most): (u64, u64) = devnet.spec.call("final_slots", json!({}))?;
        let is_timely = (least..=most).contains(&finalized.slot);
        shown = Some((finalized, least, most));
        Ok(is_timely.then_some(()))
    })?;
    let (finalized, least, most) = shown.expect("a poll asks at least once");
    devnet.refresh_view()?;
    let is_on_chain = finalized.slot == 0
        || devnet.store().ancestry(devnet.view.head).any(|block| block.root == finalized.root);
    let property = match () {
        _ if finalized.slot < devnet.final_slot => FINALITY_GOES_BACK,
        _ if !is_on_chain => FINAL_OFF_CHAIN,
        _ if finalized.slot > most => EARLY_FINALITY,
        _ if finalized.slot < least => NO_FINALITY,
        _ => {
            devnet.final_slot = finalized.slot;
            return Ok(());
        }
    };
    let actual = format!("{}, of slot {}", finalized.root, finalized.slot);
    Err(devnet.violation(property.cause(), &actual, &format!("{:?}", devnet.view.finalized)))
}
