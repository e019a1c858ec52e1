//! Adapters for the programs that clients already ship, so that a further client takes one manifest.

mod blocktest;
mod runner;
mod statetest;
mod t8n;
mod t8n_files;

use crate::Timer;
use crate::manifest::{Tool, ToolKind};
use dissent_adapter::{Adapter, Fault};
use runner::Runner;

pub(crate) fn adapter(kind: ToolKind, tool: Tool, memory: u64, timer: Timer) -> Box<dyn Adapter> {
    match kind {
        ToolKind::T8n => Box::new(t8n::T8n::new(tool, memory, timer)),
        ToolKind::Blocktest => {
            Box::new(blocktest::Blocktest::new(Runner::new(tool.command, memory, timer)))
        }
        ToolKind::Statetest => {
            Box::new(statetest::Statetest(Runner::new(tool.command, memory, timer)))
        }
    }
}

fn broken(cause: impl std::fmt::Display) -> Fault {
    Fault::Broken(format!("{cause:#}"))
}

fn unsupported() -> Fault {
    broken("a stock tool cannot answer that; it takes an adapter")
}
