//! Statements over many rows. A statement for each would cost ten times as much, mostly in waiting.
//!
//! The rows travel as one JSON array of arrays, so there is one prepared statement for any number of them.

use futures::{Stream, TryStreamExt};
use serde::Serialize;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use crate::{Error, Result, Transaction, View};

/// A statement takes no further row once it has this much.
const PART_BYTES: usize = 256 << 10;
const ROWS_AT_A_STRETCH: usize = 1024;

/// A statement that finds its rows in the table `batch`.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    /// Their names, with spaces between. `#` starts that of a number, and `*` that of bytes in hexadecimal.
    pub columns: &'static str,
    pub sql: &'a str,
}

/// A column that holds this value as JSON text.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> std::fmt::Display for Json<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Only a map whose keys are not text can fail, and the store has none.
        f.write_str(&serde_json::to_string(&self.0).unwrap_or_default())
    }
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The next part of `items`, which it takes off them.
fn take_part<'a, T, R: Serialize>(items: &mut &'a [T], row: &impl Fn(&'a T) -> R) -> Result<Option<String>> {
    let mut json = Vec::new();
    while json.len() < PART_BYTES
        && let Some(item) = items.split_off_first()
    {
        json.push(if json.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut json, &row(item)).map_err(|_| Error::Corrupt("value"))?;
    }
    let part = (!json.is_empty()).then(|| String::from_utf8(json).map(|json| json + "]"));
    part.transpose().map_err(|_| Error::Corrupt("value"))
}

/// While the database is ahead, the driver never yields. A leader that reads a large fleet would then leave its other
/// connection idle for so long that it loses the lead.
async fn gather<R, T>(
    mut rows: impl Stream<Item = sqlx::Result<R>> + Unpin,
    mut decode: impl FnMut(R) -> Result<T>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    while let Some(row) = rows.try_next().await? {
        found.push(decode(row)?);
        if found.len() % ROWS_AT_A_STRETCH == 0 {
            tokio::task::yield_now().await;
        }
    }
    Ok(found)
}

impl View {
    /// `numbers` are `$2` and on.
    fn over(&self, batch: Batch<'_>, part: String, numbers: &[i64]) -> Query<'static, Any, AnyArguments> {
        let column = |(place, name): (usize, &str)| match name.split_at(1) {
            ("#", name) => format!("CAST(value ->> {place} AS BIGINT) AS {name}"),
            ("*", name) => format!("{} AS {name}", self.dialect.unhex(&format!("value ->> {place}"))),
            _ => format!("value ->> {place} AS {name}"),
        };
        let columns: Vec<_> = batch.columns.split_whitespace().enumerate().map(column).collect();
        let (columns, elements) = (columns.join(", "), self.dialect.elements());
        let sql = format!("WITH batch AS MATERIALIZED (SELECT {columns} FROM {elements}) {}", batch.sql);
        numbers.iter().fold(sqlx::query(AssertSqlSafe(sql)).bind(part), |query, number| query.bind(*number))
    }

    /// Decodes each row as it comes, since the driver's own take many times the room.
    pub(crate) async fn read<T>(
        &mut self,
        query: Query<'_, Any, AnyArguments>,
        decode: impl FnMut(AnyRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        gather(query.fetch(self.connection()), decode).await
    }

    pub(crate) async fn read_batch<'a, T, R: Serialize, U>(
        &mut self,
        batch: Batch<'_>,
        mut items: &'a [T],
        row: impl Fn(&'a T) -> R,
        mut decode: impl FnMut(AnyRow) -> Result<U>,
    ) -> Result<Vec<U>> {
        let mut found = Vec::new();
        while let Some(part) = take_part(&mut items, &row)? {
            found.extend(self.read(self.over(batch, part, &[]), &mut decode).await?);
        }
        Ok(found)
    }
}

impl Transaction {
    /// No two items may be for one row of a table.
    pub(crate) async fn write_batch<'a, T, R: Serialize>(
        &mut self,
        batch: Batch<'_>,
        numbers: &[i64],
        mut items: &'a [T],
        row: impl Fn(&'a T) -> R,
    ) -> Result<()> {
        while let Some(part) = take_part(&mut items, &row)? {
            self.write(self.over(batch, part, numbers)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_long_read_lets_the_rest_of_its_task_run() {
        let (rows, last) = (futures::stream::iter((1..=3 * ROWS_AT_A_STRETCH).map(Ok)), Cell::new(0));
        let (found, seen) = futures::join!(gather(rows, |row| Ok(last.replace(row))), async { last.get() });
        assert_eq!((found.unwrap().len(), seen), (3 * ROWS_AT_A_STRETCH, ROWS_AT_A_STRETCH));
    }
}
