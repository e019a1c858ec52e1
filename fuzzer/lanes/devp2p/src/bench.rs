//! Dialogues without a campaign around them, to measure the chooser and how well scripts repeat.

use crate::script::mutate;
use crate::target::Devp2pTarget;
use crate::{Devp2pSetup, Script};
use anyhow::Result;
use dissent_generate::generator;
use dissent_live::{LiveSession, LiveTarget, Purpose, RecoveryPolicy, Runner};
use dissent_model::Transition;
use fastrand::Rng;

const TURNS: usize = 12;

fn runner(setup: &Devp2pSetup) -> Runner<Devp2pTarget> {
    let session = LiveSession::new(Purpose::Fuzzing, RecoveryPolicy::Skipped);
    Runner::new(Devp2pTarget::new(setup), session)
}

fn path<'a>(runner: &'a Runner<Devp2pTarget>, node: &str) -> &'a [Transition] {
    runner.session.steering.paths.get(node).map_or(&[], Vec::as_slice)
}

/// As a campaign generates them, but on the shared genesis and with no padding.
fn script(setup: &Devp2pSetup, rng: &mut Rng) -> Script {
    let script = mutate::script(generator::case_for_nodes(setup.comparison.fork, rng), rng);
    let mut script = Script { own_genesis: false, padding: Default::default(), ..script };
    mutate::fit(&mut script, setup.comparison.fork);
    script
}

/// How many transitions the first node's model has after exactly this many messages, of all that
/// can be sent. A seed gives the same chains whatever picks the messages.
pub fn transitions_after(setup: &Devp2pSetup, seed: u64, messages: usize) -> Result<usize> {
    let (mut runner, mut rng, mut sent) = (runner(setup), Rng::with_seed(seed), 0);
    let node = &setup.nodes[0].name;
    while sent < messages {
        let dialogues = vec![mutate::steered(TURNS.min(messages - sent), &mut rng.fork())];
        let mut script =
            Script { dialogues, builder: None, queries: None, ..script(setup, &mut rng) };
        script.peer.may_stall = true;
        runner.run(&mut script)?;
        sent += path(&runner, node).len();
    }
    Ok(runner.session.steering.models.of(node).transitions())
}

/// Plays scripts on warm nodes, and each again alone on new ones. Says of each that sent a message
/// where a node first left its path, if one did.
pub fn replays(setup: &Devp2pSetup, seed: u64, scripts: usize) -> Result<Vec<Option<String>>> {
    let (mut warm, mut cold, mut rng) = (runner(setup), runner(setup), Rng::with_seed(seed));
    let mut departures = Vec::new();
    while departures.len() < scripts {
        let mut script = script(setup, &mut rng);
        warm.run(&mut script)?;
        if !warm.session.steering.paths.is_empty() {
            cold.run(&mut script)?;
            cold.stop();
            let mut nodes = setup.nodes.iter().map(|node| &node.name);
            departures.push(nodes.find_map(|it| departure(path(&warm, it), path(&cold, it))));
        }
    }
    Ok(departures)
}

fn departure(first: &[Transition], again: &[Transition]) -> Option<String> {
    let at = (0..first.len().max(again.len())).find(|&at| first.get(at) != again.get(at))?;
    let show =
        |it: &Transition| format!("[{}] {}: {} [{}]", it.from, it.message, it.reaction, it.to);
    let [first, again] = [first, again].map(|path| path.get(at).map_or("nothing".into(), show));
    Some(format!("message {}: first {first}, then {again}", at + 1))
}
