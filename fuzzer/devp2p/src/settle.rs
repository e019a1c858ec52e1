//! Serves a node the chain on offer, until it has decided or clearly will not.

use crate::api::Status;
use crate::library::Block;
use crate::peer::Served;
use crate::subject::{Link, Subject};
use dissent_adapter::Fault;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A node that asks for one block more often than this has refused it.
const MAX_REPEATS: u32 = 4;
const FIRST_POLL: Duration = Duration::from_millis(3);
const SLOWEST_POLL: Duration = Duration::from_millis(25);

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
    /// How many of the chain's blocks went out, and how many of those were invalid.
    pub(crate) served: u64,
    pub(crate) forged: u64,
}

/// `fresh` is the part of the chain that the script adds, oldest first.
pub(crate) fn settle(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Settled, Fault> {
    let synced = sync(node)?;
    let gave_up = synced.as_ref().err().copied();
    let mut status = synced.or_else(|_| hand_over(node, fresh))?;
    let culprit = node.tip.culprit().cloned();
    if let Some(culprit) = &culprit
        && node.api.canonical_hash(culprit.height).map_err(|error| node.fault(error))?
            == Some(culprit.hash)
    {
        status = Status::Valid;
    }
    let desk = node.desk.lock();
    let has_only_forged_body =
        |block: &Block| block.honest_twin.is_none() || desk.served(block.hash).bodies == 1;
    let went_out =
        |block: &&Arc<Block>| desk.served(block.hash).headers + desk.served(block.hash).bodies > 0;
    let verdict = match status {
        Status::Valid if culprit.is_some_and(|culprit| !has_only_forged_body(&culprit)) => {
            Verdict::TookTwin
        }
        status => status.into(),
    };
    let forged = fresh.iter().filter(went_out).filter(|block| !block.valid).count() as u64;
    Ok(Settled { verdict, gave_up, served: fresh.iter().filter(went_out).count() as u64, forged })
}

/// The error says why the node is taken to have given up.
fn sync(node: &mut Subject) -> Result<Result<Status, &'static str>, Fault> {
    node.desk.lock().answer_from_now_on();
    let suspect = node.tip.culprit().unwrap_or(&node.tip).clone();
    // A node that drops its peer over a forged body gets another, to fetch the honest one from.
    let mut connections = if suspect.valid || suspect.honest_twin.is_some() { 2 } else { 1 };
    let (started, mut last_sign, mut pause) = (Instant::now(), Instant::now(), FIRST_POLL);
    let mut requests = None;
    loop {
        if requests.is_none() || node.link() == Link::Closed {
            if connections == 0 {
                return Ok(Err("dropped its peer"));
            }
            connections -= 1;
            node.connect()?;
        }
        if let status @ (Status::Valid | Status::Invalid(_)) = node.aim()? {
            return Ok(Ok(status));
        }
        let desk = node.desk.lock();
        if requests.replace(desk.requests) != Some(desk.requests) {
            last_sign = Instant::now();
        }
        let Served { headers, bodies } = desk.served(suspect.hash);
        drop(desk);
        // One that holds a valid chain gets the whole time limit: its first KZG proof takes seconds.
        let patience = if suspect.valid && bodies > 0 { node.time } else { node.patience };
        let signs = [
            ("blocked", node.blocked),
            ("asked again and again", headers.max(bodies) > MAX_REPEATS),
            ("fell silent", last_sign.elapsed() > patience || started.elapsed() > node.time),
        ];
        if let Some((sign, _)) = signs.into_iter().find(|&(_, shown)| shown) {
            return Ok(Err(sign));
        }
        thread::sleep(pause);
        pause = SLOWEST_POLL.min(pause + pause / 4);
    }
}

/// Gives the blocks one by one through the Engine API, which must answer for each.
fn hand_over(node: &mut Subject, fresh: &[Arc<Block>]) -> Result<Status, Fault> {
    for block in fresh {
        match node.deliver(block)? {
            Some(Status::Valid) if block.valid => {}
            Some(status) => return Ok(status),
            None => return Ok(Status::Undecided),
        }
    }
    Ok(match node.aim()? {
        Status::Error(_) => Status::Undecided,
        status => status,
    })
}

/// Hands over one block whose parent the node has, and makes it the head.
pub(crate) fn import(node: &mut Subject, block: &Arc<Block>) -> Result<Verdict, Fault> {
    Ok(hand_over(node, std::slice::from_ref(block))?.into())
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        match status {
            Status::Valid => Self::Valid,
            Status::Invalid(reason) | Status::Error(reason) => Self::Invalid(reason),
            Status::Undecided => Self::Undecided,
        }
    }
}
