//! Tests of the whole program, on the real clients. They are one binary, because each links them all.

mod adapters;
mod attached;
mod beacon;
mod campaigns;
mod canaries;
mod clients;
mod errors;
mod faults;
mod generation;
mod old_releases;
mod peer;
mod processes;
mod replay;
mod scale;
mod scenarios;
mod support;
