//! Threads that read the list on one node for as long as its process lives.

use super::tree::Tree;
use crate::api::{Api, ApiError};
use alloy_primitives::{Bytes, U64, U256};
use dissent_faults::history::{Asked, LIST, Read};
use fastrand::Rng;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const READERS: u64 = 2;
const LONGEST_PAUSE_MS: u64 = 50;

#[derive(Default)]
pub(super) struct Readers {
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Vec<Read>>>,
}

impl Readers {
    pub(super) fn start(api: &Api, tree: &Arc<Tree>) -> Self {
        let is_over = Arc::<AtomicBool>::default();
        let reader = |seed| {
            let (api, tree, is_over, mut rng) =
                (api.clone(), tree.clone(), is_over.clone(), Rng::with_seed(seed));
            thread::spawn(move || {
                let mut reads = Vec::new();
                while !is_over.load(Relaxed) {
                    reads.extend(read(&api, &tree, &mut rng));
                    thread::park_timeout(Duration::from_millis(rng.u64(..LONGEST_PAUSE_MS)));
                }
                reads
            })
        };
        Self { threads: (0..READERS).map(reader).collect(), is_over }
    }

    /// No new read begins, so none reaches whatever takes a dead node's port.
    pub(super) fn call_off(&self) {
        self.is_over.store(true, Relaxed);
        self.threads.iter().for_each(|reader| reader.thread().unpark());
    }

    pub(super) fn finish(&mut self) -> Vec<Read> {
        self.call_off();
        self.threads
            .drain(..)
            .flat_map(|reader| {
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.call_off();
    }
}

pub(super) fn read_list(api: &Api, block: &Value) -> Result<Bytes, ApiError> {
    api.call("eth_call", json!([{ "to": LIST, "gas": U64::from(1_000_000) }, block]))
}

/// A node may refuse any read.
fn read(api: &Api, tree: &Tree, rng: &mut Rng) -> Option<Read> {
    let place = rng.usize(..tree.blocks.len());
    let block = &tree.blocks[place];
    let (asked, tag) = match rng.u8(..4) {
        0 => (Asked::Number(block.height), json!(U64::from(block.height))),
        1 if tree.is_read_by_hash => (Asked::Block(place), json!({ "blockHash": block.hash })),
        _ => (Asked::Latest, json!("latest")),
    };
    let began = Instant::now();
    let returned = read_list(api, &tag).ok()?;
    Some(Read {
        asked,
        began,
        ended: Instant::now(),
        words: returned.chunks(32).map(U256::from_be_slice).collect(),
    })
}
