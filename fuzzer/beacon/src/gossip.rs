//! Sends one gossip message, and holds the node's verdict against the specification's.

use crate::LANE;
use crate::api::{ACCEPT, VERDICTS};
use crate::devnet::{Devnet, Outcome, Trouble, since_1970};
use crate::peer::Peer;
use alloy_primitives::{B256, Bytes, hex};
use anyhow::{Context, Result, anyhow};
use fastrand::Rng;
use serde::Deserialize;
use serde_json::json;
use std::time::Duration;

/// The one kind of gossip that the specification does not write.
pub(crate) const BAD_SNAPPY: &str = "gossip:bad-snappy";
pub(crate) const NO_VERDICT: &str = "no verdict";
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
    verdict: String,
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

impl Devnet {
    pub(crate) fn topic(&self, name: &str) -> String {
        format!("/eth2/{}/{name}/ssz_snappy", hex::encode(self.library().status.digest))
    }

    /// Gives the node's verdict, or nothing if there is no such message to write now.
    pub(crate) fn gossip(&mut self, name: &str, variant: u32) -> Outcome<Option<&'static str>> {
        // Changing identity takes time, in which a message would grow old.
        self.hostile()?;
        let written = if name == BAD_SNAPPY { "attestation" } else { name };
        let request = json!({ "name": written, "variant": variant });
        let Some(post) = self.spec.call::<Option<Post>>("message", request)? else {
            return Ok(None);
        };
        if name == BAD_SNAPPY {
            return self.spoil(&post, &mut Rng::with_seed(variant.into()));
        }
        let verdict = self.post(name, &post, Sender::Hostile);
        // A block can turn out invalid after its verdict, and its sender is then dropped at any time.
        self.hostile.take_if(|_| post.topic == "beacon_block");
        verdict.map(Some)
    }

    pub(crate) fn post(
        &mut self,
        name: &str,
        post: &Post,
        sender: Sender,
    ) -> Outcome<&'static str> {
        if post.topic == "beacon_block" {
            self.look()?;
            self.tally.add(&["lanes", LANE, "blocks_served"], 1);
        }
        let sent = since_1970() - CLOCK_SLACK;
        let verdict = self.publish(&post.topic, compress(&post.ssz)?, sender)?;
        let [first, last] = [sent, since_1970() + CLOCK_SLACK].map(|time| time.as_millis() as u64);
        let times: Vec<_> = (first..last).step_by(CLOCK_STEP_MS).chain([last]).collect();
        let request = json!({ "accepted": verdict == ACCEPT, "times_ms": times });
        let Ruling { verdict: right, rule, r#trait, due } = self.spec.call("judge", request)?;
        if let Some(root) = due {
            self.await_import(root, name)?;
        }
        let kind = kind(name);
        // Rules may be checked in any order, so a message that breaks two can get either refusal.
        let cause = match (verdict, right.as_str()) {
            (ACCEPT, ACCEPT) | (NO_VERDICT, _) => return Ok(verdict),
            (ACCEPT, _) => format!("accepts a gossip {kind} that it must {right}: {rule}"),
            (_, ACCEPT) => {
                format!("does not accept valid gossip: {}", r#trait.as_deref().unwrap_or(name))
            }
            _ => return Ok(verdict),
        };
        let mut dispute = self.dispute(cause, verdict.into(), format!("{right}: {rule}"));
        dispute.facts.insert(dissent_oracle::Fact::Forgery, name.into());
        dispute.place += &format!(", on the topic {}", post.topic);
        Err(Trouble::Slip(dispute))
    }

    fn spoil(&mut self, post: &Post, rng: &mut Rng) -> Outcome<Option<&'static str>> {
        let mut data = compress(&post.ssz)?;
        mangle(&mut data, rng);
        let Err(error) = snap::raw::Decoder::new().decompress_vec(&data) else { return Ok(None) };
        match self.publish(&post.topic, data, Sender::Hostile)? {
            ACCEPT => Err(Trouble::Slip(self.dispute(
                "accepts gossip that is not snappy".into(),
                ACCEPT.into(),
                format!("reject: {error}"),
            ))),
            verdict => Ok(Some(verdict)),
        }
    }

    /// One message is in flight at a time, so the count that rises is its verdict.
    fn publish(&mut self, topic: &str, data: Vec<u8>, sender: Sender) -> Outcome<&'static str> {
        let (topic, time) = (self.topic(topic), self.time);
        let has_ended = |devnet: &Self| devnet.peer(sender).is_ok_and(|peer| peer.end().is_some());
        let is_ready = |devnet: &mut Self| {
            Ok((devnet.peer(sender)?.is_heard_on(&topic) || has_ended(devnet)).then_some(()))
        };
        self.poll(time, is_ready)?;
        if self.verdicts.is_empty() {
            self.verdicts = self.api.verdicts()?;
        }
        self.peer(sender)?.publish(&topic, data);
        std::thread::sleep(HEAD_START);
        let before = self.verdicts.clone();
        self.poll(time, |devnet| {
            let was_over = has_ended(devnet);
            devnet.verdicts = devnet.api.verdicts()?;
            Ok((was_over || devnet.verdicts != before).then_some(()))
        })?;
        let risen = VERDICTS
            .into_iter()
            .zip(self.verdicts.iter().zip(before))
            .filter(|(_, (now, before))| *now != before);
        let verdict = match risen.collect::<Vec<_>>()[..] {
            [(verdict, _)] => verdict,
            _ => NO_VERDICT,
        };
        if verdict == NO_VERDICT {
            // It may still come, and must not pass for the next message's.
            let counts = std::mem::take(&mut self.verdicts);
            if sender == Sender::Honest && counts.iter().all(|&count| count == 0) {
                return Err(
                    anyhow!("it counts no verdicts; check node.verdicts in its manifest").into()
                );
            }
        }
        match verdict {
            NO_VERDICT if sender == Sender::Honest => self.honest = None,
            NO_VERDICT => self.hostile = None,
            _ => self.offences += u32::from(verdict == "reject"),
        }
        self.tally.add(
            &["lanes", LANE, if verdict == NO_VERDICT { "no_verdict" } else { "verdicts" }],
            1,
        );
        Ok(verdict)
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
