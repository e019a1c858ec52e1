//! Each finding, with the clients' answers and traces side by side.

use super::markup::{note, table};
use crate::runs::{RunRecord, folder_name};
use dissent_oracle::store::FindingHeader;
use dissent_oracle::{Finding, Location, Mismatch};
use maud::{Markup, html};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Of a line of EIP-3155, in the order in which they are shown. Any others follow.
const LEADING_FIELDS: [&str; 4] = ["opName", "pc", "depth", "gas"];

pub(super) fn section(stored: &[(FindingHeader, PathBuf)], last: Option<&RunRecord>) -> Markup {
    if stored.is_empty() {
        return note("There are no findings.");
    }
    html! { @for (header, folder) in stored { (article(header, folder, last)) } }
}

fn article(header: &FindingHeader, folder: &Path, last: Option<&RunRecord>) -> Markup {
    let (FindingHeader { finding, flaky, frequency, .. }, origins) = (header, header.origins());
    let origin = origins.of_input();
    let Finding { id, dissenters, mismatch, .. } = finding;
    let Mismatch { kind, lane, place, cause, sides, location, .. } = mismatch;
    let answers: Vec<_> = sides.iter().flat_map(|side| &side.clients).collect();
    let title = |(client, _): &(&String, _)| {
        let version = origin.clients.get(*client).filter(|version| !client.ends_with(*version));
        format!("{client} {}", version.map_or("", String::as_str))
    };
    let said = html! {
        tr { @for (client, detail) in &answers { td.bad[dissenters.contains(client)] { pre { (detail) } } } }
    };
    let path = folder.display().to_string();
    html! {
        article id={ "finding-" (folder_name(folder)) } {
            h3 { (dissenters.join(", ")) ": " (cause) }
            p {
                code { (id) } " is a " (kind) " in the " (lane) " lane, at " (place) ". "
                @if let Some(frequency) = frequency { "It showed in " (frequency) " runs. " }
                @if *flaky {
                    span.unsure { "Flaky: it did not repeat on fresh instances." }
                } @else if last.is_some_and(|run| !run.lists(folder)) {
                    span.unsure { "The last run does not list it: it no longer repeats, was accepted, or was not tried." }
                }
            }
            (table(answers.iter().map(title), said))
            @if !location.next.is_empty() || !location.agreed.is_empty() { (traces(location, &answers)) }
            pre.command { "dissent explain " (shlex::try_quote(&path).unwrap_or_default()) }
        }
    }
}

/// A column for each client: the last steps that they share, and then each one's next.
fn traces(
    Location { agreed, next, step, .. }: &Location,
    answers: &[(&String, &String)],
) -> Markup {
    let clients: Vec<_> = answers.iter().map(|(client, _)| client.as_str()).collect();
    let next: Vec<_> =
        clients.iter().map(|&client| next.get(client).unwrap_or(&Value::Null)).collect();
    let following = step.map_or(0, |step| step.saturating_add(1));
    let rows = html! {
        @for (number, line) in (following.saturating_sub(agreed.len())..).zip(agreed) {
            tr { th scope="row" { (number) } @for _ in &clients { td.trace { (fields(line, &[])) } } }
        }
        tr.parting {
            th scope="row" { (following) }
            @for line in &next { td.trace { (fields(line, &next)) } }
        }
    };
    table(["Step"].into_iter().chain(clients), rows)
}

/// Marks what differs from any of the `others`.
fn fields(line: &Value, others: &[&Value]) -> Markup {
    let Some(line) = line.as_object() else { return html! { "The transaction ends." } };
    let mut names: Vec<_> = line.keys().filter(|name| *name != "op").collect();
    names.sort_by_key(|name| LEADING_FIELDS.iter().position(|it| it == name).unwrap_or(usize::MAX));
    html! {
        @for name in names {
            @let value = &line[name];
            @let text = value.to_string().replace('"', "").replace(',', ", ");
            span {
                @if name != "opName" { small { (name) " " } }
                @if others.iter().any(|other| other[name] != *value) { mark { (text) } } @else { (text) }
            } " "
        }
    }
}
