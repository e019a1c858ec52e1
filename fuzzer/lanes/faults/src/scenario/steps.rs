//! A scenario's steps and waypoints.

use super::names::{BlockName, Compiled, NameList, Names, Text};
use crate::FaultSchedule;
use crate::action::{Action, BEACON_BLOCK, NodeAction};
use crate::case::ScheduleStep;
use crate::case::condition::Condition;
use crate::cluster::execution::relay::MESSAGES;
use crate::cluster::interface::NodeFlag;
use crate::cluster::network::{Effect, Filter};
use crate::cluster::timeline::Event;
use dissent_clients::Layer;
use serde::Deserialize;
use toml::Spanned;

/// Stands for every kind of message.
const ANY: &str = "any";

/// It has one of the verbs, which come first.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenStep {
    give: Option<BlockName>,
    sync: Option<BlockName>,
    finalize: Option<BlockName>,
    slots: Option<u8>,
    send: Option<Text>,
    kill: Option<NameList>,
    stop: Option<NameList>,
    start: Option<NameList>,
    pause: Option<NameList>,
    resume: Option<NameList>,
    clock: Option<Text>,
    partition: Option<NameList>,
    drop: Option<Text>,
    delay: Option<Text>,
    repeat: Option<Text>,
    reorder: Option<Text>,
    mend: Option<bool>,
    wait: Option<Text>,
    expect: Option<WrittenCondition>,

    to: Option<NameList>,
    on: Option<NameList>,
    from: Option<Text>,
    by: Option<Text>,
    times: Option<u32>,
    kill_after: Option<Text>,
    tuning: Option<String>,
    variant: Option<u32>,
    voting_percent: Option<u8>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenCondition {
    node: Option<Text>,
    head: Option<BlockName>,
    finalized: Option<BlockName>,
    is: Option<NodeFlag>,
    saw: Option<Event>,
}

pub(super) fn declare(
    steps: &[Spanned<WrittenStep>],
    waypoints: &[Spanned<WrittenCondition>],
    names: &Names,
    schedule: &mut FaultSchedule,
) -> Compiled<()> {
    for written in steps {
        check_keys(written, names)?;
        for action in actions(written, names)? {
            schedule.steps.push(ScheduleStep::Take(action));
            schedule.lines.push(names.source.line(written));
        }
    }
    for written in waypoints {
        schedule.waypoints.push(condition(written.get_ref(), written, names)?);
        schedule.lines.push(names.source.line(written));
    }
    Ok(())
}

/// A step has one verb, and only the details that go with it.
fn check_keys(written: &Spanned<WrittenStep>, names: &Names) -> Compiled<()> {
    let step = written.get_ref();
    macro_rules! given {
        ($($key:ident),*) => { [$((stringify!($key), step.$key.is_some())),*].into_iter().filter(|key| key.1).map(|key| key.0) };
    }
    let verbs = given!(
        give, sync, finalize, slots, send, kill, stop, start, pause, resume, clock, partition,
        drop, delay, repeat, reorder, mend, wait, expect
    );
    let [verb] = verbs.collect::<Vec<_>>()[..] else {
        return names.error_at(
            written,
            "a step does one thing, such as `give`, `kill` or `expect`; write one step for each",
        );
    };
    let allowed: &[&str] = match verb {
        "give" | "sync" => &["to", "kill_after"],
        "finalize" | "clock" => &["on"],
        "slots" => &["voting_percent"],
        "send" => &["to", "variant"],
        "start" => &["tuning"],
        "drop" | "repeat" | "reorder" => &["from", "to", "times"],
        "delay" => &["from", "to", "times", "by"],
        _ => &[],
    };
    let mut details = given!(to, on, from, by, times, kill_after, tuning, variant, voting_percent);
    let Some(key) = details.find(|key| !allowed.contains(key)) else { return Ok(()) };
    let remedy = match allowed {
        _ if verb == "expect" => r#"; name a node inside it, as in { node = "a" }"#.into(),
        [] => "; take it out".into(),
        _ => format!(", which takes {}", allowed.join(", ")),
    };
    names.error_at(written, format!("`{key}` does not go with `{verb}`{remedy}"))
}

fn actions(written: &Spanned<WrittenStep>, names: &Names) -> Compiled<Vec<Action>> {
    let step = written.get_ref();
    let milliseconds = |text| names.source.time(text).map(|time| time.as_millis() as u32);
    let filter = |message, effect| filters(message, effect, step, names);
    let on = |nodes: &Option<NameList>, action: NodeAction| {
        // A beacon node's engine is meant only when it is named.
        let all = Ok((0..names.tested().len()).collect());
        let nodes = nodes.as_ref().map_or(all, |nodes| names.each(nodes, Names::node))?;
        Ok(nodes.into_iter().map(|node| Action::On(node, action.clone())).collect())
    };
    let deliver = |block, by_sync| {
        let after = step.kill_after.as_ref().map(|time| names.source.time(time)).transpose()?;
        let kill_after_us = after.map(|time| time.as_micros().try_into().unwrap_or(u32::MAX));
        on(&step.to, NodeAction::Deliver { block: names.block(block)?, by_sync, kill_after_us })
    };
    match step {
        WrittenStep { give: Some(block), .. } => deliver(block, false),
        WrittenStep { sync: Some(block), .. } => deliver(block, true),
        WrittenStep { finalize: Some(block), .. } => {
            on(&step.on, NodeAction::Finalize { block: names.block(block)? })
        }
        WrittenStep { slots: Some(count), .. } => match step.voting_percent.unwrap_or(100) {
            101.. => names.error_at(written, "give a share from 0 to 100"),
            voting_percent => on(&None, NodeAction::Slots { count: *count, voting_percent }),
        },
        WrittenStep { send: Some(message), .. } => {
            let (message, variant) = (message.get_ref().clone(), step.variant.unwrap_or(0));
            on(&step.to, NodeAction::Send { message, variant })
        }
        WrittenStep { kill: Some(_), .. } => on(&step.kill, NodeAction::Kill),
        WrittenStep { stop: Some(_), .. } => on(&step.stop, NodeAction::Stop),
        WrittenStep { start: Some(_), .. } => {
            on(&step.start, NodeAction::Start { tuning: step.tuning.clone() })
        }
        WrittenStep { pause: Some(_), .. } => on(&step.pause, NodeAction::Pause),
        WrittenStep { resume: Some(_), .. } => on(&step.resume, NodeAction::Resume),
        WrittenStep { clock: Some(skew), .. } => {
            let sign = if skew.get_ref().starts_with('-') { -1 } else { 1 };
            let unsigned = skew.get_ref().trim_start_matches(['+', '-']);
            let time = names.source.time(&Spanned::new(skew.span(), unsigned.into()))?;
            on(&step.on, NodeAction::Clock { seconds: sign * time.as_secs() as i32 })
        }
        WrittenStep { drop: Some(message), .. } => filter(message, Effect::Drop),
        WrittenStep { repeat: Some(message), .. } => filter(message, Effect::Repeat),
        WrittenStep { reorder: Some(message), .. } => filter(message, Effect::Reorder),
        WrittenStep { delay: Some(message), by, .. } => match by {
            Some(time) => filter(message, Effect::Delay { milliseconds: milliseconds(time)? }),
            None => names.error_at(written, "say how long the delay is, as in by = \"200ms\""),
        },
        WrittenStep { partition: Some(parties), .. } => {
            Ok(vec![Action::Partition(names.each(parties, Names::party)?)])
        }
        WrittenStep { wait: Some(time), .. } => {
            Ok(vec![Action::Wait { milliseconds: milliseconds(time)? }])
        }
        WrittenStep { expect: Some(expected), .. } => {
            Ok(vec![Action::Expect(condition(expected, written, names)?)])
        }
        WrittenStep { mend: Some(true), .. } => Ok(vec![Action::HealNetwork]),
        _ => names.error_at(written, "`mend = false` does nothing; take it out"),
    }
}

fn filters(
    message: &Text,
    effect: Effect,
    step: &WrittenStep,
    names: &Names,
) -> Compiled<Vec<Action>> {
    let of_eth = MESSAGES.map(|(_, name)| name);
    let kinds: &[&str] = if names.layer == Layer::Consensus { &[BEACON_BLOCK] } else { &of_eth };
    let index = names.source.find(message, "message", &[kinds, &[ANY]].concat())?;
    let (message, times) = (kinds.get(index).map(ToString::to_string), step.times);
    let from = step.from.as_ref().map(|from| names.party(from)).transpose()?;
    let named = |to| names.each(to, |names, name| names.party(name).map(Some));
    let receivers = step.to.as_ref().map_or(Ok(vec![None]), named)?;
    let filter = |to| Action::Filter(Filter { effect, from, to, message: message.clone(), times });
    Ok(receivers.into_iter().filter(|_| times != Some(0)).map(filter).collect())
}

fn condition<T>(written: &WrittenCondition, at: &Spanned<T>, names: &Names) -> Compiled<Condition> {
    let WrittenCondition { node, head, finalized, is, saw } = written;
    if head.is_none() && finalized.is_none() && is.is_none() && saw.is_none() {
        return names.error_at(at, "this always holds; give `head`, `finalized`, `is` or `saw`");
    }
    let block = |name: &Option<BlockName>| name.as_ref().map(|name| names.block(name)).transpose();
    let tested = |name| names.source.find(name, "tested node", names.tested());
    let node = node.as_ref().map(tested).transpose()?;
    let condition =
        Condition { node, head: block(head)?, finalized: block(finalized)?, is: *is, saw: *saw };
    let problem = "no node of this layer can meet this; docs/scenarios.md lists what each can";
    if condition.is_possible_on(names.layer) { Ok(condition) } else { names.error_at(at, problem) }
}
