//! Serves a node the chain on offer, until it has decided or clearly will not.

use crate::api::Status;
use crate::hand_over;
use crate::library::Block;
use crate::peer::Served;
use crate::questions;
use crate::subject::Subject;
use alloy_primitives::B256;
use dissent_adapter::Fault;
use dissent_devnet::Wait;
use dissent_oracle::Reason;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// A node that asks for one block more often than this has refused it.
const MAX_REPEATS: u32 = 4;
/// A node may run a longer chain in batches, and say nothing until one is done.
const SHORT_CHAIN: usize = 32;
const FIRST_POLL: Duration = Duration::from_millis(3);
/// Each call can restart a sync to a lower head, so the pauses have to grow past what that takes.
const SLOWEST_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Valid,
    Invalid(String),
    /// Never counted as agreement.
    Undecided(Reason),
    /// It gave none on this block, where the specification requires one.
    Withheld(B256),
    /// It took the honest twin of a block whose body was forged, after refusing or never asking for
    /// the forged body.
    TookTwin,
}

impl Verdict {
    pub(crate) fn of(status: Status, node: &Subject) -> Self {
        match status {
            Status::Valid => Self::Valid,
            Status::Invalid(reason) | Status::Refused(reason) => Self::Invalid(reason),
            Status::TooDeep => Self::Undecided(Reason::DeepReorg),
            Status::Undecided if node.wants_state() => Self::Undecided(Reason::SnapSync),
            Status::Undecided | Status::Error => Self::Undecided(Reason::NoVerdict),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Invalid(_) => "invalid",
            Self::Undecided(_) | Self::Withheld(_) => "undecided",
            Self::TookTwin => "took_twin",
        }
    }
}

/// Why syncing gave no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GaveUp {
    DroppedPeer,
    Blocked,
    AskedAgain,
    FellSilent,
    TooDeep,
}

impl GaveUp {
    /// Findings' ids rest on it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::DroppedPeer => "dropped its peer",
            Self::Blocked => "blocked",
            Self::AskedAgain => "asked again and again",
            Self::FellSilent => "fell silent",
            Self::TooDeep => "refused the reorg",
        }
    }
}

pub(crate) struct Settled {
    pub(crate) verdict: Verdict,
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
pub(crate) fn settle(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Settled, Fault> {
    let (was_behind, tip) = (node.is_behind(), node.tip.clone());
    let synced = sync(node, fresh.len())?;
    let gave_up = synced.as_ref().err().copied();
    let mut verdict = match synced {
        Ok(status) => Verdict::of(status, node),
        Err(_) => hand_over::import(node, fresh)?,
    };
    let mut payload_rejected = None;
    if let Some(culprit) = tip.culprit() {
        let status = node.deliver(culprit)?.filter(|_| culprit.follows_its_parent());
        payload_rejected = status.map(|it| matches!(it, Status::Invalid(_) | Status::Refused(_)));
        verdict = on_an_invalid_chain(node, culprit, verdict)?;
    } else if let Some(reason) = node.rejection_of_a_valid_block() {
        verdict = Verdict::Invalid(reason);
        // This shows which of the blocks it objects to.
        hand_over::deliver_all(node, fresh)?;
    }
    let desk = node.peer.desk.lock();
    let went_out =
        |block: &&Arc<Block>| desk.served(block.hash).headers + desk.served(block.hash).bodies > 0;
    let met_forgery = tip.culprit().is_some_and(|culprit| {
        let has_seen_it = match culprit.honest_twin {
            Some(_) => desk.served(culprit.hash).bodies > 0,
            None => went_out(&culprit) || culprit.payload().is_some(),
        };
        has_seen_it || matches!(verdict, Verdict::Valid | Verdict::Invalid(_))
    });
    Ok(Settled {
        stalled: gave_up.filter(|_| tip.valid && (was_behind || verdict != Verdict::Valid)),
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
    node: &mut Subject,
    culprit: &Arc<Block>,
    last: Verdict,
) -> Result<Verdict, Fault> {
    // A node may show a block by its number once it has only downloaded it, so only its head counts.
    let (head, tip) = (node.head()?.map(|head| head.hash), node.tip.clone());
    let mut invalid = tip.lineage().take_while(|block| !block.valid);
    if !invalid.any(|block| Some(block.hash) == head || node.has_accepted(block.hash)) {
        return Ok(last);
    }
    let Some(twin) = &culprit.honest_twin else { return Ok(Verdict::Valid) };
    // A node needs no peer for a body with nothing in it.
    let is_empty = twin.transactions.is_empty()
        && twin.withdrawals().is_ok_and(|listed| listed.is_none_or(|listed| listed.is_empty()));
    let may_have_twin = is_empty || node.may_have_twin(culprit.hash);
    if !may_have_twin {
        return Ok(Verdict::Valid);
    }
    Ok(match questions::body_of(node, culprit)? {
        Some(body) if body == culprit.raw.body() => Verdict::Valid,
        Some(_) => Verdict::TookTwin,
        None => Verdict::Undecided(Reason::NoVerdict),
    })
}

fn sync(node: &mut Subject, blocks: usize) -> Result<Result<Status, GaveUp>, Fault> {
    if node.is_idle() {
        node.peer.keep_only_fresh(node.eth);
    }
    node.peer.desk.lock().answer_from_now_on();
    let suspect = node.tip.culprit().unwrap_or(&node.tip).clone();
    // A node that drops its peer over a forged body gets another, to fetch the honest one from.
    let mut connections =
        if suspect.valid { 3 } else { 1 + u8::from(suspect.honest_twin.is_some()) };
    let whole = node.deadline(Wait::Sync { blocks });
    let [mut idle, mut running] =
        [Wait::Idle { blocks }, Wait::Import { blocks }].map(|wait| node.deadline(wait));
    let (mut requests, mut pause) = (None, FIRST_POLL);
    loop {
        if requests.is_none() || node.peer.ready_seat().is_none() {
            if connections == 0 {
                return Ok(Err(GaveUp::DroppedPeer));
            }
            connections -= 1;
            node.connect()?;
            let needs_payload = node.quirks.needs_payload_after_lost_peer && node.has_lost_a_peer();
            if needs_payload && suspect.valid && blocks > 1 && node.tip_status().is_none() {
                node.deliver(&suspect)?;
            }
        }
        match node.aim()? {
            status @ (Status::Valid | Status::Invalid(_)) => return Ok(Ok(status)),
            Status::TooDeep => return Ok(Err(GaveUp::TooDeep)),
            _ => {}
        }
        let desk = node.peer.desk.lock();
        let has_asked = requests.replace(desk.requests) != Some(desk.requests);
        let Served { headers, bodies, .. } = desk.served(suspect.hash);
        drop(desk);
        if has_asked {
            idle.restart();
            running.restart();
        }
        let may_be_running =
            bodies > 0 && (suspect.valid || suspect.is_well_formed() && blocks > SHORT_CHAIN);
        // Only the silence of an unprovoked node is held against it, so only that is worth a long wait.
        let must_sync = !node.provoked && node.is_behind();
        let silence = if may_be_running || must_sync { &running } else { &idle };
        let signs = [
            (GaveUp::Blocked, node.is_blocked()),
            (GaveUp::AskedAgain, headers.max(bodies) > MAX_REPEATS),
            (GaveUp::FellSilent, silence.has_passed() || whole.has_passed()),
        ];
        if let Some((sign, _)) = signs.into_iter().find(|&(_, shown)| shown) {
            return Ok(Err(sign));
        }
        thread::sleep(pause);
        pause = SLOWEST_POLL.min(pause + pause / 4);
    }
}
