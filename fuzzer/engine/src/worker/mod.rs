//! A worker: one lane's fuzzing loop, in a process of its own.
//!
//! [`main`] is its entry point. [`run`] generates or mutates inputs, has LibAFL run them and keep those
//! with new features, and sends candidates and reports to the supervisor.

mod executor;
mod fuzz_loop;
mod mutation;
mod scheduler;

pub use fuzz_loop::{InputSource, Sources, run};

use crate::WorkerConfig;
use crate::protocol::WorkerEvent;
use anyhow::Result;
use dissent_process::loopback;
use dissent_util::BadInput;
use std::io::{self};

/// Reads the config and hands it to `work`, which makes the lane and calls [`run`]. The supervisor
/// is told how it went.
pub fn main(work: impl FnOnce(WorkerConfig) -> Result<()>) -> Result<()> {
    let config = serde_json::from_reader(io::stdin().lock())?;
    let Err(error) = loopback::unless_stopped(work(config)) else {
        return WorkerEvent::Finished.send();
    };
    WorkerEvent::Failed { message: format!("{error:#}"), bad_input: error.is::<BadInput>() }.send()
}
