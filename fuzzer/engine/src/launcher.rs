//! `--cores N`: LibAFL's launcher forks a keeper for each worker, and they report to the broker.
//!
//! It runs in a process of its own, because forking is safe only where there is one thread.

use crate::broker::{self, Broker, NOTICE, SharedMemory};
use crate::keeper::{Duty, Keeper, TICK};
use crate::protocol::Event;
use anyhow::Result;
use dissent_devnet::cores;
use dissent_devnet::process::{Process, Spawn};
use libafl::Error;
use libafl::events::{ClientDescription, EventConfig, Launcher};
use libafl::monitors::NopMonitor;
use libafl_bolts::core_affinity::Cores;
use libafl_bolts::shmem::ShMemDescription;
use serde::{Deserialize, Serialize};
use std::process::Stdio;
use std::{io, thread};

/// An event, and the number of the place that it comes from.
pub(crate) type Notice = (usize, Event);

#[derive(Serialize, Deserialize)]
struct Launch {
    place: usize,
    duty: Duty,
    page: ShMemDescription,
}

pub(crate) fn start(
    command: &[String],
    broker: &mut Broker,
    duties: Vec<(usize, Duty)>,
) -> Result<Process> {
    let launch = |(place, duty)| broker.add_keeper().map(|page| Launch { place, duty, page });
    let launches = duties.into_iter().map(launch).collect::<Result<Vec<_>>>()?;
    let (their_input, input) = io::pipe()?;
    let process = Spawn::new(command)?.talking(their_input, Stdio::null()).start()?;
    serde_json::to_writer(io::BufWriter::new(input), &launches)?;
    Ok(process)
}

/// Reads what to launch from standard input, and returns when every keeper has ended.
pub fn main() -> Result<()> {
    let launches: Vec<Launch> = serde_json::from_reader(io::stdin().lock())?;
    let allowed = cores::allowed()?;
    // Pinning would leave cores idle unless the workers take them all, and would make campaigns collide.
    let pinned = launches.len().is_multiple_of(allowed.len());
    let cores = Cores::from(if pinned { allowed.clone() } else { allowed[..1].into() });
    let run = |_: Option<()>, (), own: ClientDescription| {
        let freed = if pinned { Ok(()) } else { cores::confine(&allowed) };
        freed
            .and_then(|()| keep(&launches[own.id() - 1]))
            .map_err(|error| Error::unknown(format!("{error:#}")))
    };
    let launcher = Launcher::builder()
        .shmem_provider(SharedMemory)
        .configuration(EventConfig::AlwaysUnique)
        .monitor(NopMonitor::new())
        .cores(&cores)
        .overcommit(launches.len() / cores.ids.len())
        .spawn_broker(false)
        .run_client(run)
        .build();
    Ok(launcher.launch_with_manager(|_, _, _| Ok((None, ())))?)
}

fn keep(Launch { place, duty, page }: &Launch) -> Result<()> {
    let mut line = broker::attach(*page)?;
    let mut keeper = Keeper::start(duty.clone())?;
    loop {
        thread::sleep(TICK);
        for event in keeper.tend() {
            let is_last = matches!(event, Event::Finished);
            line.send_buf(NOTICE, &serde_json::to_vec(&(place, event))?)?;
            // A page is lost if its sender ends first, and a sender that is pages ahead gives up.
            while !line.safe_to_unmap() {
                thread::sleep(TICK);
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
