//! Asking all nodes the same questions, over eth and snap.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::library::Block;
use crate::{properties, questions};
use dissent_oracle::Fact;
use std::sync::Arc;

impl Devnet {
    pub(crate) fn ask(
        &mut self,
        tip: &Arc<Block>,
        seed: u32,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let state = self.reference.state(tip.hash).map_err(|fault| self.reference_failed(fault))?;
        let questions = questions::draw(&self.library, tip, &state, seed);
        let answers = self.each(|node| {
            let asked = questions.iter().filter(|_| node.base.hash == tip.hash).collect::<Vec<_>>();
            asked.into_iter().map(|question| question.put_to(node)).collect::<Result<Vec<_>, _>>()
        })?;
        for (index, question) in questions.iter().enumerate() {
            let given = answers.iter().filter_map(|(node, answers)| {
                Some((node.as_str(), answers.get(index)?.as_slice()))
            });
            let given: Vec<_> = given.filter(|(_, items)| !items.is_empty()).collect();
            given.iter().for_each(|(node, _)| {
                notes.tally.add(&["clients", node, "answers", question.name], 1)
            });
            let sealer = self.reference.member.client.name.as_str();
            for breach in properties::answers_agree(question, &given, sealer) {
                let mut dispute = breach.dispute(tip, &self.genesis);
                dispute.facts.insert(Fact::Request, question.payload.to_string().into());
                let most = questions::newest(tip).map(|block| block.raw.transactions.len()).max();
                dispute.facts.insert(Fact::Transactions, most.unwrap_or(0).into());
                self.judge_dispute(dispute, notes)?;
            }
        }
        Ok(())
    }
}
