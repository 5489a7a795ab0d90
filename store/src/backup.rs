//! A backup: one consistent view of all tables, as lines of JSON in a zstd frame.
//!
//! The first line is a [`Header`]. Each table follows as a line that names its columns, and a line for each row.
//! Nothing in it is particular to either database, and writing it takes no room on the upstream's disk.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Column, Row};
use tokio::sync::mpsc;

use crate::{Error, Result, Revision, View, migrations, now, show_time};

pub(crate) const FORMAT: i64 = 1;
/// All but `migrations`.
pub(crate) const TABLES: &[&str] = &[
    "agents",
    "audit",
    "blobs",
    "counter",
    "credentials",
    "departed",
    "deployments",
    "events",
    "instructions",
    "keys",
    "objects",
    "requests",
    "revoked",
    "timelines",
    "tokens",
    "tombstones",
];
const PIECE_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub(crate) pinnace_backup: i64,
    /// The database's format.
    pub(crate) database: i64,
    pub revision: Revision,
    pub taken: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Line {
    Row(Vec<Cell>),
    Table { table: String, columns: Vec<String> },
    End { rows: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cell {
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

pub(crate) fn bad(why: impl ToString) -> Error {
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
        let (database, revision, mut rows) = (migrations::FORMAT, self.revision, 0);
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
