//! What the parts have measured.

use crate::output::print;
use anyhow::Result;
use serde_json::{Value, json};

/// Text is printed as it comes.
pub(super) struct SpeedReport {
    pub(super) json: Value,
    pub(super) prints_text: bool,
}

impl SpeedReport {
    pub(super) fn add(&mut self, name: &str, figures: Value, text: String) -> Result<()> {
        self.json[name] = figures;
        if self.prints_text { print(text) } else { Ok(()) }
    }

    pub(super) fn ratio(&mut self, name: &str, ratio: f64) -> Result<()> {
        self.json["ratios"][name] = ratio.into();
        if self.prints_text { print(format!("{name}: {ratio:.2}")) } else { Ok(()) }
    }

    pub(super) fn skip(&mut self, name: &str, why: &str) -> Result<()> {
        self.add(name, json!({ "skipped": why }), format!("{name} is skipped: {why}"))
    }
}
