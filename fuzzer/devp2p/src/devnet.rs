//! A set of running nodes on one chain, and the rounds of a script played on them.

use crate::library::{Block, Library};
use crate::properties::{self, Answer, Breach, Misreading};
use crate::reference::Reference;
use crate::script::{Round, SealedBlock, SealedScript, Turn};
use crate::settle::{Settled, Verdict, settle};
use crate::steering::Models;
use crate::subject::Subject;
use crate::{LANE, Setup, gossip};
use alloy_primitives::map::B256Map;
use anyhow::{Context, Result};
use dissent_adapter::Fault;
use dissent_chain::Genesis;
use dissent_devnet::Node;
use dissent_evm::{Failure, Member};
use dissent_oracle::{Dispute, Finding, Judgement, Rules, Side, Tally};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// When a sync of ethrex's ends, it makes its own target the head, even over a later
/// `forkchoiceUpdated`. A consensus client would repeat that call, so a node that shows another chain
/// is told its head again after each of these pauses.
const SECOND_LOOKS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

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

/// What a script learns and counts as it goes.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) models: Models,
    pub(crate) tally: Tally,
}

pub(crate) struct Stall {
    pub(crate) node: String,
    pub(crate) tip: Arc<Block>,
    pub(crate) sign: &'static str,
}

pub(crate) struct Devnet {
    pub(crate) genesis: Arc<Genesis>,
    /// A node has stopped syncing, or has been left behind, so no further script should run here.
    pub(crate) worn: bool,
    /// The valid chains that a node took only through the Engine API.
    pub(crate) stalls: Vec<Stall>,
    /// The nodes that left a valid chain of the current script undecided.
    undecided: Vec<String>,
    rules: Rules,
    nodes: Vec<Subject>,
    library: Arc<Library>,
    reference: Reference,
    /// The reference's verdict on each block that is not forged.
    followed: B256Map<Verdict>,
    /// The height of the block that the current script builds on.
    base: u64,
}

/// Runs one job for each item at once, and gives the results in order.
fn in_parallel<Item: Send, T: Send>(
    items: impl IntoIterator<Item = Item>,
    job: impl Fn(Item) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> =
            items.into_iter().map(|item| scope.spawn(move || job(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

impl Devnet {
    pub(crate) fn start(
        setup: &Setup,
        genesis: &Arc<Genesis>,
        reference: Member,
    ) -> Result<Self, Trouble> {
        let library = Arc::new(Library::new(&genesis.header));
        let able = setup.nodes.iter().filter(|client| client.knows_all(&genesis.schedule));
        let nodes = in_parallel(able, |client| {
            let ports = setup.ports.get(&client.name).copied().unwrap_or_default();
            let node = Node::start(client, genesis, ports, setup.evm.limits, &setup.scratch)?;
            Ok(Subject::new(
                &client.name,
                node,
                &library,
                genesis.schedule.clone(),
                setup.evm.limits.time,
            ))
        });
        let client = reference.client.name.clone();
        Ok(Self {
            genesis: genesis.clone(),
            worn: false,
            stalls: Vec::new(),
            undecided: Vec::new(),
            rules: setup.evm.rules.clone(),
            nodes: nodes.into_iter().collect::<Result<_>>()?,
            library,
            reference: Reference::new(reference, genesis)
                .map_err(|fault| Trouble::Failure(Failure { client, fault }))?,
            followed: B256Map::default(),
            base: 0,
        })
    }

    /// Gives each node its whole time limit before it counts as not syncing.
    pub(crate) fn be_patient(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.patience = node.time);
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn play(
        &mut self,
        script: &mut SealedScript,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        self.undecided.clear();
        let played = self.play_rounds(script, notes);
        notes.tally.add(&["clients", &self.reference.member.client.name, "cases"], 1);
        for Subject { name, .. } in &self.nodes {
            let decided = !self.undecided.contains(name);
            notes.tally.add(&["clients", name, "scripts"], 1);
            notes
                .tally
                .add(&["clients", name, if decided { "cases" } else { "undecided_scripts" }], 1);
        }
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
                Round::Serve { tip, dialogue } => self.serve(block(*tip)?, dialogue, notes)?,
                Round::Build { like, builder } => self.build(block(*like)?, *builder, notes)?,
            }
        }
        self.each(|node| node.check_alive(Duration::ZERO)).map(drop)
    }

    fn add(&mut self, sealed: &SealedBlock) -> Result<Arc<Block>, Trouble> {
        let block = Arc::make_mut(&mut self.library).add(sealed)?;
        if block.forgery.is_none() {
            let verdict =
                self.reference.follow(&block.raw).map_err(|fault| self.reference_failed(fault))?;
            self.followed
                .insert(block.hash, verdict.map_or_else(Verdict::Invalid, |_| Verdict::Valid));
        }
        Ok(block)
    }

    fn reference_failed(&self, fault: Fault) -> Trouble {
        Trouble::Failure(self.reference.member.failure(fault))
    }

    fn each<T: Send>(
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
    fn offer(&mut self, tip: &Arc<Block>) -> Vec<Arc<Block>> {
        self.nodes.iter_mut().for_each(|node| node.offer(&self.library, tip));
        let mut fresh: Vec<_> =
            tip.lineage().take_while(|block| block.height > self.base).cloned().collect();
        fresh.reverse();
        fresh
    }

    fn serve(
        &mut self,
        tip: &Arc<Block>,
        dialogue: &mut [Turn],
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let fresh = self.offer(tip);
        dialogue.iter_mut().try_for_each(|turn| self.converse(turn, notes))?;
        let settled = self.each(|node| {
            let settled = settle(node, &fresh)?;
            Ok(Settled {
                verdict: properties::worst_verdict(node, settled.verdict.clone()),
                ..settled
            })
        })?;
        for (name, settled) in &settled {
            count(&mut notes.tally, name, tip, settled);
            if let Some(sign) = settled.gave_up.filter(|_| tip.valid) {
                self.worn = true;
                let accepted = settled.verdict == Verdict::Valid;
                self.stalls.extend(accepted.then(|| Stall {
                    node: name.clone(),
                    tip: tip.clone(),
                    sign,
                }));
            }
        }
        self.compare(
            tip,
            &fresh,
            settled.into_iter().map(|(name, settled)| (name, settled.verdict)).collect(),
            notes,
        )
    }

    fn converse(&mut self, turn: &mut Turn, notes: &mut Notes) -> Result<(), Trouble> {
        let Some(message) = notes.models.resolve(turn, &self.nodes) else { return Ok(()) };
        let steps = self.each(|node| {
            let from = (message.possible)(node).then(|| node.state());
            from.map(|from| (message.send)(node).map(|()| (from, node.state()))).transpose()
        })?;
        for (name, (from, to)) in steps.into_iter().filter_map(|(name, step)| Some((name, step?))) {
            notes.models.of(&name).observe(&from, message.name, &to);
            notes.tally.add(&["lanes", LANE, "messages"], 1);
        }
        Ok(())
    }

    /// Compares verdicts, and then what the nodes that accepted the chain show of it.
    fn compare(
        &mut self,
        tip: &Arc<Block>,
        fresh: &[Arc<Block>],
        answers: Vec<Answer>,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        for (node, verdict) in &answers {
            notes.tally.add(&["clients", node, "verdicts", verdict.name()], 1);
            self.undecided
                .extend((tip.valid && *verdict == Verdict::Undecided).then(|| node.clone()));
        }
        let sealer = self.reference.member.client.name.clone();
        let refusal = fresh
            .iter()
            .filter_map(|block| self.followed.get(&block.hash))
            .find(|&verdict| *verdict != Verdict::Valid);
        let followed = (sealer.clone(), refusal.cloned().unwrap_or(Verdict::Valid));
        if let Some(breach) = properties::verdicts_agree(tip, answers.clone(), followed) {
            return Err(Trouble::Verdicts(breach.dispute(tip, &self.genesis).into(), tip.clone()));
        }
        let accepted = |name: &str| {
            answers.iter().any(|(node, verdict)| node == name && *verdict == Verdict::Valid)
        };
        if !self.nodes.iter().any(|node| accepted(&node.name)) {
            return Ok(());
        }
        let touched =
            self.reference.touched(tip.hash).map_err(|fault| self.reference_failed(fault))?;
        let read = |node: &mut Subject| {
            if accepted(&node.name) {
                properties::shows_the_chain(node, fresh, &touched)
            } else {
                Ok(Vec::new())
            }
        };
        let mut pauses = SECOND_LOOKS.into_iter();
        loop {
            let mut judgements = Vec::new();
            for (node, wrong) in self.each(read)? {
                let judge = |misreading: Misreading| {
                    self.rules.judge(misreading.breach(&node, &sealer).dispute(tip, &self.genesis))
                };
                judgements.extend(wrong.into_iter().map(judge));
            }
            let Some(finding) = judgements.iter().find_map(|judgement| {
                if let Judgement::Found(finding) = judgement { Some(finding) } else { None }
            }) else {
                judgements.into_iter().for_each(|known| drop(known.count(&mut notes.tally)));
                return Ok(());
            };
            thread::sleep(pauses.next().ok_or_else(|| Trouble::Found(finding.clone()))?);
            finding
                .dissenters
                .iter()
                .for_each(|node| notes.tally.add(&["clients", node, "second_looks"], 1));
            self.each(|node| accepted(&node.name).then(|| node.aim()).transpose())?;
        }
    }

    /// For a breach that leaves the nodes in step, so that the script can go on if it is a known one.
    pub(crate) fn judge(
        &self,
        breach: Breach,
        tip: &Arc<Block>,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        match self.rules.judge(breach.dispute(tip, &self.genesis)) {
            Judgement::Found(finding) => Err(Trouble::Found(finding)),
            known => {
                known.count(&mut notes.tally);
                Ok(())
            }
        }
    }

    /// A block that one node builds, all import.
    fn build(&mut self, like: &Arc<Block>, builder: u8, notes: &mut Notes) -> Result<(), Trouble> {
        let envelopes = gossip::gossipable(like);
        self.each(|node| gossip::gossip(node, &envelopes))?;
        notes.tally.add(&["lanes", LANE, "gossiped"], envelopes.len() as u64);
        let Some(index) = usize::from(builder).checked_rem(self.nodes.len()) else { return Ok(()) };
        let builder = &mut self.nodes[index];
        let name = builder.name.clone();
        let built = gossip::build(builder, like, &envelopes)
            .map_err(|fault| Trouble::Failure(Failure { client: name.clone(), fault }))?;
        let Ok(payload) = built else {
            notes.tally.add(&["clients", &name, "builds_refused"], 1);
            return Ok(());
        };
        notes.tally.add(&["lanes", LANE, "blocks_built"], 1);
        notes.tally.add(
            &["lanes", LANE, "built_transactions"],
            payload.execution.transactions.len() as u64,
        );

        let (raw, requests) = (payload.block(), payload.requests.unwrap_or_default());
        let block = self.add(&SealedBlock {
            raw,
            requests,
            valid: true,
            forgery: None,
            honest_twin: None,
        })?;
        if block.hash != payload.execution.block_hash {
            let words = format!(
                "{}, for a block whose hash is {}",
                payload.execution.block_hash, block.hash
            );
            let sides = Side::group([(name, (), words)], |()| true);
            return self.judge(
                Breach { cause: "the hash of a block that it built".into(), sides },
                &block,
                notes,
            );
        }
        let fresh = self.offer(&block);
        let answers = self.each(|node| crate::settle::import(node, &block))?;
        self.compare(&block, &fresh, answers, notes)
    }
}

fn count(tally: &mut Tally, node: &str, tip: &Arc<Block>, settled: &Settled) {
    tally.add(
        &["clients", node, "chains_synced"],
        (tip.valid && settled.gave_up.is_none() && settled.served > 0).into(),
    );
    if let Some(sign) = settled.gave_up.filter(|_| tip.valid) {
        tally.add(&["clients", node, "stalls", sign], 1);
    }
    tally.add(&["lanes", LANE, "blocks_served"], settled.served);
    tally.add(&["lanes", LANE, "forged"], settled.forged);
    if let Some(culprit) = tip.culprit() {
        tally.add(
            &[
                "forgeries",
                culprit.forgery.as_deref().unwrap_or("invalid-transaction"),
                node,
                settled.verdict.name(),
            ],
            1,
        );
    }
}
