//! Pools of connections, and how the work on them ends once the database is found to be gone.
//!
//! The driver has no deadline or keepalive, so a query to a server that has vanished would wait for ever.
//! Whoever notices replaces the pools, and that ends every query on the old ones.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, Either, Execute, Executor, SqlStr};
use tokio::sync::watch;

/// A writer begins a new timeline this often, in seconds, since a snapshot of a machine may bring the process back too.
const TIMELINE_LIFE: u64 = 3600;
const READERS: u32 = 4;

#[derive(Clone)]
pub(crate) struct Pools {
    pub writer: Writer,
    pub readers: AnyPool,
}

/// One connection, so that a process's writers queue in order.
#[derive(Clone)]
pub(crate) struct Writer {
    pub pool: AnyPool,
    timelines: Arc<Mutex<Timelines>>,
}

#[derive(Default)]
struct Timelines {
    connections: u64,
    /// On which connection the last one was begun, and when.
    last: (u64, i64),
}

/// It connects on first use. `settings` runs on each new connection.
pub(crate) fn pool(
    options: &AnyConnectOptions,
    size: u32,
    settings: &'static [&'static str],
    on_connect: impl Fn() + Send + Sync + 'static,
) -> AnyPool {
    AnyPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_secs(60))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(move |connection, _| {
            on_connect();
            Box::pin(async move {
                for statements in settings {
                    connection.execute(*statements).await?;
                }
                Ok(())
            })
        })
        .connect_lazy_with(options.clone())
}

impl Pools {
    pub(crate) fn new(
        options: &AnyConnectOptions,
        for_readers: &'static [&'static str],
        for_writer: &'static [&'static str],
    ) -> Self {
        Self { writer: Writer::new(options, for_writer), readers: pool(options, READERS, for_readers, || ()) }
    }

    pub(crate) async fn close(self) {
        self.readers.close().await;
        self.writer.pool.close().await;
    }
}

impl Writer {
    pub(crate) fn new(options: &AnyConnectOptions, settings: &'static [&'static str]) -> Self {
        let timelines = Arc::<Mutex<Timelines>>::default();
        let counted = timelines.clone();
        Self { pool: pool(options, 1, settings, move || counted.lock().connections += 1), timelines }
    }

    /// A new connection may be to a copy that lacks the last commits, so its first write begins a timeline.
    /// The caller must hold the connection.
    pub(crate) fn due_timeline(&self, now: i64) -> Option<(u64, i64)> {
        let Timelines { connections, last: (connection, began) } = *self.timelines.lock();
        (connection != connections || now.abs_diff(began) > TIMELINE_LIFE).then_some((connections, now))
    }

    pub(crate) fn began(&self, timeline: (u64, i64)) {
        self.timelines.lock().last = timeline;
    }
}

/// The news that the pools of some moment have been replaced.
#[derive(Clone, Debug)]
pub(crate) struct Severance(pub watch::Receiver<Pools>);

impl std::fmt::Debug for Pools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pools")
    }
}

impl Severance {
    pub(crate) async fn happened(mut self) -> sqlx::Error {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        sqlx::Error::Io(std::io::Error::other("the connection was lost"))
    }

    pub(crate) async fn guard<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            error = self.clone().happened() => Err(error),
        }
    }
}

/// A connection whose queries end at the severance.
#[derive(Debug)]
pub(crate) struct Guarded<'c> {
    pub connection: &'c mut AnyConnection,
    pub severance: &'c Severance,
}

impl<'c> Executor<'c> for Guarded<'c> {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<AnyQueryResult, AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let mut rows = self.connection.fetch_many(query);
        let mut severed = self.severance.clone().happened().boxed().fuse();
        let next = move |context: &mut std::task::Context<'_>| match rows.poll_next_unpin(context) {
            std::task::Poll::Pending => severed.poll_unpin(context).map(|error| Some(Err(error))),
            ready => ready,
        };
        futures::stream::poll_fn(next).boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        self.severance.guard(self.connection.fetch_optional(query)).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.severance.guard(self.connection.prepare_with(sql, parameters)).boxed()
    }
}
