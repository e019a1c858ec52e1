//! Seals scripts, keeps nodes running for them, and turns trouble into a judgement.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::library::Block;
use crate::lower::Lowering;
use crate::recovery::Encore;
use crate::script::{Round, Script, SealedScript};
use crate::subject::Subject;
use crate::{LANE, Setup};
use anyhow::{Context, Result};
use dissent_chain::{Blocks, Genesis, ImportBlock, SealedCase};
use dissent_evm::{Member, Panel};
use dissent_oracle::{Check, Dispute, Facts, Judgement, RunReport};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Nodes are replaced after this many scripts, which bounds what a finding can depend on.
const SCRIPTS_PER_DEVNET: usize = 64;
/// A chain of this many blocks gets nodes of its own, since each block costs more as the state grows.
const LONG_CHAIN: usize = 256;

/// What becomes of a node that does not take a valid chain from its peer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stalls {
    /// It is given its time to recover, before the script ends.
    Awaited,
    /// It is left in [`Runner::stalled`], and a new node takes its place.
    HandedOver,
    Ignored,
}

pub(crate) struct Runner {
    pub(crate) stalls: Stalls,
    pub(crate) stalled: Vec<(Subject, Encore)>,
    /// How long the last devnet took to start.
    pub(crate) start_time: Duration,
    pub(crate) setup: Setup,
    pub(crate) notes: Notes,
    /// The scripts that the last devnet has played.
    pub(crate) history: Vec<SealedScript>,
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
            stalled: Vec::new(),
            start_time: Duration::ZERO,
            setup,
            notes,
            history: Vec::new(),
            sealer: instance(),
            instance,
            lowering: None,
            devnet: None,
        }
    }

    pub(crate) fn report(&mut self, judgement: Judgement) -> RunReport {
        let mut report = std::mem::take(&mut self.notes.report);
        report.judge(Check::ValidChains, [""; 0], judgement);
        report
    }

    /// Whether the next script can go on with the same nodes.
    pub(crate) fn is_warm(&self) -> bool {
        self.lowering.is_some()
    }

    /// Stops the nodes. The next script gets new ones.
    pub(crate) fn retire(&mut self) {
        (self.lowering, self.devnet) = (None, None);
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn run(&mut self, script: &mut Script) -> Result<Judgement> {
        self.setup.fit(script);
        let stands_alone = script.own_genesis || script.padding.blocks() >= LONG_CHAIN;
        let running = self.lowering.take().filter(|_| !stands_alone);
        let salt = if self.setup.has_attached() { fastrand::u64(..) } else { 0 };
        let mut lowering = running.unwrap_or_else(|| Lowering::start(script, salt));
        let sealed = match lowering.seal(script, &mut *self.sealer.adapter) {
            Ok(sealed) => sealed,
            Err(fault) => {
                let interrupted = Some(lowering.so_far());
                self.history = vec![SealedScript { interrupted, ..SealedScript::default() }];
                return self.judge(Trouble::Failure(self.sealer.failure(fault)));
            }
        };
        let judgement = self.play(sealed)?;
        let played =
            self.history.last().into_iter().flat_map(|sealed| &sealed.rounds).filter_map(|round| {
                match round {
                    Round::Serve { dialogue, .. } => Some(dialogue.clone()),
                    _ => None,
                }
            });
        script.dialogues = played.collect();
        let reusable = !stands_alone && lowering.scripts < SCRIPTS_PER_DEVNET;
        self.lowering = self
            .devnet
            .as_ref()
            .filter(|devnet| {
                reusable
                    && devnet.stalls.is_empty()
                    && !devnet.nodes.iter().any(Subject::is_obsessed)
            })
            .map(|_| lowering);
        Ok(judgement)
    }

    pub(crate) fn play(&mut self, mut script: SealedScript) -> Result<Judgement> {
        if let Some(case) = &script.interrupted {
            let ran = self.sealer.run(case).map_err(Trouble::Failure);
            return ran.map_or_else(|trouble| self.judge(trouble), |_| Ok(Judgement::Agreed));
        }
        let played = self.devnet_for(&script).and_then(|mut devnet| {
            let played = devnet
                .play(&mut script, &mut self.notes)
                .and_then(|()| self.follow_up_stalls(&mut devnet, &script));
            self.devnet = Some(devnet);
            played
        });
        self.history.push(script);
        played.map_or_else(|trouble| self.judge(trouble), |()| Ok(Judgement::Agreed))
    }

    fn follow_up_stalls(
        &mut self,
        devnet: &mut Devnet,
        script: &SealedScript,
    ) -> Result<(), Trouble> {
        if self.stalls == Stalls::Ignored || devnet.stalls.is_empty() {
            return Ok(());
        }
        let Some(encore) = devnet.encore(&script.encore)? else { return Ok(()) };
        let stalled: BTreeSet<_> = devnet.stalls.iter().map(|stall| stall.node.clone()).collect();
        let is_plain = script.is_plain();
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
                self.stalled.push((devnet.replace(index, successor), encore.clone()));
                continue;
            }
            let dispute =
                encore.play(&mut devnet.nodes[index])?.count(&name, &mut self.notes.tally);
            dispute.map_or(Ok(()), |dispute| devnet.judge_dispute(dispute, &mut self.notes))?;
        }
        Ok(())
    }

    fn devnet_for(&mut self, script: &SealedScript) -> Result<Devnet, Trouble> {
        let Some(genesis) = &script.genesis else {
            return Ok(self
                .devnet
                .take()
                .context("a script has no genesis, and none before it has")?);
        };
        // The old nodes go first, since the new ones may need their ports.
        self.devnet = None;
        self.history.clear();
        self.notes.tally.add(&["lanes", LANE, "devnets"], 1);
        let started = Instant::now();
        Devnet::start(&self.setup, genesis, (self.instance)())
            .inspect(|_| self.start_time = started.elapsed())
    }

    /// The nodes are in no known state after trouble, so they are retired.
    fn judge(&mut self, trouble: Trouble) -> Result<Judgement> {
        let genesis = self.devnet.take().map(|devnet| devnet.genesis);
        self.lowering = None;
        let dispute = match trouble {
            Trouble::Error(error) => return Err(error),
            Trouble::Found(finding) => return Ok(Judgement::Found(finding)),
            Trouble::Failure(failure) => failure.dispute_in(LANE, Facts::new())?,
            Trouble::Verdicts(dispute, tip) => {
                let unforged = genesis
                    .filter(|_| tip.culprit().is_none_or(|culprit| culprit.forgery.is_none()));
                match unforged.map(|genesis| self.without_network(genesis, &tip)).transpose()? {
                    Some(explained) if concerns(&explained, &dispute) => return Ok(explained),
                    _ => *dispute,
                }
            }
        };
        Ok(self.setup.evm.rules.judge(dispute))
    }

    /// If the clients' libraries differ on the chain too, that is the cause, and the evm lane's
    /// account of it is both sharper and the one that known deviations match.
    fn without_network(&self, genesis: Arc<Genesis>, tip: &Arc<Block>) -> Result<Judgement> {
        let unforged = tip.lineage().filter(|block| block.height > 0 && block.forgery.is_none());
        let mut blocks: Vec<_> =
            unforged.map(|block| ImportBlock { raw: block.raw.encode(), forgery: None }).collect();
        blocks.reverse();
        let evm = &self.setup.evm;
        let members =
            evm.clients.iter().map(|client| Member::in_own_process(client, evm.limits)).collect();
        Panel::new(members, evm.rules.clone())
            .examine(&SealedCase { genesis, blocks: Blocks::Import(blocks) })
    }
}

/// What a bystander makes of a chain explains nothing about the nodes.
fn concerns(judgement: &Judgement, dispute: &Dispute) -> bool {
    let is_party = |name: &str| dispute.sides.iter().any(|side| side.clients.contains_key(name));
    match judgement {
        Judgement::Agreed => false,
        Judgement::Found(finding) => finding.dissenters.iter().any(|name| is_party(name)),
        Judgement::Known(deviations) => deviations.iter().any(|(client, _)| is_party(client)),
    }
}
