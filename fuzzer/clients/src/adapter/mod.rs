//! Drives a client in a child process: through dissent's adapter protocol, as lines of JSON, or as one
//! of the stock tools that it ships. Each starts on first use, and again after a crash or a hang.

pub(crate) mod json;
pub(crate) mod piped;
pub(crate) mod process;
pub(crate) mod stock;
pub(crate) mod transition_tool;
