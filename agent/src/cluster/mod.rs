//! Everything that calls the cluster's API server.

mod api;
pub mod apply;
pub mod autoscalers;
mod client;
mod connect;
pub mod crd;
mod error;
pub mod helm;
pub mod hook;
pub mod lookout;
pub mod lookups;
pub mod nodes;
pub mod redact;
pub mod safeguard;
pub mod schemas;
pub mod values;
pub mod watch;

pub use api::{Api, Mode, core_ref, namespace_ref};
pub use connect::connect;
pub use error::ApiError;
