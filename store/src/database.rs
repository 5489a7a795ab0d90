//! Connections and transactions.

use std::fs::OpenOptions;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, Executor};
use tokio::sync::watch;

use crate::{Error, Result, Revision, migrations};

/// `synchronous = FULL` syncs the log at every commit, so an acknowledged write survives a power cut.
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864";

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue in order and never meet SQLite's lock.
    writer: AnyPool,
    readers: AnyPool,
    pub(crate) committed: watch::Sender<Revision>,
}

/// A consistent view of the store at one revision.
pub struct View {
    inner: sqlx::Transaction<'static, Any>,
    pub(crate) revision: Revision,
    pub(crate) compacted: Revision,
}

/// A view that can write. Dropping it undoes its writes.
pub struct Transaction {
    view: View,
    committed: watch::Sender<Revision>,
    pub(crate) wrote: bool,
}

impl Store {
    /// Opens or creates a SQLite database, and brings it to the current format.
    pub async fn open(path: &Path) -> Result<Self> {
        let failed = |cause: &dyn std::fmt::Display| Error::Open {
            path: path.display().to_string(),
            cause: cause.to_string(),
        };
        // It holds the keys. SQLite gives its side files the same mode.
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .map_err(|error| failed(&error))?;
        let absolute = path.canonicalize().map_err(|error| failed(&error))?;
        let escape = |&byte: &u8| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") };
        let url = format!(
            "sqlite://{}",
            absolute.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>()
        );

        sqlx::any::install_default_drivers();
        let writer = pool(1).connect(&url).await.map_err(|error| failed(&error))?;
        migrations::run(&writer)
            .await
            .map_err(|error| if let Error::Database(cause) = error { failed(&cause) } else { error })?;
        writer.execute("PRAGMA journal_mode = WAL").await?;
        let store = Self { writer, readers: pool(4).connect(&url).await?, committed: watch::Sender::new(0) };
        store.committed.send_replace(store.view().await?.revision);
        Ok(store)
    }

    pub async fn view(&self) -> Result<View> {
        View::start(&self.readers, "SELECT revision, compacted FROM counter").await
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let view = View::start(
            &self.writer,
            "UPDATE counter SET revision = revision + 1 RETURNING revision, compacted",
        )
        .await?;
        Ok(Transaction { view, committed: self.committed.clone(), wrote: false })
    }

    /// The last revision known to be committed.
    pub fn head(&self) -> Revision {
        *self.committed.borrow()
    }

    /// For the one write that takes no revision.
    pub(crate) fn writer(&self) -> &AnyPool {
        &self.writer
    }

    /// Waits for open transactions, and folds the log into the database file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

fn pool(connections: u32) -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(60))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SQLITE_SETTINGS).await.map(drop) })
        })
}

impl View {
    async fn start(pool: &AnyPool, read_counter: &'static str) -> Result<Self> {
        let mut inner = pool.begin().await?;
        let (revision, compacted) = sqlx::query_as(read_counter).fetch_one(&mut *inner).await?;
        Ok(Self { inner, revision, compacted })
    }

    /// The newest revision in this view. In a transaction, that is the one being written.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub(crate) fn connection(&mut self) -> &mut AnyConnection {
        &mut self.inner
    }
}

impl Transaction {
    /// Makes the writes durable. Without any, it uses up no revision and touches no disk.
    pub async fn commit(self) -> Result<()> {
        let Self { view, committed, wrote } = self;
        if !wrote {
            return Ok(view.inner.rollback().await?);
        }
        // In a task of its own, so that a caller who hangs up cannot part a commit from its announcement.
        let task = tokio::spawn(async move {
            view.inner.commit().await?;
            committed.send_modify(|head| *head = view.revision.max(*head));
            Ok(())
        });
        task.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }

    pub(crate) async fn write(
        &mut self,
        query: sqlx::query::Query<'_, Any, sqlx::any::AnyArguments>,
    ) -> Result<()> {
        self.wrote |= query.execute(self.connection()).await?.rows_affected() > 0;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut View {
        &mut self.view
    }
}
