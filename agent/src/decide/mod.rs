//! The agent's decisions, as pure functions over objects. Nothing here calls the cluster.

pub mod claims;
pub mod data;
pub mod dependencies;
pub mod drift;
pub mod encodings;
pub mod exchange;
pub mod exclusions;
pub mod fields;
pub mod generated;
pub mod holdings;
pub mod hooks;
pub mod licence;
pub mod likeness;
pub mod marks;
pub mod misspelt;
pub mod order;
pub mod own;
pub mod pace;
pub mod policy;
pub mod prune;
pub mod prune_brake;
pub mod readiness;
pub mod release;
pub mod replicas;
pub mod revise;
pub mod rivals;
pub mod schema;
pub mod sighting;
pub mod wording;

use serde_json::Value;

/// The items of a list, and none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text, and none for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
