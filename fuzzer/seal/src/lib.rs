//! Turns a case into a sealed case, with any adapter as its executor.
//!
//! A [`Linker`] resolves the case's references and assembles its programs. A [`Sealer`] then builds
//! one block at a time, asking its executor for nonces and roots. [`seal`] does both for a whole
//! case. Nothing here computes a result: every root in a header comes from the executor.

mod addresses;
mod assemble;
mod envelope;
pub mod forgery;
mod genesis;
mod header;
mod intrinsic;
mod key;
mod link;
mod sealer;
pub mod system;
mod transaction;

pub use addresses::AddressBook;
pub use assemble::deployer;
pub use genesis::{CHAIN_ID, GENESIS_TIME, SENDER_BALANCE, TRANSITION_TIME, genesis};
pub use key::Key;
pub use link::Linker;
pub use sealer::{SealedBlock, Sealer, Terms};

use dissent_adapter::{Adapter, Fault, Outcome};
use dissent_chain::{Blocks, Case, Depth, ImportBlock, SealedCase};

/// A sealed case, and what its executor made of it.
pub struct Sealed {
    pub execute: SealedCase,
    pub outcome: Outcome,
    /// The same blocks with real signatures, when sealed for `import` depth.
    pub import: Option<SealedCase>,
    /// Whether each block is valid at `import` depth, as far as the sealer knows.
    pub valid: Vec<bool>,
}

/// The executor failed. `so_far` ends with the step that it failed on.
#[derive(Debug)]
pub struct Interrupted {
    pub so_far: SealedCase,
    pub fault: Fault,
}

pub fn seal(
    case: &Case,
    depth: Depth,
    executor: &mut dyn Adapter,
) -> Result<Sealed, Box<Interrupted>> {
    let linker = Linker::new(case, AddressBook::standard());
    let mut sealer = Sealer::new(genesis(&linker), depth);
    let sealed = sealer.load(executor).and_then(|()| sealer.seal_all(&linker, 0, executor));
    let execute = sealer.into_case();
    let blocks = match sealed {
        Ok(blocks) => blocks,
        Err(fault) => return Err(Box::new(Interrupted { so_far: execute, fault })),
    };
    let import = |block: &SealedBlock| {
        Some(ImportBlock {
            raw: block.raw.as_ref()?.encode(),
            forgery: block.forgery.map(String::from),
        })
    };
    let raw_blocks =
        blocks.iter().map(import).collect::<Option<_>>().filter(|_| depth == Depth::Import);
    let genesis = execute.genesis.clone();
    Ok(Sealed {
        valid: blocks.iter().map(|block| block.valid).collect(),
        outcome: Outcome {
            genesis_root: genesis.header.state_root,
            blocks: blocks.into_iter().map(|block| block.outcome).collect(),
        },
        import: raw_blocks.map(|blocks| SealedCase { genesis, blocks: Blocks::Import(blocks) }),
        execute,
    })
}
