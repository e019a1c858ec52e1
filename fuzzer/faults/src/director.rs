//! Takes a plot's steps on a stage.

use crate::learner::{Keys, Learner, lock};
use crate::menu::Scene;
use crate::properties::{EXPECTATION, WAYPOINT};
use crate::{Act, Action, Chain, Condition, Hurry, LANE, Network, Party, Plot, Step};
use crate::{Outcome, Power, Stage, Standing, Trait, Trouble};
use dissent_devnet::{Client, Wait};
use dissent_oracle::{Property, Tally, bad_input};
use fastrand::Rng;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Director<'a> {
    pub(crate) stage: &'a mut dyn Stage,
    pub(crate) cast: &'a [Client],
    pub(crate) chain: Option<&'a Chain>,
    pub(crate) network: &'a Network,
    pub(crate) learner: &'a Mutex<Learner>,
    pub(crate) guided: bool,
    pub(crate) hurry: &'a Hurry,
    pub(crate) tally: &'a mut Tally,
    pub(crate) progress: Progress,
}

#[derive(Default)]
pub(crate) struct Progress {
    standings: Vec<Standing>,
    waypoints: usize,
    /// How many happenings the waypoints so far have used up, and how many the expectations have.
    at_waypoint: usize,
    at_expectation: usize,
    /// Of the faults, without the healed phase.
    pub(crate) summary: Option<u64>,
    pub(crate) steps: usize,
}

impl Director<'_> {
    /// Fixes each steered step to the action that was taken.
    pub(crate) fn direct(&mut self, plot: &mut Plot) -> Outcome {
        self.look(plot)?;
        self.progress.summary = Some(self.network.lock().timeline.summary());
        for index in 0..plot.steps.len() {
            self.step(plot, index).map_err(|trouble| placed(trouble, plot, index))?;
        }
        if !plot.lines.is_empty() && self.progress.waypoints < plot.waypoints.len() {
            let waypoint = &plot.waypoints[self.progress.waypoints];
            let missed = self.unmet(
                waypoint.node.unwrap_or(0) % self.cast.len(),
                WAYPOINT,
                self.progress.at_waypoint,
            );
            return Err(placed(missed, plot, plot.steps.len() + self.progress.waypoints));
        }
        Ok(())
    }

    fn step(&mut self, plot: &mut Plot, index: usize) -> Outcome {
        self.hurry.check()?;
        let (action, keys) = match plot.steps[index].clone() {
            Step::Take(action) => (action, None),
            Step::Steered(seed) => {
                let mut rng = Rng::with_seed(seed.into());
                let (mut actions, mut keys) = self.choices(&mut rng);
                let chosen = if self.guided {
                    lock(self.learner).choose(&keys, &mut rng)
                } else {
                    rng.usize(..keys.len())
                };
                (actions.swap_remove(chosen), Some(keys.swap_remove(chosen)))
            }
        };
        plot.steps[index] = Step::Take(action.clone());
        if let Some(obstacle) = self.scene().obstacle(&action) {
            let is_scenario = !plot.lines.is_empty();
            return if is_scenario { Err(bad_input(obstacle).into()) } else { Ok(()) };
        }
        self.tally.add(&["lanes", LANE, "steps", action.verb()], 1);
        self.progress.steps += 1;
        let waypoints = self.progress.waypoints;
        self.take(&action, plot)?;
        self.look(plot)?;

        let summary = Some(self.network.lock().timeline.summary());
        let has_changed = std::mem::replace(&mut self.progress.summary, summary) != summary;
        let reached = self.progress.waypoints - waypoints;
        self.tally.add(&["lanes", LANE, "waypoints"], reached as u64);
        let reward = lock(self.learner).reward(summary.filter(|_| has_changed), reached);
        if let Some(keys) = keys {
            let (_, next) = self.choices(&mut Rng::with_seed(0));
            lock(self.learner).learn(&keys, reward, &next);
        }
        Ok(())
    }

    fn scene(&self) -> Scene<'_> {
        Scene { cast: self.cast, standings: &self.progress.standings, chain: self.chain }
    }

    fn choices(&self, rng: &mut Rng) -> (Vec<Action>, Vec<Keys>) {
        let mut choices = (Vec::new(), Vec::new());
        for (node, Standing { power, traits, .. }) in self.progress.standings.iter().enumerate() {
            let is_shaken = self.network.lock().timeline.is_shaken(node);
            for action in self.scene().choices(node, rng) {
                let coarse = format!("{} when {power:?}, shaken {is_shaken}", action.verb());
                let fine =
                    format!("{coarse}, {traits:?}, after {} waypoints", self.progress.waypoints);
                choices.extend([(action, [coarse, fine])]);
            }
        }
        choices
    }

    fn take(&mut self, action: &Action, plot: &Plot) -> Outcome {
        match action {
            Action::On(node, act) => {
                let mut act = act.clone();
                if let (Act::Deliver { block, .. } | Act::Finalize { block }, Some(chain)) =
                    (&mut act, self.chain)
                {
                    *block = chain.mark(*block);
                }
                self.stage.act(*node, &act)?;
            }
            Action::Partition(parties) => self.network.partition(parties),
            Action::Filter(filter) => self.network.lock().filters.push(filter.clone()),
            Action::Mend => self.network.mend(),
            Action::Wait { milliseconds } => {
                let (started, time) =
                    (Instant::now(), Duration::from_millis((*milliseconds).into()));
                self.wait(plot, |_| started.elapsed() >= time)?;
            }
            Action::Expect(condition) => self.expect(condition, plot)?,
        }
        Ok(())
    }

    fn wait(&mut self, plot: &Plot, is_over: impl Fn(&Self) -> bool) -> Outcome {
        while !is_over(self) {
            self.hurry.sleep(POLL_INTERVAL)?;
            self.look(plot)?;
        }
        Ok(())
    }

    fn look(&mut self, plot: &Plot) -> Outcome {
        self.progress.standings = self.stage.look()?;
        for (node, standing) in self.progress.standings.iter_mut().enumerate() {
            let party = Party::Node(node);
            let is_filtered = self
                .network
                .lock()
                .filters
                .iter()
                .any(|filter| filter.to.is_none_or(|to| to == party));
            standing.traits.push(match standing.power {
                Power::Up => Trait::Up,
                Power::Paused => Trait::Paused,
                Power::Down => Trait::Down,
            });
            standing
                .traits
                .extend((!self.network.connects(party, Party::Peer)).then_some(Trait::CutOff));
            standing.traits.extend(is_filtered.then_some(Trait::Filtered));
        }
        while let Some(waypoint) = plot.waypoints.get(self.progress.waypoints)
            && let Some(mark) = self
                .verdicts(waypoint, self.progress.at_waypoint)
                .into_iter()
                .filter_map(|(_, mark)| mark)
                .min()
        {
            (self.progress.waypoints, self.progress.at_waypoint) =
                (self.progress.waypoints + 1, mark);
        }
        Ok(())
    }

    /// Each node that a condition concerns. Where it holds, with the first happening that it leaves for the next one.
    fn verdicts(&self, condition: &Condition, since: usize) -> Vec<(usize, Option<usize>)> {
        // A beacon node's engine is not under test.
        let tested = self.progress.standings.iter().take(self.cast.len()).enumerate();
        let verdict = |(node, standing)| {
            let mark = condition.saw.map_or(Some(since), |event| {
                self.network.lock().timeline.after(node, event, since)
            });
            (node, mark.filter(|_| condition.fits(standing, self.chain)))
        };
        tested.filter(|(node, _)| condition.concerns(*node)).map(verdict).collect()
    }

    fn expect(&mut self, condition: &Condition, plot: &Plot) -> Outcome {
        let since = self.progress.at_expectation;
        let wait = Wait::Recover { blocks: self.chain.map_or(0, |chain| chain.blocks().count()) };
        let deadlines: Vec<_> =
            (0..self.cast.len()).map(|node| self.stage.timer(node).deadline(wait)).collect();
        self.wait(plot, |director| {
            let verdicts = director.verdicts(condition, since);
            verdicts.iter().all(|(node, mark)| mark.is_some() || deadlines[*node].has_passed())
        })?;
        match self.verdicts(condition, since).into_iter().min_by_key(|&(_, mark)| mark) {
            Some((node, None)) => {
                return Err(self.unmet(node, EXPECTATION, since));
            }
            earliest => {
                self.progress.at_expectation = earliest.and_then(|(_, mark)| mark).unwrap_or(since)
            }
        }
        Ok(())
    }

    fn unmet(&self, node: usize, property: Property, since: usize) -> Trouble {
        let Standing { head, traits, .. } = &self.progress.standings[node];
        let mut seen = self.network.lock().timeline.seen(node, since);
        seen.dedup();
        let height =
            head.zip(self.chain).map(|(head, chain)| format!(" at height {}", chain.height(head)));
        let says = format!("it is {traits:?}{}, and saw {seen:?}", height.unwrap_or_default());
        Trouble::breach(&self.cast[node].name, property.cause(), says)
    }
}

fn placed(trouble: Trouble, plot: &Plot, index: usize) -> Trouble {
    let line = plot.lines.get(index);
    let place = line.map_or(format!("step {}", index + 1), |line| format!("line {line}"));
    match trouble {
        Trouble::Breach(mut dispute) => {
            dispute.place = place;
            Trouble::Breach(dispute)
        }
        Trouble::Inconclusive(_) => trouble,
        Trouble::Error(error) => error.context(place).into(),
    }
}
