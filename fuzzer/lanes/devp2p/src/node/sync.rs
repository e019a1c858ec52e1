//! Serves a node the chain on offer, until it has decided or clearly will not.

use super::verdict::ChainVerdict;
use super::{deliver, queries};
use anyhow::Result;
use dissent_adapter::ClientError;
use dissent_eth_node::NodeUnderTest;
use dissent_eth_peer::{BlockStatus, ChainBlock, Served};
use dissent_oracle::InconclusiveReason;
use dissent_process::Wait;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A node that asks for one block more often than this has refused it.
const MAX_REPEATS: u32 = 4;
/// A node may run a longer chain in batches, and say nothing until one is done.
const SHORT_CHAIN: usize = 32;
const FIRST_POLL: Duration = Duration::from_millis(3);
/// Each call can restart a sync to a lower head, so the pauses have to grow past what that takes.
const SLOWEST_POLL: Duration = Duration::from_millis(500);
const SECOND_SILENCE: Duration = Duration::from_millis(300);

/// Why syncing gave no verdict. Findings' ids rest on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub(crate) enum GaveUp {
    #[strum(serialize = "dropped its peer")]
    DroppedPeer,
    #[strum(serialize = "blocked")]
    Blocked,
    #[strum(serialize = "asked again and again")]
    AskedAgain,
    #[strum(serialize = "fell silent")]
    FellSilent,
    #[strum(serialize = "refused the reorg")]
    TooDeep,
}

pub(crate) struct SyncResult {
    pub(crate) verdict: ChainVerdict,
    /// The blocks had to be handed over.
    pub(crate) gave_up: Option<GaveUp>,
    /// The same, if it should have synced the chain.
    pub(crate) stalled: Option<GaveUp>,
    /// It has seen what makes the chain invalid.
    pub(crate) met_forgery: bool,
    /// Whether `newPayload` rejected the first invalid block, if that is one that it can judge.
    pub(crate) payload_rejected: Option<bool>,
    /// How many of the chain's blocks went out, and how many of those were invalid.
    pub(crate) served: u64,
    pub(crate) forged: u64,
}

/// `fresh` is the part of the chain that the script adds, oldest first.
pub(crate) fn sync_and_decide(
    node: &mut NodeUnderTest,
    fresh: &[Arc<ChainBlock>],
) -> Result<SyncResult, ClientError> {
    let (was_behind, tip) = (node.is_behind(), node.chain.tip.clone());
    let outcome = sync(node, fresh.len())?;
    let gave_up = outcome.as_ref().err().copied();
    let mut verdict = match outcome {
        Ok(status) => ChainVerdict::of(status),
        Err(_) => deliver::import(node, fresh)?,
    };
    node.fell_silent = gave_up == Some(GaveUp::FellSilent);
    let mut payload_rejected = None;
    if let Some(first_invalid) = tip.first_invalid() {
        let status = node.deliver(first_invalid)?.filter(|_| first_invalid.follows_its_parent());
        payload_rejected =
            status.map(|it| matches!(it, BlockStatus::Invalid(_) | BlockStatus::Refused(_)));
        verdict = on_an_invalid_chain(node, first_invalid, verdict)?;
    } else if let Some(reason) = node.answers.rejection_of_a_valid_block(&node.chain.tip) {
        verdict = ChainVerdict::Invalid(reason);
        // This shows which of the blocks it objects to.
        deliver::deliver_all(node, fresh)?;
    }
    let server = node.peer.server.lock();
    let went_out = |block: &&Arc<ChainBlock>| {
        server.served(block.hash).headers + server.served(block.hash).bodies > 0
    };
    let met_forgery = tip.first_invalid().is_some_and(|first_invalid| {
        let has_seen_it = match first_invalid.honest_original {
            Some(_) => server.served(first_invalid.hash).bodies > 0,
            None => went_out(&first_invalid) || first_invalid.payload().is_some(),
        };
        has_seen_it || matches!(verdict, ChainVerdict::Valid | ChainVerdict::Invalid(_))
    });
    Ok(SyncResult {
        stalled: gave_up.filter(|_| tip.valid && (was_behind || verdict != ChainVerdict::Valid)),
        verdict,
        gave_up,
        met_forgery,
        payload_rejected,
        served: fresh.iter().filter(went_out).count() as u64,
        forged: fresh.iter().filter(went_out).filter(|block| !block.valid).count() as u64,
    })
}

/// What a node said of single blocks on the way counts too, whatever it said in the end.
fn on_an_invalid_chain(
    node: &mut NodeUnderTest,
    first_invalid: &Arc<ChainBlock>,
    last: ChainVerdict,
) -> Result<ChainVerdict, ClientError> {
    // A node may show a block by its number once it has only downloaded it, so only its head counts.
    let (head, tip) = (node.head()?.map(|head| head.hash), node.chain.tip.clone());
    let mut invalid = tip.ancestry().take_while(|block| !block.valid);
    if !invalid.any(|block| Some(block.hash) == head || node.answers.has_accepted(block.hash)) {
        return Ok(last);
    }
    let Some(original) = &first_invalid.honest_original else { return Ok(ChainVerdict::Valid) };
    // A node needs no peer for a body with nothing in it.
    let is_empty = original.transactions.is_empty()
        && original.withdrawals().is_ok_and(|listed| listed.is_none_or(|listed| listed.is_empty()));
    let may_have_original =
        is_empty || node.peer.server.lock().has_ever_served_original(first_invalid.hash);
    if !may_have_original {
        return Ok(ChainVerdict::Valid);
    }
    Ok(match queries::body_of(node, first_invalid)? {
        Some(body) if body == first_invalid.raw.body() => ChainVerdict::Valid,
        Some(_) => ChainVerdict::TookOriginal,
        None => ChainVerdict::Undecided(InconclusiveReason::NoVerdict),
    })
}

fn sync(
    node: &mut NodeUnderTest,
    blocks: usize,
) -> Result<Result<BlockStatus, GaveUp>, ClientError> {
    if node.is_idle() {
        node.peer.keep_only_fresh(node.peer.honest_version);
    }
    node.peer.answer_from_now_on();
    let deciding = node.chain.tip.first_invalid().unwrap_or(&node.chain.tip).clone();
    // A node that drops its peer over a forged body gets another, to fetch the honest one from.
    let mut connections_left =
        if deciding.valid { 3 } else { 1 + u8::from(deciding.honest_original.is_some()) };
    let whole = node.deadline(Wait::Sync { blocks });
    let [mut idle, mut running] =
        [Wait::Silence { blocks }, Wait::Import { blocks }].map(|wait| node.deadline(wait));
    let (mut requests, mut pause, started) = (None, FIRST_POLL, Instant::now());
    loop {
        if requests.is_none() || node.peer.ready_slot().is_none() {
            if connections_left == 0 {
                return Ok(Err(GaveUp::DroppedPeer));
            }
            connections_left -= 1;
            node.connect()?;
            let needs_payload = node.quirks.needs_payload_after_lost_peer
                && node.peer.server.lock().has_lost_a_connection();
            if needs_payload && deciding.valid && blocks > 1 && node.tip_status().is_none() {
                node.deliver(&deciding)?;
            }
        }
        match node.set_head_to_tip()? {
            status @ (BlockStatus::Valid | BlockStatus::Invalid(_)) => return Ok(Ok(status)),
            BlockStatus::TooDeep => return Ok(Err(GaveUp::TooDeep)),
            _ => {}
        }
        let server = node.peer.server.lock();
        let is_first = requests.is_none();
        let has_asked = requests.replace(server.requests) != Some(server.requests);
        let Served { headers, bodies, .. } = server.served(deciding.hash);
        drop(server);
        if has_asked {
            node.fell_silent &= is_first;
            idle.restart();
            running.restart();
        }
        let may_be_running =
            bodies > 0 && (deciding.valid || deciding.is_well_formed() && blocks > SHORT_CHAIN);
        // Only the silence of a node that saw no invalid input is held against it, so only that is worth a long wait.
        let must_sync = !node.may_distrust_peer && node.is_behind();
        // It has had its time over the last chain, and may still be waiting for that.
        let is_still_silent =
            node.fell_silent && !may_be_running && started.elapsed() > SECOND_SILENCE;
        let silence = if may_be_running || must_sync { &running } else { &idle };
        let signs = [
            (GaveUp::Blocked, node.is_blocked()),
            (GaveUp::AskedAgain, headers.max(bodies) > MAX_REPEATS),
            (
                GaveUp::FellSilent,
                is_still_silent && !must_sync || silence.has_passed() || whole.has_passed(),
            ),
        ];
        if let Some((sign, _)) = signs.into_iter().find(|&(_, shown)| shown) {
            return Ok(Err(sign));
        }
        thread::sleep(pause);
        pause = SLOWEST_POLL.min(pause + pause / 2);
    }
}
