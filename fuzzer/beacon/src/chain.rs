//! What must hold of a node's chain. To add a property, call it from [`Devnet::check`].

use crate::api::Finality;
use crate::devnet::Devnet;
use crate::failure::{Outcome, Trouble};
use crate::properties::{
    EARLY_FINALITY, FINAL_OFF_CHAIN, FINALITY_GOES_BACK, FORK_CHOICE, HEAD_STATE,
    INVALID_BLOCK_IMPORTED, NO_FINALITY, VALID_BLOCK_NOT_IMPORTED,
};
use alloy_primitives::B256;
use dissent_devnet::Wait;
use dissent_oracle::Fact;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Invalid {
    name: String,
    fault: String,
}

#[derive(Deserialize)]
struct Expected {
    state_root: B256,
    #[serde(flatten)]
    finality: Finality,
}

impl Devnet {
    pub(crate) fn check(&mut self) -> Outcome {
        self.has_the_right_head()?;
        self.keeps_finality()?;
        self.both_live()
    }

    /// Whether the node has a block. It must have no invalid one.
    pub(crate) fn holds(&mut self, root: B256) -> Outcome<bool> {
        let tips = self.api.tips()?;
        if let Some(Invalid { name, fault }) = self.spec.call("hold", json!({ "tips": tips }))? {
            let mut dispute =
                self.dispute(INVALID_BLOCK_IMPORTED.about(&fault), "imported".into(), fault);
            dispute.facts.insert(Fact::Forgery, name.into());
            return Err(Trouble::Breach(dispute));
        }
        let library = self.library();
        Ok(tips.iter().any(|&tip| library.ancestry(tip).any(|block| block.root == root)))
    }

    pub(crate) fn await_import(&mut self, root: B256, name: &str) -> Outcome {
        let imported =
            self.poll(Wait::Import { blocks: 1 }, |devnet| Ok(devnet.holds(root)?.then_some(())))?;
        imported.ok_or_else(|| {
            let does =
                format!("accepted on gossip, and never imported\n{}", self.node.last_lines());
            self.breach(VALID_BLOCK_NOT_IMPORTED.about(name), does, "valid".into())
        })
    }

    /// Proposer boost, and votes that count from the next slot on, depend on timing. They wear off
    /// while this waits.
    fn has_the_right_head(&mut self) -> Outcome {
        let agreed = self.poll(Wait::Import { blocks: 1 }, |devnet| {
            let head = devnet.api.head()?;
            devnet.holds(head.root)?;
            let expected: Option<Expected> =
                devnet.spec.call("expected", json!({ "head": head.root }))?;
            Ok(expected.map(|expected| (head, expected)))
        })?;
        self.look()?;
        let Some((head, Expected { state_root, finality })) = agreed else {
            let (head, view) = (self.api.head()?, &self.view);
            let [does, should] = [(head.root, head.slot), (view.head, view.head_slot)]
                .map(|(root, slot)| format!("{root}, of slot {slot}"));
            return Err(self.breach(FORK_CHOICE.cause(), does, should));
        };
        let (shown, right) = (
            (self.api.state_root(head.state_root)?, self.api.finality(head.state_root)?),
            (state_root, finality),
        );
        if shown != right {
            return Err(self.breach(
                HEAD_STATE.cause(),
                format!("{shown:?}"),
                format!("{right:?}"),
            ));
        }
        Ok(())
    }

    fn keeps_finality(&mut self) -> Outcome {
        let mut shown = None;
        self.poll(Wait::Rpc, |devnet| {
            let finalized = devnet.api.finalized()?;
            devnet.holds(finalized.root)?;
            let (least, most): (u64, u64) = devnet.spec.call("final_slots", json!({}))?;
            let is_timely = (least..=most).contains(&finalized.slot);
            shown = Some((finalized, least, most));
            Ok(is_timely.then_some(()))
        })?;
        let (finalized, least, most) = shown.expect("a poll asks at least once");
        self.look()?;
        let is_on_chain = finalized.slot == 0
            || self.library().ancestry(self.view.head).any(|block| block.root == finalized.root);
        let property = match () {
            _ if finalized.slot < self.final_slot => FINALITY_GOES_BACK,
            _ if !is_on_chain => FINAL_OFF_CHAIN,
            _ if finalized.slot > most => EARLY_FINALITY,
            _ if finalized.slot < least => NO_FINALITY,
            _ => {
                self.final_slot = finalized.slot;
                return Ok(());
            }
        };
        let does = format!("{}, of slot {}", finalized.root, finalized.slot);
        Err(self.breach(property.cause(), does, format!("{:?}", self.view.finalized)))
    }
}
