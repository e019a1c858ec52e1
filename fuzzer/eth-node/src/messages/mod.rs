//! The alphabet of the state model: what the fake peer can send in a dialogue.
//!
//! To add a message, list it in the `MESSAGES` of the module that it belongs to. It must return only
//! once the node has dealt with it, so that the state seen next is the one that it led to. Its name
//! is stored, and must not change.

mod engine;
mod frames;
mod handshake;
mod message;
mod pool;
mod replies;
mod requests;
mod session;

pub use message::Message;
pub use requests::header_query;

pub fn all() -> impl Iterator<Item = &'static Message> + Clone {
    let families = [
        handshake::MESSAGES,
        frames::MESSAGES,
        session::MESSAGES,
        requests::MESSAGES,
        replies::MESSAGES,
        pool::MESSAGES,
        engine::MESSAGES,
    ];
    families.into_iter().flatten()
}
