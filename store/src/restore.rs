//! Fills a new database from a [backup](crate::backup), in one transaction.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use crate::backup::{Cell, FORMAT, Header, Line, bad};
use crate::dialect::Dialect;
use crate::{DatabaseUrl, Error, Result, migrations, sqlite};

/// The largest blob, in base64.
const MAX_LINE_BYTES: u64 = 2 * pinnace_crds::MAX_ENCODED_BYTES as u64;
/// A removal that was waiting may have been called off since, and a cluster that never heard of it is not ahead.
const DOUBT_REMOVALS: &str = "UPDATE agents SET evictions = '{}'; DELETE FROM instructions;
    UPDATE agents SET restored = 1, report = '' WHERE home IN (SELECT home FROM deployments WHERE removed_at <> 0)";
const AUDIT: &str = "INSERT INTO audit
    SELECT revision, (SELECT COUNT(*) FROM audit WHERE audit.revision = counter.revision), $1, 'upstream:restore', '', 'restore', 'Upstream', '', '', $2
    FROM counter";
/// A statement takes no further row once it has this many, or this much.
const STATEMENT_ROWS: usize = 16;
const STATEMENT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// It must be new.
    File(&'a Path),
    /// No upstream may have used it.
    Server(&'a DatabaseUrl),
}

fn damaged() -> Error {
    bad("it is damaged or cut short")
}

/// The result has the current format.
pub async fn restore(backup: impl Read, destination: Destination<'_>) -> Result<Header> {
    let mut reader = BufReader::new(zstd::Decoder::new(backup).map_err(bad)?);
    let mut next_line = || {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map(|_| line).map_err(|_| damaged())
    };
    let header: Header =
        next_line().ok().and_then(|line| serde_json::from_slice(&line).ok()).unwrap_or_default();
    match (header.pinnace_backup, header.database) {
        (..1, _) | (_, ..1) => {
            return Err(bad("it is not a file that `pinnace backup` wrote, or its start is damaged"));
        }
        (FORMAT, ..=migrations::FORMAT) => {}
        _ => return Err(bad("it has a newer format than this program knows; run a newer pinnace")),
    }
    let (mut connection, dialect) = match destination {
        Destination::File(path) => (sqlite::connect(path).await?, Dialect::Sqlite),
        Destination::Server(url) => (url.connect().await?, Dialect::Postgres),
    };
    let fill = async {
        let mut transaction = connection.begin_with(dialect.begin_writing()).await?;
        if migrations::run(&mut transaction, dialect, header.database).await? != 0 {
            return Err(bad(
                "an upstream or an earlier restore has used that database; make a new one, and restore before you start `pinnace serve` on it",
            ));
        }
        transaction.execute("DELETE FROM counter").await?;
        load(&mut transaction, next_line).await?;
        migrations::run(&mut transaction, dialect, migrations::FORMAT).await?;
        transaction.execute(DOUBT_REMOVALS).await?;
        let detail =
            format!("to the backup of {}; what happened after that is not in this log", header.taken);
        sqlx::query(AUDIT).bind(crate::now()).bind(detail).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    };
    let outcome = fill.await;
    let _ = connection.close().await;
    outcome.map(|()| header)
}

async fn load(connection: &mut AnyConnection, mut next_line: impl FnMut() -> Result<Vec<u8>>) -> Result<()> {
    let (mut insertion, mut count) = (Insertion::default(), 0);
    loop {
        let line = next_line()?;
        match serde_json::from_slice(&line).map_err(|_| damaged())? {
            Line::Table { table, columns } => {
                insertion.flush(connection).await?;
                insertion = Insertion::new(&table, &columns).ok_or_else(damaged)?;
            }
            Line::Row(cells) if cells.len() == insertion.width && !cells.is_empty() => {
                insertion.cells.extend(cells);
                (insertion.bytes, count) = (insertion.bytes + line.len(), count + 1);
                if insertion.cells.len() >= STATEMENT_ROWS * insertion.width
                    || insertion.bytes >= STATEMENT_BYTES
                {
                    insertion.flush(connection).await?;
                }
            }
            // Reading on to the end checks the frame's checksum.
            Line::End { rows } if rows == count && next_line()?.is_empty() => {
                return insertion.flush(connection).await;
            }
            Line::Row(_) | Line::End { .. } => return Err(damaged()),
        }
    }
}

/// The rows of one table that wait to be written.
#[derive(Default)]
struct Insertion {
    start: String,
    width: usize,
    cells: Vec<Cell>,
    bytes: usize,
}

impl Insertion {
    /// None unless all names are plain words, since they go into the statement.
    fn new(table: &str, columns: &[String]) -> Option<Self> {
        let is_word = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        let start = format!("INSERT INTO {table} ({}) VALUES", columns.join(", "));
        (is_word(table) && columns.iter().all(|column| is_word(column))).then(|| Self {
            start,
            width: columns.len(),
            ..Self::default()
        })
    }

    async fn flush(&mut self, connection: &mut AnyConnection) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let places: Vec<_> = (1..=self.cells.len()).map(|place| format!("${place}")).collect();
        let rows: Vec<_> = places.chunks(self.width).map(|row| format!("({})", row.join(", "))).collect();
        let mut query = sqlx::query(AssertSqlSafe(format!("{} {}", self.start, rows.join(", "))));
        for cell in self.cells.drain(..) {
            query = match cell {
                Cell::Number(number) => query.bind(number),
                Cell::Text(text) => query.bind(text),
                Cell::Bytes { base64 } => query.bind(BASE64_STANDARD.decode(base64).map_err(|_| damaged())?),
            };
        }
        self.bytes = 0;
        Ok(query.execute(connection).await.map(drop)?)
    }
}
