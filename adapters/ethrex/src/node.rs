//! A whole ethrex node, assembled from its crates. It listens on loopback only, and has no discovery.

use anyhow::Context as _;
use ethrex_blockchain::{Blockchain, BlockchainOptions};
use ethrex_common::types::{ChainConfig, Genesis};
use ethrex_p2p::network::{P2PContext, start_network};
use ethrex_p2p::peer_table::PeerTableServer;
use ethrex_p2p::rlpx::initiator::RLPxInitiator;
use ethrex_p2p::types::{NetworkConfig, Node, NodeRecord};
use ethrex_p2p::utils::public_key_from_signing_key;
use ethrex_p2p::{
    DiscoveryConfig, peer_handler::PeerHandler, sync::SyncMode, sync_manager::SyncManager,
};
use ethrex_rpc::{ClientVersion, RpcNamespace, start_api};
use ethrex_storage::{EngineType, Store};
use secp256k1::SecretKey;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{fs, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing_subscriber::EnvFilter;

const TARGET_PEERS: usize = 100;
const BROADCAST_INTERVAL_MS: u64 = 50;
const LOOKUP_INTERVAL_MS: f64 = 1000.0;

#[derive(Debug, clap::Args)]
pub struct NodeOptions {
    #[arg(long)]
    genesis: PathBuf,
    /// A file with the node's secret key, in hex
    #[arg(long)]
    node_key: PathBuf,
    /// A file with the Engine API's secret, in hex
    #[arg(long)]
    jwt_secret: PathBuf,
    /// [default: the chain id]
    #[arg(long)]
    network_id: Option<u64>,
    #[arg(long)]
    p2p_port: u16,
    #[arg(long)]
    http_port: u16,
    #[arg(long)]
    engine_port: u16,
    /// Keep the chain in RocksDB, in this folder, and not in memory
    #[cfg(not(feature = "before-24"))]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Run each call to a precompile anew
    #[cfg(not(feature = "before-24"))]
    #[arg(long)]
    no_precompile_cache: bool,
}

/// Runs until the process is killed, or asked to stop.
pub fn run(options: &NodeOptions) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .init();
    // A panic in one of the node's tasks would otherwise leave it running half dead.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        print(info);
        std::process::abort();
    }));
    tokio::runtime::Runtime::new()?.block_on(serve(options))
}

async fn serve(options: &NodeOptions) -> anyhow::Result<()> {
    let genesis: Genesis = serde_json::from_str(&read(&options.genesis)?)?;
    let signer: SecretKey = read(&options.node_key)?.trim().parse()?;
    let jwt_secret = alloy_primitives::hex::decode(read(&options.jwt_secret)?.trim())?;
    let gas_limit = genesis.gas_limit;
    let network_id = options.network_id.unwrap_or(genesis.config.chain_id);
    let (store, chain) = open(options, genesis).await?;

    let public_key = public_key_from_signing_key(&signer);
    let node =
        Node::new(Ipv4Addr::LOCALHOST.into(), options.p2p_port, options.p2p_port, public_key);
    let record = NodeRecord::from_node(&node, 1, &signer)?;
    let peers = join_network(&node, signer, &on_network(&store, network_id).await?, &chain).await?;
    let cancel = CancellationToken::new();
    #[cfg(not(feature = "before-24"))]
    crate::durable::cancel_on_signal(cancel.clone())?;
    let syncer = SyncManager::new(
        peers.clone(),
        &SyncMode::Full,
        cancel.clone(),
        chain.clone(),
        store.clone(),
        PathBuf::new(),
    );

    let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let [name, version, unknown] = ["ethrex", crate::VERSION, "unknown"].map(String::from);
    let version = ClientVersion::new(
        name,
        version,
        unknown.clone(),
        unknown.clone(),
        unknown.clone(),
        unknown,
    );
    let (http, engine) = (loopback(options.http_port), loopback(options.engine_port));
    let namespaces = [RpcNamespace::Eth, RpcNamespace::Net, RpcNamespace::Web3].into();
    let (syncer, secret, extra_data) = (syncer.await, jwt_secret.into(), String::new());
    start_api(
        http,
        None,
        engine,
        store.clone(),
        chain,
        secret,
        node,
        record,
        syncer,
        peers,
        version,
        None,
        gas_limit,
        extra_data,
        namespaces,
        #[cfg(not(feature = "release-20"))]
        cancel,
    )
    .await?;
    #[cfg(not(feature = "before-24"))]
    store.shutdown().await?;
    // Dropping the runtime would wait for the network's threads.
    std::process::exit(0)
}

#[cfg(feature = "before-24")]
async fn open(_: &NodeOptions, genesis: Genesis) -> anyhow::Result<(Store, Arc<Blockchain>)> {
    let mut store = Store::new("", EngineType::InMemory)?;
    store.add_initial_state(genesis).await?;
    Ok((store.clone(), Blockchain::new(store, BlockchainOptions::default()).into()))
}

#[cfg(not(feature = "before-24"))]
async fn open(options: &NodeOptions, genesis: Genesis) -> anyhow::Result<(Store, Arc<Blockchain>)> {
    use crate::durable;
    let mut store = options
        .data
        .as_deref()
        .map_or_else(|| Ok(Store::new("", EngineType::InMemory)?), durable::open)?;
    store.add_initial_state(genesis).await?;
    let settings = BlockchainOptions {
        precompile_cache_enabled: !options.no_precompile_cache,
        ..Default::default()
    };
    let chain = Blockchain::new(store.clone(), settings);
    if options.data.is_some() {
        durable::recover(&store, &chain).await?;
    }
    Ok((store, chain.into()))
}

/// ethrex takes its network id from the chain id in the store that its peer connections hold, and they
/// use that for nothing else. Each handle has its own copy of the configuration.
async fn on_network(store: &Store, network_id: u64) -> anyhow::Result<Store> {
    let (mut for_peers, config) = (store.clone(), store.get_chain_config());
    for_peers.set_chain_config(&ChainConfig { chain_id: network_id, ..config }).await?;
    // That also wrote it to the database.
    store.clone().set_chain_config(&config).await?;
    Ok(for_peers)
}

async fn join_network(
    node: &Node,
    signer: SecretKey,
    store: &Store,
    chain: &Arc<Blockchain>,
) -> anyhow::Result<PeerHandler> {
    let table = PeerTableServer::spawn(node.node_id(), TARGET_PEERS, store.clone());
    let context = P2PContext::new(
        node.clone(),
        NetworkConfig::from_node(node),
        TaskTracker::new(),
        signer,
        table.clone(),
        store.clone(),
        chain.clone(),
        format!("ethrex/v{}", crate::VERSION),
        None,
        BROADCAST_INTERVAL_MS,
        LOOKUP_INTERVAL_MS,
    )?;
    let peers = PeerHandler::new(table, RLPxInitiator::spawn(context.clone()));
    let discovery =
        DiscoveryConfig { discv4_enabled: false, discv5_enabled: false, ..Default::default() };
    start_network(context, Vec::new(), discovery).await?;
    Ok(peers)
}

fn read(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
