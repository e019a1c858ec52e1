//! The flags of `dissent bench speed`.

use crate::commands::fuzz::options::Time;
use clap::ValueEnum;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// About how long each part measures
    #[arg(long, default_value = "2m")]
    pub(super) time: Time,
    /// The parts to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "lanes,engine-api,bare,baseline,adapter,workers"
    )]
    pub(super) only: Vec<SpeedPart>,
    /// The node to serve chains to
    #[arg(long, default_value = "ethrex")]
    pub(super) node: String,
    /// Further nodes whose rate in the engine-api lane is shown beside Geth's [default: reth, if it is on PATH]
    #[arg(long, value_delimiter = ',', value_name = "NODES")]
    pub(super) beside: Vec<String>,
    /// goevmlab's `runtest` program [default: the one on PATH, or else `evm statetest` stands in]
    #[arg(long, value_name = "PATH")]
    pub(super) goevmlab: Option<PathBuf>,
    /// revm's own runner, for goevmlab [default: the one on PATH, or else the baseline runs Geth alone]
    #[arg(long, value_name = "PATH")]
    pub(super) revme: Option<PathBuf>,
    /// A dissent without edge counters, as `cargo install` builds it, to learn what they cost
    #[arg(long, value_name = "PATH")]
    pub(super) uninstrumented: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SpeedPart {
    /// Ten-transaction cases a second, and chains a second on a live node
    Lanes,
    /// Transactions a second on a Geth node, against the devp2p lane and a bare loop
    EngineApi,
    /// Where a case's time goes, and the campaign against a bare loop
    Bare,
    /// dissent against goevmlab
    Baseline,
    /// The Geth adapter against a plain Go loop
    Adapter,
    /// Two workers against one, and what EELS costs the fast clients
    Workers,
    /// The rate in each sixth of one campaign, and the worker's memory
    Endurance,
    /// Cases and a corpus of ten times the usual size
    Size,
}
