//! Opens a database in a file, which one process has to itself.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sqlx::{AnyConnection, Connection, Executor};

use crate::dialect::Dialect;
use crate::disk::Disk;
use crate::encryption::Keyring;
use crate::link::Pools;
use crate::{Error, KeyFile, Result, Store, migrations};

/// `synchronous = FULL` syncs the log at every commit, so an acknowledged write survives a power cut.
const SETTINGS: &[&str] = &[
    "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY",
];

fn unopened(path: &Path, cause: impl ToString) -> Error {
    Error::Open { database: path.display().to_string(), cause: cause.to_string() }
}

/// It creates the file if that is missing.
pub(crate) fn url(path: &Path) -> Result<String> {
    sqlx::any::install_default_drivers();
    // SQLite gives its side files the same mode.
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let absolute = file.and_then(|_| path.canonicalize()).map_err(|error| unopened(path, error))?;
    let escape = |&byte: &u8| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") };
    Ok(format!("sqlite://{}", absolute.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>()))
}

pub(crate) async fn connect(path: &Path) -> Result<AnyConnection> {
    AnyConnection::connect(&url(path)?).await.map_err(|error| unopened(path, error))
}

pub(crate) async fn connect_read_only(path: &Path) -> Result<AnyConnection> {
    path.metadata().map_err(|error| unopened(path, error))?;
    AnyConnection::connect(&format!("{}?mode=ro", url(path)?)).await.map_err(|error| unopened(path, error))
}

/// Refuses a newer format or a wrong key. A connection that may write would fold the log into the database as it closes.
async fn inspect(url: &str, keyring: &Keyring) -> Result<()> {
    let Ok(mut connection) = AnyConnection::connect(&format!("{url}?mode=ro")).await else { return Ok(()) };
    let format = migrations::format(&mut connection).await;
    let key_id =
        sqlx::query_scalar::<_, String>("SELECT key_id FROM counter").fetch_one(&mut connection).await;
    let _ = connection.close().await;

    match (format, key_id) {
        (Err(error @ Error::TooNew { .. }), _) => return Err(error),
        (_, Ok(id)) if !id.is_empty() => keyring.find(&id)?,
        (Ok(..migrations::FIRST_ENCRYPTED), _) | (_, Ok(_)) => keyring.first()?,
        // It is new or damaged, which opening it will tell. A damaged one must not get a new key.
        (_, Err(_)) => return Ok(()),
    };
    Ok(())
}

pub(crate) fn pools(url: &str) -> Result<Pools> {
    Ok(Pools::new(&url.parse()?, SETTINGS, SETTINGS))
}

impl Store {
    /// Opens or creates a SQLite database, brings it to the current format, and encrypts it if it is not.
    pub async fn open(path: &Path, key: &KeyFile) -> Result<Self> {
        // Closing any handle on a file drops all of the process's locks on it, so this comes before the first connection.
        let url = url(path)?;
        let keyring = Keyring::new(Some(key));
        inspect(&url, &keyring).await?;

        let open = async {
            let pools = pools(&url)?;
            migrations::update(&mut *pools.writer.pool.acquire().await?, Dialect::Sqlite).await?;
            pools.writer.pool.execute("PRAGMA journal_mode = WAL").await?;

            let disk = Disk::new(path);
            disk.fill_reserve();
            let store = Self::new(Dialect::Sqlite, pools, keyring, Some(disk));
            store.start_encryption().await?;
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
