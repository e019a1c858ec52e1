//! Runs one file, with every client in a process of its own.

use super::Replayed;
use crate::commands::fuzz::LaneName;
use crate::inputs::Content;
use crate::roster::Roster;
use anyhow::Result;
use dissent_beacon::BeaconJudge;
use dissent_chain::fixture::Entry;
use dissent_devnet::{Client, Limits};
use dissent_devp2p::{Devp2pJudge, Script};
use dissent_evm::fixtures::{self};
use dissent_evm::{EvmJudge, Member};
use dissent_oracle::store::{self, Heading};
use dissent_oracle::{ClientResult, Finding, Judge, Reason, RunReport, bare_name, files};
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

/// Some standard fixtures burn billions of gas on purpose.
const FIXTURE_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Runner<'a> {
    pub(super) roster: &'a Roster,
    lane: Option<LaneName>,
    /// For fixtures. Each starts when it is first needed.
    members: Vec<Member>,
    witness: Member,
    pub(super) evm: EvmJudge,
    pub(super) scratch: TempDir,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(roster: &'a Roster, lane: Option<LaneName>) -> Result<Self> {
        let patient = Limits { time: FIXTURE_TIME, ..Limits::default() };
        let members =
            roster.chosen.iter().map(|client| Member::in_own_process(client, patient)).collect();
        let evm = EvmJudge::new(roster.evm_setup(None, Limits::default()));
        let witness = Member::in_own_process(&roster.sealer, patient);
        Ok(Self { roster, lane, members, witness, evm, scratch: tempfile::tempdir()? })
    }

    pub(crate) fn run(&mut self, path: &Path, content: Content) -> Result<Vec<Replayed>> {
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let replayed = match content {
            Content::Fixtures(entries) => {
                return entries.into_iter().map(|entry| self.fixture(path, entry)).collect();
            }
            Content::Finding(heading) => self.finding(path, *heading)?,
            Content::Case(case) if self.lane == Some(LaneName::Devp2p) => {
                self.script(path, name, &Script::plain(case))?
            }
            Content::Case(case) => compared(self.roster, &mut self.evm, path, name, |judge| {
                Ok(judge.try_input(&case)?.1)
            })?,
            Content::Script(script) => self.script(path, name, &script)?,
            Content::BeaconScript(script) => {
                self.on_beacon(Limits::default(), path, name, |judge| {
                    Ok(judge.try_input(&script)?.1)
                })?
            }
            Content::Drill(drill) => self.under_faults(Limits::default(), path, name, |judge| {
                Ok(judge.try_input(&drill)?.1)
            })?,
            Content::Scenario(scenario) => self.scenario(path, name, &scenario)?,
            Content::Other(_) => return Ok(Vec::new()),
        };
        Ok(vec![replayed])
    }

    /// As `run`, but holds the clients against each other on a fixture too.
    pub(crate) fn compare(&mut self, path: &Path, content: Content) -> Result<Vec<Replayed>> {
        let Content::Fixtures(entries) = content else { return self.run(path, content) };
        let compare = |Entry { name, test }| match test {
            Ok(test) => {
                compared(self.roster, &mut self.evm, path, name, |judge| judge.replay(&[test.case]))
            }
            Err(why) => Ok(out_of_scope(self.roster, name, path, &why)),
        };
        entries.into_iter().map(compare).collect()
    }

    fn fixture(&mut self, path: &Path, Entry { name, test }: Entry) -> Result<Replayed> {
        let status = |member: &mut Member| {
            let status = match &test {
                Ok(test) => fixtures::check(member, &mut self.witness, test, &self.roster.rules)?,
                Err(why) => ClientResult::out_of_scope(why),
            };
            Ok((member.client.name.clone(), status))
        };
        Ok(Replayed::new(name, path, self.members.iter_mut().map(status).collect::<Result<_>>()?))
    }

    fn finding(&mut self, path: &Path, heading: Heading) -> Result<Replayed> {
        let (name, limits) = (heading.finding.id.clone(), heading.origins().of_input().limits);
        let mut replayed = match heading.lane.as_str() {
            dissent_evm::LANE => {
                let mut judge = EvmJudge::new(self.roster.evm_setup(None, limits));
                compared(self.roster, &mut judge, path, name, |judge| {
                    self.stored(judge, path, &heading)
                })
            }
            dissent_devp2p::LANE => {
                self.on_nodes(limits, path, name, |judge| self.stored(judge, path, &heading))
            }
            dissent_beacon::LANE => {
                self.on_beacon(limits, path, name, |judge| self.stored(judge, path, &heading))
            }
            dissent_faults::LANE => {
                self.under_faults(limits, path, name, |judge| self.stored(judge, path, &heading))
            }
            other => Err(files::unreadable(
                path,
                format!("this dissent has no {other} lane; upgrade it"),
            )),
        }?;
        replayed.rarity = heading.frequency.filter(|it| it.shown < it.runs);
        for dissenter in &heading.finding.dissenters {
            let stand_ins = self.stand_ins(dissenter);
            replayed.absent.extend(stand_ins.is_empty().then(|| dissenter.clone()));
            replayed.dissenters.extend(stand_ins);
        }
        Ok(replayed)
    }

    /// It keeps the id that it is stored under.
    fn stored(&self, judge: &mut impl Judge, path: &Path, heading: &Heading) -> Result<RunReport> {
        let stored = &heading.finding;
        let mut report = store::replay(judge, path)?.accepting(stored, &self.roster.rules);
        let is_it =
            |found: &&mut Finding| found.voted() == stored.voted() && stored.is_shown_by(found);
        if let Some(found) = report.findings.iter_mut().find(is_it) {
            found.id.clone_from(&stored.id);
        }
        Ok(report)
    }

    /// The client itself, or else other releases of it.
    fn stand_ins(&self, client: &str) -> Vec<String> {
        let names = self.roster.everyone().map(|client| client.name.clone());
        let kin: Vec<_> = names.filter(|name| bare_name(name) == bare_name(client)).collect();
        if kin.iter().any(|name| name == client) { vec![client.into()] } else { kin }
    }

    fn script(&self, path: &Path, name: String, script: &Script) -> Result<Replayed> {
        let on_nodes = script.case.is_importable();
        let run = |judge: &mut Devp2pJudge| {
            if on_nodes { Ok(judge.try_input(script)?.1) } else { Ok(RunReport::default()) }
        };
        self.on_nodes(Limits::default(), path, name, run)
    }

    fn on_beacon(
        &self,
        limits: Limits,
        path: &Path,
        name: String,
        run: impl FnOnce(&mut BeaconJudge) -> Result<RunReport>,
    ) -> Result<Replayed> {
        let Some(setup) = self.roster.beacon_setup(None, limits, self.scratch.path())? else {
            return Ok(out_of_scope(
                self.roster,
                name,
                path,
                "it needs a consensus client, such as lodestar",
            ));
        };
        let mut judge = BeaconJudge::new(setup);
        let replayed = compared(self.roster, &mut judge, path, name, run)?;
        Ok(Replayed { paths: judge.paths().clone(), ..replayed })
    }

    fn on_nodes(
        &self,
        limits: Limits,
        path: &Path,
        name: String,
        run: impl FnOnce(&mut Devp2pJudge) -> Result<RunReport>,
    ) -> Result<Replayed> {
        let mut judge =
            Devp2pJudge::new(self.roster.devp2p_setup(None, limits, self.scratch.path()));
        let replayed = compared(self.roster, &mut judge, path, name, run)?;
        Ok(Replayed { paths: judge.paths().clone(), ..replayed })
    }
}

fn out_of_scope(roster: &Roster, name: String, path: &Path, why: &str) -> Replayed {
    let skipped = |client: &Client| (client.name.clone(), ClientResult::out_of_scope(why));
    Replayed::new(name, path, roster.everyone().map(skipped).collect())
}

/// Gives each client its result. The sealer alone agrees with nobody.
pub(super) fn compared<J: Judge>(
    roster: &Roster,
    judge: &mut J,
    path: &Path,
    name: String,
    run: impl FnOnce(&mut J) -> Result<RunReport>,
) -> Result<Replayed> {
    let report = run(judge)?;
    let answered =
        |client: &&str| !matches!(report.result(client), Some(ClientResult::Inconclusive(..)));
    let alone = report.clients().filter(answered).count() < 2;
    let result = |client: &str| {
        let result = match report.result(client) {
            Some(ClientResult::Passed) if alone => Reason::Alone.into(),
            Some(result) => result.clone(),
            None => {
                ClientResult::out_of_scope(format!("it cannot run this in the {} lane", J::LANE))
            }
        };
        (client.to_owned(), result)
    };
    // The execution node beside a beacon node takes part without being named.
    let clients = roster.everyone().map(|client| client.name.as_str()).chain(report.clients());
    let mut replayed = Replayed::new(name, path, clients.map(result).collect());
    (replayed.finding, replayed.known) =
        (report.finding().cloned(), report.known().cloned().collect());
    Ok(replayed)
}
