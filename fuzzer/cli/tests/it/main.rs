//! Tests of the whole program, on the real clients. They are one binary, because each links them all.

mod canaries;
mod commands;
mod lanes;
mod layout;
mod operation;
mod support;
