//! How a lane presents itself to the command line, which then needs to know nothing else of it.
//!
//! A lane's setup implements [`LaneRegistration`]. It is made from a [`LaneRequest`], which holds the user's
//! [`ClientSelection`], and is sent to each of the lane's workers. What a worker then runs is
//! a [`dissent_oracle::Lane`].

mod lane;
mod request;
mod selection;

pub use lane::{
    InputOfLane, LaneInfo, LaneRegistration, LaneSetup, MakeInput, ReproducerOf, RunDetails,
    WorkerContext, list_counts, sealer_and,
};
pub use request::LaneRequest;
pub use selection::{ClientSelection, DEFAULT_SEALER, SPECIFICATION, add_specification};
