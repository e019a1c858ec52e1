//! A finding as standard fixtures, which clients' own runners take.

use crate::fixtures;
use crate::panel::{Member, Panel};
use crate::properties::TRANSACTION_VALIDITY;
use anyhow::Result;
use dissent_adapter::Session;
use dissent_chain::fixture;
use dissent_chain::fixture::export::{self, PostState, StateTest};
use dissent_chain::{Case, Depth};
use dissent_oracle::{ClientResult, Export, Finding, Kind, Side};
use dissent_seal::{AddressBook, Sealed};

/// They are sealed by the majority, or once for each side where there is none.
pub(crate) fn fixtures(panel: &mut Panel, case: &Case, finding: &Finding) -> Result<Vec<Export>> {
    let alone = as_state_test(panel, case, finding)?;
    let mut files = Vec::new();
    for (nth, index) in (1..).zip(sealers(&panel.members, case, finding)) {
        let suffix = if nth == 1 { String::new() } else { format!("-{nth}") };
        let in_blocks = wrongly_accepted(panel, index, case, finding)
            .or_else(|| blockchain_test(&mut panel.members[index], case, finding));
        let member = &mut panel.members[index];
        let alone = alone.as_ref().and_then(|case| state_test(member, case, &finding.id));
        let sealer = member.client.name.clone();
        for (stem, runner, content) in
            [("fixture", "blocktest", in_blocks), ("state_test", "statetest", alone)]
        {
            let Some(content) = content else { continue };
            let name = format!("{stem}{suffix}.json");
            let about = format!(
                "{name} expects what {sealer} does. {}",
                verdicts(panel, &content, finding)
            );
            files.push(Export {
                command: format!("evm {runner} --trace {name}    # Geth's own runner"),
                name,
                content,
                about,
            });
        }
    }
    Ok(files)
}

/// Runs a fixture on the dissenters, and says which of them fail it.
fn verdicts(panel: &mut Panel, content: &str, finding: &Finding) -> String {
    let test = fixture::parse(content).ok().and_then(|mut entries| entries.pop()?.test.ok());
    let Some(test) = test.filter(|_| finding.dispute.kind != Kind::Hang) else {
        return "It has not been run.".into();
    };
    let verdict = |member: &mut Member| {
        let word = match fixtures::run(member, &test, &mut None) {
            Ok(ClientResult::Passed) => "passes",
            Ok(ClientResult::Failed(_)) | Err(_) => "fails",
            Ok(_) => "cannot run",
        };
        format!("{} {word} it", member.client.name)
    };
    let dissenters =
        panel.members.iter_mut().filter(|member| finding.dissenters.contains(&member.client.name));
    dissenters.map(verdict).collect::<Vec<_>>().join("; ") + "."
}

/// Where `sealer` rejects a transaction that another client takes, the block needs that client's
/// results in its header. With any others, both would reject it.
fn wrongly_accepted(
    panel: &mut Panel,
    sealer: usize,
    case: &Case,
    finding: &Finding,
) -> Option<String> {
    let dispute = &finding.dispute;
    let (block, tx) = (dispute.spot.block? - 1, dispute.spot.transaction?);
    let accepts = |member: &mut Member| {
        let sealed = dissent_seal::seal(case, Depth::Execute, &mut *member.adapter).ok()?;
        Some(sealed.outcome.blocks.get(block)?.transactions.get(tx)?.rejection().is_none())
    };
    if accepts(&mut panel.members[sealer])? {
        return None;
    }
    let mut parties = panel
        .members
        .iter_mut()
        .filter(|member| member.client.can_seal() && dispute.says(&member.client.name).is_some());
    let lenient = parties.find_map(|member| accepts(member)?.then_some(member))?;
    let mut case = Case { bare: false, ..case.clone() };
    case.blocks.truncate(dispute.spot.block?);
    let last = case.blocks.last_mut()?;
    (last.forgery, last.keeps_rejected) = (None, false);
    let mut sealed = dissent_seal::seal(&case, Depth::Import, &mut *lenient.adapter).ok()?;
    *sealed.valid.last_mut()? = false;
    write_blockchain_test(lenient, sealed, &finding.id)
}

fn sealers(members: &[Member], case: &Case, finding: &Finding) -> Vec<usize> {
    let sides = &finding.dispute.sides;
    let first = |wanted: &dyn Fn(&String) -> bool| {
        members.iter().position(|Member { client, .. }| {
            client.can_seal() && client.knows_all(&case.schedule) && wanted(&client.name)
        })
    };
    let took_a_side = |name: &String| {
        sides.len() == 1 || sides.iter().any(|side| side.clients.contains_key(name))
    };
    match first(&|name| took_a_side(name) && !finding.dissenters.contains(name)) {
        Some(in_majority) => vec![in_majority],
        None => sides
            .iter()
            .filter_map(|side: &Side| first(&|name| side.clients.contains_key(name)))
            .collect(),
    }
}

/// The case's only transaction, if it shows the same finding with no block around it.
fn as_state_test(panel: &mut Panel, case: &Case, finding: &Finding) -> Result<Option<Case>> {
    let alone = case.state_test(0).filter(|_| case.transactions().count() == 1);
    let Some(alone) = alone else { return Ok(None) };
    let Ok(sealed) = panel.seal(&alone, Depth::Execute)? else { return Ok(None) };
    let report = panel.report(&sealed.execute)?;
    Ok(report.finding().is_some_and(|found| found.id == finding.id).then_some(alone))
}

fn comment(sealer: &Member) -> String {
    format!("Found by dissent. Sealed by {} {}.", sealer.client.name, sealer.client.version)
}

fn blockchain_test(sealer: &mut Member, case: &Case, finding: &Finding) -> Option<String> {
    let mut case = Case { bare: false, ..case.clone() };
    // A block is the only way to hand over a transaction that must be rejected.
    if finding.dispute.cause.is(&TRANSACTION_VALIDITY) {
        case.blocks.get_mut(finding.dispute.spot.block? - 1)?.keeps_rejected = true;
    }
    let sealed = dissent_seal::seal(&case, Depth::Import, &mut *sealer.adapter).ok()?;
    write_blockchain_test(sealer, sealed, &finding.id)
}

fn write_blockchain_test(sealer: &mut Member, sealed: Sealed, name: &str) -> Option<String> {
    let head = sealed.valid.iter().rposition(|&valid| valid).map_or(0, |block| block + 1);
    let accounts = Session(&mut *sealer.adapter).dump(head).ok()?;
    export::blockchain_test(
        name,
        &comment(sealer),
        &sealed.import?,
        &sealed.valid,
        PostState::Accounts(&accounts),
    )
}

/// A case from [`Case::state_test`], as a fixture.
pub fn state_test(sealer: &mut Member, case: &Case, name: &str) -> Option<String> {
    let sealed = dissent_seal::seal(case, Depth::Execute, &mut *sealer.adapter).ok()?;
    let ((env, tx), outcome) = (sealed.execute.as_state_test()?, sealed.outcome.blocks.first()?);
    let (roots, book) = (outcome.verdict.as_ref().ok()?, AddressBook::standard());
    let test = StateTest {
        genesis: &sealed.execute.genesis,
        env,
        tx: &book.sign(tx),
        secret_key: book.secret_key(tx.sender),
        root: roots.state_root,
        logs_hash: roots.logs_hash,
        exception: outcome.transactions.first()?.rejection(),
    };
    export::state_test(name, &comment(sealer), &test)
}
