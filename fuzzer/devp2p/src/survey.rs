//! Dialogues without a campaign around them, to measure the chooser and how well scripts repeat.

use crate::runner::{Runner, Stalls};
use crate::script::Script;
use crate::{Setup, mutate};
use anyhow::Result;
use dissent_evm::{Member, generate};
use dissent_model::Step;
use fastrand::Rng;

const TURNS: usize = 12;

fn runner(setup: &Setup) -> Runner {
    let (sealer, limits) = (setup.evm.sealer().clone(), setup.evm.limits);
    let mut runner =
        Runner::new(setup.clone(), Box::new(move || Member::in_own_process(&sealer, limits)));
    runner.stalls = Stalls::Ignored;
    runner
}

/// As a campaign generates them, but on the shared genesis and with no padding.
fn script(setup: &Setup, rng: &mut Rng) -> Script {
    let script = mutate::script(generate::case(setup.evm.fork, rng), rng);
    let mut script = Script { own_genesis: false, padding: Default::default(), ..script };
    mutate::fit(&mut script, setup.evm.fork);
    script
}

/// How many transitions the first node's model has after exactly this many messages, of all that
/// can be sent. A seed gives the same chains whatever picks the messages.
pub fn transitions_after(setup: &Setup, seed: u64, messages: usize) -> Result<usize> {
    let (mut runner, mut rng, mut sent) = (runner(setup), Rng::with_seed(seed), 0);
    let node = &setup.nodes[0].name;
    while sent < messages {
        let dialogues = vec![mutate::steered(TURNS.min(messages - sent), &mut rng.fork())];
        let mut script =
            Script { dialogues, builder: None, questions: None, ..script(setup, &mut rng) };
        script.manner.rough = true;
        runner.run(&mut script)?;
        sent += runner.notes.paths.get(node).map_or(0, Vec::len);
    }
    Ok(runner.notes.models.of(node).transitions())
}

/// Plays scripts on warm nodes, and each again alone on new ones. Says of each that sent a message
/// where a node first left its path, if one did.
pub fn replays(setup: &Setup, seed: u64, scripts: usize) -> Result<Vec<Option<String>>> {
    let (mut warm, mut cold, mut rng) = (runner(setup), runner(setup), Rng::with_seed(seed));
    let mut departures = Vec::new();
    while departures.len() < scripts {
        let mut script = script(setup, &mut rng);
        warm.run(&mut script)?;
        if !warm.notes.paths.is_empty() {
            cold.run(&mut script)?;
            cold.stop();
            departures.push(setup.nodes.iter().find_map(|node| {
                let [first, again] = [&warm, &cold].map(|runner| {
                    runner.notes.paths.get(&node.name).map_or(&[][..], Vec::as_slice)
                });
                departure(first, again)
            }));
        }
    }
    Ok(departures)
}

fn departure(first: &[Step], again: &[Step]) -> Option<String> {
    let at = (0..first.len().max(again.len())).find(|&at| first.get(at) != again.get(at))?;
    let [first, again] = [first, again].map(|path| {
        path.get(at).map_or("nothing".into(), |Step { from, message, reaction, to, .. }| {
            format!("[{from}] {message}: {reaction} [{to}]")
        })
    });
    Some(format!("message {}: first {first}, then {again}", at + 1))
}
