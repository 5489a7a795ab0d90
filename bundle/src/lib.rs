//! From a directory to a Bundle, and from a Bundle and a cluster to that cluster's options.
//!
//! This crate is internal and offers no stable API.

mod check;
mod files;
mod fleet_file;
mod ignore;
mod merge;
mod read;
mod targeting;

pub use check::check;
pub use merge::merge;
pub use read::{Built, ReadError, read};
pub use targeting::{Candidate, Choice, choose, demotes_a_target, given_targets, ordinary_targets, retarget};
