//! Skews one node's clock, with no need for root. `adapters/clock` is the half inside the node.

use anyhow::Result;
use dissent_process::child::Spawn;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));
/// Relative to the node's folder, since the loader would split a whole path at its spaces.
const LIBRARY_FILE: &str = "./clock.so";

pub(crate) struct Clock {
    path: PathBuf,
    file: File,
}

impl Clock {
    pub(crate) fn install(folder: &Path) -> Result<Self> {
        fs::write(folder.join(LIBRARY_FILE), LIBRARY)?;
        let path = folder.join("clock");
        let clock = Self { file: File::create(&path)?, path };
        clock.set(0).map(|()| clock)
    }

    /// The process must run in the folder.
    pub(crate) fn apply_to(&self, spawn: Spawn) -> Spawn {
        spawn.with_variable("LD_PRELOAD", LIBRARY_FILE).with_variable("DISSENT_CLOCK", &self.path)
    }

    pub(crate) fn set(&self, seconds: i32) -> Result<()> {
        Ok(self.file.write_all_at(&i64::from(seconds).to_ne_bytes(), 0)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_process::child;

    #[test]
    fn a_process_reads_the_skewed_time() {
        let folder = tempfile::Builder::new().prefix("with spaces ").tempdir().unwrap();
        let clock = Clock::install(folder.path()).unwrap();
        let year = |seconds| {
            clock.set(seconds).unwrap();
            let date = Spawn::new(&["date".into(), "+%Y".into()]).unwrap().in_folder(folder.path());
            child::output(clock.apply_to(date)).unwrap().parse::<i32>().unwrap()
        };
        assert!((9..=11).contains(&(year(0) - year(-10 * 365 * 86_400))));
    }
}
