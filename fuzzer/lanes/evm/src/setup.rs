//! What the lane runs on.

use dissent_diff::ComparisonSetup;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvmSetup {
    pub comparison: ComparisonSetup,
    /// Gives every case exactly this many transactions.
    pub transactions: Option<usize>,
    /// Without it, no case joins the corpus, and each is generated afresh.
    pub feedback: bool,
    /// Whether every case also runs in a bare loop, for comparison.
    pub measured: bool,
    /// A [`CaseLog`](crate::CaseLog) for the cases on which a queued client agrees with the sealer.
    pub record: Option<std::path::PathBuf>,
}
