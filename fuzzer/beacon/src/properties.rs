//! What must hold of a node's chain. To add a property, call it from [`Devnet::check`].

use crate::api::Finality;
use crate::devnet::{Devnet, Outcome, Trouble};
use alloy_primitives::B256;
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
        self.keeps_finality()
    }

    /// Whether the node has a block. It must have no invalid one.
    pub(crate) fn holds(&mut self, root: B256) -> Outcome<bool> {
        let tips = self.api.tips()?;
        if let Some(Invalid { name, fault }) = self.spec.call("hold", json!({ "tips": tips }))? {
            let mut dispute = self.dispute(
                format!("imports an invalid block: {fault}"),
                "imported".into(),
                fault,
            );
            dispute.facts.insert(dissent_oracle::Fact::Forgery, name.into());
            return Err(Trouble::Breach(dispute));
        }
        let library = self.library();
        Ok(tips.iter().any(|&tip| library.ancestry(tip).any(|block| block.root == root)))
    }

    pub(crate) fn await_import(&mut self, root: B256, name: &str) -> Outcome {
        let imported = self.poll(self.time, |devnet| Ok(devnet.holds(root)?.then_some(())))?;
        imported.ok_or_else(|| {
            let does =
                format!("accepted on gossip, and never imported\n{}", self.node.last_lines());
            Trouble::Breach(self.dispute(
                format!("does not import a valid block: {name}"),
                does,
                "valid".into(),
            ))
        })
    }

    /// Proposer boost, and votes that count from the next slot on, depend on timing. They wear off
    /// while this waits.
    fn has_the_right_head(&mut self) -> Outcome {
        let agreed = self.poll(self.time, |devnet| {
            let head = devnet.api.header("head")?;
            devnet.holds(head.root)?;
            let expected: Option<Expected> =
                devnet.spec.call("expected", json!({ "head": head.root }))?;
            Ok(expected.map(|expected| (head, expected)))
        })?;
        self.look()?;
        let Some((head, Expected { state_root, finality })) = agreed else {
            let (head, view) = (self.api.header("head")?, &self.view);
            let [does, should] = [(head.root, head.slot), (view.head, view.head_slot)]
                .map(|(root, slot)| format!("{root}, of slot {slot}"));
            return Err(Trouble::Breach(self.dispute(
                "its fork choice gives another head".into(),
                does,
                should,
            )));
        };
        let (shown, right) = (
            (self.api.state_root(head.state_root)?, self.api.finality(head.state_root)?),
            (state_root, finality),
        );
        if shown != right {
            return Err(Trouble::Breach(self.dispute(
                "its head has another state".into(),
                format!("{shown:?}"),
                format!("{right:?}"),
            )));
        }
        Ok(())
    }

    fn keeps_finality(&mut self) -> Outcome {
        let show = |devnet: &mut Self| -> Outcome<_> {
            let finalized = devnet.api.header("finalized")?;
            devnet.holds(finalized.root)?;
            let (least, most): (u64, u64) = devnet.spec.call("final_slots", json!({}))?;
            Ok(((least..=most).contains(&finalized.slot), finalized))
        };
        self.poll(self.time, |devnet| Ok(show(devnet)?.0.then_some(())))?;
        let (is_timely, finalized) = show(self)?;
        let is_on_chain = finalized.slot == 0
            || self.library().ancestry(self.view.head).any(|block| block.root == finalized.root);
        let cause = match () {
            _ if finalized.slot < self.final_slot => "its finality goes back",
            _ if !is_on_chain => "it finalises another chain",
            _ if !is_timely => "it finalises another checkpoint",
            _ => {
                self.final_slot = finalized.slot;
                return Ok(());
            }
        };
        let (does, should) = (
            format!("{}, of slot {}", finalized.root, finalized.slot),
            format!("{:?}", self.view.finalized),
        );
        Err(Trouble::Breach(self.dispute(cause.into(), does, should)))
    }
}
