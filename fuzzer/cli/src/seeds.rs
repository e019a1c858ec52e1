//! What a campaign starts from.

use crate::inputs::{self, Content, InputFile};
use crate::lanes::LaneName;
use crate::lanes::entry::SeedInputs;
use anyhow::Result;
use dissent_faults::FaultsSetup;
use dissent_util::bad_input;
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

impl Seeds {
    pub(crate) fn load(&self) -> Result<SeedInputs> {
        let contents: Result<Vec<_>> = match self {
            Self::None => Ok(Vec::new()),
            Self::Bundled => {
                BUNDLED.files().filter_map(|file| file.contents_utf8()).map(inputs::parse).collect()
            }
            Self::Under(path) => {
                inputs::find(std::slice::from_ref(path))?.iter().map(InputFile::read).collect()
            }
        };
        let mut loaded = SeedInputs::default();
        contents?.into_iter().for_each(|content| loaded.add(content));
        match self {
            Self::Under(path) if loaded.cases.is_empty() && loaded.others.is_empty() => {
                Err(bad_input(format!(
                    "{} holds no corpus entries, scenarios or fixtures; use `--seeds none` to start from nothing",
                    path.display()
                )))
            }
            _ => Ok(loaded),
        }
    }
}

impl SeedInputs {
    fn add(&mut self, content: Content) {
        match content {
            Content::Fixtures(entries) => {
                let tests = entries.iter().flat_map(|entry| &entry.test);
                self.cases.extend(tests.map(|test| dissent_generate::lift(&test.case)));
            }
            Content::Case(case) => self.cases.push(case),
            Content::Input(lane, input) => {
                self.cases.extend((lane.case_of)(&input));
                self.others.push(input);
            }
            Content::Scenario(scenario) => {
                self.has_live_scenario |= scenario.needs_nodes();
                self.add(Content::Input(LaneName::of::<FaultsSetup>().0, Box::new(scenario.input)));
            }
            Content::Finding(_) | Content::Other(_) => {}
        }
    }
}
