//! Plays scripts, on devnets that it keeps warm.

use crate::devnet::Devnet;
use crate::failure::{Outcome, Trouble};
use crate::gossip::{BAD_SNAPPY, Reaction, kind};
use crate::properties::NO_RECOVERY;
use crate::requests::REQUESTS;
use crate::script::{Live, Opening, Script, SealedScript};
use crate::spec::Spec;
use crate::transition::Transitions;
use crate::{LANE, MESSAGES, Setup};
use anyhow::Result;
use dissent_chain::Fork;
use dissent_devnet::Client;
use dissent_model::{Models, Paths, Step, Turn};
use dissent_oracle::{Check, ClientResult, Dispute, Reason, RunReport, Tally};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A validator can exit or be slashed once, so an old devnet has little left to be told. This also
/// bounds a finding's history.
const LIFE: Duration = Duration::from_secs(180);
/// Within these a slot for a forged block comes free, or the sync committee has changed.
const SLOTS_TO_WAIT: u64 = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After these, another error of a devnet ends the run.
const ERRORS_IN_A_ROW: u32 = 2;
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
    errors_in_a_row: BTreeMap<String, u32>,
    /// The nodes that have synced from the fake peer.
    can_sync: BTreeSet<String>,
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
            errors_in_a_row: BTreeMap::new(),
            can_sync: BTreeSet::new(),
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
        let (fork, mut chain, mut report) = (script.fork, None, RunReport::default());
        self.begin(false);
        if !script.chain.blocks.is_empty() && !self.setup.transitions.is_empty() {
            let sealing = self.transitions.seal(fork, &script.chain)?;
            report = self.transitions.compare(
                &self.setup,
                fork,
                &sealing.chain,
                &sealing.verdicts,
                &mut self.tally,
            )?;
            (chain, self.features) = (Some(sealing.chain), sealing.features);
        }
        report.merge(self.play(fork, &mut script.live)?);
        Ok((SealedScript { fork, chain, live: script.live.clone() }, report))
    }

    pub(crate) fn replay(&mut self, script: &SealedScript, is_prelude: bool) -> Result<RunReport> {
        self.begin(is_prelude);
        let mut report = RunReport::default();
        if let Some(chain) = &script.chain {
            let expected = self.transitions.expected(chain)?;
            report = self.transitions.compare(
                &self.setup,
                script.fork,
                chain,
                &expected,
                &mut self.tally,
            )?;
        }
        report.merge(self.play(script.fork, &mut script.live.clone())?);
        Ok(report)
    }

    /// Has each node that is still running follow an honest chain until one more epoch is final. Gives
    /// the script that does so.
    pub(crate) fn close(&mut self, hurry: bool) -> Result<(Script, RunReport)> {
        let (fork, mut report) = (self.setup.fork, RunReport::default());
        let mut script = Script { chain: Default::default(), ..Script::honest(fork) };
        for lost in self.errors_in_a_row.keys() {
            report.note(lost, Check::FinalBeaconChain, Reason::HarnessError);
        }
        // A finding or a timeout has ended the last devnet of these.
        let is_down = |node: &&Client| {
            !self.devnets.contains_key(&node.name) && !self.errors_in_a_row.contains_key(&node.name)
        };
        for node in self.setup.nodes.iter().filter(is_down) {
            report.note(&node.name, Check::FinalBeaconChain, Reason::CutShort);
        }
        let running = |node: &&Client| self.devnets.contains_key(&node.name);
        for node in self.setup.nodes.iter().filter(running).cloned().collect::<Vec<_>>() {
            if hurry {
                report.note(&node.name, Check::FinalBeaconChain, Reason::Interrupted);
                continue;
            }
            let played = self.play_to(&node, fork, &mut script.live)?;
            let result = played.checked(&node.name, Check::BeaconChain).cloned();
            report.note(
                &node.name,
                Check::FinalBeaconChain,
                result.unwrap_or(Reason::CutShort.into()),
            );
            report.merge(played);
        }
        self.history.push(SealedScript { fork, chain: None, live: script.live.clone() });
        Ok((script, report))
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
        let mut report = RunReport::default();
        for node in &nodes {
            report.merge(self.play_to(node, fork, live)?);
        }
        self.history.extend((!nodes.is_empty()).then(|| SealedScript {
            fork,
            chain: None,
            live: live.clone(),
        }));
        Ok(report)
    }

    fn play_to(&mut self, node: &Client, fork: Fork, live: &mut Live) -> Result<RunReport> {
        let (mut devnet, opened) = match self.devnets.remove(&node.name) {
            Some(devnet) => (devnet, Ok(())),
            None => self.open(node, fork, live.opening.as_ref())?,
        };
        let played = opened.and_then(|()| self.converse(&mut devnet, live));
        let played = played.map_err(|trouble| devnet.diagnose(trouble));
        let is_fit = matches!(played, Ok(()) | Err(Trouble::Slip(..)));
        let errors_before = self.errors_in_a_row.remove(&node.name).unwrap_or(0);
        match played {
            Ok(()) => {
                devnet.note(Check::BeaconChain, ClientResult::Passed);
                devnet.report.note(&devnet.engine_name, Check::Payloads, ClientResult::Passed);
            }
            Err(Trouble::Slip(check, dispute)) => {
                self.judge(&mut devnet, check, *dispute);
            }
            Err(Trouble::Breach(dispute)) => {
                self.judge(&mut devnet, Check::BeaconChain, *dispute);
            }
            Err(Trouble::Error(error)) if errors_before >= ERRORS_IN_A_ROW => return Err(error),
            Err(Trouble::Error(error)) => {
                self.errors_in_a_row.insert(node.name.clone(), errors_before + 1);
                let words = Some(format!("{error:#}"));
                devnet.note(
                    Check::BeaconChain,
                    ClientResult::Inconclusive(Reason::HarnessError, words),
                );
            }
        }
        let report = std::mem::take(&mut devnet.report);
        let is_undecided =
            matches!(report.result(&node.name), Some(ClientResult::Inconclusive(..)));
        self.tally.merge(&std::mem::take(&mut devnet.tally));
        for counter in ["scripts", if is_undecided { "undecided_scripts" } else { "cases" }] {
            self.tally.add(&["clients", &node.name, counter], 1);
        }
        if is_fit {
            self.devnets.insert(node.name.clone(), devnet);
        } else {
            self.idle_specs.push(devnet.spec);
        }
        Ok(report)
    }

    /// Starts a devnet, and brings its node to the head. Failing that is the lie's doing only if the
    /// node syncs without one.
    fn open(
        &mut self,
        node: &Client,
        fork: Fork,
        lie: Option<&Opening>,
    ) -> Result<(Devnet, Outcome)> {
        let spec =
            self.idle_specs.pop().unwrap_or_else(|| Spec::new(&self.setup.spec, self.setup.limits));
        let mut devnet = Devnet::start(&self.setup, node, fork, spec)?;
        let opened = devnet.open(lie);
        match &opened {
            Ok(()) => drop(self.can_sync.insert(node.name.clone())),
            Err(Trouble::Breach(dispute))
                if dispute.cause.is(&NO_RECOVERY) && !self.can_sync.contains(&node.name) =>
            {
                if let unable @ (_, Err(_)) = self.open(node, fork, None)? {
                    return Ok(unable);
                }
            }
            Err(_) => {}
        }
        Ok((devnet, opened))
    }

    /// Says whether it is a finding. Its execution node's failure leaves the beacon node unchecked.
    fn judge(&self, devnet: &mut Devnet, mut check: Check, dispute: Dispute) -> bool {
        if dispute.says(&devnet.name).is_none() {
            devnet.note(check, Reason::CutShort);
            check = Check::Payloads;
        }
        let heard: Vec<_> =
            dispute.sides.iter().flat_map(|side| side.clients.keys().cloned()).collect();
        let judgement = self.setup.rules.judge(dispute);
        let is_finding = judgement.is_finding();
        devnet.report.judge(check, heard, judgement);
        is_finding
    }

    /// Says whether a step ended in a finding. The script goes on past a known deviation.
    fn finds(&self, devnet: &mut Devnet, step: Outcome) -> Outcome<bool> {
        match step.map_err(|trouble| match trouble {
            slip @ Trouble::Slip(..) => devnet.diagnose(slip),
            other => other,
        }) {
            Err(Trouble::Slip(check, dispute)) => Ok(self.judge(devnet, check, *dispute)),
            other => other.map(|()| false),
        }
    }

    /// The dialogue ends at its first finding, which is then the last turn. The chain is checked all the same.
    fn converse(&mut self, devnet: &mut Devnet, live: &mut Live) -> Outcome {
        let beaten = devnet.beat();
        self.finds(devnet, beaten)?;
        self.models.of(&devnet.name).begin(&state(devnet));
        for index in 0..live.dialogue.len() {
            let is_last = index + 1 == live.dialogue.len();
            let taken = self.take_turn(devnet, &mut live.dialogue[index], is_last);
            if self.finds(devnet, taken)? {
                live.dialogue.truncate(index + 1);
                break;
            }
        }
        let beaten = devnet.beat();
        self.finds(devnet, beaten)?;
        if live.finalises > 0 { devnet.finalise(live.finalises) } else { devnet.check() }
    }

    fn take_turn(&mut self, devnet: &mut Devnet, turn: &mut Turn, is_last: bool) -> Outcome {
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
            let last_slot = devnet.view.slot + SLOTS_TO_WAIT;
            devnet.beat()?;
            while !possible(devnet).contains(&&*message) && devnet.view.slot < last_slot {
                std::thread::sleep(POLL_INTERVAL);
                devnet.beat()?;
            }
        }
        let (from, is_possible) = (state(devnet), possible(devnet).contains(&&*message));
        let (check, sent) = match REQUESTS.iter().find(|request| request.name == message) {
            Some(request) => (Check::BeaconRequests, devnet.ask(request, variant)),
            None if is_possible => {
                (Check::Gossip, devnet.gossip(&message, variant).map(|it| it.map(Reaction::name)))
            }
            None => (Check::Gossip, Ok(None)),
        };
        // A replay is about its last message.
        if matches!(sent, Ok(None)) && is_last && self.is_patient && !self.is_prelude {
            devnet.note(check, Reason::NotSent);
        }
        let reaction = match &sent {
            Ok(_) if !is_possible => return Ok(()),
            Ok(reaction) => reaction.unwrap_or(NOT_WRITTEN),
            Err(Trouble::Slip(..)) => "wrong",
            Err(_) => return sent.map(drop),
        };
        if !matches!(sent, Ok(None)) {
            self.tally.add(&[MESSAGES, &message, &devnet.name, reaction], 1);
            self.tally.add(&["lanes", LANE, "messages"], 1);
            self.tally.add(&["lanes", LANE, "forged"], (kind(&message) != message).into());
        }
        let beaten = if sent.is_ok() { devnet.beat() } else { Ok(()) };
        let step = Step { from, message, variant, reaction: reaction.into(), to: state(devnet) };
        if self.models.of(&devnet.name).observe(&step) {
            let Step { from, message, reaction, to, .. } = &step;
            self.features.push(crc32fast::hash(
                format!("{} {from} {message} {reaction} {to}", devnet.name).as_bytes(),
            ));
        }
        self.paths.entry(devnet.name.clone()).or_default().push(step);
        sent.map(drop).and(beaten)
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
