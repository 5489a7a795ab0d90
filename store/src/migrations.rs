//! Brings a database to the current format. A released migration is never edited.

use sqlx::{AnyPool, AssertSqlSafe, Executor};

use crate::{Error, Result};

/// The format of a database is the number of these that have run on it.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001.sql"),
    include_str!("../migrations/002.sql"),
    include_str!("../migrations/003.sql"),
];

pub(crate) async fn run(pool: &AnyPool) -> Result<()> {
    let mut transaction = pool.begin().await?;
    transaction.execute("CREATE TABLE IF NOT EXISTS migrations (format BIGINT NOT NULL PRIMARY KEY)").await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(format), 0) FROM migrations")
        .fetch_one(&mut *transaction)
        .await?;
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Err(Error::TooNew { found, known });
    }
    for (format, sql) in (1..).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
        sqlx::raw_sql(AssertSqlSafe(sql.replace("BYTES", "BLOB"))).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO migrations VALUES ($1)").bind(format).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}
