//! `clients/NAME.toml`. `docs/clients.md` explains each key.

mod inherit;
pub(crate) mod template;

use dissent_chain::{Depth, Fork};
use dissent_oracle::Deviation;
use dissent_process::Timeouts;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

pub(crate) type CommandLine = Vec<String>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    /// The release that the bare name means.
    pub(crate) version: Version,
    #[serde(default)]
    pub(crate) layer: Layer,
    /// The EVM inside it, if it is not its own.
    pub(crate) evm: Option<String>,
    /// Its pinned release breaks ties wherever it is installed.
    #[serde(default)]
    pub(crate) reference: bool,
    /// Its makers have not run it. It stays so until `clients check` has passed.
    #[serde(default)]
    pub(crate) untested: bool,
    pub(crate) checkout: Option<Checkout>,
    /// The first whose range holds a version applies.
    #[serde(rename = "build", deserialize_with = "inherit::builds")]
    pub(crate) builds: Vec<Build>,
    #[serde(default, rename = "deviation")]
    pub(crate) deviations: Vec<Deviation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    #[default]
    Execution,
    Consensus,
}

/// Where a checkout states its version.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Checkout {
    pub(crate) files: Vec<String>,
    /// A regular expression, whose groups are joined with dots.
    pub(crate) version: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Build {
    pub(crate) versions: VersionReq,
    /// The first fork and the last.
    pub(crate) forks: (Fork, Fork),
    /// Which one it follows, if its last fork is experimental.
    pub(crate) draft: Option<String>,
    #[serde(default)]
    pub(crate) depths: Vec<Depth>,
    /// It is compiled into dissent.
    #[serde(default)]
    pub(crate) embedded: bool,
    pub(crate) install: Option<Install>,
    pub(crate) adapter: Option<CommandLine>,
    /// Its adapter reads the deposit contract's address from `load`.
    #[serde(default)]
    pub(crate) any_deposit_contract: bool,
    /// It writes the beacon root and the parent's hash itself, as EIP-4788 and EIP-2935 allow.
    #[serde(default)]
    pub(crate) writes_system_storage: bool,
    /// Its adapter decodes each beacon block by its slot, and upgrades the state on the way.
    #[serde(default)]
    pub(crate) crosses_forks: bool,
    pub(crate) transition: Option<TransitionTool>,
    /// The steps that `bench mutants` runs in the install folder.
    #[serde(default)]
    pub(crate) mutants: Vec<CommandLine>,
    #[serde(default)]
    pub(crate) tools: BTreeMap<ToolKind, Tool>,
    /// It is given this many times the usual time limit.
    pub(crate) slowness: Option<u32>,
    /// On a case that uses more gas than this, it may run out of time and yet not hang.
    pub(crate) gas_in_time: Option<u64>,
    pub(crate) node: Option<NodeRecipe>,
    pub(crate) durable: Option<Durable>,
}

/// A second node, for a client whose usual one keeps nothing. Only `clients install` builds it, and
/// only faults use it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Durable {
    pub(crate) install: Install,
    pub(crate) node: NodeRecipe,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Install {
    /// Each program that the steps run, with how to get it.
    pub(crate) needs: BTreeMap<String, String>,
    /// Folders of `adapters/` whose files are copied into the install folder, in order.
    #[serde(default)]
    pub(crate) sources: Vec<String>,
    pub(crate) cargo: Option<Cargo>,
    /// Run first, for any release but the pinned one.
    #[serde(default)]
    pub(crate) select_release: Vec<CommandLine>,
    /// Run first, for the user's checkout.
    #[serde(default)]
    pub(crate) select_checkout: Vec<CommandLine>,
    pub(crate) steps: Vec<CommandLine>,
}

/// A Rust adapter of dissent's own workspace, built against other releases of its client's crates.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cargo {
    pub(crate) member: String,
    /// The client's crates, each with its folder in a checkout.
    pub(crate) crates: BTreeMap<String, String>,
    /// Other crates that are built on the client's, each with the releases that fit.
    #[serde(default)]
    pub(crate) companions: BTreeMap<String, String>,
    /// The adapter's features, each with the releases that need it.
    #[serde(default)]
    pub(crate) features: BTreeMap<String, VersionReq>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ToolKind {
    T8n,
    Blocktest,
    Statetest,
}

impl ToolKind {
    pub(crate) const ALL: [Self; 3] = [Self::T8n, Self::Blocktest, Self::Statetest];

    /// What follows a client's name to choose this tool.
    pub(crate) fn suffix(self) -> String {
        format!("-{self:?}").to_lowercase()
    }

    pub(crate) fn depth(self) -> Depth {
        if self == Self::Blocktest { Depth::Import } else { Depth::Execute }
    }
}

/// One of a client's stock programs, standing in for an adapter.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    pub(crate) command: CommandLine,
    /// The flags with which a `t8n` tool writes EIP-3155 traces.
    #[serde(default)]
    pub(crate) trace: Vec<String>,
}

/// A consensus client's own program for running a block on a state, standing in for an adapter.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TransitionTool {
    pub(crate) command: CommandLine,
    /// The names that its input files must have.
    pub(crate) pre_file: Option<String>,
    pub(crate) block_file: Option<String>,
    /// With this in its output, it has accepted the block, whatever its exit status.
    pub(crate) accepted: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeRecipe {
    /// The node's program, which the user's own binary replaces. Without it, only that runs.
    #[serde(default)]
    pub(crate) binary: String,
    /// Written into the node's folder.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, String>,
    /// Run to their end before the node starts.
    #[serde(default)]
    pub(crate) prepare: Vec<CommandLine>,
    pub(crate) command: CommandLine,
    /// Ends a node that killing its command does not, such as one in a container.
    #[serde(default)]
    pub(crate) stop: CommandLine,
    /// The steps that `bench mutants` runs in the install folder, to build it with mutants.
    #[serde(default)]
    pub(crate) mutants: Vec<CommandLine>,
    /// Prints the version of a binary that dissent did not build.
    pub(crate) version: Option<CommandLine>,
    /// After a clean stop, it still has every block that it was told is final.
    #[serde(default)]
    pub(crate) durable: bool,
    /// It reads the time without the C library, as Go does, so its clock cannot be moved.
    #[serde(default)]
    pub(crate) own_clock: bool,
    /// By name, further arguments that must not change its results.
    #[serde(default)]
    pub(crate) tunings: BTreeMap<String, CommandLine>,
    /// Further arguments for a long chain, which lift its limits on reorgs and on reading old state.
    #[serde(default)]
    pub(crate) long_chain: CommandLine,
    /// The words of its command that change to make it sync by snap, each with its replacement.
    #[serde(default)]
    pub(crate) snap_sync: BTreeMap<String, String>,
    /// For each refusal of gossip, the metrics that count it: a name, and then any label.
    #[serde(default)]
    pub(crate) verdicts: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub(crate) timeouts: Timeouts,
    #[serde(default)]
    pub(crate) quirks: Quirks,
}

/// Legal behaviour of one client's node that the lanes have to work with, and expect of no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// It fetches an unknown head from its peers before it answers `forkchoiceUpdated`. If a peer
    /// fails it, the call stays open.
    pub blocking_forkchoice: bool,
    /// It takes a chain that is no higher than its head only through `newPayload`.
    pub syncs_only_higher_chains: bool,
    /// After losing a peer, it syncs promptly only to a head that `newPayload` has handed it.
    pub needs_payload_after_lost_peer: bool,
    /// It may drop its head's state if it is handed more blocks than this above its head.
    pub max_blocks_above_head: Option<NonZeroUsize>,
    /// It takes a crash that leaves it only genesis for an unfinished snap sync.
    pub needs_block_on_disk: bool,
    /// It stores nothing, so its memory grows with its chain.
    pub keeps_chain_in_memory: bool,
    /// It keeps no state for a fork from more blocks back than this.
    pub max_reorg_depth: Option<u16>,
    /// A beacon node runs no earlier fork, though its state transition does.
    pub first_fork: Option<Fork>,
    /// A beacon node does not run with shorter slots.
    pub least_slot_seconds: u8,
    /// Its `/eth/v1/debug/fork_choice` gives the weight of each block with all that descend from it.
    pub shows_weights: bool,
    /// It joins the attestation subnets only as its validators ask it to.
    pub subscribes_on_request: bool,
    /// It cannot turn discovery off, so it runs only where loopback is the only network.
    pub needs_network_namespace: bool,
}
