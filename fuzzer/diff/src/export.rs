//! A finding as standard fixtures, which clients' own runners take.

use crate::compare::execute::TRANSACTION_VALIDITY;
use crate::{ClientHandle, ClientSet, fixtures};
use anyhow::Result;
use dissent_adapter::Session;
use dissent_chain::fixture::export::{self, PostState, StateTest};
use dissent_chain::{Case, Depth, fixture};
use dissent_oracle::{ClientResult, Export, Finding, FindingKind};
use dissent_seal::{AddressBook, SealOutput};
use itertools::Itertools;

/// They are sealed by the majority, or once for each side where there is none.
pub(crate) fn fixtures(
    client_set: &mut ClientSet,
    case: &Case,
    finding: &Finding,
) -> Result<Vec<Export>> {
    let case = &case.with_history_listed();
    let alone = as_state_test(client_set, case, finding)?;
    let mut files = Vec::new();
    for (nth, index) in (1..).zip(sealers(&client_set.handles, case, finding)) {
        let suffix = if nth == 1 { String::new() } else { format!("-{nth}") };
        let in_blocks = wrongly_accepted(client_set, index, case, finding)
            .or_else(|| blockchain_test(&mut client_set.handles[index], case, finding));
        let handle = &mut client_set.handles[index];
        let alone = alone.as_ref().and_then(|case| state_test(handle, case, &finding.id));
        let sealer = handle.client.name.clone();
        for (stem, runner, content) in
            [("fixture", "blocktest", in_blocks), ("state_test", "statetest", alone)]
        {
            let Some(content) = content else { continue };
            let name = format!("{stem}{suffix}.json");
            let verdicts = verdicts(client_set, &content, finding);
            let about = format!("{name} expects what {sealer} does. {verdicts}");
            let command = format!("evm {runner} --trace {name}    # Geth's own runner");
            files.push(Export { name, content, about, command });
        }
    }
    Ok(files)
}

/// Runs a fixture on the dissenters, and says which of them fail it.
fn verdicts(client_set: &mut ClientSet, content: &str, finding: &Finding) -> String {
    let test = fixture::parse(content).ok().and_then(|mut entries| entries.pop()?.test.ok());
    let Some(test) = test.filter(|_| finding.mismatch.kind != FindingKind::Hang) else {
        return "It has not been run.".into();
    };
    let verdict = |handle: &mut ClientHandle| {
        let word = match fixtures::run(handle, &test, &mut None) {
            Ok(ClientResult::Passed) => "passes",
            Ok(ClientResult::Failed(_)) | Err(_) => "fails",
            Ok(_) => "cannot run",
        };
        format!("{} {word} it", handle.client.name)
    };
    let dissents = |handle: &&mut ClientHandle| finding.dissenters.contains(&handle.client.name);
    client_set.handles.iter_mut().filter(dissents).map(verdict).join("; ") + "."
}

/// Where `sealer` rejects a transaction that another client takes, the block needs that client's
/// results in its header. With any others, both would reject it.
fn wrongly_accepted(
    client_set: &mut ClientSet,
    sealer: usize,
    case: &Case,
    finding: &Finding,
) -> Option<String> {
    let mismatch = &finding.mismatch;
    let (block, tx) = (mismatch.location.block? - 1, mismatch.location.transaction?);
    let accepts = |handle: &mut ClientHandle| {
        let sealed = handle.seal(case, Depth::Execute).ok()?;
        Some(sealed.outcome.blocks.get(block)?.transactions.get(tx)?.rejection().is_none())
    };
    if accepts(&mut client_set.handles[sealer])? {
        return None;
    }
    let mut involved = client_set.handles.iter_mut().filter(|handle| {
        handle.client.can_seal() && mismatch.answer_of(&handle.client.name).is_some()
    });
    let lenient = involved.find_map(|handle| accepts(handle)?.then_some(handle))?;
    let mut case = Case { bare: false, ..case.clone() };
    case.blocks.truncate(mismatch.location.block?);
    let last = case.blocks.last_mut()?;
    (last.forgery, last.keeps_rejected) = (None, false);
    let mut sealed = lenient.seal(&case, Depth::Import).ok()?;
    *sealed.valid.last_mut()? = false;
    write_blockchain_test(lenient, sealed, &finding.id)
}

fn sealers(handles: &[ClientHandle], case: &Case, finding: &Finding) -> Vec<usize> {
    let sides = &finding.mismatch.sides;
    let first = |wanted: &dyn Fn(&String) -> bool| {
        handles.iter().position(|ClientHandle { client, .. }| {
            client.can_seal() && client.knows_all(&case.schedule) && wanted(&client.name)
        })
    };
    let took_a_side = |name: &str| sides.len() == 1 || finding.mismatch.answer_of(name).is_some();
    match first(&|name| took_a_side(name) && !finding.dissenters.contains(name)) {
        Some(in_majority) => vec![in_majority],
        None => {
            sides.iter().filter_map(|it| first(&|name| it.clients.contains_key(name))).collect()
        }
    }
}

/// The case's only transaction, if it shows the same finding with no block around it.
fn as_state_test(
    client_set: &mut ClientSet,
    case: &Case,
    finding: &Finding,
) -> Result<Option<Case>> {
    let alone = case.state_test(0).filter(|_| case.transactions().count() == 1);
    let Some(alone) = alone else { return Ok(None) };
    let Ok(sealed) = client_set.seal(&alone, Depth::Execute)? else { return Ok(None) };
    let report = client_set.report(&sealed.execute)?;
    Ok(report.finding().is_some_and(|found| found.id == finding.id).then_some(alone))
}

fn comment(sealer: &ClientHandle) -> String {
    format!("Found by dissent. Sealed by {} {}.", sealer.client.name, sealer.client.version)
}

fn blockchain_test(sealer: &mut ClientHandle, case: &Case, finding: &Finding) -> Option<String> {
    let mut case = Case { bare: false, ..case.clone() };
    // A block is the only way to hand over a transaction that must be rejected.
    if finding.mismatch.cause.is(&TRANSACTION_VALIDITY) {
        case.blocks.get_mut(finding.mismatch.location.block? - 1)?.keeps_rejected = true;
    }
    let sealed = sealer.seal(&case, Depth::Import).ok()?;
    write_blockchain_test(sealer, sealed, &finding.id)
}

fn write_blockchain_test(
    sealer: &mut ClientHandle,
    sealed: SealOutput,
    name: &str,
) -> Option<String> {
    let head = sealed.valid.iter().rposition(|&valid| valid).map_or(0, |block| block + 1);
    let accounts = Session(&mut *sealer.adapter).dump(head).ok()?;
    let post_state = PostState::Accounts(&accounts);
    export::blockchain_test(name, &comment(sealer), &sealed.import?, &sealed.valid, post_state)
}

/// A case from [`Case::state_test`], as a fixture.
pub fn state_test(sealer: &mut ClientHandle, case: &Case, name: &str) -> Option<String> {
    let sealed = sealer.seal(case, Depth::Execute).ok()?;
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
