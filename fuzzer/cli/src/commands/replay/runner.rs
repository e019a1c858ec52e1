//! Runs one file, with every client in a process of its own.

use super::entry::Replayed;
use crate::inputs::Content;
use crate::lanes::entry::{AnySetup, LaneEntry};
use crate::lanes::{self, LaneName};
use anyhow::{Context, Result};
use dissent_chain::Fork;
use dissent_chain::fixture::FixtureEntry;
use dissent_clients::Client;
use dissent_diff::{CaseReproducer, ClientHandle, fixtures};
use dissent_oracle::store::FindingHeader;
use dissent_oracle::{ClientResult, Finding, InconclusiveReason, Reproducer, RunReport, bare_name};
use dissent_process::Limits;
use dissent_registration::{ClientSelection, LaneRequest, RunDetails};
use dissent_util::files;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

/// Some standard fixtures burn billions of gas on purpose.
const FIXTURE_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Replayer<'a> {
    pub(super) selection: &'a ClientSelection,
    lane: Option<LaneName>,
    /// For fixtures. Each starts when it is first needed.
    handles: Vec<ClientHandle>,
    sealer: ClientHandle,
    evm: CaseReproducer,
    pub(super) scratch: TempDir,
}

impl<'a> Replayer<'a> {
    pub(crate) fn new(selection: &'a ClientSelection, lane: Option<LaneName>) -> Result<Self> {
        let generous = Limits { time: FIXTURE_TIME, ..Limits::default() };
        let start = |client| ClientHandle::in_own_process(client, generous);
        let (handles, sealer) =
            (selection.chosen.iter().map(start).collect(), start(&selection.sealer));
        let scratch = tempfile::tempdir()?;
        let evm =
            CaseReproducer::new(LaneRequest::new(selection, None, scratch.path()).comparison());
        Ok(Self { selection, lane, handles, sealer, evm, scratch })
    }

    pub(crate) fn run(&mut self, path: &Path, content: Content) -> Result<Vec<Replayed>> {
        let mut name = path.file_stem().unwrap_or_default().display().to_string();
        let replayed = match content {
            Content::Fixtures(entries) => {
                let run = |it: FixtureEntry| Ok(self.fixture(&it)?.named(it.name, path));
                return entries.into_iter().map(run).collect();
            }
            Content::Finding(header) => {
                name.clone_from(&header.finding.id);
                self.finding(path, &header)?
            }
            Content::Case(case) => {
                match self.lane.and_then(|it| Some((it.0, (it.0.plain_input)(case.clone())?))) {
                    Some((lane, input)) => return self.run(path, Content::Input(lane, input)),
                    None => self.on_libraries(|evm| Ok(evm.try_input(&case)?.1))?,
                }
            }
            Content::Input(lane, input) => {
                self.in_lane(lane, Limits::default(), path, |setup| setup.try_input(&input))?
            }
            Content::Scenario(scenario) => {
                self.scenario(&scenario).with_context(|| path.display().to_string())?
            }
            Content::Other(_) => return Ok(Vec::new()),
        };
        Ok(vec![replayed.named(name, path)])
    }

    /// As `run`, but holds the clients against each other on a fixture too.
    pub(crate) fn compare(&mut self, path: &Path, content: Content) -> Result<Vec<Replayed>> {
        let Content::Fixtures(entries) = content else { return self.run(path, content) };
        let compare = |FixtureEntry { name, test }| match test {
            Ok(test) => Ok(self.on_libraries(|evm| evm.replay(&[test.case]))?.named(name, path)),
            Err(why) => Ok(self.out_of_scope(&why).named(name, path)),
        };
        entries.into_iter().map(compare).collect()
    }

    fn fixture(&mut self, entry: &FixtureEntry) -> Result<Replayed> {
        let status = |handle: &mut ClientHandle| {
            let status = match &entry.test {
                Ok(test) => fixtures::check(handle, &mut self.sealer, test, &self.selection.rules)?,
                Err(why) => ClientResult::out_of_scope(why),
            };
            Ok((handle.client.name.clone(), status))
        };
        self.handles.iter_mut().map(status).collect::<Result<_>>().map(Replayed::of)
    }

    fn finding(&mut self, path: &Path, header: &FindingHeader) -> Result<Replayed> {
        let (stored, limits) = (&header.finding, header.origins().of_input().limits);
        let lane = lanes::named(&header.lane).ok_or_else(|| {
            files::unreadable(path, format!("this dissent has no {} lane; upgrade it", header.lane))
        })?;
        let mut replayed = self.in_lane(lane, limits, path, |setup| {
            let (report, details) = setup.replay(path)?;
            let mut report = report.accepting(stored, &self.selection.rules);
            // It keeps the id that it is stored under.
            let is_it = |it: &Finding| it.voted() == stored.voted() && stored.is_shown_by(it);
            if let Some(at) = report.findings.iter().position(is_it) {
                report.findings[..=at].rotate_right(1);
                report.findings[0].id.clone_from(&stored.id);
            }
            Ok((report, details))
        })?;
        replayed.rarity = header.frequency.filter(|it| it.shown < it.runs);
        for dissenter in &stored.dissenters {
            let releases = self.releases_of(dissenter);
            replayed.absent.extend(releases.is_empty().then(|| dissenter.clone()));
            replayed.dissenters.extend(releases);
        }
        Ok(replayed)
    }

    pub(super) fn on_libraries(
        &mut self,
        run: impl FnOnce(&mut CaseReproducer) -> Result<RunReport>,
    ) -> Result<Replayed> {
        let report = run(&mut self.evm)?;
        Ok(self.compared(CaseReproducer::LANE, &report, RunDetails::default()))
    }

    fn in_lane(
        &self,
        lane: &LaneEntry,
        limits: Limits,
        path: &Path,
        run: impl FnOnce(&dyn AnySetup) -> Result<(RunReport, RunDetails)>,
    ) -> Result<Replayed> {
        let request = LaneRequest::new(self.selection, None, self.scratch.path());
        let (report, details) = match (lane.setup)(&LaneRequest { limits, ..request }) {
            Ok(setup) => run(&*setup).with_context(|| path.display().to_string())?,
            Err(why) => return Ok(self.out_of_scope(&why)),
        };
        Ok(self.compared(lane.name, &report, details))
    }

    /// The client itself, or else other releases of it.
    fn releases_of(&self, client: &str) -> Vec<String> {
        let names = self.selection.everyone().map(|client| client.name.clone());
        let releases: Vec<_> = names.filter(|name| bare_name(name) == bare_name(client)).collect();
        if releases.iter().any(|name| name == client) { vec![client.into()] } else { releases }
    }

    fn out_of_scope(&self, why: &str) -> Replayed {
        let skipped = |client: &Client| (client.name.clone(), ClientResult::out_of_scope(why));
        Replayed::of(self.selection.everyone().map(skipped).collect())
    }

    /// Gives each client its result. The sealer alone agrees with nobody.
    pub(super) fn compared(&self, lane: &str, report: &RunReport, details: RunDetails) -> Replayed {
        let answered =
            |it: &&str| !matches!(report.result(it), Some(ClientResult::Inconclusive(..)));
        let alone = report.clients().filter(answered).count() < 2;
        let first_against = |client: &str| {
            report.findings.iter().find(|it| it.dissenters.iter().any(|name| name == client))
        };
        let result = |client: &str| match report.result(client) {
            Some(ClientResult::Failed(_)) if let Some(first) = first_against(client) => {
                ClientResult::Failed(first.mismatch.cause.to_string())
            }
            Some(ClientResult::Passed) if alone => InconclusiveReason::Alone.into(),
            Some(result) => result.clone(),
            None => {
                let own = self.selection.everyone().find(|it| it.name == client);
                let draft = own.and_then(|it| it.why_other_draft(Fork::LAST));
                let draft = draft.map(|why| format!("; {why}")).unwrap_or_default();
                ClientResult::out_of_scope(format!("it cannot run this in the {lane} lane{draft}"))
            }
        };
        // The execution node beside a beacon node takes part without being named.
        let names = self.selection.everyone().map(|it| it.name.as_str()).chain(report.clients());
        let clients = names.map(|name| (name.to_owned(), result(name))).collect();
        let (findings, known) = (report.findings.clone(), report.known().cloned().collect());
        Replayed { clients, findings, known, details, ..Replayed::default() }
    }
}
