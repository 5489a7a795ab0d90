//! Connections and transactions.

use std::fs::OpenOptions;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor};
use tokio::sync::watch;

use crate::history::TIMELINE_LIFE;
use crate::{Error, Result, Revision, migrations, now};

/// `synchronous = FULL` syncs the log at every commit, so an acknowledged write survives a power cut.
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864";

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue in order and never meet SQLite's lock.
    writer: AnyPool,
    readers: AnyPool,
    pub(crate) committed: watch::Sender<Revision>,
    /// When this process last began one.
    timeline_began: Arc<AtomicI64>,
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
    store: Store,
    pub(crate) wrote: bool,
}

fn unopened(path: &Path, cause: impl ToString) -> Error {
    Error::Open { path: path.display().to_string(), cause: cause.to_string() }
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

pub(crate) async fn connect(path: &Path) -> Result<AnyPool> {
    pool(1).connect(&url(path)?).await.map_err(|error| unopened(path, error))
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
            let writer = pool(1).connect(&url).await?;
            migrations::run(&writer, migrations::MIGRATIONS.len() as i64).await?;
            writer.execute("PRAGMA journal_mode = WAL").await?;
            let (readers, committed) = (pool(4).connect(&url).await?, watch::Sender::new(0));
            let store = Self { writer, readers, committed, timeline_began: Arc::default() };
            store.committed.send_replace(store.view().await?.revision);
            Ok(store)
        };
        open.await.map_err(|error| match error {
            Error::Database(cause) => unopened(path, cause),
            Error::Full => unopened(path, "the disk is full"),
            other => other,
        })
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
        Ok(Transaction { view, store: self.clone(), wrote: false })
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
    pub async fn commit(mut self) -> Result<()> {
        if !self.wrote {
            return Ok(self.view.inner.rollback().await?);
        }
        let began = self.store.timeline_began.load(Ordering::Relaxed);
        let begins = Some(now()).filter(|now| began == 0 || now.abs_diff(began) > TIMELINE_LIFE);
        if begins.is_some() {
            self.begin_timeline().await?;
        }
        let Self { view, store: Store { committed, timeline_began, .. }, .. } = self;
        // In a task of its own, so that a caller who hangs up cannot part a commit from its announcement.
        let task = tokio::spawn(async move {
            view.inner.commit().await?;
            begins.inspect(|now| timeline_began.store(*now, Ordering::Relaxed));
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
