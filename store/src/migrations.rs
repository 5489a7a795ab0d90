//! Brings a database to the current format. A released migration is never edited.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use crate::dialect::Dialect;
use crate::{Error, Result};

/// The format of a database is the number of these that have run on it.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001.sql"),
    include_str!("../migrations/002.sql"),
    include_str!("../migrations/003.sql"),
    include_str!("../migrations/004.sql"),
    include_str!("../migrations/005.sql"),
    include_str!("../migrations/006.sql"),
    include_str!("../migrations/007.sql"),
];

pub(crate) const FORMAT: i64 = MIGRATIONS.len() as i64;
/// The first format whose rows can be encrypted.
pub(crate) const FIRST_ENCRYPTED: i64 = 7;

pub(crate) fn refuse_newer(found: i64) -> Result<i64> {
    if found > FORMAT { Err(Error::TooNew { found, known: FORMAT }) } else { Ok(found) }
}

/// A newer format than ours is an error.
pub(crate) async fn format(connection: &mut AnyConnection) -> Result<i64> {
    refuse_newer(
        sqlx::query_scalar("SELECT COALESCE(MAX(format), 0) FROM migrations").fetch_one(connection).await?,
    )
}

pub(crate) async fn update(connection: &mut AnyConnection, dialect: Dialect) -> Result<()> {
    let mut transaction = connection.begin_with(dialect.begin_writing()).await?;
    run(&mut transaction, dialect, FORMAT).await?;
    Ok(transaction.commit().await?)
}

/// It must be in a transaction. Returns the format that it found.
pub(crate) async fn run(connection: &mut AnyConnection, dialect: Dialect, up_to: i64) -> Result<i64> {
    if dialect == Dialect::Postgres {
        // Replicas may start together.
        connection.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtext('pinnace'), 1)").await?;
    }
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (format BIGINT NOT NULL PRIMARY KEY)").await?;
    let found = format(connection).await?;
    for (format, sql) in (1..=up_to).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
        sqlx::raw_sql(AssertSqlSafe(dialect.migration(sql))).execute(&mut *connection).await?;
        sqlx::query("INSERT INTO migrations VALUES ($1)").bind(format).execute(&mut *connection).await?;
    }
    Ok(found)
}
