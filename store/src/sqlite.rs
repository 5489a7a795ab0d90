//! Opens a database in a file, which one process has to itself.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sqlx::{AnyConnection, Connection, Executor};

use crate::dialect::Dialect;
use crate::link::Pools;
use crate::{Error, Result, Store, migrations};

/// `synchronous = FULL` syncs the log at every commit, so an acknowledged write survives a power cut.
const SETTINGS: &[&str] = &[
    "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY",
];

fn unopened(path: &Path, cause: impl ToString) -> Error {
    Error::Open { database: path.display().to_string(), cause: cause.to_string() }
}

/// It creates the file if that is missing.
fn url(path: &Path) -> Result<String> {
    sqlx::any::install_default_drivers();
    // It holds the keys. SQLite gives its side files the same mode.
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let absolute = file.and_then(|_| path.canonicalize()).map_err(|error| unopened(path, error))?;
    let escape = |&byte: &u8| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") };
    Ok(format!("sqlite://{}", absolute.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>()))
}

pub(crate) async fn connect(path: &Path) -> Result<AnyConnection> {
    AnyConnection::connect(&url(path)?).await.map_err(|error| unopened(path, error))
}

/// A connection that may write would fold the log into a newer database as it closes.
async fn refuse_newer(url: &str) -> Result<()> {
    let Ok(mut connection) = AnyConnection::connect(&format!("{url}?mode=ro")).await else { return Ok(()) };
    let format = migrations::format(&mut connection).await;
    let _ = connection.close().await;
    if let Err(error @ Error::TooNew { .. }) = format { Err(error) } else { Ok(()) }
}

impl Store {
    /// Opens or creates a SQLite database, and brings it to the current format.
    pub async fn open(path: &Path) -> Result<Self> {
        // Closing any handle on a file drops all of the process's locks on it, so this comes before the first connection.
        let url = url(path)?;
        refuse_newer(&url).await?;
        let open = async {
            let pools = Pools::new(&url.parse()?, SETTINGS, SETTINGS);
            migrations::update(&mut *pools.writer.pool.acquire().await?, Dialect::Sqlite).await?;
            pools.writer.pool.execute("PRAGMA journal_mode = WAL").await?;
            let store = Self::new(Dialect::Sqlite, pools);
            store.hear(store.view().await?.revision);
            Ok(store)
        };
        open.await.map_err(|error| match error {
            Error::Database(cause) => unopened(path, cause),
            Error::Full => unopened(path, "the disk is full"),
            other => other,
        })
    }
}
