//! Breaks a tie by asking a client that takes no other part.

use crate::ClientSet;
use dissent_chain::SealedCase;
use dissent_oracle::{Finding, Location};

impl ClientSet {
    /// If the reference takes one side of a tie, only the other sides dissent.
    pub(super) fn break_tie(&mut self, tie: &mut Finding, case: &SealedCase) {
        if let Some(dissenters) = self.reference.cache.as_ref().and_then(|it| it.get(&tie.id)) {
            return tie.reassign_blame(dissenters.clone());
        }
        let Some(handle) = self.reference.handle.take_if(|it| it.client.can_vote_on(case)) else {
            return;
        };
        self.handles.push(handle);
        self.ask_the_last(tie, case);
        self.reference.handle = self.handles.pop();
        if let Some(cache) = &mut self.reference.cache {
            cache.insert(tie.id.clone(), tie.dissenters.clone());
        }
    }

    /// Its own crash, or a difference of its own, settles nothing.
    fn ask_the_last(&mut self, tie: &mut Finding, case: &SealedCase) -> Option<()> {
        let name = self.handles.last()?.client.name.clone();
        let asked = [&tie.dissenters[..], std::slice::from_ref(&name)].concat();
        let place = |location: &Location| (location.block, location.transaction, location.step);
        let again = self.first_difference(&asked, case).ok()??;
        let detail = again.answer_of(&name)?;
        if place(&again.location) != place(&tie.mismatch.location)
            || self.rules.deviation(&name, &again, detail).is_some()
        {
            return None;
        }
        let agreeing = &again.sides.iter().find(|side| side.clients.contains_key(&name))?.clients;
        let mut sides = tie.mismatch.sides.iter_mut();
        let side = sides.find(|side| side.clients.keys().any(|it| agreeing.contains_key(it)))?;
        side.clients.insert(name.clone(), detail.into());
        let others = tie.dissenters.iter().filter(|it| !side.clients.contains_key(*it));
        let others = others.cloned().collect();
        let next = again.location.next.get(&name).map(|line| (name, line.clone()));
        tie.mismatch.location.next.extend(next);
        tie.reassign_blame(others);
        Some(())
    }
}
