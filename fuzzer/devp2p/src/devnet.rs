//! A set of running nodes on one chain, and what all rounds do with them.

use crate::library::{Block, Library};
use crate::properties::Breach;
use crate::reference::Reference;
use crate::script::{Round, SealedBlock, SealedScript};
use crate::settle::Verdict;
use crate::subject::Subject;
use crate::{LANE, Setup};
use alloy_primitives::map::B256Map;
use anyhow::{Context, Result};
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_devnet::{Client, Node, in_parallel};
use dissent_evm::{Failure, Member};
use dissent_model::{Models, Paths};
use dissent_oracle::{Check, Dispute, Finding, Judgement, Reason, Rules, RunReport, Tally};
use std::sync::Arc;
use std::time::Duration;

/// Why a script stopped before its end.
pub(crate) enum Trouble {
    /// The verdicts on the chain that ends in this block are at odds.
    Verdicts(Box<Dispute>, Arc<Block>),
    Found(Box<Finding>),
    Failure(Failure),
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

/// What scripts learn and count as they go.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) models: Models,
    pub(crate) tally: Tally,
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
    /// The nodes that the current script has no verdict from.
    pub(crate) undecided: Vec<String>,
    pub(crate) nodes: Vec<Subject>,
    pub(crate) library: Arc<Library>,
    pub(crate) reference: Reference,
    /// The reference's verdict on each block that is not forged.
    pub(crate) followed: B256Map<Verdict>,
    pub(crate) rules: Rules,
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
    let subject = Subject::new(&client.name, node, library, genesis.schedule.clone(), limits.time);
    let mut subject = subject.map_err(|fault| anyhow::anyhow!("{} {fault}", client.name))?;
    if client.is_attached() {
        // It may still be waiting for a peer from an earlier turn.
        subject.provoked = true;
        subject.peer.desk.lock().losses += 1;
    }
    Ok(subject)
}

impl Devnet {
    pub(crate) fn start(
        setup: &Setup,
        genesis: &Arc<Genesis>,
        reference: Member,
    ) -> Result<Self, Trouble> {
        let library = Arc::new(Library::new(&genesis.header));
        let able = setup.nodes.iter().filter(|client| client.knows_all(&genesis.schedule));
        let start = |client| start_node(setup, client, genesis, &library);
        // Attached nodes are taken in order, or the campaign and its judge could each hold one.
        let nodes = if setup.nodes.iter().any(Client::is_attached) {
            able.map(start).collect()
        } else {
            in_parallel(able, start)
        };
        let client = reference.client.name.clone();
        Ok(Self {
            genesis: genesis.clone(),
            stalls: Vec::new(),
            undecided: Vec::new(),
            nodes: nodes.into_iter().collect::<Result<_>>()?,
            library,
            reference: Reference::new(reference, genesis)
                .map_err(|fault| Trouble::Failure(Failure { client, fault }))?,
            followed: B256Map::default(),
            rules: setup.evm.rules.clone(),
            base: 0,
        })
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn play(
        &mut self,
        script: &mut SealedScript,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        (self.undecided, self.stalls, notes.paths, notes.novelties) = Default::default();
        self.nodes.iter_mut().for_each(|node| node.eth = script.manner.eth);
        let played = self.play_rounds(script, notes);
        // A script that one client's failure cuts short says nothing of the others.
        if let Err(Trouble::Failure(Failure { client, .. })) = &played {
            let others = self.nodes.iter().filter(|node| node.name != *client);
            self.undecided.extend(others.map(|node| node.name.clone()));
        }
        notes.tally.add(&["clients", &self.reference.member.client.name, "cases"], 1);
        notes.report.note(&self.reference.member.client.name, Check::ValidChains, Ok(()));
        for Subject { name, .. } in &self.nodes {
            let decided = !self.undecided.contains(name);
            // TODO(owner): note each check where it is made.
            notes.report.note(
                name,
                Check::ValidChains,
                if decided {
                    dissent_oracle::ClientResult::Passed
                } else {
                    Reason::NoVerdict.into()
                },
            );
            notes.tally.add(&["clients", name, "scripts"], 1);
            notes
                .tally
                .add(&["clients", name, if decided { "cases" } else { "undecided_scripts" }], 1);
        }
        let all_took_it = played.is_ok()
            && self.undecided.is_empty()
            && script.blocks.iter().all(|block| block.valid);
        notes.tally.add(&["lanes", LANE, "valid_scripts"], all_took_it.into());
        played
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
        self.each(|node| node.check_alive(Duration::ZERO)).map(drop)
    }

    pub(crate) fn add(&mut self, sealed: &SealedBlock) -> Result<Arc<Block>, Trouble> {
        let block = Arc::make_mut(&mut self.library).add(sealed)?;
        if block.forgery.is_none() {
            let verdict =
                self.reference.follow(&block.raw).map_err(|fault| self.reference_failed(fault))?;
            self.followed
                .insert(block.hash, verdict.map_or_else(Verdict::Invalid, |_| Verdict::Valid));
        }
        Ok(block)
    }

    pub(crate) fn reference_failed(&self, fault: Fault) -> Trouble {
        Trouble::Failure(self.reference.member.failure(fault))
    }

    pub(crate) fn each<T: Send>(
        &mut self,
        job: impl Fn(&mut Subject) -> Result<T, Fault> + Sync,
    ) -> Result<Vec<(String, T)>, Trouble> {
        let results = in_parallel(&mut self.nodes, |node| match job(node) {
            Ok(result) => Ok((node.name.clone(), result)),
            Err(fault) => Err(Failure { client: node.name.clone(), fault }),
        });
        results.into_iter().collect::<Result<_, _>>().map_err(Trouble::Failure)
    }

    /// Puts a chain on offer. Gives the part of it that the current script adds, oldest first.
    pub(crate) fn offer(&mut self, tip: &Arc<Block>) -> Vec<Arc<Block>> {
        self.nodes.iter_mut().for_each(|node| node.offer(&self.library, tip));
        let mut fresh: Vec<_> =
            tip.lineage().take_while(|block| block.height > self.base).cloned().collect();
        fresh.reverse();
        fresh
    }

    /// For a breach that leaves the nodes in step, so that the script can go on if it is a known one.
    pub(crate) fn judge(
        &self,
        breach: Breach,
        tip: &Arc<Block>,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        self.judge_dispute(breach.dispute(tip, &self.genesis), notes)
    }

    pub(crate) fn judge_dispute(&self, dispute: Dispute, notes: &mut Notes) -> Result<(), Trouble> {
        match self.rules.judge(dispute) {
            Judgement::Found(finding) => Err(Trouble::Found(finding)),
            known => {
                notes.report.judge(Check::ValidChains, [""; 0], known);
                Ok(())
            }
        }
    }
}
