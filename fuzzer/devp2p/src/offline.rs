//! Explains a difference on a block with the clients' libraries, and no network.
//!
//! If they differ on that block too, that is the cause, and the evm lane's account of it is both
//! sharper and the one that known deviations match.

use crate::library::Block;
use anyhow::Result;
use dissent_chain::{Blocks, Genesis, ImportBlock, SealedCase};
use dissent_evm::{Member, Panel, Setup};
use dissent_oracle::{Dispute, Judgement};
use std::sync::Arc;

/// `block` is the first that one of the parties rejects.
pub(crate) fn judge(
    evm: &Setup,
    genesis: &Arc<Genesis>,
    block: &Arc<Block>,
    dispute: Dispute,
) -> Result<Judgement> {
    let live = evm.rules.judge(dispute.clone());
    let Some(parent) =
        block.parent.as_ref().filter(|_| live.is_finding() && block.forgery.is_none())
    else {
        return Ok(live);
    };
    let members = evm.clients.iter().map(|client| Member::in_own_process(client, evm.limits));
    let mut panel = Panel::new(members.collect(), evm.rules.clone());
    let mut examine = |tip: &Arc<Block>| panel.examine(&chain_to(tip, genesis));
    let explained = match examine(block)? {
        Judgement::Known(mut known) => {
            known.retain(|(client, _)| dispute.says(client).is_some());
            // Those without a deviation must still agree.
            let mut rest = dispute.clone();
            for side in &mut rest.sides {
                side.clients.retain(|client, _| known.iter().all(|(excused, _)| excused != client));
            }
            rest.sides.retain(|side| !side.clients.is_empty());
            if rest.is_contested() {
                return Ok(live);
            }
            Judgement::Known(known)
        }
        other => other,
    };
    let is_about_this_block = concerns(&explained, &dispute)
        && (parent.height == 0 || !concerns(&examine(parent)?, &dispute));
    Ok(if is_about_this_block { explained } else { live })
}

fn chain_to(tip: &Arc<Block>, genesis: &Arc<Genesis>) -> SealedCase {
    let imported = |block: &Arc<Block>| ImportBlock { raw: block.raw.encode(), forgery: None };
    let mut blocks: Vec<_> = tip.lineage().filter(|block| block.height > 0).map(imported).collect();
    blocks.reverse();
    SealedCase { genesis: genesis.clone(), blocks: Blocks::Import(blocks) }
}

/// What a bystander makes of a chain explains nothing about the nodes.
fn concerns(judgement: &Judgement, dispute: &Dispute) -> bool {
    let is_party = |client: &String| dispute.says(client).is_some();
    match judgement {
        Judgement::Agreed => false,
        Judgement::Found(finding) => finding.dissenters.iter().any(is_party),
        Judgement::Known(known) => known.iter().any(|(client, _)| is_party(client)),
    }
}
