//! Breaks a tie by asking a client that takes no other part.

use crate::Setup;
use crate::panel::{Member, Panel};
use dissent_chain::SealedCase;
use dissent_oracle::{Finding, Limits, Spot};
use std::collections::BTreeMap;
use std::time::Duration;

/// Times its slowness. A tie that takes the reference longer stays a tie.
const TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Reference {
    member: Option<Member>,
    /// The dissenters of each tie, by id, where the reference is too slow to ask again every time.
    heard: Option<BTreeMap<String, Vec<String>>>,
}

impl Reference {
    pub(crate) fn of(setup: &Setup) -> Self {
        let start = |client| Member::in_own_process(client, Limits { time: TIME, ..setup.limits });
        Self { member: setup.reference.as_ref().map(start), heard: None }
    }

    /// From now on it is asked once for each finding.
    pub(crate) fn remember(&mut self) {
        self.heard = Some(BTreeMap::new());
    }
}

impl Panel {
    /// If the reference takes one side of a tie, only the other sides dissent.
    pub(crate) fn break_tie(&mut self, tie: &mut Finding, case: &SealedCase) {
        if let Some(dissenters) = self.reference.heard.as_ref().and_then(|it| it.get(&tie.id)) {
            return tie.overrule(dissenters.clone());
        }
        let Some(member) = self.reference.member.take_if(|it| it.client.has_a_say_on(case)) else {
            return;
        };
        self.members.push(member);
        self.ask_the_last(tie, case);
        self.reference.member = self.members.pop();
        if let Some(heard) = &mut self.reference.heard {
            heard.insert(tie.id.clone(), tie.dissenters.clone());
        }
    }

    /// Its own crash, or a difference of its own, settles nothing.
    fn ask_the_last(&mut self, tie: &mut Finding, case: &SealedCase) -> Option<()> {
        let name = self.members.last()?.client.name.clone();
        let asked = [&tie.dissenters[..], std::slice::from_ref(&name)].concat();
        let place = |spot: &Spot| (spot.block, spot.transaction, spot.step);
        let again = self.first_difference(&asked, case).ok()??;
        let says = again.says(&name)?;
        if place(&again.spot) != place(&tie.dispute.spot)
            || self.rules.deviation(&name, &again, says).is_some()
        {
            return None;
        }
        let allies = &again.sides.iter().find(|side| side.clients.contains_key(&name))?.clients;
        let mut sides = tie.dispute.sides.iter_mut();
        let side = sides.find(|side| side.clients.keys().any(|it| allies.contains_key(it)))?;
        side.clients.insert(name.clone(), says.into());
        let others = tie.dissenters.iter().filter(|it| !side.clients.contains_key(*it));
        let others = others.cloned().collect();
        tie.dispute.spot.next.extend(again.spot.next.get(&name).map(|line| (name, line.clone())));
        tie.overrule(others);
        Some(())
    }
}
