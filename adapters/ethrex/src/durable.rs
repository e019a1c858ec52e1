//! What a node on RocksDB does as it starts and stops. ethrex's own program is not published as a crate.

use anyhow::{Context, Result};
use ethrex_blockchain::Blockchain;
use ethrex_storage::{DB_COMMIT_THRESHOLD, EngineType, Store, StoreConfig};
use std::path::Path;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The default is sized for mainnet.
const BLOCK_CACHE: usize = 32 << 20;
#[cfg(feature = "rocksdb")]
const ENGINE: Option<EngineType> = Some(EngineType::RocksDB);
#[cfg(not(feature = "rocksdb"))]
const ENGINE: Option<EngineType> = None;

pub(crate) fn open(folder: &Path) -> Result<Store> {
    let engine =
        ENGINE.context("this build has no RocksDB; run `dissent clients install ethrex`")?;
    let config = StoreConfig { rocksdb_block_cache_size: BLOCK_CACHE, ..StoreConfig::default() };
    Ok(Store::new_with_config(folder, engine, config)?)
}

/// The newest states are only ever in memory, so the blocks since the one on disk run again.
pub(crate) async fn recover(store: &Store, chain: &Blockchain) -> Result<()> {
    store.generate_flatkeyvalue()?;
    let (mut number, mut stateless) = (store.get_latest_block_number().await?, Vec::new());
    loop {
        let block = store.get_block_by_number(number).await?;
        let block = block.with_context(|| format!("its store lacks canonical block {number}"))?;
        if store.has_state_root(block.header.state_root)? {
            break;
        }
        stateless.push(block);
        number = number.checked_sub(1).context("its store has the state of no canonical block")?;
    }
    for block in stateless.into_iter().rev() {
        chain.add_block_pipeline_bounded(block, None, DB_COMMIT_THRESHOLD)?;
    }
    Ok(())
}

/// SIGTERM ends the sync and the APIs, after which the store can be flushed.
pub(crate) fn cancel_on_signal(cancel: CancellationToken) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminated.recv().await;
        cancel.cancel();
    });
    Ok(())
}
