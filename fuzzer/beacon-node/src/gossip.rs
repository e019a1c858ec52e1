//! Sends one gossip message, and holds the node's verdict against the specification's.

use crate::devnet::since_1970;
use crate::{BeaconDevnet, chain, message_kind};
use alloy_primitives::{B256, Bytes};
use anyhow::{Context, Result, anyhow};
use dissent_beacon_peer::BeaconPeer;
use dissent_beacon_peer::api::GossipVerdict;
use dissent_live::Checked;
use dissent_oracle::{Check, ClientResult, InconclusiveReason, Property};
use dissent_process::Wait;
use fastrand::Rng;
use serde::Deserialize;
use serde_json::json;
use std::time::Duration;

dissent_oracle::properties! {
    INVALID_GOSSIP_ACCEPTED = Property::new("invalid-gossip", "accepts a gossip {}");
    NOT_SNAPPY = Property::new("not-snappy", "accepts gossip that is not snappy");
    VALID_GOSSIP_REFUSED = Property::new("valid-gossip", "does not accept valid gossip: {}");
    VALID_GOSSIP_UNJUDGED = Property::timeout("valid-gossip-unjudged", "gives no verdict on valid gossip: {}");
    /// It penalises peers that may be honest.
    REJECTS_FOR_IGNORE = Property::new("rejects-for-ignore", "rejects a gossip {}");
    /// It spares peers that cannot be.
    IGNORES_FOR_REJECT = Property::new("ignores-for-reject", "ignores a gossip {}");
}

/// The group of counters that has each message and its answers.
pub const MESSAGE_COUNTERS: &str = "beacon_messages";
/// The one kind of gossip that the specification does not write.
pub const BAD_SNAPPY: &str = "gossip:bad-snappy";
/// How far the moment at which a node reads its clock may lie outside the exchange.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// No rule's window of time is shorter.
const CLOCK_STEP_MS: usize = 500;
/// Listing its metrics costs a node more than judging a message, so it is not asked at once.
const FIRST_POLL_DELAY: Duration = Duration::from_millis(8);

#[derive(Deserialize)]
pub(crate) struct GossipMessage {
    topic: String,
    ssz: Bytes,
}

#[derive(Deserialize)]
struct SpecVerdict {
    /// The node's own, wherever that is legal.
    verdict: GossipVerdict,
    rule: String,
    /// What sets the message apart, if not its name.
    r#trait: Option<String>,
    /// A valid block that the node must now import.
    due: Option<B256>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    Honest,
    Hostile,
}

/// What came of publishing a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GossipReaction {
    Judged(GossipVerdict),
    /// The node listens to the topic, kept a peer that has done no wrong, and gave no verdict.
    Silent,
    /// It may have had the right not to look at the message, or several counts rose.
    Unknown(InconclusiveReason),
}

impl GossipReaction {
    pub fn verdict(self) -> Option<GossipVerdict> {
        if let Self::Judged(verdict) = self { Some(verdict) } else { None }
    }

    pub fn name(self) -> &'static str {
        self.verdict().map_or("no verdict", GossipVerdict::name)
    }

    /// Where it breaks no rule.
    fn result(self) -> ClientResult {
        match self {
            Self::Judged(_) => ClientResult::Passed,
            Self::Silent => InconclusiveReason::NoVerdict.into(),
            Self::Unknown(reason) => reason.into(),
        }
    }
}

/// Gives the node's reaction, or nothing if there is no such message to write now.
pub fn send(
    devnet: &mut BeaconDevnet,
    name: &str,
    variant: u32,
) -> Checked<Option<GossipReaction>> {
    // Changing identity takes time, in which a message would grow old.
    devnet.hostile()?;
    let written = if name == BAD_SNAPPY { "attestation" } else { name };
    let request = json!({ "name": written, "variant": variant });
    let Some(message) = devnet.spec.call::<Option<GossipMessage>>("message", request)? else {
        return Ok(None);
    };
    if name == BAD_SNAPPY {
        return send_bad_snappy(devnet, &message, &mut Rng::with_seed(variant.into())).map(Some);
    }
    let reaction = publish_and_check(devnet, name, &message, Sender::Hostile);
    // A block can turn out invalid after its verdict, and its sender is then dropped at any time.
    devnet.hostile.take_if(|_| message.topic == "beacon_block");
    reaction.map(Some)
}

pub(crate) fn publish_and_check(
    devnet: &mut BeaconDevnet,
    name: &str,
    message: &GossipMessage,
    sender: Sender,
) -> Checked<GossipReaction> {
    if message.topic == "beacon_block" {
        devnet.refresh_view()?;
        devnet.traffic.add(&["blocks_served"], 1);
    }
    let sent = since_1970() - CLOCK_SLACK;
    let reaction = publish(devnet, &message.topic, compress(&message.ssz)?, sender)?;
    let [first, last] = [sent, since_1970() + CLOCK_SLACK].map(|time| time.as_millis() as u64);
    // A message that was valid when it was sent is owed a verdict, even if it has since grown old.
    let times: Vec<_> = match reaction {
        GossipReaction::Silent => vec![first],
        _ => (first..last).step_by(CLOCK_STEP_MS).chain([last]).collect(),
    };
    let request =
        json!({ "given": reaction.verdict().map(GossipVerdict::name), "times_ms": times });
    let SpecVerdict { verdict: expected, rule, r#trait, due } =
        devnet.spec.call("judge", request)?;
    if let Some(root) = due {
        chain::await_import(devnet, root, name)?;
    }
    let broken = format!("{} that it must {}: {rule}", message_kind(name), expected.name());
    let shared =
        r#trait.as_ref().map(|it| format!("message that it must {}: {it}", expected.name()));
    let cause = match (reaction, expected) {
        (GossipReaction::Silent, GossipVerdict::Accept) => {
            VALID_GOSSIP_UNJUDGED.about(message_kind(name))
        }
        (GossipReaction::Judged(given), _) if given != expected => match (given, expected) {
            (GossipVerdict::Accept, _) => INVALID_GOSSIP_ACCEPTED.about(broken),
            (_, GossipVerdict::Accept) => {
                VALID_GOSSIP_REFUSED.about(r#trait.as_deref().unwrap_or(name))
            }
            (GossipVerdict::Reject, _) => REJECTS_FOR_IGNORE.about(shared.unwrap_or(broken)),
            (GossipVerdict::Ignore, _) => IGNORES_FOR_REJECT.about(shared.unwrap_or(broken)),
        },
        _ => {
            devnet.note(Check::Gossip, reaction.result());
            return Ok(reaction);
        }
    };
    let mismatch = devnet.mismatch(cause, reaction.name(), &format!("{}: {rule}", expected.name()));
    Err(devnet.recoverable(Check::Gossip, name, mismatch))
}

fn send_bad_snappy(
    devnet: &mut BeaconDevnet,
    message: &GossipMessage,
    rng: &mut Rng,
) -> Checked<GossipReaction> {
    let whole = compress(&message.ssz)?;
    // Raw snappy has no checksum, so most changes leave it readable.
    let (data, error) = loop {
        let mut data = whole.clone();
        mangle(&mut data, rng);
        if let Err(error) = snap::raw::Decoder::new().decompress_vec(&data) {
            break (data, error);
        }
    };
    let reaction = publish(devnet, &message.topic, data, Sender::Hostile)?;
    if reaction == GossipReaction::Judged(GossipVerdict::Accept) {
        let mismatch =
            devnet.mismatch(NOT_SNAPPY.cause(), reaction.name(), &format!("reject: {error}"));
        return Err(devnet.recoverable(Check::Gossip, BAD_SNAPPY, mismatch));
    }
    devnet.note(Check::Gossip, reaction.result());
    Ok(reaction)
}

fn publish(
    devnet: &mut BeaconDevnet,
    topic: &str,
    data: Vec<u8>,
    sender: Sender,
) -> Checked<GossipReaction> {
    let reaction = await_verdict(devnet, &devnet.topic(topic), data, sender)?;
    let counter = if reaction.verdict().is_some() { "verdicts" } else { "no_verdict" };
    devnet.traffic.add(&[counter], 1);
    if let Some(verdict) = reaction.verdict() {
        devnet.rejected_messages += u32::from(verdict == GossipVerdict::Reject);
        return Ok(reaction);
    }
    // It may still come, and must not pass for the next message's.
    let counts = std::mem::take(&mut devnet.verdicts);
    if reaction == GossipReaction::Silent && counts.iter().all(|&count| count == 0) {
        return Err(anyhow!("it counts no verdicts; check node.verdicts in its manifest").into());
    }
    *(if sender == Sender::Honest { &mut devnet.honest } else { &mut devnet.hostile }) = None;
    Ok(reaction)
}

/// One message is in flight at a time, so the count that rises is its verdict.
fn await_verdict(
    devnet: &mut BeaconDevnet,
    topic: &str,
    data: Vec<u8>,
    sender: Sender,
) -> Checked<GossipReaction> {
    let has_ended = |devnet: &BeaconDevnet| peer(devnet, sender).is_ok_and(|peer| peer.has_ended());
    let listens =
        |devnet: &BeaconDevnet| peer(devnet, sender).is_ok_and(|peer| peer.is_subscribed(topic));
    devnet.poll(Wait::Rpc, |devnet| Ok((listens(devnet) || has_ended(devnet)).then_some(())))?;
    if !listens(devnet) {
        return Ok(GossipReaction::Unknown(InconclusiveReason::NotListening));
    }
    if devnet.verdicts.is_empty() {
        devnet.verdicts = devnet.api.verdicts()?;
    }
    peer(devnet, sender)?.publish(topic, data);
    std::thread::sleep(FIRST_POLL_DELAY);
    let before = devnet.verdicts.clone();
    let has_judged = |devnet: &mut BeaconDevnet| -> Checked<bool> {
        devnet.verdicts = devnet.api.verdicts()?;
        Ok(devnet.verdicts != before)
    };
    let wait = Wait::Import { blocks: 1 };
    devnet.poll(wait, |devnet| Ok((has_judged(devnet)? || has_ended(devnet)).then_some(())))?;
    if devnet.verdicts == before {
        // It can drop a peer before it has counted the verdict.
        devnet.poll(Wait::Exit, |devnet| Ok(has_judged(devnet)?.then_some(())))?;
    }
    let counts = GossipVerdict::ALL.into_iter().zip(devnet.verdicts.iter().zip(&before));
    let risen: Vec<_> = counts.filter(|(_, (now, before))| now != before).collect();
    // A node may mute a peer that has offended.
    let is_trusted = sender == Sender::Honest || devnet.rejected_messages == 0;
    Ok(match risen[..] {
        [(verdict, _)] => GossipReaction::Judged(verdict),
        [] if !listens(devnet) => GossipReaction::Unknown(InconclusiveReason::NotListening),
        [] if is_trusted => GossipReaction::Silent,
        _ => GossipReaction::Unknown(InconclusiveReason::NoVerdict),
    })
}

fn peer(devnet: &BeaconDevnet, sender: Sender) -> Result<&BeaconPeer> {
    let peer = if sender == Sender::Honest { &devnet.honest } else { &devnet.hostile };
    peer.as_ref().context("no peer is connected")
}

pub fn compress(ssz: &[u8]) -> Result<Vec<u8>> {
    Ok(snap::raw::Encoder::new().compress_vec(ssz)?)
}

/// Cuts it short, or flips a bit, most often near the start where lengths and checksums are.
pub fn mangle(data: &mut Vec<u8>, rng: &mut Rng) {
    let reach = if rng.bool() { data.len() } else { data.len().min(24) };
    let at = rng.usize(..reach);
    if rng.u8(..4) == 0 { data.truncate(at.max(1)) } else { data[at] ^= 1 << rng.u8(..8) }
}
