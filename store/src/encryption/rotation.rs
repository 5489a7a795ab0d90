//! Puts all rows under another key: the first one, or the next in a rotation.
//!
//! That is one transaction, so a crash leaves every row under the key that it had. Afterwards the files are
//! scrubbed of the old rows, which a flag in the counter row has done again after a crash.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Executor, Row};

use super::Cipher;
use super::columns::{self, Column};
use crate::batch::Batch;
use crate::dialect::Dialect;
use crate::{Actor, Error, Result, Store, Transaction};

/// How much is in memory at a time, unless one value is larger.
const PART_BYTES: i64 = 1 << 20;

impl Store {
    /// Checks the key, and encrypts a database that is not encrypted yet if there is one.
    pub(crate) async fn start_encryption(&self) -> Result<()> {
        let current = self.view().await?.cipher;
        let first = self.shared.keyring.first()?;

        if current.id().is_empty() && !first.id().is_empty() {
            match self.encrypt_first(first).await {
                // To refuse would leave it in clear text too, with no way to delete anything.
                Err(Error::Full) => tracing::error!(
                    "the database is NOT encrypted, since the disk has no room for a second copy of it; \
                     make room, and run `pinnace key rotate`"
                ),
                outcome => outcome?,
            }
        } else if current.id() != first.id() {
            tracing::info!(
                "the database is under the key {}; `pinnace key rotate` moves it to {}",
                current.id(),
                first.id()
            );
        }
        self.scrub().await.map(drop)
    }

    async fn encrypt_first(&self, key: Cipher) -> Result<()> {
        let mut transaction = self.begin_unnumbered().await?;
        // Another replica may have come first.
        if transaction.cipher.id().is_empty() {
            tracing::info!("encrypting the database under the key {}", key.id());
            transaction.reencrypt(key).await?;
        }
        transaction.commit_unnumbered().await
    }

    /// The fingerprint of the key that the database is under. None if it is not encrypted.
    pub async fn key_id(&self) -> Result<Option<String>> {
        let id = self.view().await?.cipher.id().to_owned();
        Ok(Some(id).filter(|id| !id.is_empty()))
    }

    /// Encrypts every row under a new key. Writers wait meanwhile. Returns whether the files could be scrubbed too.
    pub async fn rotate_key(&self, actor: &Actor) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let next = self.shared.keyring.successor(&transaction.cipher)?;
        transaction.audit(actor.did("rotate", "EncryptionKey", ("", next.id()), ""));
        transaction.reencrypt(next).await?;
        transaction.commit().await?;

        self.scrub().await
    }

    /// Rewrites the files without their free pages, if that is due. Returns whether they are clean.
    async fn scrub(&self) -> Result<bool> {
        let mut connection = self.pools().0.writer.pool.acquire().await?;
        let due = sqlx::query_scalar("SELECT key_id FROM counter WHERE scrubbed = 0");
        let Some(id): Option<String> = due.fetch_optional(&mut *connection).await? else { return Ok(true) };

        let vacuumed = match self.shared.dialect {
            Dialect::Sqlite => vacuum_sqlite(&mut connection).await,
            Dialect::Postgres => vacuum_postgres(&mut connection).await,
        };
        if let Err(error) = vacuumed {
            tracing::error!(
                "the database's free pages may still hold rows from before its key, until the next start clears them: {error}"
            );
            return Ok(false);
        }

        let done = sqlx::query("UPDATE counter SET scrubbed = 1 WHERE key_id = $1").bind(id);
        done.execute(&mut *connection).await?;
        Ok(true)
    }
}

async fn vacuum_sqlite(connection: &mut AnyConnection) -> sqlx::Result<()> {
    // The working copy is as large as the database, so it must not be in memory.
    let vacuumed = connection.execute("PRAGMA temp_store = FILE; VACUUM").await;
    connection.execute("PRAGMA temp_store = MEMORY").await?;
    let checkpoint = connection.fetch_one("PRAGMA wal_checkpoint(TRUNCATE)").await?;
    vacuumed?;

    if checkpoint.try_get::<i64, _>(0)? != 0 {
        return Err(std::io::Error::other("a reader still uses the log").into());
    }
    Ok(())
}

async fn vacuum_postgres(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let mut tables = Vec::from_iter(columns::ALL.iter().map(|column| column.table));
    tables.dedup();

    // All readers queue behind its lock, so it must not wait for a whole backup.
    connection.execute("SET lock_timeout = '10s'").await?;
    // The planner's statistics hold samples of the columns, so they are taken anew and rewritten too.
    let mut vacuumed =
        connection.execute(AssertSqlSafe(format!("VACUUM (FULL, ANALYZE) {}", tables.join(", ")))).await;
    if vacuumed.is_ok() {
        vacuumed = connection.execute("VACUUM FULL pg_catalog.pg_statistic").await;
    }
    connection.execute("RESET lock_timeout").await?;
    vacuumed.map(drop)
}

/// A value under the new key.
enum Value {
    Text(String),
    Bytes(Vec<u8>),
}

impl Transaction {
    /// No revision changes, since no reader would see a difference.
    async fn reencrypt(&mut self, key: Cipher) -> Result<()> {
        // Text grows by a third as it is first encrypted.
        let size = self.database_size().await?;
        self.expect_large_write(size + size / 3).await?;
        self.expect_growth().await?;

        let mut had_rows = false;
        for column in columns::ALL {
            for addresses in self.parts_of(column).await? {
                had_rows = true;
                self.reencrypt_part(column, &addresses, &key).await?;
            }
        }

        let query = sqlx::query("UPDATE counter SET key_id = $1, scrubbed = $2");
        self.write(query.bind(key.id()).bind(i64::from(!had_rows))).await?;
        self.cipher = key;
        self.check_room().await
    }

    /// The addresses of the rows that have a value, in groups that fit in memory.
    async fn parts_of(&mut self, column: &Column) -> Result<Vec<Vec<String>>> {
        let Column { table, name, .. } = column;
        let address = self.dialect.row_address();
        let query = sqlx::query(AssertSqlSafe(format!(
            "SELECT CAST({address} AS TEXT), CAST(length({name}) AS BIGINT) FROM {table} WHERE length({name}) > 0"
        )));
        let rows: Vec<(String, i64)> = self.read(query, |row| Ok((row.try_get(0)?, row.try_get(1)?))).await?;

        let mut parts: Vec<Vec<String>> = Vec::new();
        let mut bytes = 0;
        for (address, length) in rows {
            bytes += length;
            match parts.last_mut() {
                Some(part) if bytes <= PART_BYTES => part.push(address),
                _ => {
                    parts.push(vec![address]);
                    bytes = length;
                }
            }
        }
        Ok(parts)
    }

    async fn reencrypt_part(&mut self, column: &Column, addresses: &[String], key: &Cipher) -> Result<()> {
        let Column { table, name, .. } = column;
        let is_in_batch = self.dialect.is_at(table, "batch.address");
        let old = self.cipher.clone();

        let names = column.row.join(", ");
        let sql =
            format!("SELECT address, {name}, {names} FROM batch CROSS JOIN {table} WHERE {is_in_batch}");
        let batch = Batch { columns: "address", sql: &sql };
        let rows =
            self.read_batch(batch, addresses, |address| [address], |row| convert(&row, column, &old, key));
        let mut rows = Vec::from_iter(rows.await?.into_iter().flatten());

        // A large value would take several times its size as JSON.
        if rows.len() == 1
            && let Some((address, value)) = rows.pop()
        {
            let sql = format!("UPDATE {table} SET {name} = $1 WHERE {}", self.dialect.is_at(table, "$2"));
            let query = match value {
                Value::Text(text) => sqlx::query(AssertSqlSafe(sql)).bind(text),
                Value::Bytes(bytes) => sqlx::query(AssertSqlSafe(sql)).bind(bytes),
            };
            return self.write(query.bind(address)).await;
        }

        let sql = format!("UPDATE {table} SET {name} = batch.fresh FROM batch WHERE {is_in_batch}");
        let batch =
            Batch { columns: if column.is_binary { "address *fresh" } else { "address fresh" }, sql: &sql };
        self.write_batch(batch, &[], &rows, |(address, value)| match value {
            Value::Text(text) => (address, text.clone()),
            Value::Bytes(bytes) => (address, hex::encode(bytes)),
        })
        .await
    }
}

/// The row's address and its new value. None for a damaged one, which stays as it is and holds up no other.
fn convert(row: &AnyRow, column: &Column, old: &Cipher, new: &Cipher) -> Result<Option<(String, Value)>> {
    let names: Vec<&str> = (2..row.len()).map(|index| row.try_get(index)).collect::<sqlx::Result<_>>()?;
    let value = if column.is_binary {
        let bytes = old.decrypt_bytes(column, &names, row.try_get(1)?);
        bytes.map(|bytes| Value::Bytes(new.encrypt_bytes(column, &names, bytes)))
    } else {
        let text = old.decrypt(column, &names, row.try_get(1)?);
        text.map(|text| Value::Text(new.encrypt(column, &names, &text)))
    };

    let address: String = row.try_get(0)?;
    Ok(crate::or_log(value).map(|value| (address, value)))
}
