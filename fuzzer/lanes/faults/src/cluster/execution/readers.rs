//! Threads that read a contract's append-only list on one node, for as long as its process lives.

use super::history::{Asked, Read};
use super::served_chain::ServedChain;
use crate::case::chain::LIST;
use alloy_primitives::{Bytes, U64, U256};
use anyhow::Result;
use dissent_eth_peer::{RpcClient, RpcError};
use fastrand::Rng;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const READERS: u64 = 2;
const LONGEST_PAUSE_MS: u64 = 50;

#[derive(Default)]
pub(crate) struct Readers {
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Vec<Read>>>,
}

impl Readers {
    pub(crate) fn start(rpc: &RpcClient, served: &Arc<ServedChain>) -> Self {
        let is_over = Arc::<AtomicBool>::default();
        let reader = |seed| {
            let (rpc, served, is_over, mut rng) =
                (rpc.clone(), served.clone(), is_over.clone(), Rng::with_seed(seed));
            thread::spawn(move || {
                let mut reads = Vec::new();
                while !is_over.load(Relaxed) {
                    reads.extend(read(&rpc, &served, &mut rng));
                    thread::park_timeout(Duration::from_millis(rng.u64(..LONGEST_PAUSE_MS)));
                }
                reads
            })
        };
        Self { threads: (0..READERS).map(reader).collect(), is_over }
    }

    /// No new read begins, so none reaches whatever takes a dead node's port.
    pub(crate) fn stop_reading(&self) {
        self.is_over.store(true, Relaxed);
        self.threads.iter().for_each(|reader| reader.thread().unpark());
    }

    pub(crate) fn finish(&mut self) -> Vec<Read> {
        self.stop_reading();
        let joined = self.threads.drain(..).map(JoinHandle::join);
        joined.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.stop_reading();
    }
}

pub(crate) fn read_list(rpc: &RpcClient, block: &Value) -> Result<Bytes, RpcError> {
    rpc.call("eth_call", json!([{ "to": LIST, "gas": U64::from(1_000_000) }, block]))
}

/// A node may refuse any read.
fn read(rpc: &RpcClient, served: &ServedChain, rng: &mut Rng) -> Option<Read> {
    let index = rng.usize(..served.blocks.len());
    let block = &served.blocks[index];
    let (asked, tag) = match rng.u8(..4) {
        0 => (Asked::Number(block.height), json!(U64::from(block.height))),
        1 if served.is_read_by_hash => (Asked::Block(index), json!({ "blockHash": block.hash })),
        _ => (Asked::Latest, json!("latest")),
    };
    let began = Instant::now();
    let words = read_list(rpc, &tag).ok()?.chunks(32).map(U256::from_be_slice).collect();
    Some(Read { asked, began, ended: Instant::now(), words })
}
