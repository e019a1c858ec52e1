//! revm's hash maps are inlined into instrumented code. With a random seed their probe sequences
//! would change edge coverage from run to run, and `--seed` would not reproduce a corpus.
#![no_std]

pub mod fast {
    pub type RandomState = upstream::fast::FixedState;
    pub type FoldHasher<'seed> = upstream::fast::FoldHasher;
}
