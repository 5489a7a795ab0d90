//! The messages between agent and upstream, and the sync state machine that agent and simulator share.
//!
//! `docs/protocol.md` describes the wire format. This crate is internal and offers no stable API.

mod backoff;
mod bootstrap;
mod bounds;
mod client;
mod credential;
mod messages;
pub mod report;
pub mod sync;

pub use backoff::Backoff;
pub use bootstrap::{Bootstrap, InvalidBootstrap, LoadError};
pub use bounds::{Bounded, shorten};
pub use client::{CallError, Packed, Upstream};
pub use credential::Credential;
pub use messages::*;
