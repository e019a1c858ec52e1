//! What must hold of a node's chain. To add a property, declare it here and call its check from [`check`].

use crate::BeaconDevnet;
use crate::failure::{self, each_node};
use alloy_primitives::{B256, Bytes, keccak256};
use dissent_beacon_peer::api::{BeaconHeader, StateSummary};
use dissent_beacon_peer::{Checkpoint, SignedBlock};
use dissent_live::{Abort, Checked};
use dissent_oracle::{Fact, Mismatch, Property, Side};
use dissent_process::Wait;
use serde::Deserialize;
use serde_json::json;
use std::time::{Duration, Instant};

/// A node may list a new block a moment before it moves its head there, which looks like an undue boost.
const UNDUE_BOOST_TIME: Duration = Duration::from_millis(100);

dissent_oracle::properties! {
    INVALID_BLOCK_IMPORTED = dissent_oracle::INVALID_BLOCK_IMPORTED;
    VALID_BLOCK_NOT_IMPORTED = Property::timeout("valid-block-not-imported", "does not import a valid block: {}");
    FORK_CHOICE = Property::timeout("fork-choice", "its fork choice gives another head");
    INVALID_HEAD = Property::timeout("invalid-head", "keeps an invalid block as its head");
    PROPOSER_BOOST = Property::timeout("proposer-boost", "its proposer boost gives another head");
    BLOCK_WEIGHT = Property::timeout("block-weight", "its fork choice gives a block another weight");
    JUSTIFIED_CHECKPOINT = Property::timeout("justified-checkpoint", "its fork choice has another justified checkpoint");
    WHOLE_STATE = Property::new("whole-state", "it serves another state for its head");
    OPTIMISTIC_STATUS = Property::timeout("optimistic-status", "calls a block {}");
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
    /// Only an execution node can tell.
    needs_engine: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum HeadVerdict {
    Right(StateSummary),
    /// Its payload is invalid, and the node has not been told so.
    Optimistic {},
    /// The node may have dropped it from its fork choice, so that it is no tip.
    Invalid {
        reason: String,
    },
    /// With a head that would be right, and why.
    Wrong {
        root: B256,
        slot: u64,
        boost: Option<BoostFault>,
        weights: String,
    },
}

/// What alone explains a wrong head.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BoostFault {
    /// A timely block has not been boosted, or not yet.
    Missing,
    /// A late one has.
    Undue,
}

#[derive(Deserialize)]
struct WrongWeight {
    root: B256,
    slot: u64,
    least: u64,
    most: u64,
}

#[derive(Deserialize)]
struct Checkpoints {
    /// Of the oldest and the newest block that a node may call final.
    final_slots: (u64, u64),
    justified: Checkpoint,
}

pub fn check(devnet: &mut BeaconDevnet) -> Checked {
    // The boost ends with its slot, so the heads come first.
    each_node(devnet, has_the_right_head)?;
    each_node(devnet, keeps_finality)?;
    each_node(devnet, shows_the_right_weights)?;
    failure::check_all_alive(devnet)
}

/// Tells the specification what the node holds. It must have no invalid block.
pub(crate) fn read_tips(devnet: &mut BeaconDevnet, node: usize) -> Checked<Vec<B256>> {
    let mut last = None;
    devnet.poll(node, Wait::Import { blocks: 1 }, |devnet| {
        let tips = devnet.nodes[node].api.tips()?;
        let request = json!({ "node": devnet.nodes[node].name, "tips": tips });
        let invalid: Option<InvalidBlock> = devnet.spec.call("hold", request)?;
        // A node may import a block while its engine is still running the payload.
        let may_pass = invalid.as_ref().is_some_and(|it| it.needs_engine);
        last = Some((tips, invalid));
        Ok((!may_pass).then_some(()))
    })?;
    let (tips, invalid) = last.expect("a poll asks at least once");
    invalid.map_or(Ok(tips), |it| Err(invalid_import(devnet, node, &it.name, &it.flaw)))
}

pub(crate) fn invalid_import(
    devnet: &BeaconDevnet,
    node: usize,
    forgery: &str,
    flaw: &str,
) -> Abort {
    let mut mismatch = devnet.mismatch(node, INVALID_BLOCK_IMPORTED.about(flaw), "imported", flaw);
    mismatch.facts.insert(Fact::Forgery, forgery.into());
    mismatch.into()
}

pub(crate) fn holds(devnet: &mut BeaconDevnet, node: usize, root: B256) -> Checked<bool> {
    let (tips, store) = (read_tips(devnet, node)?, devnet.store());
    Ok(tips.iter().any(|&tip| store.ancestry(tip).any(|block| block.root == root)))
}

pub(crate) fn await_import(
    devnet: &mut BeaconDevnet,
    node: usize,
    root: B256,
    name: &str,
) -> Checked {
    let imported = devnet.poll(node, Wait::Import { blocks: 1 }, |devnet| {
        Ok(holds(devnet, node, root)?.then_some(()))
    })?;
    imported.ok_or_else(|| {
        let actual = with_log(devnet, node, "accepted on gossip, and never imported");
        devnet.violation(node, VALID_BLOCK_NOT_IMPORTED.about(name), &actual, "valid")
    })
}

pub(crate) fn await_optimistic(
    devnet: &mut BeaconDevnet,
    node: usize,
    root: B256,
    is_optimistic: bool,
) -> Checked {
    let is_right = devnet.poll(node, Wait::Rpc, |devnet| {
        Ok((devnet.nodes[node].api.is_optimistic(root)? == is_optimistic).then_some(()))
    })?;
    let [actual, expected] =
        [!is_optimistic, is_optimistic].map(|it| format!("execution_optimistic: {it}"));
    let wrong = if is_optimistic {
        "valid before its engine has"
    } else {
        "optimistic after its engine has found it valid"
    };
    is_right
        .ok_or_else(|| devnet.violation(node, OPTIMISTIC_STATUS.about(wrong), &actual, &expected))
}

/// A node often says why it has left a block or a vote out.
fn with_log(devnet: &BeaconDevnet, node: usize, answer: &str) -> String {
    format!("{answer}\n{}", devnet.nodes[node].process.launched.last_lines())
}

fn describe(root: B256, slot: u64) -> String {
    format!("{root}, of slot {slot}")
}

fn judge_head(devnet: &mut BeaconDevnet, node: usize) -> Checked<(BeaconHeader, HeadVerdict)> {
    let own = &devnet.nodes[node];
    // Read first, so that the node has had these answers by the time that it shows its head.
    let told = own.relay.rejections().into_iter().filter(|(_, answer)| !answer.is_withheld);
    let invalid = Vec::from_iter(told.map(|(hash, _)| hash));
    let head = own.api.head()?;
    let request = json!({ "node": own.name, "head": head.root, "invalid_payloads": invalid });
    read_tips(devnet, node)?;
    Ok((head, devnet.spec.call("expected", request)?))
}

/// A node counts votes late, so it has some time to reach the right head. The boost does not last that long.
fn has_the_right_head(devnet: &mut BeaconDevnet, node: usize) -> Checked {
    let (timer, mut last) = (devnet.nodes[node].process.launched.timer().clone(), None);
    let mut why = String::new();
    let mut boost_deadline = timer.deadline(Wait::Forward);
    let mut undue_since = None;
    devnet.poll(node, Wait::Import { blocks: 1 }, |devnet| {
        let has_had_time = boost_deadline.has_passed();
        let has_lasted = undue_since.is_some_and(|it: Instant| it.elapsed() > UNDUE_BOOST_TIME);
        let (head, verdict) = judge_head(devnet, node)?;
        let is_undue = matches!(verdict, HeadVerdict::Wrong { boost: Some(BoostFault::Undue), .. });
        undue_since = is_undue.then(|| undue_since.unwrap_or_else(Instant::now));
        if !matches!(verdict, HeadVerdict::Wrong { boost: Some(BoostFault::Missing), .. }) {
            boost_deadline.restart();
        }
        let (is_decided, wrong) = match verdict {
            HeadVerdict::Optimistic {} => (true, None),
            HeadVerdict::Invalid { reason } => {
                why = format!(", since {reason}");
                (
                    false,
                    Some((INVALID_HEAD, describe(head.root, head.slot), "another block".into())),
                )
            }
            HeadVerdict::Wrong { root, slot, boost, weights } => {
                why = weights;
                let is_of_boost = match boost {
                    Some(BoostFault::Missing) => has_had_time,
                    Some(BoostFault::Undue) => has_lasted,
                    None => false,
                };
                let property = if is_of_boost { PROPOSER_BOOST } else { FORK_CHOICE };
                (
                    is_of_boost,
                    Some((property, describe(head.root, head.slot), describe(root, slot))),
                )
            }
            // The head may have moved between the two questions.
            HeadVerdict::Right(expected) => match devnet.nodes[node].api.head_state()? {
                shown if shown == expected => (true, None),
                shown => (false, Some((HEAD_STATE, format!("{shown:?}"), format!("{expected:?}")))),
            },
        };
        last = wrong;
        Ok(is_decided.then_some(()))
    })?;
    devnet.refresh_view()?;
    let Some((property, actual, expected)) = last else { return Ok(()) };
    let why = if property.code == HEAD_STATE.code { "" } else { &why };
    let actual = with_log(devnet, node, &actual);
    let mut mismatch =
        devnet.mismatch(node, property.cause(), &actual, &format!("{expected}{why}"));
    for other in &devnet.nodes {
        let head = other.api.head().map(|it| describe(it.root, it.slot));
        let answer =
            head.ok().filter(|it| *it == expected && other.name != devnet.nodes[node].name);
        mismatch.sides[0].clients.extend(answer.map(|it| (other.name.clone(), it)));
    }
    Err(mismatch.into())
}

fn checkpoints(devnet: &mut BeaconDevnet, node: usize) -> Checked<Checkpoints> {
    Ok(devnet.spec.call("checkpoints", json!({ "node": devnet.nodes[node].name }))?)
}

/// A wrong weight seldom changes the head.
fn shows_the_right_weights(devnet: &mut BeaconDevnet, node: usize) -> Checked {
    if !devnet.nodes[node].quirks.shows_weights {
        return Ok(());
    }
    let mut last = None;
    devnet.poll(node, Wait::Import { blocks: 1 }, |devnet| {
        let head = devnet.nodes[node].api.head()?;
        let dump = devnet.nodes[node].api.fork_choice()?;
        read_tips(devnet, node)?;
        let justified = checkpoints(devnet, node)?.justified;
        let request = json!({ "node": devnet.nodes[node].name, "weights": dump.weights });
        last = if dump.justified.epoch > 0 && dump.justified != justified
            || dump.justified.epoch < justified.epoch
        {
            let [actual, expected] =
                [dump.justified, justified].map(|it| format!("{} in epoch {}", it.root, it.epoch));
            Some((JUSTIFIED_CHECKPOINT, actual, expected))
        } else if !dump.weights.contains_key(&head.root) {
            let actual = format!("no weight for its head, {}", describe(head.root, head.slot));
            Some((BLOCK_WEIGHT, actual, "a weight for each block".into()))
        } else {
            let wrong: Option<WrongWeight> = devnet.spec.call("wrong_weight", request)?;
            wrong.map(|WrongWeight { root, slot, least, most }| {
                let actual = format!("{} gwei for {}", dump.weights[&root], describe(root, slot));
                (BLOCK_WEIGHT, actual, format!("from {least} to {most} gwei"))
            })
        };
        Ok(last.is_none().then_some(()))
    })?;
    last.map_or(Ok(()), |(property, actual, expected)| {
        Err(devnet.violation(node, property.cause(), &with_log(devnet, node, &actual), &expected))
    })
}

fn keeps_finality(devnet: &mut BeaconDevnet, node: usize) -> Checked {
    let mut shown = None;
    devnet.poll(node, Wait::Rpc, |devnet| {
        let finalized = devnet.nodes[node].api.finalized()?;
        let (least, most) = checkpoints(devnet, node)?.final_slots;
        let is_timely = (least..=most).contains(&finalized.slot);
        if !is_timely {
            judge_head(devnet, node)?;
        }
        shown = Some((finalized, least, most));
        Ok(is_timely.then_some(()))
    })?;
    let (finalized, least, most) = shown.expect("a poll asks at least once");
    devnet.refresh_view()?;
    // Genesis is in the store only as a parent.
    let is_final = |block: &SignedBlock| [block.root, block.parent].contains(&finalized.root);
    let is_on_chain = devnet.store().ancestry(devnet.view.head).any(is_final);
    let property = match () {
        _ if finalized.slot < devnet.nodes[node].final_slot => FINALITY_GOES_BACK,
        _ if !is_on_chain => FINAL_OFF_CHAIN,
        _ if finalized.slot > most => EARLY_FINALITY,
        _ if finalized.slot < least => NO_FINALITY,
        _ => {
            devnet.nodes[node].final_slot = finalized.slot;
            return Ok(());
        }
    };
    let (actual, expected) = (
        describe(finalized.root, finalized.slot),
        format!("a block from slot {least} to slot {most}"),
    );
    Err(devnet.violation(node, property.cause(), &actual, &expected))
}

/// After honest blocks with every vote, no legal difference between two nodes is left. A node may show a
/// state's root without having that state, so each has to give the whole of it.
pub(crate) fn compare_whole_states(devnet: &mut BeaconDevnet) -> Checked {
    let expected: Bytes = devnet.spec.call("head_state", json!({}))?;
    let describe =
        |state: &[u8]| format!("{} bytes with the Keccak hash {}", state.len(), keccak256(state));
    let mut answers = vec![(devnet.spec.name.clone(), true, describe(&expected))];
    each_node(devnet, |devnet, node| {
        let state = devnet.nodes[node].api.whole_head_state()?;
        answers.push((devnet.nodes[node].name.clone(), state == expected, describe(&state)));
        Ok(())
    })?;
    let sides = Side::group(answers, |is_right| !is_right);
    let mismatch = Mismatch { sides, ..devnet.mismatch(0, WHOLE_STATE.cause(), "", "") };
    if mismatch.breaks_rule() { Err(mismatch.into()) } else { Ok(()) }
}
