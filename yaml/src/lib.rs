//! Reads and writes YAML as Kubernetes does: YAML 1.1 scalars, JSON's data model.
//!
//! The serde YAML crates follow YAML 1.2, where `0644` and `on` mean something else, so this
//! crate builds values from a parser's events itself. It is internal and offers no stable API.

mod edit;
mod read;
mod scalar;
mod text;
mod write;

pub use edit::{Editor, Remark};
pub use read::{Document, Error, KeyLines, MAX_DEPTH, RepeatedKey, measure, read, read_one};
pub use text::decode_text;
pub use write::{needs_escape, write, write_template};
