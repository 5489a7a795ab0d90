//! The messages between agent and upstream, and the sync state machine that agent and simulator share.
//!
//! `docs/protocol.md` describes the wire format. This crate is internal and offers no stable API.

mod backoff;
mod bootstrap;
mod bounds;
mod cadence;
pub mod checkup;
mod client;
mod credential;
pub mod delta;
mod difference;
mod download;
mod failure;
mod identity;
mod link;
mod messages;
mod probe;
mod proxy;
mod ration;
pub mod report;
mod resolver;
mod spool;
pub mod sync;
pub mod tls;
mod trust;

pub use backoff::Backoff;
pub use bootstrap::{Bootstrap, InvalidBootstrap, LoadError};
pub use bounds::{Bounded, shorten};
pub use cadence::parse_wait;
pub use client::Upstream;
pub use credential::Credential;
pub use download::{Download, Packed};
pub use failure::CallError;
pub use identity::{Identity, Renewal};
pub use link::Route;
pub use messages::*;
pub use probe::Probe;
pub use spool::Spool;
pub use tls::TlsMode;
pub use trust::{Trust, certificates};
