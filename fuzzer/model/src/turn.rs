//! One message of a script.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// The state model picks the message, with this as its seed.
    Steered(u32),
    /// It is skipped on a node that is in no state to be sent it.
    Send { message: String, variant: u32 },
}
