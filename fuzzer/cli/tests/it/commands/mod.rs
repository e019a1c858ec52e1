//! The commands, their inputs and their outputs.

mod baselines;
mod ci;
mod clients;
mod deviations;
mod errors;
mod mutants;
mod parsers;
mod replay;
mod report;
mod terminal;
mod unchecked;
mod workflow;
