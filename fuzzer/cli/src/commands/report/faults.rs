//! Timelines of fault cases: each that ended in a finding, and the most eventful of the corpus.

use super::markup::{note, table};
use anyhow::Result;
use dissent_engine::{CorpusDir, OutFolder};
use dissent_faults::{FaultSchedule, FaultsReproducer, LANE, SealedFaultCase, TimedEvent};
use dissent_oracle::store::{self, CASE_FILE, FindingHeader};
use maud::{Markup, html};
use std::collections::BTreeSet;
use std::path::PathBuf;

const FROM_THE_CORPUS: usize = 3;

pub(super) fn section(campaign: &OutFolder, stored: &[(FindingHeader, PathBuf)]) -> Result<Markup> {
    let mut schedules = Vec::new();
    for (header, folder) in stored.iter().filter(|(header, _)| header.lane == LANE) {
        let input = store::sequence::<SealedFaultCase>(&folder.join(CASE_FILE))?.pop();
        schedules.extend(input.map(|input| (header.finding.id.clone(), input.schedule)));
    }
    let mut kept = Vec::new();
    for path in CorpusDir::<FaultsReproducer>::new(campaign.corpus(LANE)).new_files()? {
        let name = path.file_name().unwrap_or_default().display();
        let schedule = CorpusDir::<FaultsReproducer>::read(&path)?.schedule;
        kept.push((format!("Corpus entry {name}"), schedule));
    }
    kept.sort_by_cached_key(|(_, schedule)| {
        let kinds = schedule.record.events.iter().map(|timed| timed.event);
        std::cmp::Reverse(kinds.collect::<BTreeSet<_>>().len())
    });
    schedules.extend(kept.into_iter().take(FROM_THE_CORPUS));
    schedules.retain(|(_, schedule)| !schedule.record.events.is_empty());
    Ok(html! {
        (note(match schedules.is_empty() {
            true => "No fault case of the faults lane is on record.",
            false => "Time runs down the page. Faults are in red, and the nodes' reactions are plain.",
        }))
        @for (nth, (title, schedule)) in schedules.iter().enumerate() {
            details open[nth == 0] { summary { (title) } (timeline(schedule)) }
        }
    })
}

fn timeline(FaultSchedule { nodes, record, .. }: &FaultSchedule) -> Markup {
    let head = |(node, client): (usize, &String)| match nodes.get(node) {
        Some(name) => format!("{name} ({client})"),
        None => client.clone(),
    };
    let rows = html! {
        @for TimedEvent { at_ms, node, event } in &record.events {
            tr {
                th scope="row" { (format!("{:.3}", *at_ms as f64 / 1000.0)) }
                @for column in 0..record.node_clients.len() {
                    td { @if column == *node { span.event.bad[!event.is_reaction()] { (serde_json::json!(event).as_str().unwrap_or_default()) } } }
                }
            }
        }
    };
    let heads =
        ["Seconds".into()].into_iter().chain(record.node_clients.iter().enumerate().map(head));
    html! { .timeline { (table(heads, rows)) } }
}
