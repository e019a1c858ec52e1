//! Which clients agreed in the last run.

use super::markup::{note, table};
use crate::runs::RunRecord;
use dissent_oracle::{Finding, FindingKind};
use maud::{Markup, html};

pub(super) fn section(last: Option<&RunRecord>) -> Markup {
    let Some(run) = last else { return note("This takes the record of a run.") };
    let clients = || run.clients.keys().map(String::as_str);
    let rows = html! {
        @for client in clients() {
            tr { th scope="row" { (client) } @for other in clients() { (cell(run, [client, other])) } }
        }
    };
    let known = html! { @for (name, count) in run.results.all.known_deviations() { tr { td { (name) } td { (count) } } } };
    html! {
        (table([""].into_iter().chain(clients()), rows))
        (note("A slow client runs only some of the cases. The diagonal has the findings in which a client dissents."))
        @if !known.0.is_empty() { (table(["Known deviation", "Times seen"], known)) }
    }
}

fn cell(run: &RunRecord, pair @ [client, other]: [&str; 2]) -> Markup {
    let lanes = run.shared_lanes(pair);
    let concerns = |(_, finding): &(_, &Finding)| match client == other {
        true => finding.dissenters.iter().any(|dissenter| dissenter == client),
        false => separates(finding, pair, &lanes),
    };
    let listed: Vec<_> = run.findings.iter().filter(concerns).collect();
    let all = &run.results.all;
    let deviates =
        |client: &&str| all.clients.get(*client).is_some_and(|own| !own.deviations.is_empty());
    let may_differ = !all.accepted.is_empty() || pair.iter().any(deviates);
    let is_unchecked = run.unchecked.iter().any(|it| pair.contains(&it.client.as_str()));
    html! {
        @if !listed.is_empty() {
            td.bad {
                @if client == other { "Dissents" } @else { "Differ" }
                @for (folder, _) in listed { br; a href={ "#finding-" (folder) } { (folder) } }
            }
        } @else if client == other {
            td {}
        } @else if lanes.is_empty() {
            td.unsure { "Not compared" }
        } @else if is_unchecked {
            td.unsure { "Not checked" }
        } @else {
            td.good {
                "Agree in " (lanes.join(", "))
                @if may_differ { br; small { "but for known deviations" } }
            }
        }
    }
}

/// A divergence has a side for each client that answered. Other findings name only those at fault.
fn separates(Finding { mismatch, .. }: &Finding, pair: [&str; 2], lanes: &[&str]) -> bool {
    match pair
        .map(|client| mismatch.sides.iter().position(|side| side.clients.contains_key(client)))
    {
        [Some(first), Some(second)] => first != second,
        [None, None] => false,
        _ => mismatch.kind != FindingKind::Divergence && lanes.contains(&mismatch.lane.as_str()),
    }
}
