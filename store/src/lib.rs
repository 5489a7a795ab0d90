//! All SQL, the migrations and the change feed.
//!
//! The upstream's parts never call each other: they write here, and follow the [`Feed`]. Queries
//! go through sqlx's `Any` driver and keep to the SQL that SQLite and PostgreSQL share.
//! This crate is internal and offers no stable API.

mod agents;
mod audit;
mod backup;
mod batch;
mod blobs;
mod consequences;
mod credentials;
mod database;
mod departed;
mod deployments;
mod dialect;
mod disk;
mod encryption;
mod events;
mod feed;
mod fixed_labels;
mod grants;
mod history;
mod instructions;
mod keys;
mod lead;
mod link;
mod migrations;
mod objects;
mod owners;
mod postgres;
mod presence;
mod reports;
mod requests;
mod sqlite;
#[cfg(test)]
mod tests;
mod tokens;
mod tombstones;

pub use agents::{Agent, Processes, Standing};
pub use audit::{Actor, Audited, Deed, Inquiry};
pub use backup::{
    BackupKeys, BackupWriter, BadRecipient, Destination, KeptOut, Protection, Recipient, Replaced, Restored,
    is_age_file, restore,
};
pub use consequences::Consequences;
pub use credentials::{FIRST_TOKEN_KEY, NamedCredential, Role};
pub use database::{Store, Transaction, View};
pub use deployments::{Deployment, Placement, Placing};
pub use encryption::{KeyError, KeyFile};
pub use events::{Event, Recorded};
pub use feed::{Changes, Feed, Interest, Writes};
pub use grants::Applicant;
pub use history::History;
pub use instructions::{Instruction, Verb};
pub use internment::ArcIntern as Shared;
pub use lead::Lead;
pub use objects::{Page, Record, StatusWrite};
pub use postgres::DatabaseUrl;
pub use presence::SEEN_INTERVAL;
pub use reports::Reported;
pub use requests::Request;
pub use tokens::Token;

use pinnace_metrics::upstream::DATABASE_ERRORS;

/// Counts transactions. It is every object's `resourceVersion`.
pub type Revision = i64;

/// A cluster's key: the namespace that shows its BundleDeployments.
pub type Home = std::sync::Arc<str>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Worth retrying.
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error(
        "the upstream's disk is full, so nothing was changed; make room or delete a Bundle, and it goes on by itself"
    )]
    Full,
    #[error("{0}")]
    Backup(String),
    #[error("cannot open the database {database}: {cause}")]
    Open { database: String, cause: String },
    #[error(
        "--database-url is not like postgres://USER:PASSWORD@HOST:5432/NAME; in a password, write @ as %40, / as %2F, ? as %3F and # as %23"
    )]
    BadUrl,
    #[error(
        "a CA is given for the database, but only sslmode=verify-full would use it; put that in --database-url"
    )]
    UnusedCa,
    #[error("this process no longer holds the leader's lock")]
    Deposed,
    #[error("the database cannot hold a name that has a NUL character, or is thousands of bytes long")]
    Unstorable,
    #[error(
        "the database has format {found}, and this program knows formats up to {known}; run a newer pinnace"
    )]
    TooNew { found: i64, known: i64 },
    #[error("the database has an older format; start this version's `pinnace serve` on it first")]
    TooOld,
    /// The reader must start again from a snapshot.
    #[error("revision {0} is too old, or from another history")]
    Gone(Revision),
    #[error("a stored {0} cannot be read")]
    Corrupt(&'static str),
    /// One row that does not decrypt or decode. It is still there, so it must never pass for absent.
    #[error(
        "the stored {0} cannot be read, since it is damaged; replace it with `kubectl replace`, delete it, or restore a backup"
    )]
    Unreadable(String),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("the bundle's files take more than {} MiB as JSON", pinnace_crds::MAX_ENCODED_BYTES >> 20)]
    TooLarge,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            // SQLITE_FULL, SQLITE_IOERR_SHMSIZE for the log's index that cannot grow, and PostgreSQL's own.
            Some("13" | "4874" | "53100") => Self::Full.counted(),
            Some("22021" | "22P05" | "54000") => Self::Unstorable,
            _ => Self::Database(error).counted(),
        }
    }
}

impl Error {
    fn counted(self) -> Self {
        tracing::debug!("{self}");
        DATABASE_ERRORS.add([if matches!(self, Self::Full) { "full" } else { "other" }], 1);
        self
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Seconds since 1970, as times are stored.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// A stored time as resources show it, where zero is no time.
pub fn show_time(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(seconds).ok().filter(|_| seconds != 0);
    time.map(pinnace_crds::format_time).unwrap_or_default()
}

pub fn read_time(shown: &str) -> Option<i64> {
    shown.parse().ok().map(jiff::Timestamp::as_second)
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|_| Error::Corrupt("value"))
}

/// The parser's own message could quote a secret, so it is dropped.
fn from_json<T: serde::de::DeserializeOwned>(json: &str, what: &'static str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| Error::Corrupt(what))
}

/// For a damaged value that must not hold up the other rows.
fn or_log<T>(value: Result<T>) -> Option<T> {
    value.inspect_err(|error| tracing::error!("{error}")).ok()
}

/// Reads a column that is empty until something is written to it.
fn optional<T>(text: &str, read: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    (!text.is_empty()).then(|| read(text)).transpose()
}

fn parse<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::Corrupt("digest or UID"))
}
