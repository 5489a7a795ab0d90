//! The store, and its views and transactions.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sqlx::{Any, AnyPool, Connection};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::dialect::Dialect;
use crate::disk::Disk;
use crate::encryption::{Cipher, Keyring};
use crate::link::{Guarded, Pools, Severance, Writer};
use crate::{Deed, Destination, Error, KeyFile, Result, Revision, migrations, now, sqlite};

/// What a view starts with. The key and the format are among it, since another replica may have changed them.
macro_rules! counter {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " revision, compacted, forgotten, key_id, (SELECT MAX(format) FROM migrations) ",
            $after
        )
    };
}

#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    /// The connection that holds the leader's lock, if this handle is the leader's.
    pub(crate) lead: Option<Writer>,
}

pub(crate) struct Shared {
    pub dialect: Dialect,
    pub keyring: Keyring,
    /// That of a SQLite database which is being served.
    disk: Option<Disk>,
    pub pools: watch::Sender<Pools>,
    /// The last revision that was heard of. Each change wakes the feeds.
    pub heard: watch::Sender<Revision>,
    /// When the counter was last asked for, and what it was.
    looked: Mutex<(Instant, Revision)>,
}

/// A consistent view of the store at one revision.
pub struct View {
    inner: sqlx::Transaction<'static, Any>,
    severance: Severance,
    pub(crate) dialect: Dialect,
    pub(crate) revision: Revision,
    pub(crate) compacted: Revision,
    /// The timelines before this revision are gone.
    pub(crate) forgotten: Revision,
    pub(crate) cipher: Cipher,
}

/// A view that can write. Dropping it undoes its writes.
pub struct Transaction {
    view: View,
    store: Store,
    writer: Writer,
    pub(crate) wrote: bool,
    /// They are written together, at the commit.
    pub(crate) deeds: Vec<Deed>,
    /// The size of the database before this first stored an object.
    pub(crate) size_before: Option<u64>,
    asked: Instant,
}

impl Store {
    pub(crate) fn new(dialect: Dialect, pools: Pools, keyring: Keyring, disk: Option<Disk>) -> Self {
        let shared = Shared {
            dialect,
            keyring,
            disk,
            pools: watch::Sender::new(pools),
            heard: watch::Sender::new(0),
            looked: (Instant::now(), 0).into(),
        };
        Self { shared: Arc::new(shared), lead: None }
    }

    /// Opens a database for one short task, beside any process that serves it. It migrates and encrypts nothing.
    pub async fn visit(location: Destination<'_>, key: Option<&KeyFile>) -> Result<Self> {
        let mut connection = location.connect().await?;
        let format = migrations::format(&mut connection).await;
        let _ = connection.close().await;

        if format? < migrations::FORMAT {
            return Err(Error::TooOld);
        }
        let pools = match location {
            Destination::File(path) => sqlite::pools(&sqlite::url(path)?)?,
            Destination::Server(url) => url.pools(),
        };
        Ok(Self::new(location.dialect(), pools, Keyring::new(key), None))
    }

    /// Whether other processes may be using the database.
    pub fn is_shared(&self) -> bool {
        self.shared.dialect == Dialect::Postgres
    }

    pub(crate) fn pools(&self) -> (Pools, Severance) {
        let mut pools = self.shared.pools.subscribe();
        let current = pools.borrow_and_update().clone();
        (current, Severance(pools))
    }

    pub async fn view(&self) -> Result<View> {
        let ((pools, severance), dialect) = (self.pools(), self.shared.dialect);
        self.start(&pools.readers, severance, dialect.begin_reading(), counter!("SELECT", "FROM counter"))
            .await
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let raise = match self.lead {
            None => counter!("UPDATE counter SET revision = revision + 1 RETURNING", ""),
            // The pool would replace a broken connection with one that has no lock.
            Some(_) => counter!(
                "UPDATE counter SET revision = revision + 1
                 WHERE EXISTS (SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) RETURNING",
                ""
            ),
        };
        self.begin_by(raise).await
    }

    /// For a write that no reader need hear of, and that takes no revision. It still takes its turn, so that it cannot deadlock with others.
    pub(crate) async fn begin_unnumbered(&self) -> Result<Transaction> {
        self.begin_by(counter!("UPDATE counter SET revision = revision RETURNING", "")).await
    }

    async fn begin_by(&self, lock_counter: &'static str) -> Result<Transaction> {
        let ((pools, severance), asked) = (self.pools(), Instant::now());
        let writer = self.lead.clone().unwrap_or(pools.writer);
        if let Some(disk) = &self.shared.disk {
            disk.checkpoint_if_due(&writer.pool).await;
        }

        let view =
            self.start(&writer.pool, severance, self.shared.dialect.begin_writing(), lock_counter).await?;
        Ok(Transaction {
            view,
            store: self.clone(),
            writer,
            wrote: false,
            deeds: Vec::new(),
            size_before: None,
            asked,
        })
    }

    async fn start(
        &self,
        pool: &AnyPool,
        severance: Severance,
        begin: &'static str,
        read_counter: &'static str,
    ) -> Result<View> {
        let mut inner = severance.guard(pool.begin_with(begin)).await?;
        let connection = Guarded { connection: &mut inner, severance: &severance };
        let counter = sqlx::query_as(read_counter).fetch_optional(connection).await?;
        let (revision, compacted, forgotten, key_id, format): (_, _, _, String, _) =
            counter.ok_or(Error::Deposed)?;

        migrations::refuse_newer(format)?;
        let cipher = self.shared.keyring.find(&key_id)?;
        Ok(View { inner, severance, dialect: self.shared.dialect, revision, compacted, forgotten, cipher })
    }

    /// A revision that is no older than any commit that had ended, in any process, when this was called.
    /// Callers who come together share one look.
    pub async fn latest(&self) -> Result<Revision> {
        if !self.is_shared() {
            return Ok(*self.shared.heard.borrow());
        }
        let asked = Instant::now();
        let mut looked = self.shared.looked.lock().await;
        if looked.0 <= asked {
            *looked = (Instant::now(), self.view().await?.revision);
            self.hear(looked.1);
        }
        Ok(looked.1)
    }

    /// It changes at each commit, and at times without one.
    pub fn commits(&self) -> watch::Receiver<Revision> {
        self.shared.heard.subscribe()
    }

    /// A shared database can go back, after a failover or a restore, so there any difference is news.
    pub(crate) fn hear(&self, revision: Revision) {
        self.shared.heard.send_if_modified(|heard| {
            let is_news = revision > *heard || self.is_shared() && revision != *heard;
            *heard = if is_news { revision } else { *heard };
            is_news
        });
    }

    /// Waits for open transactions. SQLite then folds its log into the database file.
    pub async fn close(&self) {
        self.pools().0.close().await;
    }
}

impl View {
    /// The newest revision in this view. In a transaction, that is the one being written.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub(crate) fn connection(&mut self) -> Guarded<'_> {
        Guarded { connection: &mut self.inner, severance: &self.severance }
    }
}

impl Transaction {
    /// Makes the writes durable. Without any, it uses up no revision and touches no disk.
    pub async fn commit(self) -> Result<()> {
        self.finish(false).await.map(drop)
    }

    /// The same, and returns a position in the history that has all that the transaction saw and wrote.
    pub async fn commit_with_position(self) -> Result<String> {
        self.finish(true).await
    }

    async fn finish(mut self, wants_position: bool) -> Result<String> {
        self.write_deeds().await?;
        self.check_room().await?;
        let begins = self.writer.due_timeline(now()).filter(|_| self.wrote);
        if begins.is_some() {
            self.begin_timeline().await?;
        }
        self.view.revision -= Revision::from(!self.wrote);
        let position = if wants_position { self.position().await? } else { String::new() };
        if self.wrote && self.store.is_shared() {
            let notify = sqlx::query("SELECT 1 FROM pg_notify($1, $2)").bind(crate::postgres::CHANNEL);
            notify.bind(self.revision.to_string()).execute(self.connection()).await?;
        }
        let Self { view: View { inner, severance, revision, .. }, store, writer, wrote, asked, .. } = self;
        if !wrote {
            return Ok(severance.guard(inner.rollback()).await.map(|()| position)?);
        }
        // In a task of its own, so that a caller who hangs up cannot part a commit from its announcement.
        let task = tokio::spawn(async move {
            severance.guard(inner.commit()).await?;
            begins.inspect(|timeline| writer.began(*timeline));
            store.hear(revision);
            pinnace_metrics::upstream::TRANSACTION.observe(asked.elapsed());
            Ok(position)
        });
        task.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }

    pub(crate) fn disk(&self) -> Option<&Disk> {
        self.store.shared.disk.as_ref()
    }

    pub(crate) async fn commit_unnumbered(self) -> Result<()> {
        Ok(self.view.severance.guard(self.view.inner.commit()).await?)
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
