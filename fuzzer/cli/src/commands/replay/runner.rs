//! Runs one file, with every client in a process of its own.

use super::report::Replayed;
use crate::commands::fuzz::LaneName;
use crate::inputs::Content;
use crate::roster::Roster;
use anyhow::Result;
use dissent_beacon::BeaconJudge;
use dissent_chain::fixture::Entry;
use dissent_devnet::{Client, Limits};
use dissent_devp2p::{Devp2pJudge, Script};
use dissent_evm::fixtures::{self, Status};
use dissent_evm::{EvmJudge, Member};
use dissent_oracle::store::{self, Heading};
use dissent_oracle::{Dispute, Judge, Judgement, files};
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
            Content::Drill(drill) => {
                self.under_faults(Limits::default(), path, name, |judge| judge.try_once(&drill))?
            }
            Content::Scenario(scenario) => self.scenario(path, name, &scenario)?,
            Content::Other(_) => return Ok(Vec::new()),
        };
        Ok(vec![replayed])
    }

    /// As `run`, but holds the clients against each other on a fixture too.
    pub(crate) fn compare(&mut self, path: &Path, content: Content) -> Result<Vec<Replayed>> {
        let Content::Fixtures(entries) = content else { return self.run(path, content) };
        let tests = entries.into_iter().filter_map(|Entry { name, test }| Some((name, test.ok()?)));
        tests
            .map(|(name, test)| {
                compared(self.roster, &mut self.evm, path, name, |judge| judge.replay(&[test.case]))
            })
            .collect()
    }

    fn fixture(&mut self, path: &Path, Entry { name, test }: Entry) -> Result<Replayed> {
        let status = |member: &mut Member| {
            let status = match &test {
                Ok(test) => fixtures::check(member, &mut self.witness, test, &self.roster.rules)?,
                Err(why) => Status::OutOfScope(why.clone()),
            };
            Ok((member.client.name.clone(), status))
        };
        Ok(Replayed::new(name, path, self.members.iter_mut().map(status).collect::<Result<_>>()?))
    }

    fn finding(&mut self, path: &Path, heading: Heading) -> Result<Replayed> {
        let (name, dispute, limits) =
            (heading.finding.id, heading.finding.dispute, heading.origin.limits);
        match heading.lane.as_str() {
            dissent_evm::LANE => {
                let mut judge = EvmJudge::new(self.roster.evm_setup(None, limits));
                compared(self.roster, &mut judge, path, name, |judge| {
                    self.stored(judge, path, &dispute)
                })
            }
            dissent_devp2p::LANE => {
                self.on_nodes(limits, path, name, |judge| self.stored(judge, path, &dispute))
            }
            dissent_beacon::LANE => {
                self.on_beacon(limits, path, name, |judge| self.stored(judge, path, &dispute))
            }
            dissent_faults::LANE => {
                self.under_faults(limits, path, name, |judge| self.stored(judge, path, &dispute))
            }
            other => Err(files::unreadable(
                path,
                format!("this dissent has no {other} lane; upgrade it"),
            )),
        }
    }

    /// A live node goes on past a known deviation, which must not make its own finding look fixed.
    fn stored(&self, judge: &mut impl Judge, path: &Path, dispute: &Dispute) -> Result<Judgement> {
        let (judgement, tally) = (store::replay(judge, path)?, judge.tally());
        let was_met = |name: &String| tally.get(&["known_deviations", name]) > 0;
        Ok(match (judgement, self.roster.rules.judge(dispute.clone())) {
            (Judgement::Agreed, Judgement::Known(names)) if names.iter().any(was_met) => {
                Judgement::Known(names)
            }
            (judgement, _) => judgement,
        })
    }

    fn script(&self, path: &Path, name: String, script: &Script) -> Result<Replayed> {
        let on_nodes = script.case.is_importable();
        let run = |judge: &mut Devp2pJudge| {
            if on_nodes { Ok(judge.try_input(script)?.1) } else { Ok(Judgement::Agreed) }
        };
        self.on_nodes(Limits::default(), path, name, run)
    }

    fn on_beacon(
        &self,
        limits: Limits,
        path: &Path,
        name: String,
        run: impl FnOnce(&mut BeaconJudge) -> Result<Judgement>,
    ) -> Result<Replayed> {
        let Some(setup) = self.roster.beacon_setup(None, limits, self.scratch.path())? else {
            let skipped = |client: &Client| {
                (
                    client.name.clone(),
                    Status::OutOfScope("it needs a consensus client, such as lodestar".into()),
                )
            };
            return Ok(Replayed::new(name, path, self.roster.everyone().map(skipped).collect()));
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
        run: impl FnOnce(&mut Devp2pJudge) -> Result<Judgement>,
    ) -> Result<Replayed> {
        let mut judge =
            Devp2pJudge::new(self.roster.devp2p_setup(None, limits, self.scratch.path()));
        let replayed = compared(self.roster, &mut judge, path, name, run)?;
        Ok(Replayed { paths: judge.paths().clone(), ..replayed })
    }
}

/// Gives each client its part in a judgement. The sealer alone agrees with nobody.
pub(super) fn compared<J: Judge>(
    roster: &Roster,
    judge: &mut J,
    path: &Path,
    name: String,
    run: impl FnOnce(&mut J) -> Result<Judgement>,
) -> Result<Replayed> {
    let before = judge.tally();
    let judgement = run(judge)?;
    let after = judge.tally();
    let grew = |client: &str, count| {
        after.get(&["clients", client, count]) > before.get(&["clients", client, count])
    };
    let ran = |client: &str| grew(client, "cases");
    let alone = roster.everyone().filter(|client| ran(&client.name)).count() < 2;
    let status = |client: &str| match &judgement {
        Judgement::Found(finding)
            if finding.dissenters.iter().any(|dissenter| dissenter == client) =>
        {
            Status::Failed(finding.dispute.cause.clone())
        }
        _ if grew(client, "snap_syncs") => Status::OutOfScope(
            "it turned to snap sync, which the honest peer does not serve".into(),
        ),
        _ if grew(client, "deep_reorgs") => Status::OutOfScope(
            "it synced a forged block's honest twin, and need not reorg that far back".into(),
        ),
        _ if !ran(client) => Status::OutOfScope(format!(
            "it cannot run this in the {} lane, or gave no verdict",
            J::LANE
        )),
        Judgement::Agreed if alone => Status::OutOfScope("no other client can run it".into()),
        Judgement::Known(known) => {
            let own = known.iter().find_map(|known| known.strip_prefix(client)?.strip_prefix(": "));
            let accepted =
                known.iter().find(|known| known.starts_with("baseline: ")).map(String::as_str);
            own.or(accepted).map_or(Status::Passed, |name| Status::Deviates(name.into()))
        }
        _ => Status::Passed,
    };
    let clients =
        roster.everyone().map(|client| (client.name.clone(), status(&client.name))).collect();
    let finding = if let Judgement::Found(finding) = judgement { Some(*finding) } else { None };
    Ok(Replayed { finding, ..Replayed::new(name, path, clients) })
}
