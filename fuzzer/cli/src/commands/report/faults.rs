//! Timelines of drills: each that ended in a finding, and the most eventful of the corpus.

use super::{note, table};
use anyhow::Result;
use dissent_engine::{OutFolder, Shelf};
use dissent_faults::{FaultJudge, Happening, LANE, Plot, SealedDrill};
use dissent_oracle::store::{self, CASE_FILE, Heading};
use maud::{Markup, html};
use std::collections::BTreeSet;
use std::path::PathBuf;

const FROM_THE_CORPUS: usize = 3;

pub(super) fn section(campaign: &OutFolder, stored: &[(Heading, PathBuf)]) -> Result<Markup> {
    let mut plots = Vec::new();
    for (heading, folder) in stored.iter().filter(|(heading, _)| heading.lane == LANE) {
        let drill = store::sequence::<SealedDrill>(&folder.join(CASE_FILE))?.pop();
        plots.extend(drill.map(|drill| (heading.finding.id.clone(), drill.plot)));
    }
    let mut kept = Vec::new();
    for path in Shelf::<FaultJudge>::new(campaign.corpus(LANE)).arrivals()? {
        let name = path.file_name().unwrap_or_default().display();
        kept.push((format!("Corpus entry {name}"), Shelf::<FaultJudge>::read(&path)?.plot));
    }
    kept.sort_by_cached_key(|(_, plot)| {
        let kinds = plot.record.happenings.iter().map(|happening| happening.event);
        std::cmp::Reverse(kinds.collect::<BTreeSet<_>>().len())
    });
    plots.extend(kept.into_iter().take(FROM_THE_CORPUS));
    plots.retain(|(_, plot)| !plot.record.happenings.is_empty());
    Ok(html! {
        (note(match plots.is_empty() {
            true => "No drill of the faults lane is on record.",
            false => "Time runs down the page. Faults are in red, and the nodes' reactions are plain.",
        }))
        @for (nth, (title, plot)) in plots.iter().enumerate() {
            details open[nth == 0] { summary { (title) } (timeline(plot)) }
        }
    })
}

fn timeline(Plot { nodes, record, .. }: &Plot) -> Markup {
    let head = |(node, client): (usize, &String)| match nodes.get(node) {
        Some(name) => format!("{name} ({client})"),
        None => client.clone(),
    };
    let rows = html! {
        @for Happening { at_ms, node, event } in &record.happenings {
            tr {
                th scope="row" { (format!("{:.3}", *at_ms as f64 / 1000.0)) }
                @for column in 0..record.cast.len() {
                    td { @if column == *node { span.event.bad[!event.is_reaction()] { (serde_json::json!(event).as_str().unwrap_or_default()) } } }
                }
            }
        }
    };
    let heads = ["Seconds".into()].into_iter().chain(record.cast.iter().enumerate().map(head));
    html! { .timeline { (table(heads, rows)) } }
}
