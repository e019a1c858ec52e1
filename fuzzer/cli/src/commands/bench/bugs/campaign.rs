//! One campaign against one release, which ends once its bugs are found.

use super::catalog::{Bug, Release};
use super::results::{Noted, Run, Terms, Variant};
use crate::commands::fuzz::{LaneName, Options, Plan, Time};
use crate::roster::Roster;
use anyhow::{Result, ensure};
use dissent_chain::SealedCase;
use dissent_chain::case::SystemContract;
use dissent_devnet::Limits;
use dissent_devp2p::Devp2pJudge;
use dissent_engine::supervisor::{self, Found, Summary};
use dissent_evm::EvmJudge;
use dissent_oracle::store::{self, CASE_FILE};
use dissent_seal::{AddressBook, Linker};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

pub(super) fn run(release: &Release, bugs: &[&Bug], terms: Terms, out: &Path) -> Result<Run> {
    // What an interrupted run left would be a head start.
    std::fs::remove_dir_all(out).ok();
    let mut plan = Plan::new(Options {
        lane: vec![release.lane.unwrap_or(LaneName::Evm)],
        clients: with_references(&release.client, release),
        fork: Some(release.fork),
        time: Some(Time(Duration::from_secs_f64(terms.limit_s))),
        seed: Some(terms.seed),
        seeds: Some("none".into()),
        out: Some(out.into()),
        ..Options::default()
    })?;
    if let Some(setup) = &mut plan.evm {
        setup.feedback = terms.variant != Variant::NoFeedback;
        setup.transactions = (terms.variant == Variant::OneTransaction).then_some(1);
    }
    plan.devp2p.iter_mut().for_each(|setup| setup.steered = terms.variant != Variant::Uniform);
    let bugs = bugs.iter().map(|bug| (bug.id.clone(), None)).collect();
    let mut run = Run { terms, elapsed_s: 0.0, cases: 0, bugs, findings: Vec::new() };
    let mut noted = Ok(());
    let mut summary = supervisor::run(plan.campaign()?, |summary| {
        noted =
            std::mem::replace(&mut noted, Ok(())).and_then(|()| note(&mut run, release, summary));
        let goes_on = noted.is_ok() && run.bugs.values().any(Option::is_none);
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    summary.error.take().map_or(noted, Err)?;
    ensure!(summary.interrupted.is_none(), "the benchmark was interrupted; run it again to resume");
    note(&mut run, release, &summary)?;
    (run.elapsed_s, run.cases) =
        (summary.elapsed.as_secs_f64(), summary.tally.get(&["clients", &release.client, "cases"]));
    Ok(run)
}

/// A client, with the embedded ones that know the release's fork. A node has only the sealer beside it.
fn with_references(client: &str, release: &Release) -> Vec<String> {
    let ethrex =
        (release.fork >= dissent_chain::Fork::Paris && !release.is_live()).then_some("ethrex");
    ["revm"].into_iter().chain(ethrex).chain([client]).map(String::from).collect()
}

/// Takes in the findings that have been shrunk since the last call.
fn note(run: &mut Run, release: &Release, summary: &Summary) -> Result<()> {
    for found in summary.findings.iter().filter(|found| found.settled && !found.flaky) {
        if run.findings.iter().any(|noted| noted.id == found.finding.id) {
            continue;
        }
        let file = found.path.join(CASE_FILE);
        let bug = identify(found, &file, release)?;
        let (seconds, cause) = (found.first_seen_s, found.finding.dispute.cause.to_string());
        eprintln!("  {seconds:>5.0}s  {}: {cause}", bug.as_deref().unwrap_or("(unlisted)"));
        if let Some(first) = bug
            .as_ref()
            .and_then(|bug| run.bugs.get_mut(bug))
            .filter(|_| seconds <= run.terms.limit_s)
        {
            first.get_or_insert(seconds);
        }
        let (transactions, code_bytes) = size(&file, release)?;
        run.findings.push(Noted {
            id: found.finding.id.clone(),
            cause,
            bug,
            transactions,
            code_bytes,
        });
    }
    Ok(())
}

/// A finding's transactions and bytes of code. Those of a script are its case's, without the block
/// that sets up the pre-state.
fn size(file: &Path, release: &Release) -> Result<(usize, usize)> {
    #[derive(serde::Deserialize)]
    struct Live {
        input: dissent_devp2p::Script,
    }
    if release.is_live() {
        let case = store::read::<Live>(file)?.input.case;
        let linker = Linker::new(&case, AddressBook::standard());
        let code = (0..=u8::MAX).map(|program| linker.code(program).len()).sum();
        return Ok((case.transactions().count(), code));
    }
    let standard = SystemContract::ALL.map(dissent_seal::system::address);
    let sizes = store::sequence::<SealedCase>(file)?.into_iter().map(|case| case.size(&standard));
    Ok(sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1)))
}

/// The bug whose signs a finding shows when replayed on the release, and which is gone once fixed.
fn identify(found: &Found, file: &Path, release: &Release) -> Result<Option<String>> {
    let replay = |client: &str| -> Result<_> {
        let roster = Roster::assemble(&with_references(client, release), None, None)?;
        if release.is_live() {
            let scratch = tempfile::tempdir()?;
            store::replay(
                &mut Devp2pJudge::new(roster.devp2p_setup(None, Limits::default(), scratch.path())),
                file,
            )
        } else {
            store::replay(&mut EvmJudge::new(roster.evm_setup(None, Limits::default())), file)
        }
    };
    let Some(bug) = release.bugs.iter().find(|bug| bug.shows_in(&found.finding, &release.client))
    else {
        return Ok(None);
    };
    let repeats =
        replay(&release.client)?.findings.iter().any(|again| bug.shows_in(again, &release.client));
    // Only a reference client's known deviation may be left.
    let on_fixed = replay(&bug.fixed)?;
    let is_gone = on_fixed.passed(&bug.fixed) && !on_fixed.is_finding();
    Ok((repeats && is_gone).then(|| bug.id.clone()))
}
