//! Everything that calls the cluster's API server.

mod api;
pub mod apply;
pub mod autoscalers;
pub mod crd;
mod error;
pub mod nodes;
mod redact;
pub mod watch;

pub use api::{Api, Mode, namespace_ref};
pub use error::ApiError;
