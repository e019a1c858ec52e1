//! A set of running nodes on one chain, and what all rounds do with them.

use crate::LANE;
use crate::library::{Block, Library};
use crate::properties::{self, Breach, STOPS_FOLLOWING};
use crate::recovery::Encore;
use crate::reference::Reference;
use crate::script::{Round, SealedBlock, SealedScript};
use crate::subject::Subject;
use crate::{Setup, answers};
use alloy_primitives::map::B256Map;
use anyhow::{Context, Result};
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_devnet::{Client, Node, in_parallel};
use dissent_evm::{Failure, Member};
use dissent_model::{Models, Paths};
use dissent_oracle::{Check, ClientResult, Dispute, Reason, Rules, RunReport, Tally};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// Why a script stopped before its end.
pub(crate) enum Trouble {
    /// The verdicts on a chain are at odds. `block` is its first that anyone rejects.
    Verdicts {
        check: Check,
        dispute: Box<Dispute>,
        block: Arc<Block>,
    },
    Failures(Vec<Failure>),
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Failures(vec![failure])
    }
}

pub(crate) fn passed_if(holds: bool, otherwise: Reason) -> ClientResult {
    if holds { ClientResult::Passed } else { otherwise.into() }
}

/// What scripts learn and count as they go.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) models: Models,
    pub(crate) tally: Tally,
    /// The names of the forged blocks that have reached a node.
    pub(crate) sent_forgeries: BTreeSet<String>,
    /// Of the last script.
    pub(crate) paths: Paths,
    pub(crate) report: RunReport,
    /// The transitions and sequences that the last script was the first to show.
    pub(crate) novelties: Vec<String>,
}

/// A valid chain that a node did not take from its peer.
pub(crate) struct Stall {
    pub(crate) node: String,
    pub(crate) tip: Arc<Block>,

    /// It took the chain through the Engine API.
    pub(crate) accepted: bool,
}

pub(crate) struct Devnet {
    pub(crate) genesis: Arc<Genesis>,
    /// Those of the current script whose nodes have not been replaced. No further script should run then.
    pub(crate) stalls: Vec<Stall>,
    pub(crate) nodes: Vec<Subject>,
    pub(crate) library: Arc<Library>,
    pub(crate) reference: Reference,
    /// The reference's reason for each block that it rejects, of those that are not forged.
    pub(crate) rejected: B256Map<String>,
    pub(crate) rules: Arc<Rules>,
    /// The first and last block of the encore of the last script that ran to its end.
    encore: Option<(Arc<Block>, Arc<Block>)>,
    /// The height of the block that the current script builds on.
    base: u64,
}

pub(crate) fn start_node(
    setup: &Setup,
    client: &Client,
    genesis: &Genesis,
    library: &Arc<Library>,
) -> Result<Subject> {
    let (ports, limits) =
        (setup.ports.get(&client.name).copied().unwrap_or_default(), setup.evm.limits);
    let node = Node::start(client, genesis, ports, limits, &setup.scratch)?;
    let subject = Subject::new(client, node, library, genesis.schedule.clone());
    let mut subject = subject.map_err(|fault| anyhow::anyhow!("{} {fault}", client.name))?;
    if client.is_attached() {
        // It may still be waiting for a peer from an earlier turn.
        subject.provoked = true;
        subject.peer.desk.lock().losses += 1;
    }
    Ok(subject)
}

impl Devnet {
    /// The inner error is the reference's.
    pub(crate) fn start(
        setup: &Setup,
        genesis: &Arc<Genesis>,
        reference: Member,
    ) -> Result<Result<Self, Fault>> {
        let library = Arc::new(Library::new(&genesis.header));
        let able = setup.nodes.iter().filter(|client| client.knows_all(&genesis.schedule));
        let start = |client| start_node(setup, client, genesis, &library);
        // Attached nodes are taken in order, or the campaign and its judge could each hold one.
        let nodes = if setup.nodes.iter().any(Client::is_attached) {
            able.map(start).collect()
        } else {
            in_parallel(able, start)
        };
        let nodes = nodes.into_iter().collect::<Result<_>>()?;
        Ok(Reference::new(reference, genesis).map(|reference| Self {
            genesis: genesis.clone(),
            stalls: Vec::new(),
            nodes,
            library,
            reference,
            rejected: B256Map::default(),
            rules: setup.evm.rules.clone().into(),
            encore: None,
            base: 0,
        }))
    }

    pub(crate) fn sealer(&self) -> &str {
        &self.reference.member.client.name
    }

    /// An honest chain on the last head that the nodes have not been at odds over.
    pub(crate) fn encore(&self) -> Option<Encore> {
        let (first, tip) = self.encore.clone()?;
        let (genesis, library) = (self.genesis.clone(), self.library.clone());
        Some(Encore { genesis, library, base: first.parent.clone()?, tip })
    }

    /// For a node that hangs before there is any honest chain to check it on.
    pub(crate) fn probe_at_genesis(&mut self, name: &str) -> Result<RunReport> {
        let (genesis, mut report) = (self.library.genesis.clone(), RunReport::default());
        let Some(node) = self.nodes.iter_mut().find(|node| node.name == name) else {
            return Ok(report);
        };
        node.offer(&self.library, &genesis);
        let dispute = match (0..2)
            .map(|_| node.deliver(&genesis).and_then(|_| node.aim()))
            .find(|aimed| *aimed != Err(Fault::Hung))
        {
            None => Breach::by(name, STOPS_FOLLOWING.cause(), "it no longer answers")
                .dispute(&genesis, &self.genesis),
            Some(Err(fault)) => Failure { client: name.into(), fault }
                .dispute_in(LANE, properties::facts(&self.genesis))?,
            Some(Ok(_)) => return Ok(report),
        };
        report.judge(Check::Following, [name], self.rules.judge(dispute));
        Ok(report)
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn play(
        &mut self,
        script: &mut SealedScript,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        (self.stalls, notes.report, notes.paths, notes.novelties) = Default::default();
        self.nodes.iter_mut().for_each(|node| node.eth = script.manner.eth);
        let played = self.play_rounds(script, notes);
        for node in &mut self.nodes {
            answers::judge(node, &self.genesis, &self.rules, &mut notes.report);
        }
        played?;
        for (node, ()) in self.each(|node| node.check_alive(Duration::ZERO))? {
            notes.report.note(&node, Check::Liveness, ClientResult::Passed);
        }
        let library = Arc::make_mut(&mut self.library);
        let blocks = script.encore.iter().map(|it| library.add(it)).collect::<Result<Vec<_>>>()?;
        self.encore = blocks.first().cloned().zip(blocks.last().cloned());
        Ok(())
    }

    fn play_rounds(&mut self, script: &mut SealedScript, notes: &mut Notes) -> Result<(), Trouble> {
        let blocks =
            script.blocks.iter().map(|block| self.add(block)).collect::<Result<Vec<_>, _>>()?;
        self.base = blocks.first().map_or(self.base, |block| block.height - 1);
        let block = |index: usize| {
            blocks.get(index).context("a script's round names a block that it lacks")
        };
        for round in &mut script.rounds {
            match round {
                Round::Serve { tip, dialogue } => {
                    let fresh = self.offer(block(*tip)?);
                    self.converse(dialogue, script.manner.rough, notes)?;
                    self.serve(block(*tip)?, &fresh, notes)?;
                }
                Round::Build { like, builder } => self.build(block(*like)?, *builder, notes)?,
                Round::Twin { of } => {
                    block(*of)?;
                    self.twin(&script.blocks[*of], notes)?;
                }
                Round::Ask { tip, seed } => self.ask(block(*tip)?, *seed, notes)?,
            }
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, sealed: &SealedBlock) -> Result<Arc<Block>, Trouble> {
        let block = Arc::make_mut(&mut self.library).add(sealed)?;
        if block.forgery.is_none() {
            let verdict =
                self.reference.follow(&block.raw).map_err(|fault| self.reference_failed(fault))?;
            self.rejected.extend(verdict.err().map(|reason| (block.hash, reason)));
        }
        Ok(block)
    }

    pub(crate) fn reference_failed(&self, fault: Fault) -> Trouble {
        self.reference.member.failure(fault).into()
    }

    pub(crate) fn each<T: Send>(
        &mut self,
        job: impl Fn(&mut Subject) -> Result<T, Fault> + Sync,
    ) -> Result<Vec<(String, T)>, Trouble> {
        let (mut done, mut failures) = (Vec::new(), Vec::new());
        for (client, result) in in_parallel(&mut self.nodes, |node| (node.name.clone(), job(node)))
        {
            match result {
                Ok(result) => done.push((client, result)),
                Err(fault) => failures.push(Failure { client, fault }),
            }
        }
        if failures.is_empty() { Ok(done) } else { Err(Trouble::Failures(failures)) }
    }

    /// Puts a chain on offer. Gives the part of it that the current script adds, oldest first.
    pub(crate) fn offer(&mut self, tip: &Arc<Block>) -> Vec<Arc<Block>> {
        self.nodes.iter_mut().for_each(|node| node.offer(&self.library, tip));
        let mut fresh: Vec<_> =
            tip.lineage().take_while(|block| block.height > self.base).cloned().collect();
        fresh.reverse();
        fresh
    }

    /// For a dispute that leaves the nodes in step, so that the script goes on.
    pub(crate) fn judge(&self, check: Check, dispute: Dispute, notes: &mut Notes) {
        notes.report.judge(check, [""; 0], self.rules.judge(dispute));
    }
}
