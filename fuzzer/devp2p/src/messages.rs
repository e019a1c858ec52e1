//! The alphabet of the state model: what the fake peer can send in a dialogue.
//!
//! To add a message, list it in [`MESSAGES`]. It must return only once the node has dealt with it,
//! so that the state seen next is the one that it led to. Its name is stored, and must not change.

use crate::api::{Payload, Status};
use crate::subject::{Link, Subject};
use crate::wire::{self, BlockRange, HeaderQuery, Query};
use dissent_adapter::Fault;
use dissent_chain::raw_block;
use std::time::{Duration, Instant};

/// How long a node that is undecided gets to ask for something, or to decide.
const REACTION_TIME: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(4);

pub(crate) struct Message {
    pub(crate) name: &'static str,
    pub(crate) possible: fn(&Subject) -> bool,
    pub(crate) send: fn(&mut Subject) -> Result<(), Fault>,
}

const fn message(
    name: &'static str,
    possible: fn(&Subject) -> bool,
    send: fn(&mut Subject) -> Result<(), Fault>,
) -> Message {
    Message { name, possible, send }
}

pub(crate) static MESSAGES: &[Message] = &[
    message("dial", |node| node.link() == Link::Closed, Subject::dial),
    message("status", greeted, status),
    message("foreign-status", greeted, foreign_status),
    message("second-status", idle, status),
    message("disconnect", idle, disconnect),
    message("ping", ready, ping),
    message("get-headers", ready, get_headers),
    message("get-bodies", ready, get_bodies),
    message("get-receipts", ready, get_receipts),
    message("announce-range", ready, announce_range),
    message("unrequested-headers", idle, unrequested_headers),
    message("new-payload-tip", |node| ready(node) && carries_tip(node), new_payload_tip),
    message("new-payload-parent", |node| ready(node) && node.tip.height > 1, new_payload_parent),
    // Geth answers a head that it was never told of only after fetching it.
    message("forkchoice", |node| ready(node) && node.tip_status().is_some(), forkchoice),
    message("answer", Subject::is_asking, answer),
    message("answer-one-body", asks_for_bodies, answer_one_body),
];

fn greeted(node: &Subject) -> bool {
    node.link() == Link::Greeted
}

fn ready(node: &Subject) -> bool {
    node.link() == Link::Ready
}

/// A node that loses its only peer in the middle of a sync sleeps for seconds.
fn idle(node: &Subject) -> bool {
    ready(node)
        && !node.is_asking()
        && !node.said.values().any(|status| *status == Status::Undecided)
}

fn carries_tip(node: &Subject) -> bool {
    Payload::of(&node.tip.raw, &node.tip.requests).is_some()
}

fn asks_for_bodies(node: &Subject) -> bool {
    node.desk
        .lock()
        .waiting
        .front()
        .is_some_and(|request| matches!(request.query, Query::Bodies(_)))
}

fn status(node: &mut Subject) -> Result<(), Fault> {
    node.send_status(|_| {});
    Ok(())
}

fn foreign_status(node: &mut Subject) -> Result<(), Fault> {
    node.send_status(|status| status.genesis = !status.genesis);
    Ok(())
}

fn disconnect(node: &mut Subject) -> Result<(), Fault> {
    node.hang_up();
    Ok(())
}

fn ping(node: &mut Subject) -> Result<(), Fault> {
    node.ask(wire::PING, &wire::EMPTY_LIST);
    Ok(())
}

fn get_headers(node: &mut Subject) -> Result<(), Fault> {
    let query = HeaderQuery { start: node.tip.hash.into(), limit: 4, skip: 0, reverse: true };
    node.ask(wire::GET_BLOCK_HEADERS, &wire::with_id(1, alloy_rlp::encode(query)));
    Ok(())
}

fn get_bodies(node: &mut Subject) -> Result<(), Fault> {
    ask_about_recent_blocks(node, wire::GET_BLOCK_BODIES)
}

fn get_receipts(node: &mut Subject) -> Result<(), Fault> {
    ask_about_recent_blocks(node, wire::GET_RECEIPTS)
}

fn ask_about_recent_blocks(node: &mut Subject, code: u8) -> Result<(), Fault> {
    let hashes: Vec<_> = node.tip.lineage().take(6).map(|block| block.hash).collect();
    node.ask(code, &wire::with_id(1, alloy_rlp::encode(hashes)));
    Ok(())
}

fn announce_range(node: &mut Subject) -> Result<(), Fault> {
    let range = BlockRange { earliest: 0, latest: node.tip.height, latest_hash: node.tip.hash };
    node.tell(wire::BLOCK_RANGE_UPDATE, &alloy_rlp::encode(range));
    Ok(())
}

fn unrequested_headers(node: &mut Subject) -> Result<(), Fault> {
    let headers = raw_block::list(std::slice::from_ref(&node.tip.raw.header));
    node.tell(wire::BLOCK_HEADERS, &wire::with_id(u64::MAX, headers));
    Ok(())
}

fn new_payload_tip(node: &mut Subject) -> Result<(), Fault> {
    new_payload(node, 0)
}

fn new_payload_parent(node: &mut Subject) -> Result<(), Fault> {
    new_payload(node, 1)
}

fn new_payload(node: &mut Subject, behind_tip: usize) -> Result<(), Fault> {
    let Some(block) = node.tip.lineage().nth(behind_tip).cloned() else { return Ok(()) };
    if node.deliver(&block)? == Some(Status::Undecided) {
        // Some nodes start to sync on this alone, and do so at once.
        node.desk.wait(POLL_INTERVAL, |desk| !desk.waiting.is_empty());
    }
    Ok(())
}

fn forkchoice(node: &mut Subject) -> Result<(), Fault> {
    node.aim()?;
    await_reaction(node)
}

fn answer(node: &mut Subject) -> Result<(), Fault> {
    node.desk.lock().answer(usize::MAX);
    await_reaction(node)
}

fn answer_one_body(node: &mut Subject) -> Result<(), Fault> {
    node.desk.lock().answer(1);
    await_reaction(node)
}

/// Waits for the node's next request or, if it is aiming for the tip, for its verdict.
fn await_reaction(node: &mut Subject) -> Result<(), Fault> {
    let deadline = Instant::now() + REACTION_TIME;
    let undecided =
        |node: &Subject| node.tip_status().is_none_or(|status| *status == Status::Undecided);
    while undecided(node) && ready(node) && Instant::now() < deadline {
        if node.desk.wait(POLL_INTERVAL, |desk| !desk.waiting.is_empty()) {
            break;
        }
        if node.aimed {
            node.aim()?;
        }
    }
    Ok(())
}
