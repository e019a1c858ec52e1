//! Real clients with one flaw each, which dissent must catch.

mod beacon;
mod causes;
mod devp2p;
mod engine_api;
mod evm;
pub(crate) mod faults;
pub(crate) mod switched;
mod workers;
