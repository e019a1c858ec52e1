//! `dissent clients check`.

use crate::ci::checks::CiOutcome;
use crate::output::print;
use crate::selection::select_clients;
use anyhow::{Result, ensure};
use dissent_beacon::BeaconSetup;
use dissent_chain::Fork;
use dissent_clients::Layer;
use dissent_devp2p::{Devp2pSetup, Script};
use dissent_diff::{ClientHandle, SELF_TESTS, plain_case};
use dissent_oracle::{ClientResult, InconclusiveReason, Reproducer, RunReport};
use dissent_process::Limits;
use dissent_registration::{
    ClientSelection, DEFAULT_SEALER, LaneRegistration, LaneRequest, SPECIFICATION,
};
use dissent_util::bad_input;
use itertools::Itertools;
use serde_json::json;

const NODE: &str = "node";
/// The further runs that a node gets after a finding.
const REPEATS: u8 = 4;
const HONEST_RUN: &str = "honest run";

/// Fails unless some check passes and none fails.
pub(super) fn run(name: &str, json: bool) -> Result<()> {
    // The reference cannot be held against itself.
    let mut names = vec![name.into()];
    names.extend((name == SPECIFICATION).then(|| "lodestar".into()));
    let selection =
        select_clients(&names, Vec::new(), (name == DEFAULT_SEALER).then_some("ethrex"), None)?;
    let client = selection.chosen.first().ok_or_else(|| bad_input("name a client to check"))?;
    let [mut handle, mut sealer] = [client, &selection.sealer]
        .map(|client| ClientHandle::in_own_process(client, Limits::default()));
    let mut results = Vec::new();
    let is_distinct = |&fork: &Fork| client.layer == Layer::Execution || fork == fork.rules();
    for fork in Fork::ALL.into_iter().filter(is_distinct) {
        let tests = SELF_TESTS.iter().map(|it| (it.name, it.run(&mut handle, &mut sealer, fork)));
        let mut checks = tests.collect_vec();
        checks.push((NODE, node(&selection, fork)?));
        if client.layer == Layer::Consensus {
            checks = vec![(HONEST_RUN, honest_run(&selection, fork)?)];
        }
        if !json {
            print(format!("{:<10} {}", fork.to_string(), line(&checks)))?;
        }
        results.extend(checks.into_iter().map(|(check, status)| (fork, check, status)));
    }
    let [passed, failed, skipped] = CiOutcome::totals(results.iter().map(|(.., status)| status));
    print(if json {
        let result = |(fork, check, status): &(Fork, &str, ClientResult)| {
            let (status, reason) = status.describe();
            json!({ "fork": fork, "check": check, "status": status, "reason": reason })
        };
        let results: Vec<_> = results.iter().map(result).collect();
        json!({ "client": name, "version": client.version, "passed": passed, "failed": failed, "skipped": skipped, "results": results }).to_string()
    } else {
        format!("{name} {}: {passed} passed, {failed} failed, {skipped} skipped", client.version)
    })?;
    ensure!(
        failed == 0 && passed > 0,
        "{name} does not work; check its manifest, or install it again"
    );
    Ok(())
}

fn node(selection: &ClientSelection, fork: Fork) -> Result<ClientResult> {
    let scratch = tempfile::tempdir()?;
    if let Some(why) = selection.chosen[0].why_unknown(fork) {
        return Ok(ClientResult::out_of_scope(why));
    }
    let mut setup = Devp2pSetup::new(&LaneRequest::new(selection, Some(fork), scratch.path()))
        .map_err(bad_input)?;
    let client = &selection.chosen[0].name;
    setup.nodes.retain(|node| node.name == *client);
    if setup.nodes.is_empty() {
        return Ok(ClientResult::out_of_scope(format!(
            "it has no node that dissent can serve {fork} to"
        )));
    }
    let script = Script::from_case(plain_case(fork));
    let run = || setup.reproducer().try_input(&script).map(|(_, report)| report);
    let first = run();
    let cause = first.as_ref().ok().and_then(RunReport::finding).map(|it| &it.mismatch.cause);
    // A race in a node says nothing against its manifest, and is a campaign's to report.
    let passes = |_| matches!(of_honest_input(run(), client), ClientResult::Passed);
    if let Some(cause) = cause.filter(|it| !it.is_timeout && (0..REPEATS).any(passes)) {
        let why = format!("one run passed, and another did not: {cause}");
        return Ok(ClientResult::Inconclusive(InconclusiveReason::Unconfirmed, Some(why)));
    }
    Ok(of_honest_input(first, client))
}

/// A client that works has no reason to leave an honest input undecided.
fn of_honest_input(report: Result<RunReport>, client: &str) -> ClientResult {
    let result = |report: RunReport| {
        report.finding().map_or(Ok(()), |finding| Err(finding.mismatch.cause.to_string()))?;
        match report.result(client) {
            Some(ClientResult::Passed | ClientResult::Known(_)) => Ok(()),
            other => Err(other.and_then(|it| it.describe().1).unwrap_or("it did not run".into())),
        }
    };
    report.map_err(|error| format!("{error:#}")).and_then(result).into()
}

/// Through a consensus client's state transition, and until its node has finalised an epoch.
fn honest_run(selection: &ClientSelection, fork: Fork) -> Result<ClientResult> {
    let scratch = tempfile::tempdir()?;
    let Ok(setup) = BeaconSetup::new(&LaneRequest::new(selection, Some(fork), scratch.path()))
    else {
        return Ok(ClientResult::out_of_scope(format!("it does not know {fork}")));
    };
    let tried = setup.reproducer().try_input(&dissent_beacon::BeaconScript::varied(fork));
    Ok(of_honest_input(tried.map(|(_, report)| report), &selection.chosen[0].name))
}

fn line(checks: &[(&str, ClientResult)]) -> String {
    let with = |wanted| checks.iter().filter(move |(_, status)| CiOutcome::from(status) == wanted);
    let why = |status: &ClientResult| status.describe().1.unwrap_or_default();
    let is_draft = |it: &ClientResult| {
        matches!(it, ClientResult::Inconclusive(InconclusiveReason::OtherDraft, _))
    };
    let is_undecided = |it: &ClientResult| {
        matches!(it, ClientResult::Inconclusive(InconclusiveReason::Unconfirmed, _))
    };
    let differing = checks.iter().filter(|it| is_draft(&it.1)).map(|(name, _)| name).join(", ");
    let is_decided = !checks.iter().any(|it| is_undecided(&it.1));
    if is_decided && !differing.is_empty() && with(CiOutcome::Failed).next().is_none() {
        return format!("experimental, and differs from the reference in: {differing}");
    }
    if is_decided && with(CiOutcome::Skipped).count() == checks.len() {
        return format!("skipped: {}", why(&checks[0].1));
    }
    let mut listed = [CiOutcome::Passed, CiOutcome::Skipped].into_iter().filter_map(|outcome| {
        let names = with(outcome).map(|(name, _)| name).join(", ");
        (!names.is_empty()).then(|| format!("{outcome}: {names}"))
    });
    let details = checks.iter().filter_map(|(name, status)| match status {
        ClientResult::Failed(_) => Some(format!("\n  FAILED {name}: {}", why(status))),
        _ => is_undecided(status).then(|| format!("\n  UNDECIDED {name}: {}", why(status))),
    });
    listed.join("; ") + &details.format("").to_string()
}
