//! Seals scripts, keeps nodes running for them, and turns trouble into a judgement.

use crate::devnet::{Devnet, Notes, Stall, Trouble};
use crate::library::Block;
use crate::lower::Lowering;
use crate::script::{Round, Script, SealedScript};
use crate::{LANE, Setup, properties};
use anyhow::{Context, Result};
use dissent_chain::{Blocks, Genesis, ImportBlock, SealedCase};
use dissent_evm::{Member, Panel};
use dissent_oracle::{Facts, Judgement};
use std::sync::Arc;

/// Nodes are replaced after this many scripts, which bounds what a finding can depend on.
const SCRIPTS_PER_DEVNET: usize = 64;

pub(crate) struct Runner {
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
        Self {
            setup,
            notes: Notes::default(),
            history: Vec::new(),
            sealer: instance(),
            instance,
            lowering: None,
            devnet: None,
        }
    }

    /// Stops the nodes. The next script gets new ones.
    pub(crate) fn retire(&mut self) {
        (self.lowering, self.devnet) = (None, None);
    }

    /// Fixes each steered turn of the script to the message that was sent.
    pub(crate) fn run(&mut self, script: &mut Script) -> Result<Judgement> {
        let running = self.lowering.take().filter(|_| !script.own_genesis);
        let mut lowering = running.unwrap_or_else(|| Lowering::start(script));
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
                    Round::Build { .. } => None,
                }
            });
        script.dialogues = played.collect();
        let reusable = !script.own_genesis && lowering.scripts < SCRIPTS_PER_DEVNET;
        self.lowering =
            self.devnet.as_ref().filter(|devnet| reusable && !devnet.worn).map(|_| lowering);
        Ok(judgement)
    }

    pub(crate) fn play(&mut self, mut script: SealedScript) -> Result<Judgement> {
        if let Some(case) = &script.interrupted {
            let ran = self.sealer.run(case).map_err(Trouble::Failure);
            return ran.map_or_else(|trouble| self.judge(trouble), |_| Ok(Judgement::Agreed));
        }
        let played = self.devnet_for(&script).and_then(|mut devnet| {
            let played = devnet.play(&mut script, &mut self.notes).and_then(|()| {
                devnet
                    .stalls
                    .drain(..)
                    .try_for_each(|stall| self.sync_afresh(&devnet.genesis, &stall))
            });
            self.devnet = Some(devnet);
            played
        });
        self.history.push(script);
        played.map_or_else(|trouble| self.judge(trouble), |()| Ok(Judgement::Agreed))
    }

    /// Most stalls come of timing, or of what the peer did before. One that a new node repeats, with
    /// an honest peer and all the time that it is allowed, comes of the chain.
    fn sync_afresh(&mut self, genesis: &Arc<Genesis>, stall: &Stall) -> Result<(), Trouble> {
        let mut setup = Setup { ports: Default::default(), ..self.setup.clone() };
        setup.nodes.retain(|client| client.name == stall.node);
        let mut devnet = Devnet::start(&setup, genesis, (self.instance)())?;
        devnet.be_patient();
        let chain = stall.tip.lineage().filter(|block| block.height > 0);
        let mut blocks: Vec<_> = chain.map(|block| block.sealed()).collect();
        blocks.reverse();
        let rounds = vec![Round::Serve { tip: blocks.len() - 1, dialogue: Vec::new() }];
        let mut script = SealedScript { blocks, rounds, ..SealedScript::default() };
        devnet.play(&mut script, &mut Notes::default())?;
        let Some(Stall { node, tip, sign }) = devnet.stalls.pop() else { return Ok(()) };
        devnet.judge(properties::does_not_sync(&node, sign), &tip, &mut self.notes)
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
        Devnet::start(&self.setup, genesis, (self.instance)())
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
                    Some(Judgement::Agreed) | None => *dispute,
                    Some(explained) => return Ok(explained),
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
