//! Seals scripts, keeps nodes running for them, and reports what came of each.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::lower::Lowering;
use crate::script::{Round, Script, SealedScript};
use crate::subject::Subject;
use crate::ward::{self, Past, Ward};
use crate::{LANE, Setup, offline, properties};
use anyhow::{Context, Result};
use dissent_adapter::Fault;
use dissent_evm::{Failure, Member};
use dissent_oracle::{Check, ClientResult, Fact, Facts, Judgement, Reason, RunReport};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Nodes are replaced after this many scripts, which bounds what a finding can depend on.
const SCRIPTS_PER_DEVNET: usize = 64;
/// A chain of this many blocks gets nodes of its own, since each block costs more as the state grows.
const LONG_CHAIN: usize = 256;

/// How a node that has stalled, or is to be stopped, is checked for following an honest chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stalls {
    /// Before anything else runs.
    Awaited,
    /// In [`Runner::ward`], while a new node takes its place.
    HandedOver,
    Ignored,
}

pub(crate) struct Runner {
    pub(crate) stalls: Stalls,
    pub(crate) ward: Ward,
    /// How long the last devnet took to start.
    pub(crate) start_time: Duration,
    pub(crate) setup: Setup,
    pub(crate) notes: Notes,
    /// The scripts that the last devnet has played.
    pub(crate) history: Vec<SealedScript>,
    /// The last of them, unless they were replayed.
    input: Option<Script>,
    /// Makes an instance of the sealing client.
    instance: Box<dyn Fn() -> Member>,
    sealer: Member,
    lowering: Option<Lowering>,
    devnet: Option<Devnet>,
}

impl Runner {
    pub(crate) fn new(setup: Setup, instance: Box<dyn Fn() -> Member>) -> Self {
        let mut notes = Notes::default();
        notes.models.uniform = !setup.steered;
        Self {
            stalls: Stalls::Awaited,
            ward: Ward::default(),
            start_time: Duration::ZERO,
            setup,
            notes,
            history: Vec::new(),
            input: None,
            sealer: instance(),
            instance,
            lowering: None,
            devnet: None,
        }
    }

    /// Whether the next script can go on with the same nodes.
    pub(crate) fn is_warm(&self) -> bool {
        self.lowering.is_some()
    }

    /// Stops the nodes unchecked. The next script gets new ones.
    pub(crate) fn stop(&mut self) {
        (self.lowering, self.devnet) = (None, None);
    }

    /// Leaves the nodes in the ward, so that replacing them cannot hide one that is stuck.
    pub(crate) fn retire(&mut self) {
        self.lowering = None;
        let Some(mut devnet) = self.devnet.take() else { return };
        let nodes = std::mem::take(&mut devnet.nodes);
        self.dismiss(&devnet, nodes);
        if self.stalls == Stalls::Awaited {
            self.ward.wait_for(0);
        }
    }

    fn dismiss(&mut self, devnet: &Devnet, nodes: Vec<Subject>) {
        let Some(encore) = devnet.encore().filter(|_| self.stalls != Stalls::Ignored) else {
            return;
        };
        let past = Arc::new(Past { input: self.input.clone(), history: self.history.clone() });
        for node in nodes {
            self.ward.admit(node, &encore, &devnet.rules, &past);
        }
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn run(&mut self, script: &mut Script) -> Result<RunReport> {
        self.setup.fit(script);
        let stands_alone = script.own_genesis || script.padding.blocks() >= LONG_CHAIN;
        let running = self.lowering.take().filter(|_| !stands_alone);
        if running.is_none() {
            self.retire();
        }
        let salt = if self.setup.has_attached() { fastrand::u64(..) } else { 0 };
        let mut lowering = running.unwrap_or_else(|| Lowering::start(script, salt));
        let sealed = match lowering.seal(script, &mut *self.sealer.adapter) {
            Ok(sealed) => sealed,
            Err(fault) => {
                self.retire();
                let interrupted = Some(lowering.so_far());
                self.history = vec![SealedScript { interrupted, ..SealedScript::default() }];
                let facts = [(Fact::Fork, script.case.schedule.last().into())];
                return self.sealer_failed(fault, facts.into());
            }
        };
        let (report, is_whole) = self.play_as(sealed, Some(script))?;
        let is_reusable = |devnet: &Devnet| {
            devnet.stalls.is_empty() && !devnet.nodes.iter().any(Subject::is_obsessed)
        };
        // A history holds no finding but its last script's, since a replay stops at the first.
        if is_whole
            && !report.is_finding()
            && !stands_alone
            && lowering.scripts < SCRIPTS_PER_DEVNET
            && self.devnet.as_ref().is_some_and(is_reusable)
        {
            self.lowering = Some(lowering);
        } else {
            self.retire();
        }
        Ok(report)
    }

    /// After a known deviation, the nodes that do not have it can go on to the next script.
    pub(crate) fn play(&mut self, script: SealedScript) -> Result<RunReport> {
        if let Some(case) = &script.interrupted {
            let Err(Failure { fault, .. }) = self.sealer.run(case) else {
                let sealer = [&self.sealer.client.name];
                return Ok(RunReport::of(Check::Liveness, sealer, Judgement::Agreed));
            };
            return self.sealer_failed(fault, properties::facts(&case.genesis));
        }
        Ok(self.play_as(script, None)?.0)
    }

    /// Also says whether the script ran to its end.
    fn play_as(
        &mut self,
        mut script: SealedScript,
        input: Option<&mut Script>,
    ) -> Result<(RunReport, bool)> {
        let mut devnet = match self.devnet_for(&script)? {
            Ok(devnet) => devnet,
            Err((fault, facts)) => {
                self.history.push(script);
                return Ok((self.sealer_failed(fault, facts)?, false));
            }
        };
        let names: Vec<_> = devnet.nodes.iter().map(|node| node.name.clone()).collect();
        let played = devnet.play(&mut script, &mut self.notes);
        self.input = input.map(|input| {
            input.dialogues = script.rounds.iter().filter_map(Round::dialogue).collect();
            input.clone()
        });
        let (is_plain, is_valid) = (script.is_plain(), script.blocks.iter().all(|it| it.valid));
        self.history.push(script);
        let played = played.and_then(|()| self.follow_up_stalls(&mut devnet, is_plain));
        let is_whole = played.is_ok();
        played.or_else(|trouble| self.judge(&mut devnet, trouble))?;
        self.devnet = Some(devnet);
        let report = std::mem::take(&mut self.notes.report);
        self.count(&report, &names, is_whole && is_valid);
        Ok((report, is_whole))
    }

    fn count(&mut self, report: &RunReport, nodes: &[String], is_valid: bool) {
        let is_decided = |node: &String| {
            let checks = [Check::ValidChains, Check::InvalidChains, Check::Liveness];
            let mut results = checks.into_iter().filter_map(|check| report.checked(node, check));
            !results.any(|result| matches!(result, ClientResult::Inconclusive(..)))
        };
        let tally = &mut self.notes.tally;
        tally.add(&["clients", &self.sealer.client.name, "cases"], 1);
        for node in nodes {
            tally.add(&["clients", node, "scripts"], 1);
            let counter = if is_decided(node) { "cases" } else { "undecided_scripts" };
            tally.add(&["clients", node, counter], 1);
        }
        let all_took_it = is_valid && nodes.iter().all(is_decided);
        tally.add(&["lanes", LANE, "valid_scripts"], all_took_it.into());
    }

    fn follow_up_stalls(&mut self, devnet: &mut Devnet, is_plain: bool) -> Result<(), Trouble> {
        let Some(encore) = devnet.encore().filter(|_| self.stalls != Stalls::Ignored) else {
            return Ok(());
        };
        let stalled: BTreeSet<_> = devnet.stalls.iter().map(|stall| stall.node.clone()).collect();
        for name in stalled {
            // It keeps the other nodes warm, or shows whether a plain chain is to blame.
            let is_wanted = is_plain || self.stalls == Stalls::HandedOver && devnet.nodes.len() > 1;
            let successor = if is_wanted {
                devnet.successor(&self.setup, &name, &encore.base, &mut self.notes)?
            } else {
                None
            };
            let Some(index) = devnet.nodes.iter().position(|node| node.name == name) else {
                continue;
            };
            if self.stalls == Stalls::HandedOver {
                let node = devnet.replace(index, successor);
                self.dismiss(devnet, vec![node]);
                continue;
            }
            let report = encore.check(&mut devnet.nodes[index], &devnet.rules)?;
            ward::count(&mut self.notes.tally, &name, true, &report);
            // Checking it again would say nothing new.
            if report.checked(&name, Check::Following) != Some(&ClientResult::Passed) {
                devnet.nodes.remove(index);
            }
            devnet.nodes.iter_mut().for_each(|node| node.has_stalled &= node.name != name);
            self.notes.report.merge(report);
        }
        Ok(())
    }

    /// The inner error is the sealer's.
    fn devnet_for(&mut self, script: &SealedScript) -> Result<Result<Devnet, (Fault, Facts)>> {
        let Some(genesis) = &script.genesis else {
            return self
                .devnet
                .take()
                .context("a script has no genesis, and none before it has")
                .map(Ok);
        };
        // The old nodes go first, since the new ones may need their ports.
        self.retire();
        self.history.clear();
        self.notes.tally.add(&["lanes", LANE, "devnets"], 1);
        let started = Instant::now();
        let devnet = Devnet::start(&self.setup, genesis, (self.instance)())?;
        self.start_time = started.elapsed();
        Ok(devnet.map_err(|fault| (fault, properties::facts(genesis))))
    }

    fn sealer_failed(&self, fault: Fault, facts: Facts) -> Result<RunReport> {
        let dispute = self.sealer.failure(fault).dispute_in(LANE, facts)?;
        let judgement = self.setup.evm.rules.judge(dispute);
        Ok(RunReport::of(Check::Liveness, [&self.sealer.client.name], judgement))
    }

    /// Reports what ended a script early, and stops the nodes that are to blame.
    fn judge(&mut self, devnet: &mut Devnet, trouble: Trouble) -> Result<()> {
        let (report, mut stopped) = (&mut self.notes.report, Vec::new());
        match trouble {
            Trouble::Error(error) => return Err(error),
            Trouble::Verdicts { check, dispute, block } => {
                let judgement = offline::judge(&self.setup.evm, &devnet.genesis, &block, *dispute)?;
                stopped.extend(blamed(&judgement));
                report.judge(check, [""; 0], judgement);
                // Not all of them are looked at again.
                if let Err(crashes) = devnet.each(|node| node.check_alive(Duration::ZERO)) {
                    self.judge(devnet, crashes)?;
                }
            }
            Trouble::Failures(failures) => {
                // It says nothing of the others.
                devnet
                    .nodes
                    .iter()
                    .for_each(|node| report.note(&node.name, Check::Liveness, Reason::CutShort));
                for failure in failures {
                    let (client, hung) =
                        (failure.client.clone(), matches!(failure.fault, Fault::Hung));
                    let dispute = failure.dispute_in(LANE, properties::facts(&devnet.genesis))?;
                    let judgement = devnet.rules.judge(dispute);
                    // A hang may be set aside as flaky, which one that lasts for good must not be.
                    let is_watched = hung && judgement.is_finding() && self.input.is_some();
                    report.judge(Check::Liveness, [&client], judgement);
                    if is_watched && devnet.encore().is_none() {
                        report.merge(devnet.probe_at_genesis(&client)?);
                    }
                    stopped.extend((!is_watched).then_some(client));
                }
            }
        }
        devnet.nodes.retain(|node| !stopped.contains(&node.name));
        // No script has ended on them, so there is no chain that they are known to agree on.
        for node in devnet.nodes.iter().filter(|node| node.has_stalled && devnet.encore().is_none())
        {
            self.notes.report.note(&node.name, Check::Following, Reason::CutShort);
        }
        Ok(())
    }
}

fn blamed(judgement: &Judgement) -> Vec<String> {
    let (known, dissenters) = match judgement {
        Judgement::Agreed => return Vec::new(),
        Judgement::Known(known) => (known, &[][..]),
        Judgement::Found(finding) => (&finding.known, &finding.dissenters[..]),
    };
    known.iter().map(|(client, _)| client).chain(dissenters).cloned().collect()
}
