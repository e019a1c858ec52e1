//! A finding as standard fixtures, which clients' own runners take.

use crate::panel::{Member, Panel};
use anyhow::Result;
use dissent_adapter::Session;
use dissent_chain::fixture::export::{self, PostState, StateTest};
use dissent_chain::{Case, Depth};
use dissent_oracle::{Finding, Judgement, Side};
use dissent_seal::AddressBook;

/// Each file by its name. They are sealed by the majority, or once for each side where there is none.
pub(crate) fn fixtures(
    panel: &mut Panel,
    case: &Case,
    finding: &Finding,
) -> Result<Vec<(String, String)>> {
    let alone = as_state_test(panel, case, finding)?;
    let mut files = Vec::new();
    for (nth, index) in (1..).zip(sealers(&panel.members, case, finding)) {
        let (member, suffix) =
            (&mut panel.members[index], if nth == 1 { String::new() } else { format!("-{nth}") });
        let tests = [
            ("fixture", blockchain_test(member, case, finding)),
            ("state_test", alone.as_ref().and_then(|case| state_test(member, case, &finding.id))),
        ];
        files.extend(
            tests
                .into_iter()
                .filter_map(|(name, test)| Some((format!("{name}{suffix}.json"), test?))),
        );
    }
    Ok(files)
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
    let judgement = panel.examine(&sealed.execute)?;
    Ok(matches!(judgement, Judgement::Found(found) if found.id == finding.id).then_some(alone))
}

fn comment(sealer: &Member) -> String {
    format!("Found by dissent. Sealed by {} {}.", sealer.client.name, sealer.client.version)
}

fn blockchain_test(sealer: &mut Member, case: &Case, finding: &Finding) -> Option<String> {
    let mut case = Case { bare: false, ..case.clone() };
    // A block is the only way to hand over a transaction that must be rejected.
    if finding.dispute.cause.starts_with("validity of a transaction") {
        case.blocks.get_mut(finding.dispute.spot.block? - 1)?.keeps_rejected = true;
    }
    let sealed = dissent_seal::seal(&case, Depth::Import, &mut *sealer.adapter).ok()?;
    let head = sealed.valid.iter().rposition(|&valid| valid).map_or(0, |block| block + 1);
    let accounts = Session(&mut *sealer.adapter).dump(head).ok()?;
    export::blockchain_test(
        &finding.id,
        &comment(sealer),
        &sealed.import?,
        &sealed.valid,
        PostState::Accounts(&accounts),
    )
}

fn state_test(sealer: &mut Member, case: &Case, name: &str) -> Option<String> {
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
