//! The fleet as operators see it: what is broken, grouped by cause, and why a cluster has what it has.
//!
//! It only reads. The answers' types are the JSON of `pinnace status` and `pinnace explain`, so they only ever gain
//! fields. The crate is internal and offers no stable API.

mod answers;
mod causes;
mod events;
mod explain;
mod fleet;
mod map;
mod metrics;
mod observer;
mod pattern;
mod status;
mod verdict;

use std::collections::BTreeSet;

pub use answers::*;
pub use events::recent_events;
pub use explain::stand_in;
pub use map::{Map, MapQuery, Search};
pub use observer::Observer;
pub use verdict::{Health, Verdict, judge};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] pinnace_store::Error),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Ambiguous(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Who is asking.
#[derive(Clone, Default)]
pub struct Audience {
    /// Empty for all.
    pub namespaces: BTreeSet<String>,
    pub sees_values: bool,
}

impl Audience {
    pub fn sees(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }
}

fn not_found<'a>(what: &str, (namespace, name): (&str, &str), known: impl Iterator<Item = &'a str>) -> Error {
    let hint = pinnace_crds::schema::nearest(name, known).map(|like| format!("; did you mean {like:?}?"));
    Error::NotFound(format!(
        "there is no {what} {name:?} in namespace {namespace}{}",
        hint.unwrap_or_default()
    ))
}
