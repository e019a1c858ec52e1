//! A node's verdicts on gossip, and the metrics in which some nodes count their refusals.

use anyhow::Result;
use prometheus_parse::{Sample, Scrape};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GossipVerdict {
    Accept,
    Ignore,
    Reject,
}

impl GossipVerdict {
    pub const REFUSALS: [Self; 2] = [Self::Ignore, Self::Reject];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How often a node has given each of [`GossipVerdict::REFUSALS`].
pub type RefusalCounts = [u64; 2];

/// `series` is a manifest's `verdicts`.
pub(crate) fn count(page: &str, series: &BTreeMap<String, Vec<String>>) -> Result<RefusalCounts> {
    let [ignored, rejected] = GossipVerdict::REFUSALS.map(|verdict| {
        series.get(verdict.name()).into_iter().flatten().map(|it| sum(page, it)).sum::<Result<_>>()
    });
    Ok([ignored?, rejected?])
}

/// `series` is the name of a metric, and may go on with one label, as in `name label="value"`.
fn sum(page: &str, series: &str) -> Result<u64> {
    let (name, label) = series.split_once(' ').unwrap_or((series, ""));
    let label = label.split_once('=').map(|(key, value)| (key, value.trim_matches('"')));
    // A page has thousands of lines, and is read for every message.
    let lines = page.lines().filter(|line| line.starts_with(name)).map(|line| Ok(line.into()));
    let value = |sample: Sample| {
        let has_label = label.is_none_or(|(key, value)| sample.labels.get(key) == Some(value));
        match sample.value {
            prometheus_parse::Value::Untyped(count) if sample.metric == name && has_label => count,
            _ => 0.0,
        }
    };
    Ok(Scrape::parse(lines)?.samples.into_iter().map(value).sum::<f64>() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_matched_by_its_whole_name_and_its_label() {
        let page = "# TYPE seen counter\nseen{topic=\"a\",result=\"accept\"} 3\nseen{topic=\"b\",result=\"accept\"} 4 1700000000000\nseen{topic=\"a\",result=\"reject\"} 1\nseen_bytes 900\n";
        assert_eq!(sum(page, "seen").unwrap(), 8);
        assert_eq!(sum(page, "seen result=\"accept\"").unwrap(), 7);
        assert_eq!(sum(page, "unseen").unwrap(), 0);
    }
}
