//! A file of sealed cases, each with the time at which it ran. `bench mutants` runs them again.

use alloy_primitives::Bytes;
use anyhow::{Context, Result};
use dissent_adapter::{Request, requests, wire};
use dissent_chain::SealedCase;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Each frame is a time in microseconds, and then a batch of the adapter protocol, compressed.
pub struct CaseLog {
    file: File,
    /// Each frame's end in the file, and its length.
    frames: Vec<(u64, usize)>,
}

impl CaseLog {
    /// It is made if it does not exist. A last frame that was cut short is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::options().read(true).append(true).create(true).open(path);
        let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
        let (mut reader, mut frames) = (BufReader::new(&file), Vec::new());
        while let Ok(frame) = wire::read_frame(&mut reader) {
            frames.push((reader.stream_position()?, frame.len()));
        }
        file.set_len(frames.last().map_or(0, |&(end, _)| end))?;
        Ok(Self { file, frames })
    }

    /// It shows once the log is opened again.
    pub fn append(&mut self, case: &SealedCase) -> Result<()> {
        let time = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64;
        let batch =
            snap::raw::Encoder::new().compress_vec(&wire::encode_requests(&requests(case)))?;
        wire::write_frame(&mut self.file, &[&time.to_be_bytes()[..], &batch].concat())
            .context("cannot record a case; free some disk space")
    }

    pub fn count(&self) -> usize {
        self.frames.len()
    }

    pub fn read(&self, index: usize) -> Result<(SystemTime, Vec<Request>)> {
        let (end, length) = self.frames[index];
        let mut frame = vec![0; length];
        self.file.read_exact_at(&mut frame, end - length as u64)?;
        let (time, batch) = frame.split_first_chunk().context("a recorded case is damaged")?;
        let batch = Bytes::from(snap::raw::Decoder::new().decompress_vec(batch)?);
        Ok((
            SystemTime::UNIX_EPOCH + Duration::from_micros(u64::from_be_bytes(*time)),
            wire::decode_requests(&batch)?,
        ))
    }
}
