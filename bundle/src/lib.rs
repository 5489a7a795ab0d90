//! From a directory to Bundles, and from a Bundle and a cluster to that cluster's options.
//!
//! This crate is internal and offers no stable API.

pub mod agent;
mod bases;
mod binding;
mod blueprints;
mod charts;
mod check;
mod checkout;
mod collect;
mod discover;
mod fetch;
mod files;
mod fleet_file;
mod git_ignore;
mod ignore;
mod inspect;
mod memory;
mod merge;
mod origins;
mod owner;
mod places;
mod read;
mod scans;
pub mod slips;
mod targeting;
#[cfg(test)]
mod tests;
mod unmatched;
mod values;
mod values_files;
mod weigh;
mod wiring;

pub use blueprints::{Idle, is_worth_making};
pub use check::check;
pub use checkout::{Checkout, Found, check_repo, is_in_scope};
pub use discover::MAX_BUNDLES;
pub use fetch::address::Remote;
pub use fetch::{Access, Amendment, Fetcher, Login, Pushed, regex};
pub use inspect::inspect;
pub use merge::merge;
pub use origins::{Layers, Setting};
pub use owner::{Imposed, Owner, impose_safeguard, keep_safeguards, lift_pause, stand_in};
pub use pinnace_render::style::shown;
pub use read::{Built, ReadError, Reader};
pub use scans::{check_scan, commit_message, newest_tag};
pub use targeting::{
    Candidate, Choice, choose, definition, demotes_a_target, given_targets, is_vetoed, ordinary_targets,
    retarget,
};
pub use unmatched::{Unmatched, why_untargeted};
pub use values::{ClusterFacts, Recipe, ValuesError};
pub use weigh::{Part, Weighed, describe_criteria, parts, weigh, why_not};
pub use wiring::{Graph, Misfits, Stake, Wire, complete_names, wires};
