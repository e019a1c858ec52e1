//! `dissent bench`: real campaigns, measured.

mod bugs;
mod speed;

#[derive(clap::Subcommand)]
pub(crate) enum Benchmark {
    /// Cases a second on the embedded clients, and chains a second on a live node, on one core
    Speed(speed::Options),
    /// The time to find public, fixed bugs in old releases, from an empty corpus
    Bugs(bugs::Options),
}

pub(crate) fn run(benchmark: &Benchmark) -> anyhow::Result<()> {
    match benchmark {
        Benchmark::Speed(options) => speed::run(options),
        Benchmark::Bugs(options) => bugs::run(options),
    }
}
