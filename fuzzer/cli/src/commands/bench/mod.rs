//! `dissent bench`: real campaigns, measured.

mod bugs;
mod model;
mod mutants;
mod speed;
mod statistics;

#[derive(clap::Subcommand)]
pub(crate) enum Benchmark {
    /// Rates, where a case's time goes, and how they compare with a bare loop, goevmlab and one core
    Speed(speed::options::Options),
    /// The time to find public, fixed bugs in old releases, from an empty corpus
    Bugs(bugs::Options),
    /// How many faults, made mechanically in Geth, a campaign finds, and how many fixtures find
    Mutants(mutants::Options),
    /// The transitions that the learned chooser reaches against uniform choice, and how well scripts repeat
    Model(model::Options),
}

pub(crate) fn run(benchmark: &Benchmark) -> anyhow::Result<()> {
    match benchmark {
        Benchmark::Speed(options) => speed::run(options),
        Benchmark::Bugs(options) => bugs::run(options),
        Benchmark::Mutants(options) => mutants::run(options),
        Benchmark::Model(options) => model::run(options),
    }
}
