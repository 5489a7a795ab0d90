//! One process at a time runs the controllers. On PostgreSQL that is whoever holds an advisory lock.
//!
//! The leader writes on the connection that holds the lock, so no write of an earlier leader can follow a later one's.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::link::Writer;
use crate::migrations::{FORMAT, refuse_newer};
use crate::postgres::{PATIENCE, SETTINGS, WRITER_SETTINGS, promptly};
use crate::{Error, Result, Store};

const INTERVAL: Duration = Duration::from_secs(1);
/// A leader that is frozen stops calling, and so loses its session and its lock.
const LEADER_SETTINGS: &str = "SET idle_session_timeout = '30s'";
/// The table's number keeps apart upstreams in different schemas of one database.
const TRY: &str =
    "SELECT 1 WHERE pg_try_advisory_lock(CAST(CAST(CAST('counter' AS regclass) AS oid) AS BIGINT))";
const CHECK: &str = "SELECT (SELECT MAX(format) FROM migrations), (SELECT key_id FROM counter)
    FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";

/// Dropping it gives the lead up.
pub struct Lead {
    /// Its writes fail once the lead is lost.
    pub store: Store,
}

impl Store {
    /// Waits until this process leads.
    pub async fn lead(&self) -> Result<Lead> {
        if !self.is_shared() {
            return Ok(Lead { store: self.clone() });
        }
        let (pools, severance) = self.pools();
        let writer =
            Writer::new(&pools.readers.connect_options(), &[SETTINGS, WRITER_SETTINGS, LEADER_SETTINGS]);
        let lead = Lead { store: Self { lead: Some(writer.clone()), ..self.clone() } };
        loop {
            // A program that is too old for the database must leave the lock to a newer one.
            self.view().await?;
            if severance.guard(promptly(sqlx::query(TRY).fetch_optional(&writer.pool))).await?.is_some() {
                return Ok(lead);
            }
            sleep(INTERVAL).await;
        }
    }
}

impl Lead {
    /// Keeps the lead, and returns once it is lost all the same.
    pub async fn keep(&self) -> Result<Infallible> {
        let Some(writer) = &self.store.lead else { return std::future::pending().await };
        let (_, severance) = self.store.pools();
        loop {
            sleep(INTERVAL).await;
            let check = async {
                match writer.pool.acquire().await {
                    // A long transaction has the connection, and that checks for itself.
                    Err(sqlx::Error::PoolTimedOut) => Ok(Some((FORMAT, String::new()))),
                    connection => promptly(sqlx::query_as(CHECK).fetch_optional(&mut *connection?)).await,
                }
            };
            let (format, key_id) = severance.guard(check).await?.ok_or(Error::Deposed)?;

            // One that can no longer use the database must leave the lock to one that can.
            refuse_newer(format)?;
            self.store.shared.keyring.find(&key_id)?;
        }
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        if let (Some(writer), Ok(runtime)) = (self.store.lead.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { timeout(PATIENCE, writer.pool.close()).await });
        }
    }
}
