//! A fixed sample of the default generator's cases, for the parts that run no campaign.

use super::options::Options;
use anyhow::{Result, anyhow};
use dissent_adapter::Embedded;
use dissent_chain::{Case, Depth, Fork, SealedCase};
use dissent_clients::{Catalog, Client};
use dissent_diff::ClientHandle;
use dissent_seal::SealOutput;
use fastrand::Rng;
use std::time::Instant;

const FORK: Fork = Fork::Bpo2;
const CASES_PER_SECOND: f64 = 10.0;

/// Installs it if need be.
pub(super) fn client(name: &str) -> Result<Client> {
    Catalog::open()?.resolve(name)
}

pub(super) fn revm() -> Result<ClientHandle> {
    Ok(ClientHandle {
        client: client("revm")?,
        adapter: Box::new(Embedded::new(dissent_adapter_revm::client)),
    })
}

pub(super) fn cases(options: &Options) -> impl Iterator<Item = Case> {
    let (mut rng, count) = (Rng::with_seed(1), options.time.0.as_secs_f64() * CASES_PER_SECOND);
    (0..count.ceil() as usize).map(move |_| {
        let mut case = dissent_generate::generator::case(FORK, &mut rng);
        dissent_generate::fit::fit(&mut case, FORK);
        case
    })
}

pub(super) fn seal(sealer: &mut ClientHandle, case: &Case) -> Result<SealOutput> {
    dissent_seal::seal(case, Depth::Execute, &mut *sealer.adapter)
        .map_err(|interrupted| anyhow!("{} {}", sealer.client.name, interrupted.error))
}

pub(super) fn sealed(options: &Options) -> Result<Vec<SealedCase>> {
    let mut sealer = revm()?;
    cases(options).map(|case| Ok(seal(&mut sealer, &case)?.execute)).collect()
}

pub(super) fn run(
    handle: &mut ClientHandle,
    case: &SealedCase,
) -> Result<dissent_adapter::CaseOutcome> {
    handle.run(case).map_err(|failure| anyhow!("{} {}", failure.client, failure.error))
}

/// How long a client in a process of its own takes for the cases, once it is warm.
pub(super) fn seconds(client: &Client, cases: &[SealedCase]) -> Result<f64> {
    let handle = &mut ClientHandle::in_own_process(client, Default::default());
    let mut pass = || {
        let started = Instant::now();
        cases.iter().try_for_each(|case| run(handle, case).map(drop))?;
        Ok(started.elapsed().as_secs_f64())
    };
    pass().and_then(|_| pass())
}
