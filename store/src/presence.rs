//! When agents last called, and who has gone silent.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::{Home, Processes, Result, Store, Transaction, now, to_json};

/// How often last-seen times are written, and so how exact they are.
pub const SEEN_INTERVAL: Duration = Duration::from_secs(10);

impl Store {
    /// Notes that these agents have started a poll of `period` seconds, where zero leaves their period
    /// as it is. It takes no revision, so nothing wakes.
    pub async fn mark_seen(&self, homes: &[Home], period: i64, at: i64) -> Result<()> {
        let mut transaction = self.writer().begin().await?;
        for homes in homes.chunks(256) {
            let places: Vec<_> = (3..).take(homes.len()).map(|place| format!("${place}")).collect();
            let sql = format!(
                "UPDATE agents SET last_seen = $1, period = CASE WHEN $2 = 0 THEN period ELSE $2 END WHERE home IN ({})",
                places.join(", ")
            );
            let query = sqlx::query(AssertSqlSafe(sql)).bind(at).bind(period);
            let query = homes.iter().fold(query, |query, home| query.bind(&**home));
            query.persistent(false).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

impl Transaction {
    /// Marks as offline the agents that let two of their periods pass, all between these times.
    pub async fn mark_silent(&mut self, from: i64, until: i64) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET offline = 1, revision = $1, enrolled = $1
             WHERE offline = 0 AND last_seen + 2 * period < $3 AND $2 + 2 * period < $3",
        );
        self.write(query.bind(self.revision).bind(from).bind(until)).await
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
