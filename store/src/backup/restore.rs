//! Fills a new database from a [backup](crate::backup), in one transaction. Each row is encrypted before it is written.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use super::cells::{Cell, Layout};
use super::{FORMAT, Header, Line, bad, damaged};
use crate::dialect::Dialect;
use crate::encryption::columns::AUDIT_DETAIL;
use crate::encryption::{Cipher, Keyring};
use crate::{DatabaseUrl, KeyFile, Result, Revision, migrations, now, sqlite};

/// The name that a restore has in the audit log.
pub(super) const ACTOR: &str = "upstream:restore";
/// The largest blob, in base64.
const MAX_LINE_BYTES: u64 = 2 * pinnace_crds::MAX_ENCODED_BYTES as u64;
/// A removal that was waiting may have been called off since, and a cluster that never heard of it is not ahead.
const DOUBT_REMOVALS: &str = "UPDATE agents SET evictions = '{}'; DELETE FROM instructions;
    UPDATE agents SET restored = 1, report = '' WHERE home IN (SELECT home FROM deployments WHERE removed_at <> 0)";
const AUDIT: &str = "INSERT INTO audit
    SELECT revision, (SELECT COUNT(*) FROM audit WHERE audit.revision = counter.revision), $1, $2, '', 'restore', 'Upstream', '', '', $3
    FROM counter";
/// A statement takes no further row once it has this many, or this much.
const STATEMENT_ROWS: usize = 16;
const STATEMENT_BYTES: usize = 1 << 20;

/// Where a database is, or is to be.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    File(&'a Path),
    Server(&'a DatabaseUrl),
}

impl Destination<'_> {
    pub(crate) async fn connect(self) -> Result<AnyConnection> {
        match self {
            Self::File(path) => sqlite::connect(path).await,
            Self::Server(url) => url.connect().await,
        }
    }

    pub(crate) fn dialect(self) -> Dialect {
        match self {
            Self::File(_) => Dialect::Sqlite,
            Self::Server(_) => Dialect::Postgres,
        }
    }
}

/// What a backup was, and whom it lets in.
pub struct Restored {
    pub taken: String,
    pub revision: Revision,
    /// The names of those that have not expired.
    pub credentials: Vec<String>,
    /// Registration tokens, as `namespace/name`.
    pub tokens: Vec<String>,
    pub agents: i64,
}

impl Restored {
    async fn read(connection: &mut AnyConnection, header: Header) -> Result<Self> {
        let credentials =
            sqlx::query_scalar("SELECT name FROM credentials WHERE expires_at > $1 ORDER BY name");
        let tokens =
            sqlx::query_scalar("SELECT namespace || '/' || name FROM tokens WHERE expired_at = 0 ORDER BY 1");
        Ok(Self {
            taken: header.taken,
            revision: header.revision,
            credentials: credentials.bind(now()).fetch_all(&mut *connection).await?,
            tokens: tokens.fetch_all(&mut *connection).await?,
            agents: sqlx::query_scalar("SELECT COUNT(*) FROM agents").fetch_one(connection).await?,
        })
    }
}

/// The backup is in clear text, and the database must be new. The result has the current format, and is under
/// the first key in the file.
pub async fn restore(
    backup: impl Read,
    destination: Destination<'_>,
    key: Option<&KeyFile>,
) -> Result<Restored> {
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

    let cipher = Keyring::new(key).first()?;
    let dialect = destination.dialect();
    let mut connection = destination.connect().await?;
    let fill = async {
        let mut transaction = connection.begin_with(dialect.begin_writing()).await?;
        if migrations::run(&mut transaction, dialect, header.database).await? != 0 {
            return Err(bad(
                "an upstream or an earlier restore has used that database; make a new one, and restore before you start `pinnace serve` on it",
            ));
        }
        transaction.execute("DELETE FROM counter").await?;
        load(&mut transaction, &cipher, next_line).await?;
        migrations::run(&mut transaction, dialect, migrations::FORMAT).await?;
        transaction.execute(DOUBT_REMOVALS).await?;
        let key = sqlx::query("UPDATE counter SET key_id = $1, scrubbed = 1").bind(cipher.id());
        key.execute(&mut *transaction).await?;

        let detail =
            format!("to the backup of {}; what happened after that is not in this log", header.taken);
        let detail = cipher.encrypt(&AUDIT_DETAIL, &[""], &detail);
        sqlx::query(AUDIT).bind(now()).bind(ACTOR).bind(detail).execute(&mut *transaction).await?;

        let restored = Restored::read(&mut transaction, header).await?;
        transaction.commit().await?;
        Ok(restored)
    };
    let outcome = fill.await;
    let _ = connection.close().await;
    outcome
}

async fn load(
    connection: &mut AnyConnection,
    cipher: &Cipher,
    mut next_line: impl FnMut() -> Result<Vec<u8>>,
) -> Result<()> {
    let (mut insertion, mut count) = (Insertion::default(), 0);
    loop {
        let line = next_line()?;
        match serde_json::from_slice(&line).map_err(|_| damaged())? {
            Line::Table { table, columns } => {
                insertion.flush(connection).await?;
                insertion = Insertion::new(&table, &columns)?;
            }
            Line::Row(mut cells) if cells.len() == insertion.width && !cells.is_empty() => {
                insertion.layout.encrypt(cipher, &mut cells)?;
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
    layout: Layout,
    cells: Vec<Cell>,
    bytes: usize,
}

impl Insertion {
    /// All names must be plain words, since they go into the statement.
    fn new(table: &str, columns: &[String]) -> Result<Self> {
        let is_word = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        if !is_word(table) || !columns.iter().all(|column| is_word(column)) {
            return Err(damaged());
        }
        Ok(Self {
            start: format!("INSERT INTO {table} ({}) VALUES", columns.join(", ")),
            width: columns.len(),
            layout: Layout::new(table, columns)?,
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
            query = cell.bind(query)?;
        }
        self.bytes = 0;
        Ok(query.execute(connection).await.map(drop)?)
    }
}
