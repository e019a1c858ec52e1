//! Sends one gossip message, and holds the node's verdict against the specification's.

use crate::LANE;
use crate::api::Verdict;
use crate::devnet::{Devnet, since_1970};
use crate::failure::Outcome;
use crate::peer::Peer;
use crate::properties::{
    IGNORES_FOR_REJECT, INVALID_GOSSIP_ACCEPTED, NOT_SNAPPY, REJECTS_FOR_IGNORE,
    VALID_GOSSIP_REFUSED, VALID_GOSSIP_UNJUDGED,
};
use alloy_primitives::{B256, Bytes, hex};
use anyhow::{Context, Result, anyhow};
use dissent_devnet::Wait;
use dissent_oracle::{Check, ClientResult, Reason};
use fastrand::Rng;
use serde::Deserialize;
use serde_json::json;
use std::time::Duration;

/// The one kind of gossip that the specification does not write.
pub(crate) const BAD_SNAPPY: &str = "gossip:bad-snappy";
/// How far the moment at which a node reads its clock may lie outside the exchange.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// No rule's window of time is shorter.
const CLOCK_STEP_MS: usize = 500;
/// Listing its metrics costs a node more than judging a message, so it is not asked at once.
const HEAD_START: Duration = Duration::from_millis(8);

#[derive(Deserialize)]
pub(crate) struct Post {
    topic: String,
    ssz: Bytes,
}

#[derive(Deserialize)]
struct Ruling {
    /// The node's own, wherever that is legal.
    verdict: Verdict,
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
pub(crate) enum Reaction {
    Judged(Verdict),
    /// The node listens to the topic, kept a peer that has done no wrong, and gave no verdict.
    Silent,
    /// It may have had the right not to look at the message, or several counts rose.
    Unknown(Reason),
}

impl Reaction {
    pub(crate) fn verdict(self) -> Option<Verdict> {
        if let Self::Judged(verdict) = self { Some(verdict) } else { None }
    }

    pub(crate) fn name(self) -> &'static str {
        self.verdict().map_or("no verdict", Verdict::name)
    }

    /// Where it breaks no rule.
    fn result(self) -> ClientResult {
        match self {
            Self::Judged(_) => ClientResult::Passed,
            Self::Silent => Reason::NoVerdict.into(),
            Self::Unknown(reason) => reason.into(),
        }
    }
}

impl Devnet {
    pub(crate) fn topic(&self, name: &str) -> String {
        format!("/eth2/{}/{name}/ssz_snappy", hex::encode(self.library().status.digest))
    }

    /// Gives the node's reaction, or nothing if there is no such message to write now.
    pub(crate) fn gossip(&mut self, name: &str, variant: u32) -> Outcome<Option<Reaction>> {
        // Changing identity takes time, in which a message would grow old.
        self.hostile()?;
        let written = if name == BAD_SNAPPY { "attestation" } else { name };
        let request = json!({ "name": written, "variant": variant });
        let Some(post) = self.spec.call::<Option<Post>>("message", request)? else {
            return Ok(None);
        };
        if name == BAD_SNAPPY {
            return self.spoil(&post, &mut Rng::with_seed(variant.into())).map(Some);
        }
        let reaction = self.post(name, &post, Sender::Hostile);
        // A block can turn out invalid after its verdict, and its sender is then dropped at any time.
        self.hostile.take_if(|_| post.topic == "beacon_block");
        reaction.map(Some)
    }

    pub(crate) fn post(&mut self, name: &str, post: &Post, sender: Sender) -> Outcome<Reaction> {
        if post.topic == "beacon_block" {
            self.look()?;
            self.tally.add(&["lanes", LANE, "blocks_served"], 1);
        }
        let sent = since_1970() - CLOCK_SLACK;
        let reaction = self.publish(&post.topic, compress(&post.ssz)?, sender)?;
        let [first, last] = [sent, since_1970() + CLOCK_SLACK].map(|time| time.as_millis() as u64);
        // A message that was valid when it was sent is owed a verdict, even if it has since grown old.
        let times: Vec<_> = match reaction {
            Reaction::Silent => vec![first],
            _ => (first..last).step_by(CLOCK_STEP_MS).chain([last]).collect(),
        };
        let request = json!({ "given": reaction.verdict().map(Verdict::name), "times_ms": times });
        let Ruling { verdict: right, rule, r#trait, due } = self.spec.call("judge", request)?;
        if let Some(root) = due {
            self.await_import(root, name)?;
        }
        let broken = format!("{} that it must {}: {rule}", kind(name), right.name());
        let shared =
            r#trait.as_ref().map(|it| format!("message that it must {}: {it}", right.name()));
        let cause = match (reaction, right) {
            (Reaction::Silent, Verdict::Accept) => VALID_GOSSIP_UNJUDGED.about(kind(name)),
            (Reaction::Judged(given), _) if given != right => match (given, right) {
                (Verdict::Accept, _) => INVALID_GOSSIP_ACCEPTED.about(broken),
                (_, Verdict::Accept) => {
                    VALID_GOSSIP_REFUSED.about(r#trait.as_deref().unwrap_or(name))
                }
                (Verdict::Reject, _) => REJECTS_FOR_IGNORE.about(shared.unwrap_or(broken)),
                (Verdict::Ignore, _) => IGNORES_FOR_REJECT.about(shared.unwrap_or(broken)),
            },
            _ => {
                self.note(Check::Gossip, reaction.result());
                return Ok(reaction);
            }
        };
        let dispute =
            self.dispute(cause, reaction.name().into(), format!("{}: {rule}", right.name()));
        Err(self.slip(Check::Gossip, name, dispute))
    }

    fn spoil(&mut self, post: &Post, rng: &mut Rng) -> Outcome<Reaction> {
        let whole = compress(&post.ssz)?;
        // Raw snappy has no checksum, so most changes leave it readable.
        let (data, error) = loop {
            let mut data = whole.clone();
            mangle(&mut data, rng);
            if let Err(error) = snap::raw::Decoder::new().decompress_vec(&data) {
                break (data, error);
            }
        };
        let reaction = self.publish(&post.topic, data, Sender::Hostile)?;
        if reaction == Reaction::Judged(Verdict::Accept) {
            let dispute = self.dispute(
                NOT_SNAPPY.cause(),
                reaction.name().into(),
                format!("reject: {error}"),
            );
            return Err(self.slip(Check::Gossip, BAD_SNAPPY, dispute));
        }
        self.note(Check::Gossip, reaction.result());
        Ok(reaction)
    }

    fn publish(&mut self, topic: &str, data: Vec<u8>, sender: Sender) -> Outcome<Reaction> {
        let reaction = self.await_verdict(&self.topic(topic), data, sender)?;
        let counter = if reaction.verdict().is_some() { "verdicts" } else { "no_verdict" };
        self.tally.add(&["lanes", LANE, counter], 1);
        if let Some(verdict) = reaction.verdict() {
            self.offences += u32::from(verdict == Verdict::Reject);
            return Ok(reaction);
        }
        // It may still come, and must not pass for the next message's.
        let counts = std::mem::take(&mut self.verdicts);
        if reaction == Reaction::Silent && counts.iter().all(|&count| count == 0) {
            return Err(
                anyhow!("it counts no verdicts; check node.verdicts in its manifest").into()
            );
        }
        *(if sender == Sender::Honest { &mut self.honest } else { &mut self.hostile }) = None;
        Ok(reaction)
    }

    /// One message is in flight at a time, so the count that rises is its verdict.
    fn await_verdict(&mut self, topic: &str, data: Vec<u8>, sender: Sender) -> Outcome<Reaction> {
        let has_ended = |devnet: &Self| devnet.peer(sender).is_ok_and(|peer| peer.end().is_some());
        let listens = |devnet: &Self| devnet.peer(sender).is_ok_and(|peer| peer.is_heard_on(topic));
        self.poll(Wait::Rpc, |devnet| Ok((listens(devnet) || has_ended(devnet)).then_some(())))?;
        if !listens(self) {
            return Ok(Reaction::Unknown(Reason::NotListening));
        }
        if self.verdicts.is_empty() {
            self.verdicts = self.api.verdicts()?;
        }
        self.peer(sender)?.publish(topic, data);
        std::thread::sleep(HEAD_START);
        let before = self.verdicts.clone();
        let has_judged = |devnet: &mut Self| -> Outcome<bool> {
            devnet.verdicts = devnet.api.verdicts()?;
            Ok(devnet.verdicts != before)
        };
        let wait = Wait::Import { blocks: 1 };
        self.poll(wait, |devnet| Ok((has_judged(devnet)? || has_ended(devnet)).then_some(())))?;
        if self.verdicts == before {
            // It can drop a peer before it has counted the verdict.
            self.poll(Wait::Exit, |devnet| Ok(has_judged(devnet)?.then_some(())))?;
        }
        let counts = Verdict::ALL.into_iter().zip(self.verdicts.iter().zip(&before));
        let risen: Vec<_> = counts.filter(|(_, (now, before))| now != before).collect();
        // A node may mute a peer that has offended.
        let is_trusted = sender == Sender::Honest || self.offences == 0;
        Ok(match risen[..] {
            [(verdict, _)] => Reaction::Judged(verdict),
            [] if !listens(self) => Reaction::Unknown(Reason::NotListening),
            [] if is_trusted => Reaction::Silent,
            _ => Reaction::Unknown(Reason::NoVerdict),
        })
    }

    fn peer(&self, sender: Sender) -> Result<&Peer> {
        let peer = if sender == Sender::Honest { &self.honest } else { &self.hostile };
        peer.as_ref().context("no peer is connected")
    }
}

/// As in `attestation`, for `attestation.data.slot` or `attestation:late`.
pub fn kind(message: &str) -> &str {
    message.split(['.', ':']).next().unwrap_or(message)
}

pub(crate) fn compress(ssz: &[u8]) -> Result<Vec<u8>> {
    Ok(snap::raw::Encoder::new().compress_vec(ssz)?)
}

/// Cuts it short, or flips a bit, most often near the start where lengths and checksums are.
pub(crate) fn mangle(data: &mut Vec<u8>, rng: &mut Rng) {
    let reach = if rng.bool() { data.len() } else { data.len().min(24) };
    let at = rng.usize(..reach);
    if rng.u8(..4) == 0 { data.truncate(at.max(1)) } else { data[at] ^= 1 << rng.u8(..8) }
}
