//! A worker: one lane's campaign, in a process of its own.

mod campaign;
mod parts;

use crate::Orders;
use crate::protocol::Event;
use anyhow::Result;
use std::io::{self, Write};

pub use campaign::{Inflow, Sources, run};

/// Reads the orders and hands them to `work`, which makes the lane and calls [`run`]. The supervisor
/// is told how it went.
pub fn main(work: impl FnOnce(Orders) -> Result<()>) -> Result<()> {
    let worked = work(serde_json::from_reader(io::stdin().lock())?);
    let worked = dissent_devnet::loopback::unless_stopped(worked);
    send(&worked.map_or_else(|error| Event::failed(&error), |()| Event::Finished))
}

fn send(event: &Event) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(event)?)?)
}
