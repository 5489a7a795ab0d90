//! What an operator's object must meet, and what storing it entails.
//!
//! The same holds whether it comes by the admin API or from a management cluster. The crate is internal and offers no
//! stable API.

mod admit;
mod dump;
mod edits;
mod keep;
pub mod repos;
pub mod slips;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{Kind, MAX_DEPTH};

pub use crate::admit::{Admission, Admitted};
pub use crate::edits::edits;

/// None quotes a value.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Malformed(String),
    #[error("{} {name:?} is invalid: {}", kind.name(), Vec::from_iter(errors.iter().map(FieldError::to_string)).join("; "))]
    Invalid { kind: Kind, name: String, errors: Vec<FieldError> },
    #[error("{why}")]
    Conflict { kind: Kind, name: String, why: String },
    #[error("{0}")]
    TooLarge(String),
    /// It says nothing about the object.
    #[error(transparent)]
    Store(#[from] pinnace_store::Error),
}

type Result<T> = std::result::Result<T, Rejection>;

impl Rejection {
    pub fn too_deep() -> Self {
        Self::Malformed(format!("values may be nested at most {MAX_DEPTH} levels deep"))
    }

    fn malformed(why: impl ToString) -> Self {
        Self::Malformed(why.to_string())
    }

    fn invalid(kind: Kind, name: &str, mut errors: Vec<FieldError>) -> Self {
        errors.truncate(20);
        Self::Invalid { kind, name: name.into(), errors }
    }

    pub fn conflict(kind: Kind, name: &str, why: impl ToString) -> Self {
        Self::Conflict { kind, name: name.into(), why: why.to_string() }
    }
}

/// Only for values that are already known to have the right shape.
impl From<serde_json::Error> for Rejection {
    fn from(_: serde_json::Error) -> Self {
        pinnace_store::Error::Corrupt("value").into()
    }
}
