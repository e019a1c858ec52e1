//! Tests of the whole program, on the real clients. They are one binary, because each links them all.

mod adapters;
mod campaigns;
mod canaries;
mod errors;
mod generation;
mod processes;
mod replay;
mod support;
