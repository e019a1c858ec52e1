//! What a round does with one node: gives it blocks, has it sync, build and answer, and sees it recover.

pub(crate) mod answers;
pub(crate) mod building;
pub(crate) mod deliver;
pub(crate) mod queries;
pub(crate) mod recovery;
pub(crate) mod sync;
pub(crate) mod verdict;
