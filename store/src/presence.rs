//! When agents last called, and who has gone silent.

use std::time::Duration;

use crate::batch::Batch;
use crate::{Home, Processes, Result, Store, Transaction, View, now, to_json};

/// How often last-seen times are written.
pub const SEEN_INTERVAL: Duration = Duration::from_secs(10);

/// The agents that let two of their periods pass, all between the times `$1` and `$2`.
macro_rules! silent {
    () => {
        "offline = 0 AND last_seen + 2 * period < $2 AND $1 + 2 * period < $2"
    };
}

impl Store {
    /// Notes that these agents have each started a poll of so many seconds at such a time, where zero seconds leave
    /// its period as it is. It takes no revision, so nothing wakes.
    pub async fn mark_seen(&self, polls: &[(Home, (i64, i64))]) -> Result<()> {
        let batch = Batch {
            columns: "home #period #seen",
            sql: "UPDATE agents SET last_seen = batch.seen, period = CASE WHEN batch.period = 0 THEN agents.period ELSE batch.period END
                  FROM batch WHERE agents.home = batch.home",
        };
        let mut transaction = self.begin_unnumbered().await?;
        transaction.write_batch(batch, &[], polls, |(home, (period, seen))| (home, period, seen)).await?;
        transaction.commit_unnumbered().await
    }
}

impl View {
    /// Whether [`Transaction::mark_silent`] would mark any.
    pub async fn has_silent(&mut self, from: i64, until: i64) -> Result<bool> {
        let query = sqlx::query(concat!("SELECT 1 FROM agents WHERE ", silent!(), " LIMIT 1"));
        Ok(query.bind(from).bind(until).fetch_optional(self.connection()).await?.is_some())
    }
}

impl Transaction {
    /// Marks as offline the agents that let two of their periods pass, all between these times.
    pub async fn mark_silent(&mut self, from: i64, until: i64) -> Result<()> {
        let query = sqlx::query(concat!(
            "UPDATE agents SET offline = 1, revision = $3, enrolled = $3 WHERE ",
            silent!()
        ));
        self.write(query.bind(from).bind(until).bind(self.revision)).await
    }

    /// Notes a call from an agent that was offline, or whose process is another.
    pub async fn mark_present(&mut self, home: &str, processes: &Processes) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET offline = 0, processes = $1, last_seen = $2, revision = $3, enrolled = $3
             WHERE home = $4 AND (offline <> 0 OR processes <> $1)",
        );
        self.write(query.bind(to_json(processes)?).bind(now()).bind(self.revision).bind(home)).await
    }
}
