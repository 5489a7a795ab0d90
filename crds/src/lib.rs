//! The `fleet.cattle.io/v1alpha1` resources, their schemas, and the CRDs generated from them.
//!
//! A doc comment on a resource's field is its description in the CRD and in `kubectl explain`.
//! This crate is internal and offers no stable API.

#[macro_use]
mod record;

mod bundle;
mod capability;
mod cluster;
mod content;
mod deployment;
mod digest;
pub mod duration;
mod git;
mod goal;
mod image_scan;
mod kind;
pub mod labels;
mod meta;
pub mod names;
mod options;
mod pod;
mod registration;
mod revisions;
mod rollout;
pub mod schema;
mod selector;
mod status;
pub mod support;
mod tenancy;
mod wiring;

pub use bundle::*;
pub use capability::*;
pub use cluster::*;
pub use content::*;
pub use deployment::*;
pub use digest::*;
pub use git::*;
pub use goal::*;
pub use image_scan::*;
pub use kind::*;
pub use meta::*;
pub use options::*;
pub use pod::*;
pub use registration::*;
pub use revisions::*;
pub use rollout::*;
pub use selector::*;
pub use status::*;
pub use tenancy::*;
pub use wiring::*;

pub const GROUP: &str = "fleet.cattle.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "fleet.cattle.io/v1alpha1";
/// The names of the file that makes a directory a bundle. The first that exists counts.
pub const FLEET_FILES: [&str; 2] = ["fleet.yaml", "fleet.yml"];
/// Where clusters and bundles go unless the operator names another namespace.
pub const DEFAULT_NAMESPACE: &str = "fleet-default";
/// The Bundle by which agents are upgraded. Each namespace with clusters has its own.
pub const AGENT_BUNDLE: &str = "pinnace-agent";
/// Where Fleet has the management cluster itself. An agent that enrols there with the second as its client ID gets
/// the Cluster of that name, which is in the group of the third.
pub const LOCAL_NAMESPACE: &str = "fleet-local";
pub const LOCAL_CLUSTER: &str = "local";
pub const DEFAULT_GROUP: &str = "default";
