//! Encryption at rest, under a key that is outside the database.
//!
//! All [`columns`] are under one key at any revision. The counter row has that key's fingerprint, so each view
//! learns which key it needs in the query that it starts with, also after another replica has rotated it.

mod cipher;
pub(crate) mod columns;
mod key_file;
mod rotation;

pub(crate) use cipher::Cipher;
pub(crate) use key_file::Keyring;
pub use key_file::{KeyError, KeyFile};
