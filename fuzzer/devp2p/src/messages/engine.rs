//! Engine API calls: the honest ones, and others out of order, of the wrong version or at odds with
//! themselves.

use super::{Message, Sent};
use crate::api::code::{
    INVALID_ATTRIBUTES, INVALID_FORKCHOICE_STATE, INVALID_PARAMS, TOO_LARGE_REQUEST,
    UNKNOWN_PAYLOAD, UNSUPPORTED_FORK,
};
use crate::api::{ApiError, Payload, Status, Versions, may_be_latest_valid};
use crate::peer::Seat;
use crate::reaction::Reaction;
use crate::subject::Subject;
use alloy_primitives::{B64, B256, U64};
use dissent_chain::Fork;
use dissent_seal::forgery::Variant;
use serde_json::{Value, json};

/// Every node must answer a request for this many bodies.
const LEAST_BODIES: u64 = 32;

pub(super) const MESSAGES: &[Message] = &[
    Message::new("new-payload-tip", |node, _, _| new_payload(node, 0))
        .only_if(carries_tip)
        .gentle_if(has_peer),
    Message::new("new-payload-parent", |node, _, _| new_payload(node, 1))
        .only_if(|node| node.tip.height > 1)
        .gentle_if(has_peer),
    Message::new("forkchoice", forkchoice)
        .only_if(|node| node.tip_status().is_some())
        .gentle_if(has_peer),
    Message::new("forkchoice-first", forkchoice)
        .only_if(|node| node.tip_status().is_none())
        .gentle_if(has_peer)
        .forged("looks for the head among its peers"),
    Message::new("payload-wrong-version", payload_wrong_version)
        .only_if(is_unseen)
        .forged("must give the error -32602 or -38005, or call it invalid")
        .never(&[Reaction::Valid, Reaction::Undecided]),
    Message::new("payload-wrong-hash", payload_wrong_hash)
        .only_if(is_unseen)
        .forged("must call it invalid, or give the error -32602")
        .never(&[Reaction::Valid, Reaction::Undecided]),
    Message::new("forkchoice-wrong-version", forkchoice_wrong_version)
        .only_if(Subject::is_idle)
        .forged("must give the error -32602, -38003 or -38005, unless it is syncing")
        .never(&[Reaction::Valid, Reaction::Invalid]),
    Message::new("forkchoice-unknown-safe", forkchoice_unknown_safe)
        .only_if(Subject::is_idle)
        .forged("must give the error -38002, unless it is syncing")
        .never(&[Reaction::Valid, Reaction::Invalid]),
    Message::new("get-unknown-payload", get_unknown_payload)
        .forged("must give the error -38001 or -38005")
        .never(&[Reaction::Answered]),
    Message::new("get-payload-bodies", get_payload_bodies),
];

fn has_peer(node: &Subject) -> bool {
    node.peer.ready_seat().is_some()
}

fn tip_payload(node: &Subject) -> Option<Payload> {
    node.tip.payload()
}

fn carries_tip(node: &Subject) -> bool {
    tip_payload(node).is_some()
}

/// A node may call a block that it knows valid without a look at the payload.
fn is_unseen(node: &Subject) -> bool {
    node.tip_status().is_none() && carries_tip(node)
}

fn new_payload(node: &mut Subject, behind_tip: usize) -> Sent {
    let Some(block) = node.tip.lineage().nth(behind_tip).cloned() else {
        return Ok(Reaction::Refused);
    };
    let status = node.deliver(&block)?;
    if status == Some(Status::Undecided) {
        node.await_reaction()?;
    }
    Ok(status.as_ref().map_or(Reaction::Refused, Reaction::from))
}

/// Its reaction is the status that the node has come to, since the first one depends on timing.
fn forkchoice(node: &mut Subject, _: Seat, _: &mut Variant) -> Sent {
    node.aim()?;
    node.await_reaction()?;
    Ok(node.tip_status().map_or(Reaction::Undecided, Reaction::from))
}

/// Nothing that the node says to a forged call counts as its verdict on a block. An error other than
/// one of `codes`, and a result that cannot be read, are [`Reaction::Failed`].
fn reaction<T>(
    node: &mut Subject,
    reply: Result<T, ApiError>,
    codes: &[i64],
    of_reply: impl FnOnce(T) -> Reaction,
) -> Sent {
    match reply {
        Ok(reply) => Ok(of_reply(reply)),
        Err(ApiError::Rpc { code, .. }) if codes.contains(&code) => Ok(Reaction::Refused),
        // A node need not keep the methods of other forks.
        Err(ApiError::Unusable(_)) => Ok(Reaction::Refused),
        Err(ApiError::Rpc { code, .. }) => Ok(Reaction::Failed(Some(code))),
        Err(ApiError::Malformed(_)) => Ok(Reaction::Failed(None)),
        Err(unreachable) => Err(node.fault(unreachable)),
    }
}

fn forged_payload(
    node: &mut Subject,
    version: u8,
    codes: &[i64],
    edit: impl FnOnce(&mut Vec<Value>),
) -> Sent {
    let Some(payload) = tip_payload(node) else { return Ok(Reaction::Refused) };
    let mut params = payload.params(version);
    edit(&mut params);
    let (reply, tip) = (node.api.new_payload_with(version, params), node.tip.clone());
    // The specification wants null. A true ancestor would mislead no consensus client either.
    let is_true = |hash| {
        tip.parent.as_ref().is_some_and(|parent| parent.valid && parent.hash == hash)
            || may_be_latest_valid(hash, &tip)
    };
    reaction(node, reply, codes, |reply| match Reaction::from(reply.status) {
        Reaction::Invalid if !reply.latest_valid_hash.is_none_or(is_true) => Reaction::Failed(None),
        reaction => reaction,
    })
}

fn payload_wrong_version(node: &mut Subject, _: Seat, variant: &mut Variant) -> Sent {
    let fork = node.fork(&node.tip);
    // The second version takes the payloads of the first too.
    let is_wrong = |&version: &u8| {
        version != Versions::of(fork).new_payload && (fork, version) != (Fork::Paris, 2)
    };
    let wrong: Vec<u8> = (1..=4).filter(is_wrong).collect();
    let codes = [INVALID_PARAMS, UNSUPPORTED_FORK];
    forged_payload(node, wrong[variant.below(wrong.len())], &codes, |_| {})
}

/// The tip's hash, over content that has another, or with blob hashes that are not its own.
fn payload_wrong_hash(node: &mut Subject, _: Seat, variant: &mut Variant) -> Sent {
    const PLACES: [&str; 9] = [
        "/0/stateRoot",
        "/0/receiptsRoot",
        "/0/prevRandao",
        "/0/extraData",
        "/0/transactions",
        "/0/blockHash",
        "/1",
        "/2",
        "/3",
    ];
    let other = json!(B256::repeat_byte(1));
    let version = Versions::of(node.fork(&node.tip)).new_payload;
    forged_payload(node, version, &[INVALID_PARAMS], |params| {
        let mut all = Value::Array(std::mem::take(params));
        let places: Vec<_> =
            PLACES.into_iter().filter(|place| all.pointer(place).is_some()).collect();
        match all.pointer_mut(places[variant.below(places.len())]) {
            Some(Value::Array(items)) => items.push(items.last().cloned().unwrap_or(other)),
            Some(value) => *value = other,
            None => {}
        }
        *params = serde_json::from_value(all).unwrap_or_default();
    })
}

/// The head stays where it is.
fn forged_forkchoice(
    node: &mut Subject,
    version: u8,
    safe: B256,
    attributes: Value,
    codes: &[i64],
) -> Sent {
    let head = node.api.head().map_err(|error| node.fault(error))?.unwrap_or(node.base.hash);
    let reply = node.api.forkchoice_with(version, head, safe, attributes);
    reaction(node, reply, codes, |reply| reply.status.into())
}

/// With attributes whose time is past, so that no version may build on them.
fn forkchoice_wrong_version(node: &mut Subject, _: Seat, variant: &mut Variant) -> Sent {
    let own = Versions::of(node.fork(&node.base)).forkchoice;
    let mut attributes = json!({ "timestamp": U64::ZERO, "prevRandao": B256::ZERO, "suggestedFeeRecipient": alloy_primitives::Address::ZERO });
    attributes[variant.of(["withdrawals", "parentBeaconBlockRoot"])] =
        variant.of([json!([]), Value::Null]);
    let codes = [INVALID_PARAMS, INVALID_ATTRIBUTES, UNSUPPORTED_FORK];
    forged_forkchoice(node, (own + variant.of([0, 1])) % 3 + 1, B256::ZERO, attributes, &codes)
}

fn forkchoice_unknown_safe(node: &mut Subject, _: Seat, _: &mut Variant) -> Sent {
    forged_forkchoice(
        node,
        Versions::of(node.fork(&node.base)).forkchoice,
        B256::repeat_byte(1),
        Value::Null,
        &[INVALID_FORKCHOICE_STATE],
    )
}

fn get_unknown_payload(node: &mut Subject, _: Seat, variant: &mut Variant) -> Sent {
    let (version, id) = (variant.of([1, 2, 3, 4, 5]), B64::repeat_byte(variant.of([0, 3, 0xff])));
    let reply = node
        .api
        .call::<serde_json::Map<_, _>>(&format!("engine_getPayloadV{version}"), json!([id]));
    reaction(node, reply, &[UNKNOWN_PAYLOAD, UNSUPPORTED_FORK], |_| Reaction::Answered)
}

fn get_payload_bodies(node: &mut Subject, _: Seat, variant: &mut Variant) -> Sent {
    let start = variant.of([0, 1, node.tip.height, u64::MAX - 1, u64::MAX]);
    let count = variant.of([0, 1, 3, 1_025, u64::MAX]);
    let is_empty = start == 0 || count == 0;
    // A node may hold heights in signed numbers.
    let is_odd = is_empty || i64::try_from(start.max(count)).is_err();
    let codes = [(is_odd, INVALID_PARAMS), (count > LEAST_BODIES, TOO_LARGE_REQUEST)];
    let codes: Vec<_> = codes.into_iter().filter_map(|(fits, code)| fits.then_some(code)).collect();
    let range = json!([start, count].map(U64::from));
    let reply = node.api.call::<Vec<Value>>("engine_getPayloadBodiesByRangeV1", range);
    reaction(node, reply, &codes, |_| {
        if is_empty { Reaction::Failed(None) } else { Reaction::Answered }
    })
}
