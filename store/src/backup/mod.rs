//! A backup: one consistent view of all tables, as lines of JSON in a zstd frame, in an age file unless it is plain.
//!
//! The first line is a [`Header`]. Each table follows as a line that names its columns, and a line for each row.
//! Nothing in it is particular to either database or its key, and writing it takes no room on the upstream's disk.

mod age_file;
mod cells;
mod replaced;
mod restore;

use std::io::Write;
use std::sync::Arc;

use futures::TryStreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Column, Row};
use tokio::sync::mpsc;

pub use self::age_file::{BackupKeys, BackupWriter, BadRecipient, Protection, Recipient, is_age_file};
use self::cells::{Cell, Layout};
pub use self::replaced::{KeptOut, Replaced};
pub use self::restore::{Destination, Restored, restore};
use crate::{Error, Result, Revision, View, migrations, now, show_time};

const FORMAT: i64 = 1;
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
    "fixed_labels",
    "instructions",
    "keys",
    "objects",
    "requests",
    "revocations",
    "revoked",
    "timelines",
    "tokens",
    "tombstones",
];
const PIECE_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    pinnace_backup: i64,
    /// The database's format.
    database: i64,
    revision: Revision,
    taken: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Row(Vec<Cell>),
    Table { table: String, columns: Vec<String> },
    End { rows: u64 },
}

fn bad(why: impl ToString) -> Error {
    Error::Backup(why.to_string())
}

fn damaged() -> Error {
    bad("it is damaged or cut short")
}

/// What is ready to be sent. It is shared, since age's writer does not lend its output.
#[derive(Clone, Default)]
struct Pending(Arc<Mutex<Vec<u8>>>);

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Pending {
    /// An open view keeps the log from being folded into the database, so a reader must not stall for long.
    async fn send(&self, pieces: &mpsc::Sender<Vec<u8>>) -> Result<()> {
        let piece = std::mem::take(&mut *self.0.lock());
        pieces
            .send_timeout(piece, std::time::Duration::from_secs(60))
            .await
            .map_err(|_| bad("its reader has stopped"))
    }
}

struct Sink<'a> {
    encoder: zstd::Encoder<'static, BackupWriter<Pending>>,
    pending: Pending,
    pieces: &'a mpsc::Sender<Vec<u8>>,
}

impl<'a> Sink<'a> {
    fn new(protection: &Protection, pieces: &'a mpsc::Sender<Vec<u8>>) -> Result<Self> {
        let pending = Pending::default();
        let mut encoder = zstd::Encoder::new(protection.wrap(pending.clone())?, 3).map_err(bad)?;
        encoder.include_checksum(true).map_err(bad)?;
        Ok(Self { encoder, pending, pieces })
    }

    async fn put(&mut self, line: &(impl Serialize + Sync)) -> Result<()> {
        let json = serde_json::to_vec(line).map_err(bad)?;
        for part in json.chunks(PIECE_BYTES).chain([&b"\n"[..]]) {
            self.encoder.write_all(part).map_err(bad)?;
            if self.pending.0.lock().len() >= PIECE_BYTES {
                self.pending.send(self.pieces).await?;
            }
        }
        Ok(())
    }

    async fn finish(self) -> Result<()> {
        self.encoder.finish().and_then(BackupWriter::finish).map_err(bad)?;
        self.pending.send(self.pieces).await
    }
}

impl View {
    /// Sends the backup in pieces. Its frame ends only if all went well.
    pub async fn back_up(mut self, protection: &Protection, pieces: &mpsc::Sender<Vec<u8>>) -> Result<()> {
        let mut sink = Sink::new(protection, pieces)?;
        let header = Header {
            pinnace_backup: FORMAT,
            database: migrations::FORMAT,
            revision: self.revision,
            taken: show_time(now()),
        };
        sink.put(&header).await?;

        let mut rows = 0;
        for table in TABLES {
            rows += self.back_up_table(table, &mut sink).await?;
        }
        sink.put(&Line::End { rows }).await?;
        sink.finish().await
    }

    /// Returns how many rows it has.
    async fn back_up_table(&mut self, table: &str, sink: &mut Sink<'_>) -> Result<u64> {
        let cipher = self.cipher.clone();
        let mut found = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(self.connection());

        let mut layout = Layout::default();
        let mut rows = 0;
        while let Some(row) = found.try_next().await? {
            if rows == 0 {
                let columns = Vec::from_iter(row.columns().iter().map(|column| column.name().to_owned()));
                layout = Layout::new(table, &columns)?;
                sink.put(&Line::Table { table: table.into(), columns }).await?;
            }
            sink.put(&Line::Row(layout.decrypt(&cipher, &row)?)).await?;
            rows += 1;
        }
        Ok(rows)
    }
}
