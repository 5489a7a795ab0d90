//! Brings a database to the current format. A released migration is never edited.

use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Executor};

use crate::{Error, Result};

/// The format of a database is the number of these that have run on it.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001.sql"),
    include_str!("../migrations/002.sql"),
    include_str!("../migrations/003.sql"),
    include_str!("../migrations/004.sql"),
];

/// A newer format than ours is an error.
pub(crate) async fn format(connection: &mut AnyConnection) -> Result<i64> {
    let found =
        sqlx::query_scalar("SELECT COALESCE(MAX(format), 0) FROM migrations").fetch_one(connection).await?;
    let known = MIGRATIONS.len() as i64;
    if found > known { Err(Error::TooNew { found, known }) } else { Ok(found) }
}

pub(crate) async fn run(pool: &AnyPool, up_to: i64) -> Result<()> {
    let mut transaction = pool.begin().await?;
    transaction.execute("CREATE TABLE IF NOT EXISTS migrations (format BIGINT NOT NULL PRIMARY KEY)").await?;
    let found = format(&mut transaction).await?;
    for (format, sql) in (1..=up_to).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
        sqlx::raw_sql(AssertSqlSafe(sql.replace("BYTES", "BLOB"))).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO migrations VALUES ($1)").bind(format).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}
