//! A fixed sample of the default generator's cases, for the parts that run no campaign.

use super::Options;
use anyhow::{Result, anyhow};
use dissent_adapter::Embedded;
use dissent_chain::{Case, Depth, Fork, SealedCase};
use dissent_devnet::{Catalog, Client};
use dissent_evm::Member;
use dissent_seal::Sealed;
use fastrand::Rng;
use std::time::Instant;

const FORK: Fork = Fork::Osaka;
const CASES_PER_SECOND: f64 = 10.0;

/// Installs it if need be.
pub(super) fn client(name: &str) -> Result<Client> {
    Catalog::open()?.resolve(name)
}

pub(super) fn revm() -> Result<Member> {
    Ok(Member {
        client: client("revm")?,
        adapter: Box::new(Embedded::new(dissent_adapter_revm::client)),
    })
}

pub(super) fn cases(options: &Options) -> impl Iterator<Item = Case> {
    let (mut rng, count) = (Rng::with_seed(1), options.time.0.as_secs_f64() * CASES_PER_SECOND);
    (0..count.ceil() as usize).map(move |_| {
        let mut case = dissent_evm::generate::case(FORK, &mut rng);
        dissent_evm::fit(&mut case, FORK);
        case
    })
}

pub(super) fn seal(sealer: &mut Member, case: &Case) -> Result<Sealed> {
    dissent_seal::seal(case, Depth::Execute, &mut *sealer.adapter)
        .map_err(|interrupted| anyhow!("{} {}", sealer.client.name, interrupted.fault))
}

pub(super) fn sealed(options: &Options) -> Result<Vec<SealedCase>> {
    let mut sealer = revm()?;
    cases(options).map(|case| Ok(seal(&mut sealer, &case)?.execute)).collect()
}

pub(super) fn run(member: &mut Member, case: &SealedCase) -> Result<dissent_adapter::Outcome> {
    member.run(case).map_err(|failure| anyhow!("{} {}", failure.client, failure.fault))
}

/// How long a client takes for the cases, once it is warm.
pub(super) fn seconds(member: &mut Member, cases: &[SealedCase]) -> Result<f64> {
    let mut pass = || {
        let started = Instant::now();
        cases.iter().try_for_each(|case| run(member, case).map(drop))?;
        Ok(started.elapsed().as_secs_f64())
    };
    pass().and_then(|_| pass())
}
