//! `dissent clients check`.

use crate::ci::Outcome;
use crate::print;
use crate::roster::{DEFAULT_SEALER, Roster, SPECIFICATION};
use anyhow::{Result, ensure};
use dissent_beacon::BeaconJudge;
use dissent_chain::Fork;
use dissent_devnet::{Layer, Limits};
use dissent_devp2p::{Devp2pJudge, Script};
use dissent_evm::Member;
use dissent_evm::checkup::{CHECKS, plain_case};
use dissent_oracle::{ClientResult, Judge, Reason, RunReport};
use serde_json::json;

const NODE: &str = "node";
const HONEST_RUN: &str = "honest run";

/// Fails unless some check passes and none fails.
pub(super) fn run(name: &str, json: bool) -> Result<()> {
    // The reference cannot be held against itself.
    let mut names = vec![name.into()];
    names.extend((name == SPECIFICATION).then(|| "lodestar".into()));
    let roster = Roster::assemble(&names, (name == DEFAULT_SEALER).then_some("ethrex"), None)?;
    let client =
        roster.chosen.first().ok_or_else(|| dissent_oracle::bad_input("name a client to check"))?;
    let [mut member, mut sealer] =
        [client, &roster.sealer].map(|client| Member::in_own_process(client, Limits::default()));
    let mut results = Vec::new();
    for fork in Fork::ALL {
        let mut checks: Vec<_> = CHECKS
            .iter()
            .map(|check| (check.name, check.run(&mut member, &mut sealer, fork)))
            .collect();
        checks.push((NODE, node(&roster, fork)?));
        if client.layer == Layer::Consensus {
            checks = vec![(HONEST_RUN, honest_run(&roster, fork)?)];
        }
        if !json {
            print(line(fork, &checks))?;
        }
        results.extend(checks.into_iter().map(|(check, status)| (fork, check, status)));
    }
    let count =
        |wanted| results.iter().filter(|(.., status)| Outcome::from(status) == wanted).count();
    let [passed, failed, skipped] = [Outcome::Passed, Outcome::Failed, Outcome::Skipped].map(count);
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

fn node(roster: &Roster, fork: Fork) -> Result<ClientResult> {
    let scratch = tempfile::tempdir()?;
    let mut setup = roster.devp2p_setup(Some(fork), Limits::default(), scratch.path());
    let client = &roster.chosen[0].name;
    setup.nodes.retain(|node| node.name == *client);
    if setup.nodes.is_empty() {
        return Ok(ClientResult::out_of_scope(format!(
            "it has no node that dissent can serve {fork} to"
        )));
    }
    let tried = Devp2pJudge::new(setup).try_input(&Script::plain(plain_case(fork)));
    Ok(of_honest_input(tried.map(|(_, report)| report), client))
}

/// A client that works has no reason to leave an honest input undecided.
fn of_honest_input(report: Result<RunReport>, client: &str) -> ClientResult {
    let judge = |report: RunReport| {
        report.finding().map_or(Ok(()), |finding| Err(finding.dispute.cause.to_string()))?;
        match report.result(client) {
            Some(ClientResult::Passed | ClientResult::Known(_)) => Ok(()),
            other => Err(other.and_then(|it| it.describe().1).unwrap_or("it did not run".into())),
        }
    };
    report.map_err(|error| format!("{error:#}")).and_then(judge).into()
}

/// Through a consensus client's state transition, and until its node has finalised an epoch.
fn honest_run(roster: &Roster, fork: Fork) -> Result<ClientResult> {
    let scratch = tempfile::tempdir()?;
    let Some(setup) = roster.beacon_setup(Some(fork), Limits::default(), scratch.path())? else {
        return Ok(ClientResult::out_of_scope(format!("it does not know {fork}")));
    };
    let tried = BeaconJudge::new(setup).try_input(&dissent_beacon::Script::honest(fork));
    Ok(of_honest_input(tried.map(|(_, report)| report), &roster.chosen[0].name))
}

fn line(fork: Fork, checks: &[(&str, ClientResult)]) -> String {
    let differing = checks
        .iter()
        .filter(|(_, status)| matches!(status, ClientResult::Inconclusive(Reason::OtherDraft, _)));
    let differing: Vec<_> = differing.map(|(name, _)| *name).collect();
    if !differing.is_empty()
        && checks.iter().all(|(_, status)| Outcome::from(status) != Outcome::Failed)
    {
        let names = differing.join(", ");
        return format!(
            "{:<10} experimental, and differs from the reference in: {names}",
            fork.to_string()
        );
    }
    let with = |wanted| checks.iter().filter(move |(_, status)| Outcome::from(status) == wanted);
    if with(Outcome::Skipped).count() == checks.len() {
        return format!(
            "{:<10} skipped: {}",
            fork.to_string(),
            checks[0].1.describe().1.unwrap_or_default()
        );
    }
    let listed = [Outcome::Passed, Outcome::Skipped].into_iter().filter_map(|status| {
        let names: Vec<_> = with(status).map(|(name, _)| *name).collect();
        (!names.is_empty()).then(|| format!("{}: {}", status.word(), names.join(", ")))
    });
    let failures = with(Outcome::Failed).map(|(name, status)| {
        format!("\n  FAILED {name}: {}", status.describe().1.unwrap_or_default())
    });
    format!(
        "{:<10} {}{}",
        fork.to_string(),
        listed.collect::<Vec<_>>().join("; "),
        failures.collect::<String>()
    )
}
