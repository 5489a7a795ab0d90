//! Reads and writes YAML as Kubernetes does: YAML 1.1 scalars, JSON's data model.
//!
//! The serde YAML crates follow YAML 1.2, where `0644` and `on` mean something else, so this
//! crate builds values from a parser's events itself. It is internal and offers no stable API.

mod budget;
mod edit;
mod json;
mod read;
mod scalar;
mod text;
mod write;

pub use budget::{Budget, MAX_ALIAS_BYTES, measure};
pub use edit::{Editor, Remark};
pub use json::repeated_in_json;
pub use read::{
    Document, Error, KeyLines, MAX_DEPTH, RepeatedKey, Scalars, Settings, read, read_as_written, read_one,
    read_one_within, read_quoting, read_settings, read_within,
};
pub use text::decode_text;
pub use write::{needs_escape, write, write_template};
