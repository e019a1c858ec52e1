//! The record that each run of a campaign leaves in `OUT/runs/`, for reports.

use crate::unchecked::Unchecked;
use anyhow::Result;
use dissent_chain::Fork;
use dissent_engine::OutFolder;
use dissent_oracle::{Finding, Results};
use dissent_util::{Counters, Format, files, resume};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const RUN: Format = Format { name: "dissent-run", version: 2 };

#[derive(Serialize, Deserialize)]
pub(crate) struct RunRecord {
    /// In RFC 3339.
    pub(crate) started: String,
    pub(crate) seed: u64,
    pub(crate) fork: Fork,
    pub(crate) clients: BTreeMap<String, Participant>,
    pub(crate) elapsed_s: f64,
    /// It is false while it runs, and after it was killed.
    pub(crate) ended: bool,
    /// By a signal.
    #[serde(default)]
    pub(crate) interrupted: bool,
    pub(crate) error: Option<String>,
    #[serde(rename = "tally")]
    pub(crate) counters: Counters,
    #[serde(default)]
    pub(crate) results: RunResults,
    #[serde(default)]
    pub(crate) unchecked: Vec<Unchecked>,
    /// Those that repeat, by the name of their folder. On other clients, a stored one has another id.
    pub(crate) findings: BTreeMap<String, Finding>,
    pub(crate) samples: Vec<Sample>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RunResults {
    pub(crate) all: Results,
    pub(crate) by_lane: BTreeMap<String, Results>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Participant {
    pub(crate) version: String,
    pub(crate) lanes: BTreeSet<String>,
    /// Why it is in no lane.
    pub(crate) skipped: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) at_s: f64,
    pub(crate) lanes: BTreeMap<String, LaneProgress>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LaneProgress {
    pub(crate) cases: u64,
    pub(crate) features: u64,
    pub(crate) corpus: u64,
}

impl LaneProgress {
    pub(crate) fn of_each_lane(counters: &Counters) -> BTreeMap<String, Self> {
        let standing = |(name, lane): (&str, &Counters)| {
            let [cases, features, corpus] =
                ["cases", "features", "corpus"].map(|counter| lane.get(&[counter]));
            (name.into(), Self { cases, features, corpus })
        };
        counters.children(&["lanes"]).map(standing).collect()
    }
}

impl RunRecord {
    /// The earliest first. One that cannot be read is no reason to go without the others.
    pub(crate) fn list(out: &OutFolder) -> Result<Vec<Self>> {
        let read = |path: &PathBuf| {
            files::read_stored(path, RUN)
                .inspect_err(|error| eprintln!("Passing over a run: {error}"))
                .ok()
        };
        Ok(Self::paths(out)?.iter().filter_map(read).map(Self::migrated).collect())
    }

    /// For the campaign that holds the folder.
    pub(crate) fn set_damaged_aside(out: &OutFolder) -> Result<()> {
        Self::paths(out)?.iter().try_for_each(|path| resume::read::<Self>(path, RUN).map(drop))
    }

    fn paths(out: &OutFolder) -> Result<Vec<PathBuf>> {
        let mut paths = files::visible_entries(&out.runs())?;
        paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
        Ok(paths)
    }

    /// Version 1 had its results only among its counters.
    fn migrated(mut self) -> Self {
        let (RunResults { all, by_lane }, counters) = (&mut self.results, &self.counters);
        if !by_lane.is_empty() {
            return self;
        }
        for (lane, of_lane) in counters.children(&["lanes"]) {
            for (client, answered) in of_lane.children(&["clients"]) {
                let results = by_lane.entry(lane.into()).or_default();
                results.clients.entry(client.into()).or_default().inputs.passed = answered.get(&[]);
            }
        }
        for (label, count) in counters.children(&["known_deviations"]) {
            let (owner, name) = label.split_once(": ").unwrap_or_default();
            let counts = match owner {
                "baseline" => &mut all.accepted,
                client => &mut all.clients.entry(client.into()).or_default().deviations,
            };
            counts.insert(name.into(), count.get(&[]));
        }
        self
    }

    pub(crate) fn save(&self, out: &OutFolder) -> Result<()> {
        // CI services refuse to keep a file with a colon in its name.
        let path = out.runs().join(self.started.replace(':', "") + ".json");
        files::write_whole(&path, &serde_json::to_vec(&RUN.wrap(self))?)
    }

    pub(crate) fn cases(&self, client: &str) -> u64 {
        self.counters.get(&["clients", client, "cases"])
    }

    /// The lanes in which each of two clients gave an answer.
    pub(crate) fn shared_lanes(&self, pair: [&str; 2]) -> Vec<&str> {
        let answered = |lane: &Results, client: &str| {
            lane.clients.get(client).is_some_and(|own| own.inputs.decided() > 0)
        };
        let lanes = self.results.by_lane.iter();
        let shared = lanes.filter(|(_, lane)| pair.iter().all(|client| answered(lane, client)));
        shared.map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn lists(&self, folder: &Path) -> bool {
        self.findings.contains_key(&folder_name(folder))
    }
}

pub(crate) fn folder_name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().display().to_string()
}
