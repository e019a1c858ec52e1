//! Takes a schedule's steps on a cluster. Jepsen calls the part that injects faults a nemesis.

use crate::action::{Action, ClusterView};
use crate::case::ScheduleStep;
use crate::case::condition::Condition;
use crate::cluster::checks::violation;
use crate::cluster::config::ClusterConfig;
use crate::cluster::interface::{Cluster, NodeFlag, NodeStatus, ProcessState};
use crate::cluster::network::Filter;
use crate::cluster::timeline::Party;
use crate::{FaultSchedule, LANE};
use anyhow::Result;
use dissent_live::{Abort, Checked, LiveSession};
use dissent_model::Keys;
use dissent_oracle::{Mismatch, Property};
use dissent_process::Wait;
use dissent_util::bad_input;
use fastrand::Rng;
use std::time::{Duration, Instant};

dissent_oracle::properties! {
    EXPECTATION = Property::timeout("expectation", "does not meet an expectation");
    /// A slower node may only not have got there before the next step.
    WAYPOINT = Property::timeout("waypoint", "does not reach a waypoint");
}

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Nemesis<'a> {
    pub(crate) cluster: &'a mut dyn Cluster,
    pub(crate) config: &'a ClusterConfig,
    pub(crate) schedule: &'a mut FaultSchedule,
    pub(crate) session: &'a mut LiveSession,
    pub(crate) state: &'a mut NemesisState,
}

#[derive(Default)]
pub(crate) struct NemesisState {
    statuses: Vec<NodeStatus>,
    waypoints: usize,
    /// How many events the waypoints so far have used up, and how many the expectations have.
    at_waypoint: usize,
    at_expectation: usize,
    /// Of the faults, without the healed phase.
    pub(crate) summary: Option<u64>,
    pub(crate) steps: usize,
}

impl Nemesis<'_> {
    /// Fixes each steered step to the action that was taken.
    pub(crate) fn run(mut self) -> Checked {
        self.poll()?;
        self.state.summary = Some(self.config.network.lock().timeline.summary());
        let steps = self.schedule.steps.len();
        for index in 0..steps {
            self.step(index).map_err(|abort| self.locate(abort, index))?;
        }
        match self.schedule.waypoints.get(self.state.waypoints) {
            Some(missed) if self.is_scenario() => {
                let node = missed.node.unwrap_or(0) % self.config.node_clients.len();
                let abort = self.unmet(node, WAYPOINT, self.state.at_waypoint);
                Err(self.locate(abort, steps + self.state.waypoints))
            }
            _ => Ok(()),
        }
    }

    fn is_scenario(&self) -> bool {
        !self.schedule.lines.is_empty()
    }

    fn step(&mut self, index: usize) -> Checked {
        self.config.cancel.check()?;
        let (action, keys) = match self.schedule.steps[index].clone() {
            ScheduleStep::Take(action) => (action, None),
            ScheduleStep::Steered(seed) => {
                let mut rng = Rng::with_seed(seed.into());
                let (mut actions, mut keys) = self.choices(&mut rng);
                let chosen = if self.config.setup.steered {
                    self.session.steering.learner.choose(&keys, &mut rng)
                } else {
                    rng.usize(..keys.len())
                };
                (actions.swap_remove(chosen), Some(keys.swap_remove(chosen)))
            }
        };
        self.schedule.steps[index] = ScheduleStep::Take(action.clone());
        if let Some(obstacle) = self.view().obstacle(&action) {
            return if self.is_scenario() { Err(bad_input(obstacle).into()) } else { Ok(()) };
        }

        self.session.counters.add(&["lanes", LANE, "steps", action.verb()], 1);
        self.state.steps += 1;
        let waypoints = self.state.waypoints;
        self.take(&action)?;
        self.poll()?;

        let summary = Some(self.config.network.lock().timeline.summary());
        let has_changed = std::mem::replace(&mut self.state.summary, summary) != summary;
        let reached = self.state.waypoints - waypoints;
        self.session.counters.add(&["lanes", LANE, "waypoints"], reached as u64);
        let reward = self.session.steering.learner.reward(summary.filter(|_| has_changed), reached);
        if let Some(keys) = keys {
            let (_, next) = self.choices(&mut Rng::with_seed(0));
            self.session.steering.learner.learn(&keys, reward, &next);
        }
        Ok(())
    }

    fn view(&self) -> ClusterView<'_> {
        let ClusterConfig { node_clients, chain, .. } = self.config;
        ClusterView { node_clients, statuses: &self.state.statuses, chain: chain.as_deref() }
    }

    /// The keys are stored in the learner's file, so their wording must stay.
    fn choices(&self, rng: &mut Rng) -> (Vec<Action>, Vec<Keys>) {
        let mut choices = (Vec::new(), Vec::new());
        for (node, NodeStatus { process_state, flags, .. }) in
            self.state.statuses.iter().enumerate()
        {
            let is_faulted = self.config.network.lock().timeline.is_faulted(node);
            for action in self.view().choices(node, rng) {
                let coarse =
                    format!("{} when {process_state:?}, shaken {is_faulted}", action.verb());
                let flags = NodeFlag::list(flags);
                let fine = format!("{coarse}, {flags}, after {} waypoints", self.state.waypoints);
                choices.extend([(action, [coarse, fine])]);
            }
        }
        choices
    }

    fn take(&mut self, action: &Action) -> Checked {
        let network = &self.config.network;
        network.lock().has_had_fault |= action.is_fault();
        match action {
            Action::On(node, action) => action.apply(*node, self.cluster, self.config)?,
            Action::Partition(parties) => network.partition(parties),
            Action::Filter(filter) => network.lock().filters.push(filter.clone()),
            Action::HealNetwork => network.heal(),
            Action::Wait { milliseconds } => {
                let end = Instant::now() + Duration::from_millis((*milliseconds).into());
                self.wait(|_| Instant::now() >= end)?;
            }
            Action::Expect(condition) => self.expect(condition)?,
        }
        Ok(())
    }

    fn wait(&mut self, is_over: impl Fn(&Self) -> bool) -> Checked {
        while !is_over(self) {
            self.config.cancel.sleep(POLL_INTERVAL)?;
            self.poll()?;
        }
        Ok(())
    }

    /// Reads how the nodes stand, and passes the waypoints that they have reached.
    fn poll(&mut self) -> Checked {
        self.state.statuses = self.cluster.poll()?;
        let network = &self.config.network;
        for (node, NodeStatus { process_state, flags, .. }) in
            self.state.statuses.iter_mut().enumerate()
        {
            let party = Party::Node(node);
            flags.push(match process_state {
                ProcessState::Up => NodeFlag::Up,
                ProcessState::Paused => NodeFlag::Paused,
                ProcessState::Down => NodeFlag::Down,
            });
            flags.extend((!network.connects(party, Party::Peer)).then_some(NodeFlag::CutOff));
            let applies = |filter: &Filter| filter.to.is_none_or(|to| to == party);
            flags.extend(network.lock().filters.iter().any(applies).then_some(NodeFlag::Filtered));
        }
        while let Some(waypoint) = self.schedule.waypoints.get(self.state.waypoints) {
            let nodes = self.evaluate(waypoint, self.state.at_waypoint);
            let Some(next) = nodes.into_iter().filter_map(|(_, next)| next).min() else { break };
            (self.state.waypoints, self.state.at_waypoint) = (self.state.waypoints + 1, next);
        }
        Ok(())
    }

    /// Each node that a condition concerns. Where it holds, with the first event that it leaves for the next one.
    fn evaluate(&self, condition: &Condition, since: usize) -> Vec<(usize, Option<usize>)> {
        let ClusterConfig { node_clients, network, chain, .. } = self.config;
        // A beacon node's engine is not under test.
        let tested = self.state.statuses.iter().take(node_clients.len()).enumerate();
        let evaluate = |(node, status)| {
            let after = |event| network.lock().timeline.after(node, event, since);
            let next = condition.saw.map_or(Some(since), after);
            (node, next.filter(|_| condition.is_met_by(status, chain.as_deref())))
        };
        tested.filter(|(node, _)| condition.concerns(*node)).map(evaluate).collect()
    }

    fn expect(&mut self, condition: &Condition) -> Checked {
        let (since, config) = (self.state.at_expectation, self.config);
        let blocks = config.chain.as_ref().map_or(0, |chain| chain.blocks().count());
        let wait = Wait::Recover { blocks };
        let deadline = |node| Ok(self.cluster.process(node)?.timer().deadline(wait));
        let deadlines = (0..config.node_clients.len()).map(deadline).collect::<Result<Vec<_>>>()?;
        self.wait(|nemesis| {
            let nodes = nemesis.evaluate(condition, since);
            nodes.iter().all(|(node, next)| next.is_some() || deadlines[*node].has_passed())
        })?;
        match self.evaluate(condition, since).into_iter().min_by_key(|&(_, next)| next) {
            Some((node, None)) => return Err(self.unmet(node, EXPECTATION, since)),
            Some((_, Some(next))) => self.state.at_expectation = next,
            None => {}
        }
        Ok(())
    }

    fn unmet(&self, node: usize, property: Property, since: usize) -> Abort {
        let ClusterConfig { node_clients, network, chain, .. } = self.config;
        let NodeStatus { head, flags, .. } = &self.state.statuses[node];
        let (flags, seen) = (NodeFlag::list(flags), network.lock().timeline.seen(node, since));
        let height = head.zip(chain.as_ref()).map(|(head, chain)| chain.height(head));
        let height = height.map_or(String::new(), |height| format!(" at height {height}"));
        let detail = format!("it is {flags}{height}, and saw {seen:?}");
        violation(&node_clients[node].name, property.cause(), detail)
    }

    /// Names the step, or the line of the scenario, that it came of.
    fn locate(&self, abort: Abort, index: usize) -> Abort {
        let line = self.schedule.lines.get(index);
        let place = line.map_or(format!("step {}", index + 1), |line| format!("line {line}"));
        match abort {
            Abort::Violation(mismatch) | Abort::Recoverable(_, mismatch) => {
                Mismatch { place, ..*mismatch }.into()
            }
            Abort::Inconclusive(_) => abort,
            Abort::Error(error) => error.context(place).into(),
        }
    }
}
