//! What a campaign starts from.

use crate::inputs::{self, Content, InputFile};
use anyhow::Result;
use dissent_chain::Case;
use dissent_devp2p::Script;
use dissent_faults::Drill;
use dissent_oracle::bad_input;
use include_dir::{Dir, include_dir};
use std::path::PathBuf;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../seeds/corpus");

/// What `--seeds` asks for.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Seeds {
    Bundled,
    None,
    Under(PathBuf),
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) cases: Vec<Case>,
    pub(crate) beacon: Vec<dissent_beacon::Script>,
    pub(crate) drills: Vec<Drill>,
    /// Whether a scenario that needs live nodes is among them.
    pub(crate) has_live_scenario: bool,
}

impl Seeds {
    pub(crate) fn load(&self) -> Result<Loaded> {
        let contents: Result<Vec<_>> = match self {
            Self::None => Ok(Vec::new()),
            Self::Bundled => {
                BUNDLED.files().filter_map(|file| file.contents_utf8()).map(inputs::parse).collect()
            }
            Self::Under(path) => {
                inputs::find(std::slice::from_ref(path))?.iter().map(InputFile::read).collect()
            }
        };
        let mut loaded = Loaded::default();
        contents?.into_iter().for_each(|content| loaded.add(content));
        match self {
            Self::Under(path)
                if loaded.cases.is_empty()
                    && loaded.beacon.is_empty()
                    && loaded.drills.is_empty() =>
            {
                Err(bad_input(format!(
                    "{} holds no corpus entries, scenarios or fixtures; use `--seeds none` to start from nothing",
                    path.display()
                )))
            }
            _ => Ok(loaded),
        }
    }
}

impl Loaded {
    fn add(&mut self, content: Content) {
        match content {
            Content::Fixtures(entries) => {
                let tests = entries.iter().flat_map(|entry| &entry.test);
                self.cases.extend(tests.map(|test| dissent_evm::lift(&test.case)));
            }
            Content::Case(case) | Content::Script(Script { case, .. }) => self.cases.push(case),
            Content::BeaconScript(script) => self.beacon.push(script),
            Content::Scenario(scenario) => {
                self.has_live_scenario |= scenario.needs_nodes();
                self.add(Content::Drill(scenario.drill.into()));
            }
            Content::Drill(drill) => {
                self.cases.extend((!drill.case.blocks.is_empty()).then(|| drill.case.clone()));
                self.drills.push(*drill);
            }
            Content::Finding(_) | Content::Other(_) => {}
        }
    }
}
