//! From a directory to Bundles, and from a Bundle and a cluster to that cluster's options.
//!
//! This crate is internal and offers no stable API.

mod bases;
mod charts;
mod check;
mod discover;
mod fetch;
mod files;
mod fleet_file;
mod ignore;
mod merge;
mod read;
mod slips;
mod targeting;
#[cfg(test)]
mod tests;
mod unmatched;
mod values;
mod values_files;

pub use check::check;
pub use fetch::Fetcher;
pub use merge::{merge, variants};
pub use read::{Built, ReadError, Reader};
pub use targeting::{Candidate, Choice, choose, demotes_a_target, given_targets, ordinary_targets, retarget};
pub use unmatched::Unmatched;
pub use values::{ClusterFacts, Recipe, ValuesError};
