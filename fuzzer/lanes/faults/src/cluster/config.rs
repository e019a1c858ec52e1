//! What a cluster is started from, and shares with the nemesis.

use super::checks::CheckLog;
use super::network::Network;
use crate::FaultsSetup;
use crate::case::chain::FaultChain;
use dissent_chain::Fork;
use dissent_clients::Client;
use dissent_live::Cancel;
use std::sync::Arc;

#[derive(Clone)]
pub struct ClusterConfig {
    pub(crate) setup: Arc<FaultsSetup>,
    pub(crate) fork: Fork,
    /// The client behind each node.
    pub(crate) node_clients: Vec<Client>,
    /// Present on the execution layer.
    pub(crate) chain: Option<Arc<FaultChain>>,
    pub(crate) network: Network,
    pub(crate) checks: CheckLog,
    pub(crate) equivalences: bool,
    pub(crate) reads_by_hash: bool,
    pub(crate) cancel: Cancel,
}
