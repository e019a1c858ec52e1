//! A scenario's steps and waypoints.

use super::Mistake;
use super::file::{self, BlockName, File, Several, Text};
use super::names::Names;
use crate::menu::{BEACON_BLOCK, MESSAGES};
use crate::{Act, Action, Condition, Effect, Filter, Plot, Step};
use dissent_devnet::Layer;
use toml::Spanned;

/// Stands for every kind of message.
const ANY: &str = "any";

pub(super) fn declare(file: &File, names: &Names, plot: &mut Plot) -> Result<(), Mistake> {
    for written in &file.steps {
        check_keys(written, names)?;
        for action in actions(written, names)? {
            plot.steps.push(Step::Take(action));
            plot.lines.push(names.source.line(written));
        }
    }
    for written in &file.waypoints {
        plot.waypoints.push(condition(written.get_ref(), written, names)?);
        plot.lines.push(names.source.line(written));
    }
    Ok(())
}

/// A step has one verb, and only the details that go with it.
fn check_keys(written: &Spanned<file::Step>, names: &Names) -> Result<(), Mistake> {
    let step = written.get_ref();
    macro_rules! given {
        ($($key:ident),*) => { [$((stringify!($key), step.$key.is_some())),*].into_iter().filter(|key| key.1).map(|key| key.0) };
    }
    let verbs = given!(
        give, sync, finalize, slots, send, kill, stop, start, pause, resume, clock, partition,
        drop, delay, repeat, reorder, mend, wait, expect
    );
    let [verb] = verbs.collect::<Vec<_>>()[..] else {
        return names.source.mistake(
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
    match given!(to, on, from, by, times, kill_after, tuning, variant, voting_percent)
        .find(|key| !allowed.contains(key))
    {
        Some(key) if verb == "expect" => names.source.mistake(
            written,
            format!(
                "`{key}` does not go with `expect`; name a node inside it, as in {{ node = \"a\" }}"
            ),
        ),
        Some(key) if allowed.is_empty() => {
            names.source.mistake(written, format!("`{key}` does not go with `{verb}`; take it out"))
        }
        Some(key) => names.source.mistake(
            written,
            format!("`{key}` does not go with `{verb}`, which takes {}", allowed.join(", ")),
        ),
        None => Ok(()),
    }
}

fn actions(written: &Spanned<file::Step>, names: &Names) -> Result<Vec<Action>, Mistake> {
    let (step, source) = (written.get_ref(), names.source);
    if let Some((nodes, act)) = act(written, names)? {
        // A beacon node's engine is meant only when it is named.
        let all = names.tested().len();
        let nodes = nodes.map_or(Ok((0..all).collect()), |nodes| names.each(nodes, Names::node))?;
        return Ok(nodes.into_iter().map(|node| Action::On(node, act.clone())).collect());
    }
    let milliseconds = |text| source.time(text).map(|time| time.as_millis() as u32);
    let action = match step {
        file::Step { drop: Some(message), .. } => {
            return filters(message, Effect::Drop, step, names);
        }
        file::Step { repeat: Some(message), .. } => {
            return filters(message, Effect::Repeat, step, names);
        }
        file::Step { reorder: Some(message), .. } => {
            return filters(message, Effect::Reorder, step, names);
        }
        file::Step { delay: Some(message), by: Some(time), .. } => {
            return filters(
                message,
                Effect::Delay { milliseconds: milliseconds(time)? },
                step,
                names,
            );
        }
        file::Step { delay: Some(_), .. } => {
            return source.mistake(written, "say how long the delay is, as in by = \"200ms\"");
        }
        file::Step { partition: Some(parties), .. } => {
            Action::Partition(names.each(parties, Names::party)?)
        }
        file::Step { wait: Some(time), .. } => Action::Wait { milliseconds: milliseconds(time)? },
        file::Step { expect: Some(expected), .. } => {
            Action::Expect(condition(expected, written, names)?)
        }
        file::Step { mend: Some(true), .. } => Action::Mend,
        _ => return source.mistake(written, "`mend = false` does nothing; take it out"),
    };
    Ok(vec![action])
}

/// What a step does to single nodes, with their names if it is not for all of them.
fn act<'a>(
    written: &'a Spanned<file::Step>,
    names: &Names,
) -> Result<Option<(Option<&'a Several>, Act)>, Mistake> {
    let (step, source) = (written.get_ref(), names.source);
    let kill_after_us = step
        .kill_after
        .as_ref()
        .map(|time| source.time(time))
        .transpose()?
        .map(|time| time.as_micros().try_into().unwrap_or(u32::MAX));
    let deliver =
        |block, by_sync| Ok(Act::Deliver { block: names.block(block)?, by_sync, kill_after_us });
    Ok(Some(match step {
        file::Step { give: Some(block), to, .. } => (to.as_ref(), deliver(block, false)?),
        file::Step { sync: Some(block), to, .. } => (to.as_ref(), deliver(block, true)?),
        file::Step { finalize: Some(block), on, .. } => {
            (on.as_ref(), Act::Finalize { block: names.block(block)? })
        }
        file::Step { voting_percent: Some(101..), .. } => {
            return source.mistake(written, "give a share from 0 to 100");
        }
        file::Step { slots: Some(count), voting_percent, .. } => {
            (None, Act::Slots { count: *count, voting_percent: voting_percent.unwrap_or(100) })
        }
        file::Step { send: Some(message), to, variant, .. } => (
            to.as_ref(),
            Act::Send { message: message.get_ref().clone(), variant: variant.unwrap_or(0) },
        ),
        file::Step { kill: Some(nodes), .. } => (Some(nodes), Act::Kill),
        file::Step { stop: Some(nodes), .. } => (Some(nodes), Act::Stop),
        file::Step { start: Some(nodes), tuning, .. } => {
            (Some(nodes), Act::Start { tuning: tuning.clone() })
        }
        file::Step { pause: Some(nodes), .. } => (Some(nodes), Act::Pause),
        file::Step { resume: Some(nodes), .. } => (Some(nodes), Act::Resume),
        file::Step { clock: Some(skew), on, .. } => {
            let sign = if skew.get_ref().starts_with('-') { -1 } else { 1 };
            let time = source.time(&Spanned::new(
                skew.span(),
                skew.get_ref().trim_start_matches(['+', '-']).into(),
            ))?;
            (on.as_ref(), Act::Clock { seconds: sign * time.as_secs() as i32 })
        }
        _ => return Ok(None),
    }))
}

fn filters(
    message: &Text,
    effect: Effect,
    step: &file::Step,
    names: &Names,
) -> Result<Vec<Action>, Mistake> {
    let kinds: &[&str] = if names.layer == Layer::Consensus { &[BEACON_BLOCK] } else { &MESSAGES };
    let message = kinds
        .get(names.source.find(message, "message", &[kinds, &[ANY]].concat())?)
        .map(ToString::to_string);
    let from = step.from.as_ref().map(|from| names.party(from)).transpose()?;
    let receivers = step
        .to
        .as_ref()
        .map_or(Ok(vec![None]), |to| names.each(to, |names, name| names.party(name).map(Some)))?;
    let filter = |to| {
        Action::Filter(Filter { effect, from, to, message: message.clone(), times: step.times })
    };
    Ok(receivers.into_iter().filter(|_| step.times != Some(0)).map(filter).collect())
}

fn condition<T>(
    written: &file::Condition,
    at: &Spanned<T>,
    names: &Names,
) -> Result<Condition, Mistake> {
    let file::Condition { node, head, finalized, is, saw } = written;
    if head.is_none() && finalized.is_none() && is.is_none() && saw.is_none() {
        return names
            .source
            .mistake(at, "this always holds; give `head`, `finalized`, `is` or `saw`");
    }
    let block = |name: &Option<BlockName>| name.as_ref().map(|name| names.block(name)).transpose();
    let node = node
        .as_ref()
        .map(|name| names.source.find(name, "tested node", names.tested()))
        .transpose()?;
    let condition =
        Condition { node, head: block(head)?, finalized: block(finalized)?, is: *is, saw: *saw };
    if !condition.suits(names.layer) {
        return names.source.mistake(
            at,
            "no node of this layer can meet this; docs/scenarios.md lists what each can",
        );
    }
    Ok(condition)
}
