//! The messages that come before a chain is served, from which the models learn.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::messages::Message;
use crate::script::Turn;
use crate::subject::Subject;
use crate::{LANE, forgeries, properties};
use dissent_model::Step;
use dissent_oracle::{Check, ClientResult, Fact};

impl Devnet {
    /// Every dialogue starts alike, with one honest peer, so that it replays on other nodes.
    pub(crate) fn converse(
        &mut self,
        dialogue: &mut [Turn],
        rough: bool,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        self.each(Subject::connect_afresh)?;
        let Some(first) = dialogue.first().filter(|_| !self.nodes.is_empty()) else {
            return Ok(());
        };
        // One node's model picks all the messages, since it plans several ahead.
        let leader =
            if let Turn::Steered(seed) = first { *seed as usize % self.nodes.len() } else { 0 };
        for node in &mut self.nodes {
            node.provoked = true;
            node.peer.desk.lock().traffic.clear();
            notes.models.of(&node.name).begin(&node.state());
        }
        for turn in dialogue {
            if let Some((message, variant)) =
                crate::steering::resolve(&mut notes.models, turn, &self.nodes[leader], rough)
            {
                self.send(message, variant, rough, notes)?;
            }
        }
        for Subject { name, peer, .. } in &self.nodes {
            let sequences = notes.models.of(name).observe_traffic(&peer.desk.lock().traffic);
            notes
                .novelties
                .extend(sequences.into_iter().map(|sequence| format!("{name} {sequence}")));
        }
        Ok(())
    }

    fn send(
        &mut self,
        message: &'static Message,
        variant: u32,
        rough: bool,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let taken = self.each(|node| {
            let from = message.can_be_sent(node, rough).then(|| node.state());
            from.map(|from| Ok((from, message.send(node, variant)?, node.state()))).transpose()
        })?;
        let mut reactions = Vec::new();
        for (node, (from, reaction, to)) in
            taken.into_iter().filter_map(|(node, step)| Some((node, step?)))
        {
            let step =
                Step { from, message: message.name.into(), variant, reaction: reaction.name(), to };
            if notes.models.of(&node).observe(&step) {
                notes.novelties.push(format!("{node} {:?}", Step { variant: 0, ..step.clone() }));
            }
            notes.tally.add(&["lanes", LANE, "messages"], 1);
            notes.paths.entry(node.clone()).or_default().push(step);
            reactions.push((node, reaction));
        }
        if message.duty.is_some() && !reactions.is_empty() {
            let said = reactions.iter().map(|(node, reaction)| (node.as_str(), reaction.name()));
            forgeries::count(&mut notes.tally, message.name, said);
        }
        for (node, _) in reactions.iter().filter(|_| message.has_a_rule()) {
            notes.report.note(node, Check::ForgedMessages, ClientResult::Passed);
        }
        if let Some(breach) = properties::does_its_duty(message, &reactions) {
            let mut dispute = breach.dispute(&self.nodes[0].tip, &self.genesis);
            dispute.facts.insert(Fact::Forgery, message.name.into());
            self.judge(Check::ForgedMessages, dispute, notes);
        }
        Ok(())
    }
}
