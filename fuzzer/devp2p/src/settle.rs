//! Serves a node the chain on offer, until it has decided or clearly will not.

use crate::api::Status;
use crate::library::Block;
use crate::peer::Served;
use crate::subject::Subject;
use dissent_adapter::Fault;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

pub(crate) const FELL_SILENT: &str = "fell silent";

/// A node that asks for one block more often than this has refused it.
const MAX_REPEATS: u32 = 4;
/// What each block of a chain adds to the time that a node may be silent for.
const SILENCE_PER_BLOCK: Duration = Duration::from_millis(6);
/// The same for an invalid chain that it holds, and has to run.
const RUNNING_PER_BLOCK: Duration = Duration::from_millis(30);
const FIRST_POLL: Duration = Duration::from_millis(3);
/// Each call can restart a sync to a lower head, so the pauses have to grow past what that takes.
const SLOWEST_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Valid,
    Invalid(String),
    /// Never counted as agreement.
    Undecided,
    /// It took the honest twin of a block whose body was forged, after refusing or never asking for
    /// the forged body.
    TookTwin,
}

impl Verdict {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Invalid(_) => "invalid",
            Self::Undecided => "undecided",
            Self::TookTwin => "took_twin",
        }
    }
}

pub(crate) struct Settled {
    pub(crate) verdict: Verdict,
    /// Why syncing gave no verdict, so that the blocks had to be handed over.
    pub(crate) gave_up: Option<&'static str>,
    /// The same, if it should have synced the chain.
    pub(crate) stalled: Option<&'static str>,
    /// How many of the chain's blocks went out, and how many of those were invalid.
    pub(crate) served: u64,
    pub(crate) forged: u64,
}

/// `fresh` is the part of the chain that the script adds, oldest first.
pub(crate) fn settle(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Settled, Fault> {
    let synced = sync(node, fresh.len() as u32)?;
    let gave_up = synced.as_ref().err().copied();
    let was_behind = node.is_behind();
    let mut status = synced.or_else(|_| hand_over(node, fresh))?;
    let culprit = node.tip.culprit().cloned();
    // A node may show a block by its number once it has only downloaded it, so only its head counts.
    if culprit.is_some() {
        let head = node.api.head().map_err(|error| node.fault(error))?;
        if node.tip.lineage().take_while(|block| !block.valid).any(|block| Some(block.hash) == head)
        {
            status = Status::Valid;
        }
    }
    let desk = node.peer.desk.lock();
    let has_only_forged_body = |block: &Block| {
        block.honest_twin.is_none() || {
            let served = desk.served(block.hash);
            served.bodies > 0 && !served.twin
        }
    };
    let went_out =
        |block: &&Arc<Block>| desk.served(block.hash).headers + desk.served(block.hash).bodies > 0;
    let verdict = match status {
        Status::Valid if culprit.is_some_and(|culprit| !has_only_forged_body(&culprit)) => {
            Verdict::TookTwin
        }
        status => status.into(),
    };
    let forged = fresh.iter().filter(went_out).filter(|block| !block.valid).count() as u64;
    let stalled = gave_up.filter(|_| node.tip.valid && (was_behind || verdict != Verdict::Valid));
    Ok(Settled {
        verdict,
        gave_up,
        stalled,
        served: fresh.iter().filter(went_out).count() as u64,
        forged,
    })
}

/// The error says why the node is taken to have given up.
fn sync(node: &mut Subject, blocks: u32) -> Result<Result<Status, &'static str>, Fault> {
    if node.is_idle() {
        node.peer.keep_only_fresh(node.eth);
    }
    node.peer.desk.lock().answer_from_now_on();
    let suspect = node.tip.culprit().unwrap_or(&node.tip).clone();
    // A node that drops its peer over a forged body gets another, to fetch the honest one from.
    let mut connections =
        if suspect.valid { 3 } else { 1 + u8::from(suspect.honest_twin.is_some()) };
    let (started, mut last_sign, mut pause) = (Instant::now(), Instant::now(), FIRST_POLL);
    let mut requests = None;
    loop {
        if requests.is_none() || node.peer.ready_seat().is_none() {
            if connections == 0 {
                return Ok(Err("dropped its peer"));
            }
            connections -= 1;
            node.connect()?;
            // Geth asks its peers for a head that it has not been handed, and waits a minute for one that has gone.
            if suspect.valid && blocks > 1 && node.tip_status().is_none() && node.has_lost_a_peer()
            {
                node.deliver(&suspect)?;
            }
        }
        if let status @ (Status::Valid | Status::Invalid(_)) = node.aim()? {
            return Ok(Ok(status));
        }
        let desk = node.peer.desk.lock();
        if requests.replace(desk.requests) != Some(desk.requests) {
            last_sign = Instant::now();
        }
        let Served { headers, bodies, .. } = desk.served(suspect.hash);
        drop(desk);
        // Only the silence of an unprovoked node is held against it, so only that is worth a longer wait.
        let time = if node.provoked { node.time } else { node.time_to_run() };
        // One that holds a valid chain gets the whole time limit: its first KZG proof takes seconds.
        let patience = if suspect.valid && bodies > 0 {
            time
        } else if suspect.is_well_formed() && bodies > 0 {
            (node.patience() + blocks * RUNNING_PER_BLOCK).min(time)
        } else {
            node.patience() + blocks * SILENCE_PER_BLOCK
        };
        let signs = [
            ("blocked", node.is_blocked()),
            ("asked again and again", headers.max(bodies) > MAX_REPEATS),
            (FELL_SILENT, last_sign.elapsed() > patience || started.elapsed() > time),
        ];
        if let Some((sign, _)) = signs.into_iter().find(|&(_, shown)| shown) {
            return Ok(Err(sign));
        }
        thread::sleep(pause);
        pause = SLOWEST_POLL.min(pause + pause / 4);
    }
}

/// Gives the blocks one by one through the Engine API, up to the first that is not plainly valid.
pub(crate) fn deliver_all(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Status, Fault> {
    node.peer.desk.lock().answer_from_now_on();
    for block in fresh {
        match node.deliver(block)? {
            Some(Status::Valid) if block.valid => {}
            status => return Ok(status.unwrap_or(Status::Undecided)),
        }
    }
    Ok(Status::Valid)
}

/// Delivers the blocks, and makes the last the head.
fn hand_over(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Status, Fault> {
    let status = deliver_all(node, fresh)?;
    if status != Status::Valid || !node.tip.valid {
        return Ok(status);
    }
    node.aim()
}

/// Hands over one block whose parent the node has, and makes it the head.
pub(crate) fn import(node: &mut Subject, block: &Arc<Block>) -> Result<Verdict, Fault> {
    Ok(hand_over(node, std::slice::from_ref(block))?.into())
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        match status {
            Status::Valid => Self::Valid,
            Status::Invalid(reason) | Status::Refused(reason) => Self::Invalid(reason),
            Status::Undecided | Status::TooDeep | Status::Error => Self::Undecided,
        }
    }
}
