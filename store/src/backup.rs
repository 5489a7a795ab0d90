//! A backup: one consistent view of all tables, as lines of JSON in a zstd frame.
//!
//! The first line is a [`Header`]. Each table follows as a line that names its columns, and a line for each row.
//! Nothing in it is particular to SQLite, and writing it takes no room on the upstream's disk.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Column, Executor, Row};
use tokio::sync::mpsc;

use crate::migrations::{self, MIGRATIONS};
use crate::{Error, Result, Revision, View, database, now, show_time};

const FORMAT: i64 = 1;
/// All but `migrations`.
pub(crate) const TABLES: &[&str] = &[
    "agents",
    "blobs",
    "counter",
    "departed",
    "deployments",
    "keys",
    "objects",
    "requests",
    "revoked",
    "timelines",
    "tokens",
    "tombstones",
];
/// The largest blob, in base64.
const MAX_LINE_BYTES: u64 = 2 * pinnace_crds::MAX_ENCODED_BYTES as u64;
/// A removal that was waiting may have been called off since, and a cluster that never heard of it is not ahead.
const DOUBT_REMOVALS: &str = "UPDATE agents SET evictions = '{}';
    UPDATE agents SET restored = 1, report = '' WHERE home IN (SELECT home FROM deployments WHERE removed_at <> 0)";
const PIECE_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pinnace_backup: i64,
    /// The database's format.
    database: i64,
    pub revision: Revision,
    pub taken: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Row(Vec<Cell>),
    Table { table: String, columns: Vec<String> },
    End { rows: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Number(i64),
    Text(String),
    Bytes { base64: String },
}

fn cells(row: &AnyRow) -> Result<Vec<Cell>> {
    let bytes = |bytes: &[u8]| Cell::Bytes { base64: BASE64_STANDARD.encode(bytes) };
    let cell = |index: usize| {
        let text = || row.try_get(index).map(Cell::Text);
        row.try_get(index).map(Cell::Number).or_else(|_| text()).or_else(|_| row.try_get(index).map(bytes))
    };
    Ok((0..row.len()).map(cell).collect::<sqlx::Result<_>>()?)
}

fn bad(why: impl ToString) -> Error {
    Error::Backup(why.to_string())
}

struct Sink<'a> {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    pieces: &'a mpsc::Sender<Result<Vec<u8>>>,
}

impl Sink<'_> {
    async fn put(&mut self, line: &(impl Serialize + Sync)) -> Result<()> {
        let json = serde_json::to_vec(line).map_err(bad)?;
        for part in json.chunks(PIECE_BYTES).chain([&b"\n"[..]]) {
            self.encoder.write_all(part).map_err(bad)?;
            if self.encoder.get_ref().len() >= PIECE_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    /// An open view keeps the log from being folded into the database, so a reader must not stall for long.
    async fn send(&mut self) -> Result<()> {
        let piece = Ok(std::mem::take(self.encoder.get_mut()));
        self.pieces
            .send_timeout(piece, std::time::Duration::from_secs(60))
            .await
            .map_err(|_| bad("its reader has stopped"))
    }
}

impl View {
    /// Sends the backup in pieces. Its frame ends only if all went well.
    pub async fn back_up(mut self, pieces: &mpsc::Sender<Result<Vec<u8>>>) -> Result<()> {
        let mut sink = Sink { encoder: zstd::Encoder::new(Vec::new(), 3).map_err(bad)?, pieces };
        sink.encoder.include_checksum(true).map_err(bad)?;
        let (database, revision, mut rows) = (MIGRATIONS.len() as i64, self.revision, 0);
        sink.put(&Header { pinnace_backup: FORMAT, database, revision, taken: show_time(now()) }).await?;
        for table in TABLES {
            let (mut found, first) =
                (sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(self.connection()), rows);
            while let Some(row) = found.try_next().await? {
                if rows == first {
                    let columns = row.columns().iter().map(|column| column.name().into()).collect();
                    sink.put(&Line::Table { table: table.to_string(), columns }).await?;
                }
                sink.put(&Line::Row(cells(&row)?)).await?;
                rows += 1;
            }
        }
        sink.put(&Line::End { rows }).await?;
        sink.encoder.do_finish().map_err(bad)?;
        sink.send().await
    }
}

/// Makes a database at `path`, which must be new, and brings it to the current format.
pub async fn restore(backup: impl Read, path: &Path) -> Result<Header> {
    let mut reader = BufReader::new(zstd::Decoder::new(backup).map_err(bad)?);
    let mut next_line = || {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map(|_| line)
    };
    let header: Header =
        next_line().ok().and_then(|line| serde_json::from_slice(&line).ok()).unwrap_or_default();
    match (header.pinnace_backup, header.database, MIGRATIONS.len() as i64) {
        (..1, ..) | (_, ..1, _) => {
            return Err(bad("it is not a file that `pinnace backup` wrote, or its start is damaged"));
        }
        (FORMAT, found, known) if found <= known => {}
        _ => return Err(bad("it has a newer format than this program knows; run a newer pinnace")),
    }
    let pool = database::connect(path).await?;
    let load = async {
        migrations::run(&pool, header.database).await?;
        let mut transaction = pool.begin().await?;
        transaction.execute("DELETE FROM counter").await?;
        let (mut insert, mut count, damaged) = (String::new(), 0, || bad("it is damaged or cut short"));
        loop {
            match serde_json::from_slice(&next_line().map_err(|_| damaged())?).map_err(|_| damaged())? {
                Line::Table { table, columns } => insert = insertion(&table, &columns).ok_or_else(damaged)?,
                Line::Row(_) if insert.is_empty() => return Err(damaged()),
                Line::Row(cells) => {
                    let mut query = sqlx::query(AssertSqlSafe(insert.as_str()));
                    for cell in cells {
                        query = match cell {
                            Cell::Number(number) => query.bind(number),
                            Cell::Text(text) => query.bind(text),
                            Cell::Bytes { base64 } => {
                                query.bind(BASE64_STANDARD.decode(base64).map_err(|_| damaged())?)
                            }
                        };
                    }
                    query.execute(&mut *transaction).await?;
                    count += 1;
                }
                // Reading on to the end checks the frame's checksum.
                Line::End { rows } if rows == count && next_line().is_ok_and(|rest| rest.is_empty()) => break,
                Line::End { .. } => return Err(damaged()),
            }
        }
        transaction.commit().await?;
        migrations::run(&pool, MIGRATIONS.len() as i64).await?;
        Ok(sqlx::raw_sql(DOUBT_REMOVALS).execute(&pool).await.map(drop)?)
    };
    let outcome = load.await;
    pool.close().await;
    outcome.map(|()| header)
}

/// None unless all names are plain words, since they go into the statement.
fn insertion(table: &str, columns: &[String]) -> Option<String> {
    let is_word =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let places: Vec<_> = (1..=columns.len()).map(|place| format!("${place}")).collect();
    (is_word(table) && columns.iter().all(|column| is_word(column)))
        .then(|| format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), places.join(", ")))
}
