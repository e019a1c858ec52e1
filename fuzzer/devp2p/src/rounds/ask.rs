//! Asking all nodes the same questions, over eth and snap.

use crate::devnet::{Devnet, Notes, Trouble};
use crate::library::Block;
use crate::properties::{self, Breach, NO_ANSWER};
use crate::questions::{self, Response};
use dissent_oracle::{Check, ClientResult, Fact, Reason};
use std::sync::Arc;

impl Devnet {
    pub(crate) fn ask(
        &mut self,
        tip: &Arc<Block>,
        seed: u32,
        notes: &mut Notes,
    ) -> Result<(), Trouble> {
        let state = self.reference.state(tip.hash).map_err(|fault| self.reference_failed(fault))?;
        for question in questions::draw(&self.library, tip, &state, seed) {
            let responses = self.each(|node| {
                (node.base.hash == tip.hash).then(|| question.put_to(node)).transpose()
            })?;
            let (mut given, mut breaches) = (Vec::new(), Vec::new());
            for (node, response) in &responses {
                match response {
                    None => notes.report.note(node, Check::Requests, Reason::NotReached),
                    Some(Response::NotOffered) => {}
                    Some(Response::Missing(says)) => {
                        breaches.push((0, Breach::by(node, NO_ANSWER.about(question.name), says)));
                    }
                    Some(Response::Items(items)) => {
                        notes.report.note(node, Check::Requests, ClientResult::Passed);
                        let counter = ["clients", node, "answers", question.name];
                        notes.tally.add(&counter, (!items.is_empty()).into());
                        given.push((node.as_str(), items.as_slice()));
                    }
                }
            }
            let is_unanswered = !breaches.is_empty();
            breaches.extend(properties::answers_agree(&question, &given, self.sealer()));
            for (place, breach) in breaches {
                let mut dispute = breach.dispute(tip, &self.genesis);
                dispute.facts.insert(Fact::Request, question.payload.to_string().into());
                let transactions =
                    question.block_at(place, tip).map(|it| it.raw.transactions.len());
                dispute.facts.extend(transactions.map(|count| (Fact::Transactions, count.into())));
                self.judge(Check::Requests, dispute, notes);
            }
            // Each further question could cost a whole time limit.
            if is_unanswered && notes.report.is_finding() {
                break;
            }
        }
        Ok(())
    }
}
