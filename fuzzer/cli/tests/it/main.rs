//! Tests of the whole program, on the real clients. They are one binary, because each links them all.

mod adapters;
mod attached;
mod beacon;
mod campaigns;
mod canaries;
mod ci;
mod clients;
mod durability;
mod errors;
mod faults;
mod generation;
mod link;
mod loopback;
mod old_releases;
mod parsers;
mod peer;
mod processes;
mod replay;
mod report;
mod scale;
mod scenarios;
mod support;
mod terminal;
mod workflow;
