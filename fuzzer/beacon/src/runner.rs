//! Plays scripts, on devnets that it keeps warm.

use crate::devnet::{Devnet, Outcome, Trouble};
use crate::gossip::{BAD_SNAPPY, NO_VERDICT, kind};
use crate::requests::REQUESTS;
use crate::script::{Live, Script, SealedScript};
use crate::spec::Spec;
use crate::transition::Transitions;
use crate::{LANE, MESSAGES, Setup};
use anyhow::Result;
use dissent_chain::Fork;
use dissent_devnet::Client;
use dissent_model::{Models, Paths, Step, Turn};
use dissent_oracle::{Check, Judgement, Reason, RunReport, Tally};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::time::Duration;

/// A validator can exit or be slashed once, so an old devnet has little left to be told. This also
/// bounds a finding's history.
const LIFE: Duration = Duration::from_secs(180);
/// Within this time a slot for a forged block comes free, or the sync committee has changed.
const PATIENCE: Duration = Duration::from_secs(8);
const MISHAPS_IN_A_ROW: u32 = 2;
const NOT_WRITTEN: &str = "not written";

pub(crate) struct Runner {
    pub(crate) setup: Setup,
    pub(crate) models: Models,
    pub(crate) tally: Tally,
    /// Of the last script.
    pub(crate) paths: Paths,
    /// What the last script reached.
    pub(crate) features: Vec<u32>,
    /// What the running devnets have been played.
    pub(crate) history: Vec<SealedScript>,
    /// Whether it waits for the chance to send a message, instead of leaving it out, and keeps a
    /// devnet however long a sequence takes.
    pub(crate) is_patient: bool,
    /// The script only sets the scene for a later one.
    is_prelude: bool,
    transitions: Transitions,
    devnets: BTreeMap<String, Devnet>,
    /// Those of retired devnets, which take seconds to start.
    idle_specs: Vec<Spec>,
    mishaps: BTreeMap<String, u32>,
}

impl Runner {
    pub(crate) fn new(setup: Setup) -> Self {
        let (models, tally, paths, features, history, devnets, idle_specs) = Default::default();
        let transitions = Transitions::new(&setup);
        Self {
            setup,
            models,
            tally,
            paths,
            features,
            history,
            is_patient: false,
            is_prelude: false,
            transitions,
            devnets,
            idle_specs,
            mishaps: BTreeMap::new(),
        }
    }

    /// Whether the next script starts new nodes anyway.
    pub(crate) fn is_due_for_renewal(&self) -> bool {
        let is_old = |devnet: &Devnet| !self.is_patient && devnet.started.elapsed() > LIFE;
        self.devnets.len() < self.setup.nodes.len() || self.devnets.values().any(is_old)
    }

    pub(crate) fn retire(&mut self) {
        let devnets = std::mem::take(&mut self.devnets);
        self.idle_specs.extend(devnets.into_values().map(|devnet| devnet.spec));
        self.history.clear();
    }

    /// Seals and plays a script, and writes the messages that were sent into it.
    pub(crate) fn run(&mut self, script: &mut Script) -> Result<(SealedScript, RunReport)> {
        let (fork, mut chain, mut judgement) = (script.fork, None, RunReport::default());
        self.begin(false);
        if !script.chain.blocks.is_empty() && !self.setup.transitions.is_empty() {
            let sealing = self.transitions.seal(fork, &script.chain)?;
            judgement = self.transitions.compare(
                &self.setup,
                fork,
                &sealing.chain,
                &sealing.verdicts,
                &mut self.tally,
            )?;
            (chain, self.features) = (Some(sealing.chain), sealing.features);
        }
        let judgement = judgement.then(|| self.play(fork, &mut script.live))?;
        Ok((SealedScript { fork, chain, live: script.live.clone() }, judgement))
    }

    pub(crate) fn replay(&mut self, script: &SealedScript, is_prelude: bool) -> Result<RunReport> {
        self.begin(is_prelude);
        let mut judgement = RunReport::default();
        if let Some(chain) = &script.chain {
            let expected = self.transitions.expected(chain)?;
            judgement = self.transitions.compare(
                &self.setup,
                script.fork,
                chain,
                &expected,
                &mut self.tally,
            )?;
        }
        judgement.then(|| self.play(script.fork, &mut script.live.clone()))
    }

    fn begin(&mut self, is_prelude: bool) {
        self.is_prelude = is_prelude;
        (self.paths, self.features) = Default::default();
        self.tally.add(&["clients", &self.setup.spec.name, "cases"], 1);
    }

    fn play(&mut self, fork: Fork, live: &mut Live) -> Result<RunReport> {
        let nodes: Vec<_> = self
            .setup
            .nodes
            .iter()
            .filter(|node| node.knows(fork) && !live.is_empty())
            .cloned()
            .collect();
        let is_on_another_fork = self.devnets.values().any(|devnet| devnet.fork != fork);
        if !nodes.is_empty()
            && (live.opening.is_some() || is_on_another_fork || self.is_due_for_renewal())
        {
            self.retire();
        }
        let mut judgement = RunReport::default();
        for node in &nodes {
            judgement = judgement.then(|| self.play_to(node, fork, live))?;
        }
        self.history.extend((!nodes.is_empty()).then(|| SealedScript {
            fork,
            chain: None,
            live: live.clone(),
        }));
        Ok(judgement)
    }

    fn play_to(&mut self, node: &Client, fork: Fork, live: &mut Live) -> Result<RunReport> {
        let (mut devnet, opened) = match self.devnets.remove(&node.name) {
            Some(devnet) => (devnet, Ok(())),
            None => {
                let spec = self
                    .idle_specs
                    .pop()
                    .unwrap_or_else(|| Spec::new(&self.setup.spec, self.setup.limits));
                let mut devnet = Devnet::start(&self.setup, node, fork, spec)?;
                let opened = devnet.open(live.opening.as_ref());
                (devnet, opened)
            }
        };
        let played = opened.and_then(|()| self.converse(&mut devnet, live));
        let played = played.map_err(|trouble| devnet.diagnose(trouble));
        self.tally.merge(&std::mem::take(&mut devnet.tally));
        self.tally.add(&["clients", &node.name, "scripts"], 1);
        let is_undecided = played.is_ok() && self.left_undecided(&node.name, live);
        let (judgement, is_fit) = match played {
            Ok(()) => (Judgement::Agreed, true),
            Err(Trouble::Slip(dispute)) => (self.setup.rules.judge(*dispute), true),
            Err(Trouble::Breach(dispute)) => (self.setup.rules.judge(*dispute), false),
            Err(Trouble::Error(error)) => {
                self.forgive(node, error)?;
                return if self.is_patient {
                    self.play_to(node, fork, live)
                } else {
                    Ok(RunReport::default())
                };
            }
        };
        let counter = if is_undecided { "undecided_scripts" } else { "cases" };
        self.tally.add(&["clients", &node.name, counter], 1);
        self.mishaps.remove(&node.name);
        if is_fit {
            self.devnets.insert(node.name.clone(), devnet);
        } else {
            self.idle_specs.push(devnet.spec);
        }
        // TODO(owner): note each check where it is made, known deviations in a dialogue too.
        let mut report =
            RunReport::of(Check::Gossip, [&self.setup.spec.name, &node.name], judgement);
        if is_undecided {
            report.note(&node.name, Check::Gossip, Reason::NoVerdict);
        }
        Ok(report)
    }

    /// A message got no verdict, or a replay could not send the last one, which is what it is about.
    fn left_undecided(&self, node: &str, live: &Live) -> bool {
        let path = self.paths.get(node).map_or(&[][..], Vec::as_slice);
        let was_sent = |turn: &Turn| {
            path.last().is_some_and(|Step { message, variant, reaction, .. }| {
                *turn == Turn::Send { message: message.clone(), variant: *variant }
                    && reaction != NOT_WRITTEN
            })
        };
        path.iter().any(|step| step.reaction == NO_VERDICT)
            || self.is_patient && !live.dialogue.last().is_none_or(was_sent)
    }

    /// A node that has worked may lose a devnet now and then. That script is no agreement.
    fn forgive(&mut self, node: &Client, error: anyhow::Error) -> Result<()> {
        let mishaps = self.mishaps.entry(node.name.clone()).or_default();
        *mishaps += 1;
        let has_worked = self.is_patient || self.tally.get(&["clients", &node.name, "cases"]) > 0;
        if *mishaps > MISHAPS_IN_A_ROW || !has_worked {
            return Err(error);
        }
        self.tally.add(&["clients", &node.name, "undecided_scripts"], 1);
        Ok(())
    }

    fn converse(&mut self, devnet: &mut Devnet, live: &mut Live) -> Outcome {
        devnet.beat()?;
        self.models.of(&devnet.name).begin(&state(devnet));
        for index in 0..live.dialogue.len() {
            match self.take_turn(devnet, &mut live.dialogue[index]) {
                Err(Trouble::Slip(dispute)) => {
                    let judgement = self.setup.rules.judge(*dispute.clone());
                    if judgement.is_finding() {
                        live.dialogue.truncate(index + 1);
                        return Err(Trouble::Slip(dispute));
                    }
                }
                taken => taken?,
            }
        }
        devnet.beat()?;
        if live.finalises > 0 { devnet.finalise(live.finalises) } else { devnet.check() }
    }

    fn take_turn(&mut self, devnet: &mut Devnet, turn: &mut Turn) -> Outcome {
        if let Turn::Steered(seed) = *turn {
            let mut rng = Rng::with_seed(seed.into());
            let message =
                self.models.pick(&devnet.name, &state(devnet), &possible(devnet), &mut rng);
            *turn = Turn::Send { message: message.into(), variant: rng.u32(..) };
        }
        let Turn::Send { message, variant } = turn.clone() else { return Ok(()) };
        // A kind can be spent for good, and a history can hold hundreds of its messages.
        let has_outlived_its_original = self.is_prelude && devnet.started.elapsed() > LIFE;
        if self.is_patient && !has_outlived_its_original {
            devnet.poll(PATIENCE, |devnet| {
                devnet.beat().map(|()| possible(devnet).contains(&&*message).then_some(()))
            })?;
        }
        let from = state(devnet);
        let sent = match REQUESTS.iter().find(|request| request.name == message) {
            Some(request) => devnet.ask(request, variant),
            None if possible(devnet).contains(&&*message) => devnet.gossip(&message, variant),
            None => return Ok(()),
        };
        let reaction = match &sent {
            Ok(reaction) => reaction.unwrap_or(NOT_WRITTEN),
            Err(Trouble::Slip(_)) => "wrong",
            Err(_) => return sent.map(drop),
        };
        if !matches!(sent, Ok(None)) {
            self.tally.add(&[MESSAGES, &message, &devnet.name, reaction], 1);
            self.tally.add(&["lanes", LANE, "messages"], 1);
            self.tally.add(&["lanes", LANE, "forged"], (kind(&message) != message).into());
        }
        let beaten = devnet.beat();
        let step = Step { from, message, variant, reaction: reaction.into(), to: state(devnet) };
        if self.models.of(&devnet.name).observe(&step) {
            let Step { from, message, reaction, to, .. } = &step;
            self.features.push(crc32fast::hash(
                format!("{} {from} {message} {reaction} {to}", devnet.name).as_bytes(),
            ));
        }
        self.paths.entry(devnet.name.clone()).or_default().push(step);
        sent.and(beaten)
    }
}

/// Free of counters, roots and times.
fn state(devnet: &Devnet) -> String {
    let peer = match (&devnet.hostile, devnet.offences) {
        (None, _) | (_, 0) => "trusted",
        _ => "distrusted",
    };
    format!("{peer}, {}", if devnet.view.is_forked { "forked" } else { "one tip" })
}

fn possible(devnet: &Devnet) -> Vec<&str> {
    let is_spent = |name: &&str| devnet.view.spent_kinds.iter().any(|spent| spent == kind(name));
    let gossip = devnet.gossip.iter().map(String::as_str).filter(|name| !is_spent(name));
    gossip.chain([BAD_SNAPPY]).chain(REQUESTS.iter().map(|request| request.name)).collect()
}
