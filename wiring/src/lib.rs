//! What one import or export means: where a value is read, which rules it must meet, and where it goes. It does no I/O.
//!
//! No error here quotes a value, since it may be a secret. This crate is internal and offers no stable API.

mod destination;
mod path;
mod read;
mod schema;
mod vetting;

pub use destination::{Destination, Objects, place_in_object, place_in_values};
pub use path::Path;
pub use read::read;
pub use schema::{Schema, allowed_types, clash, read_as};
pub use vetting::weight;
